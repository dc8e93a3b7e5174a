//! What the kernel allows this process to measure.

use std::fs;
use std::str::FromStr;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

/// The value of `kernel.NAME`.
pub fn kernel_setting<T: FromStr>(name: &str) -> Option<T> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// `kernel.perf_event_paranoid`; none on a kernel without perf events.
pub fn paranoid_level() -> Option<i32> {
    kernel_setting("perf_event_paranoid")
}

/// The highest sampling frequency allowed now. The kernel lowers it when sampling takes too long.
pub fn max_sample_rate() -> Option<u64> {
    kernel_setting("perf_event_max_sample_rate")
}

/// Whether this process has any of `wanted` over the whole machine. Root in a user namespace has not.
fn is_capable(wanted: CapabilitySet) -> bool {
    let whole_machine = || {
        let map = fs::read_to_string("/proc/self/uid_map");
        map.map_or(true, |map| map.split_whitespace().eq(["0", "0", "4294967295"]))
    };
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.intersects(wanted)) && whole_machine()
}

/// Whether this process is exempt from `perf_event_paranoid`.
pub fn may_monitor() -> bool {
    is_capable(CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN)
}

/// Whether a seccomp filter stands between this process and the kernel, as in most containers.
pub fn has_seccomp_filter() -> bool {
    crate::process::status_field("self", "Seccomp").is_some_and(|mode| mode == "2")
}

/// Our effective user id.
pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The bytes of rings, control pages included, that this user may have on `cpus` processors. None is no limit.
///
/// Other recordings by the same user take from it, so a mapping within it can still fail.
pub fn ring_allowance(cpus: usize) -> Option<u64> {
    if is_capable(CapabilitySet::IPC_LOCK) || paranoid_level().is_some_and(|level| level < 0) {
        return None;
    }
    let hard = getrlimit(Resource::Memlock).maximum;
    let _ = setrlimit(Resource::Memlock, Rlimit { current: hard, maximum: hard });
    let per_cpu = kernel_setting::<u64>("perf_event_mlock_kb").unwrap_or(0) << 10;
    Some(getrlimit(Resource::Memlock).current?.saturating_add(per_cpu.saturating_mul(cpus as u64)))
}

static ORIGINAL_FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Raises the limit on open files as far as is allowed, and gives the result. Workloads keep the old limit.
pub fn raise_file_limit() -> Option<u64> {
    let hard = ORIGINAL_FILE_LIMIT.get_or_init(|| getrlimit(Resource::Nofile)).maximum;
    let raise_to = |limit| setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit });
    // The privileged may pass the hard limit, up to the system's.
    let _ = raise_to(kernel_setting("../fs/nr_open").max(hard)).or_else(|_| raise_to(hard));
    getrlimit(Resource::Nofile).current
}

/// The limit on open files that this process started with, if it has been raised since.
pub(crate) fn original_file_limit() -> Option<Rlimit> {
    ORIGINAL_FILE_LIMIT.get().copied()
}

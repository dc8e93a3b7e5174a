//! How the calling thread is scheduled.
#![expect(unsafe_code, reason = "sched_setattr has no safe wrapper")]

use std::io;

use rustix::thread::CpuSet;

/// `struct sched_attr`, in its first version.
#[repr(C)]
#[derive(Default)]
struct Policy {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

impl Policy {
    fn apply(self) -> io::Result<()> {
        let policy = Self { size: size_of::<Self>() as u32, ..self };
        // SAFETY: the pointer is to a `sched_attr` of the size that it states.
        let result = unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const policy, 0) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

/// Puts this thread, and those it starts, in the real-time FIFO class.
pub fn run_in_real_time(priority: u32) -> io::Result<()> {
    Policy { policy: libc::SCHED_FIFO as u32, priority, ..Policy::default() }.apply()
}

/// Asks that this thread, which works in short bursts, run soon after it wakes, as far as our privileges allow.
pub fn wake_promptly() {
    // Since Linux 6.12 anyone may ask for short slices, which let a thread go ahead of those with longer ones.
    let short_slices = |nice| Policy { nice, runtime: 100_000, ..Policy::default() }.apply();
    let nice = rustix::process::getpriority_process(None).unwrap_or(0);
    let _ = short_slices(-20).or_else(|_| short_slices(nice));
}

/// Keeps this thread on `cpus`.
pub fn stay_on(cpus: &[u32]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().map(|&cpu| cpu as usize).filter(|&cpu| cpu < CpuSet::MAX_CPU).for_each(|cpu| set.set(cpu));
    Ok(rustix::thread::sched_setaffinity(None, &set)?)
}

use std::fs;

use super::{expect_mostly, read, with_busy};
use crate::guest;
use crate::machine::Machine;
use crate::support::{PERFO, Sandbox, run};

/// The guest's files come through the 9p modules, so reading them runs module code.
#[test]
fn guest_system_wide_recording_names_the_functions_of_modules() {
    if !guest::is_here() {
        return;
    }
    let kallsyms = fs::read_to_string("/proc/kallsyms").unwrap();
    let in_module = |name: &str| kallsyms.contains(&format!(" {name}\t[9p"));
    for kcore in ["", " --kcore"] {
        let sandbox = Sandbox::new();
        sandbox.ok(&format!("record -a -g -F 499 -o a{kcore} find /usr/include/linux -type f -size +99M"));
        let samples = read(&sandbox, "a");
        let mut names = samples.iter().flat_map(|sample| sample.stack.split(';'));
        assert!(names.any(|name| name.starts_with("p9_") && in_module(name)));
        assert!(sandbox.ok("report -i a --stdio -g none -s dso").contains("[9pnet]"));
        assert_eq!(sandbox.path("a/kcore_dir/kcore").exists(), !kcore.is_empty());
    }
}

/// A sandbox with `./busy`, in the guest.
fn guest_sandbox() -> Option<Sandbox> {
    guest::is_here().then(with_busy).flatten()
}

#[test]
fn guest_a_stack_copy_leaves_room_for_the_registers_of_the_interrupt() {
    let Some(sandbox) = guest_sandbox() else { return };
    for method in ["-g", "--call-graph dwarf", "--call-graph dwarf,65528"] {
        sandbox.ok(&format!("record -e cpu-clock:u -F 199 {method} -I -o a ./busy 500"));
        expect_mostly(&read(&sandbox, "a"), "inner;outer;main;");
    }
}

/// Puts the kernel's limit on the rate back when the test ends.
struct RateLimit(String);

impl RateLimit {
    const FILE: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

    fn set(rate: u32) -> Self {
        let before = Self(fs::read_to_string(Self::FILE).unwrap());
        fs::write(Self::FILE, rate.to_string()).unwrap();
        before
    }
}

impl Drop for RateLimit {
    fn drop(&mut self) {
        fs::write(Self::FILE, &self.0).unwrap();
    }
}

#[test]
fn guest_a_throttled_recording_keeps_its_weight_and_tells_of_the_limit() {
    let Some(sandbox) = guest_sandbox() else { return };
    let _limit = RateLimit::set(10_000);
    sandbox.write("job", format!("echo 500 >{}; exec ./busy 3000", RateLimit::FILE));
    let said = sandbox.perfo(&["record", "-e", "cpu-clock", "-F", "2000", "-o", "a", "sh", "job"]).success().stderr;
    assert!(said.contains("from 10000 to 500 Hz") && said.contains("paused sampling"), "{said}");
    let samples = read(&sandbox, "a");
    let milliseconds = samples.iter().map(|sample| sample.period).sum::<u64>() / 1_000_000;
    assert!(samples.len() < 3000 && (2400..3400).contains(&milliseconds), "{milliseconds} ms in {}", samples.len());
}

#[test]
fn guest_stacks_are_not_copied_at_interrupts_that_are_slow_already() {
    let Some(_) = guest_sandbox() else { return };
    let _limit = RateLimit::set(4500);
    let server = Machine::new("server").with("clock");
    for (options, event) in [("-g", "cpu-clock"), ("-N", "cycles:P")] {
        server.perfo(&format!("record -o perf.data {options} true")).success();
        assert_eq!(server.sandbox.ok("evlist").lines().next(), Some(event));
    }
}

#[test]
fn guest_tracefs_is_mounted_when_root_needs_it() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    for command in
        ["stat -e sched:sched_switch true", "list sched:sched_switch", "trace -e exit_group true", "probe -l"]
    {
        let script = format!("umount /sys/kernel/tracing && {PERFO} {command} && test -e /sys/kernel/tracing/events");
        run(sandbox.command("unshare").args(["-m", "sh", "-c", &script])).success();
    }
}

//! `ftrace`, on a program whose system calls are known.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use perfo_kernel::tracefs::Tracefs;

use crate::guest;
use crate::support::{PERFO, Sandbox, run};

/// The settings that `ftrace` changes, and the instances that exist.
fn state() -> (Vec<String>, usize) {
    let tracefs = Tracefs::find().unwrap();
    let files = "current_tracer tracing_on trace_options set_ftrace_filter set_ftrace_pid set_graph_function \
        max_graph_depth tracing_cpumask options/funcgraph-tail";
    let instances = std::fs::read_dir(tracefs.root().join("instances")).unwrap().count();
    (files.split(' ').map(|file| tracefs.read(file).unwrap()).collect(), instances)
}

#[test]
fn guest_calls_are_counted_and_settings_restored() {
    if !guest::is_here() {
        return;
    }
    let (sandbox, tracefs) = (Sandbox::new(), Tracefs::find().unwrap());
    sandbox.compile("system_calls.c", &[]);
    tracefs.write("set_ftrace_filter", "vfs_read\n").unwrap();
    let before = state();

    let plain = sandbox.ok("ftrace --inherit -T __x64_sys_lseek ./system_calls");
    assert_eq!(plain.matches(": __x64_sys_lseek <-").count(), 101, "{plain}");
    let latency = sandbox.ok("ftrace latency --inherit -T __x64_sys_lseek ./system_calls");
    assert!(latency.ends_with("       count:                  101\n"), "{latency}");
    let profile = sandbox.ok("ftrace profile -T __x64_sys_lseek -T __x64_sys_nanosleep -T do_nanosleep ./system_calls");
    let rows: Vec<Vec<_>> = profile.lines().skip(1).map(|line| line.split_whitespace().collect()).collect();
    let row =
        |name| rows.iter().find(|row| row[4] == name).map(|row| (row[0].parse::<f64>().unwrap(), row[3])).unwrap();
    assert!(matches!(row("__x64_sys_nanosleep"), (190_000.0.., "1")) && row("__x64_sys_lseek").1 == "1", "{profile}");
    assert!(sandbox.fails("ftrace -G absent_function true").contains("'absent_function'"));
    assert_eq!(state(), before);

    let words = "ftrace -C 0 -T vfs_write -G vfs_write --graph-opts depth=2,tail".split(' ');
    let mut endless = sandbox.command(PERFO).args(words).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(endless.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "# tracer: function_graph");
    assert_ne!(state(), before);
    run(sandbox.command("bash").args(["-c", &format!("kill {}", endless.id())])).success();
    lines.for_each(drop);
    assert!(endless.wait().unwrap().success());
    assert_eq!(state(), before);
    tracefs.write("set_ftrace_filter", "").unwrap();
}

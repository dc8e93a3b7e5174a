//! The totals of system calls.

use super::Raw::N;
use super::{Trace, rows};
use crate::support::{PERFO, run};

#[test]
fn calls_are_totalled_alike_wherever_slices_of_time_end() {
    const TURNS: u64 = 12_000;
    const READ: u64 = 0;
    const WRITE: u64 = 1;
    const POLL: u64 = 7;
    let mut trace =
        Trace::new(&[("raw_syscalls:sys_enter", "id args", r#""""#), ("raw_syscalls:sys_exit", "id ret", r#""""#)]);
    trace.recording.features.arch = Some("x86_64".into());
    // Thread 3 waits all through the first half. Thread 4 does too, but records are lost before it returns.
    trace.at(0, 0, 3).emit("enter", &[N(POLL), N(0)]).at(0, 0, 4).emit("enter", &[N(POLL), N(0)]);
    for turn in 0..TURNS {
        let time = 1 + 4 * turn;
        trace.at(time, 0, 1).emit("enter", &[N(READ), N(0)]);
        trace.at(time + 1, 1, 2).emit("enter", &[N(WRITE), N(0)]);
        trace.at(time + 2, 1, 2).emit("exit", &[N(WRITE), N(if turn % 4 == 0 { -9_i64 as u64 } else { 1 })]);
        trace.at(time + 3, 0, 1).emit("exit", &[N(READ), N(1)]);
        if turn + 1 == TURNS / 2 {
            trace.at(time + 3, 0, 3).emit("exit", &[N(POLL), N(1)]).lose();
        }
    }
    trace.at(5 * TURNS, 0, 4).emit("exit", &[N(POLL), N(1)]);
    let sandbox = trace.saved();
    for (option, threads) in [("-s", "1"), ("-s", "5"), ("-S", "5")] {
        let mut command = sandbox.command(PERFO);
        let text = run(command.args(["trace", "-i", "perf.data", option]).env("RAYON_NUM_THREADS", threads)).stderr;
        let totals = &text[text.find("Summary of events").unwrap()..];
        assert_eq!(rows(totals, " read "), ["read 12000 0 36000.000 3.000 3.000 3.000 0.00%"]);
        assert_eq!(rows(totals, " write "), ["write 12000 3000 12000.000 1.000 1.000 1.000 0.00%"]);
        let waits =
            ["poll 1 0 0.000 0.000 0.000 0.000 0.00%", "poll 1 0 24000.000 24000.000 24000.000 24000.000 0.00%"];
        assert_eq!(rows(totals, " poll ").into_iter().rev().collect::<Vec<_>>(), waits);
    }
}

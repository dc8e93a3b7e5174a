//! Locks, allocations and interrupts.

use super::Raw::{N, T};
use super::{KERNEL, Trace, rows};
use crate::guest;
use crate::support::{PERFO, Sandbox, run};

const SYMBOLS: [&str; 7] =
    ["_text", "__lock_text_start", "__lock_text_end", "taker", "alloc_pages", "worker", "big_lock"];

fn address_of(symbol: &str) -> u64 {
    KERNEL + 0x100 * SYMBOLS.iter().position(|known| *known == symbol).unwrap() as u64
}

fn with_symbols(trace: &Trace) -> Sandbox {
    let (sandbox, lines) = (trace.saved(), SYMBOLS.map(|name| format!("{:x} T {name}\n", address_of(name))));
    sandbox.write("kallsyms", lines.concat());
    sandbox
}

#[test]
fn a_wait_is_charged_once_to_the_caller_of_the_locking_code() {
    let mut trace = Trace::new(&[
        ("lock:contention_begin", "lock_addr flags", r#""""#),
        ("lock:contention_end", "lock_addr", r#""""#),
    ]);
    let (lock, stack) = (N(address_of("big_lock")), [address_of("__lock_text_start") + 4, address_of("taker") + 8]);
    trace.at(0, 0, 5).emit_from("begin", &[lock, N(33)], &stack);
    trace.at(1, 0, 5).emit_from("begin", &[lock, N(32)], &stack);
    trace.at(2, 1, 6).emit_from("begin", &[lock, N(33)], &stack);
    trace.at(4, 1, 5).emit("end", &[lock]);
    trace.at(8, 1, 6).emit("end", &[lock]);
    let sandbox = with_symbols(&trace);
    let table = |options: &str| rows(&sandbox.ok(&format!("lock --kallsyms kallsyms contention -q {options}")), "");
    assert_eq!(table("--stack-skip 0"), ["2 10.00 ms 6.00 ms 5.00 ms mutex taker+0x8"]);
    assert_eq!(table("-l -x, -L big_lock"), ["2, 10000000, 6000000, 5000000, ffffffff81000600, big_lock, mutex"]);
    assert_eq!(table("-t -E 1 -F wait_total"), ["6.00 ms 6 :6"]);
    assert!(table("-Y spinlock").is_empty() && table("-S nobody").is_empty());

    sandbox.effects("perfo lock --kallsyms kallsyms info {}", &[("--map", "!5: :5")]);
    sandbox.effects("perfo lock contention -t -q -F wait_total {}", &[("--key contended", "4.00 ms 1 5")]);
    sandbox.effects(
        "perfo lock contention {}",
        &[("--lock-cgroup", "no control groups"), ("--cgroup-filter /jobs", "no control groups")],
    );

    let piped = r#"cat perf.data | "$0" lock --kallsyms kallsyms info"#;
    let lists = run(sandbox.command("sh").args(["-c", piped, PERFO])).success().stdout;
    assert_eq!(
        rows(&lists, ": ")[1..],
        ["5: :5", "6: :6", "Address of instance: name of class", "0xffffffff81000600: big_lock"]
    );
    let warned = sandbox.perfo(&["lock", "--output", "table", "script"]).success().stderr;
    assert!(warned.contains("--output has no effect"), "{warned}");
}

fn allocations() -> Trace {
    Trace::new(&[
        ("kmem:kmalloc", "call_site ptr bytes_req bytes_alloc", r#""""#),
        ("kmem:kfree", "ptr", r#""""#),
        ("kmem:mm_page_alloc", "pfn order gfp_flags migratetype", r#""gfp_flags=%s", "GFP_KERNEL""#),
        ("kmem:mm_page_free", "pfn order", r#""""#),
    ])
}

#[test]
fn both_allocators_are_read_from_a_pipe_that_is_too_long_to_keep() {
    let (mut trace, sandbox) = (allocations(), Sandbox::new());
    for time in 0..60_000 {
        trace.at(time, 0, 5).emit("kmalloc", &[N(KERNEL), N(0x1000), N(48), N(64)]);
        trace.emit("page_alloc", &[N(8), N(0), N(0), N(1)]).recording.round();
    }
    trace.recording.save_as_pipe(&sandbox.path("stream")).unwrap();
    let text =
        run(sandbox.command("sh").args(["-c", r#"cat stream | "$0" kmem --slab --page stat"#, PERFO])).success().stdout;
    assert_eq!(rows(&text, "bytes requested"), ["Total bytes requested: 2880000"]);
    assert_eq!(rows(&text, "allocation requests"), ["Total allocation requests : 60000 [ 240000 KB ]"]);
}

#[test]
fn allocations_are_matched_with_their_frees() {
    let mut trace = allocations();
    let (caller, stack) = (N(address_of("taker") + 16), ["alloc_pages", "worker"].map(|name| address_of(name) + 4));
    trace
        .at(0, 0, 5)
        .emit("kmalloc", &[caller, N(0x1000), N(48), N(64)])
        .emit("kmalloc", &[caller, N(0x2000), N(48), N(64)]);
    trace.at(1, 1, 5).emit("kfree", &[N(0x1000)]).emit("kfree", &[N(0x1000)]);
    trace.at(2, 0, 5).emit_from("page_alloc", &[N(8), N(1), N(0), N(1)], &stack);
    trace.emit_from("page_alloc", &[N(16), N(1), N(0), N(1)], &stack).emit("page_free", &[N(8), N(1)]);
    let sandbox = with_symbols(&trace);
    let slabs = sandbox.ok("kmem --kallsyms kallsyms --caller stat");
    assert_eq!(rows(&slabs, "taker"), ["taker+10 128/64 96/48 2 1 25.000%"]);
    assert_eq!(rows(&slabs, "bytes freed"), ["Total bytes freed: 64"]);
    sandbox.effects("perfo kmem --kallsyms kallsyms --caller {} stat", &[("--raw-ip", "0xffffffff81000310")]);
    sandbox.effects("perfo kmem --kallsyms kallsyms --alloc {} stat", &[("--line 1", "...")]);
    let pages = |options: &str| rows(&sandbox.ok(&format!("kmem --kallsyms kallsyms --page {options} stat")), "worker");
    assert_eq!(pages("--caller"), ["16 2 1 MOVABLE GFP_KERNEL worker"]);
    assert_eq!(pages("--alloc --live"), ["16 8 1 1 MOVABLE GFP_KERNEL worker"]);
}

fn work() -> Trace {
    Trace::new(&[
        ("sched:sched_switch", "prev_comm prev_pid prev_prio prev_state next_comm next_pid", r#""""#),
        ("irq:irq_handler_entry", "irq name", r#""""#),
        ("irq:irq_handler_exit", "irq", r#""""#),
        ("workqueue:workqueue_activate_work", "work", r#""""#),
        ("workqueue:workqueue_execute_start", "work function", r#""""#),
        ("workqueue:workqueue_execute_end", "work", r#""""#),
    ])
}

#[test]
fn an_item_that_frees_itself_is_not_ended_by_the_next_at_its_address() {
    let mut trace = work();
    trace.at(0, 0, 5).emit("start", &[N(64), N(address_of("worker"))]);
    trace.at(1, 1, 6).emit("start", &[N(64), N(address_of("taker"))]);
    trace.at(3, 0, 5).emit("end", &[N(64)]);
    trace.at(9, 1, 6).emit("end", &[N(64)]);
    let expected = ["1.000000 1.003000 [0000] (w)worker 3.000", "1.001000 1.009000 [0001] (w)taker 8.000"];
    assert_eq!(rows(&with_symbols(&trace).ok("kwork timehist --kallsyms kallsyms"), "[000"), expected);
}

#[test]
fn a_delay_is_not_measured_across_lost_records() {
    let mut trace = work();
    trace.at(0, 0, 0).emit("activate_work", &[N(64)]);
    trace.at(1, 0, 0).lose();
    trace.at(500, 0, 5).emit("start", &[N(64), N(address_of("worker"))]);
    trace.at(502, 0, 5).emit("end", &[N(64)]);
    let text = with_symbols(&trace).ok("kwork timehist --kallsyms kallsyms");
    assert_eq!(rows(&text, "[000"), ["1.500000 1.502000 [0000] (w)worker 2.000"]);
}

#[test]
fn top_takes_interrupts_from_a_task_only_if_they_are_chosen() {
    let mut trace = work();
    trace.at(0, 0, 0).emit("switch", &[T("idle"), N(0), N(120), N(0), T("app"), N(5)]);
    trace.at(2, 0, 5).emit("entry", &[N(9), T("disk")]);
    trace.at(5, 0, 5).emit("exit", &[N(9)]);
    trace.at(10, 0, 5).emit("switch", &[T("app"), N(5), N(120), N(1), T("idle"), N(0)]);
    let sandbox = trace.saved();
    assert_eq!(rows(&sandbox.ok("kwork top"), "app"), ["5 70.00 7.000 ms app"]);
    assert_eq!(rows(&sandbox.ok("kwork -k sched top"), "app"), ["5 100.00 10.000 ms app"]);
}

#[test]
fn guest_work_is_measured_while_a_command_runs() {
    if guest::is_here() {
        let text = Sandbox::new().ok("kwork report -b sleep 0.3");
        assert!(text.contains("(s)TIMER:1") || text.contains("(s)RCU:9") || text.contains("(s)SCHED:7"), "{text}");
    }
}

#[test]
fn work_is_timed_from_being_queued_on_any_cpu() {
    let mut trace = work();
    trace.at(0, 0, 0).emit("entry", &[N(9), T("disk")]);
    trace.at(0, 0, 0).emit("activate_work", &[N(64)]);
    trace.at(1, 0, 0).emit("exit", &[N(9)]);
    trace.at(3, 1, 5).emit("start", &[N(64), N(address_of("worker"))]);
    trace.at(7, 1, 5).emit("end", &[N(64)]);
    let sandbox = with_symbols(&trace);
    let expected = ["1.000000 1.001000 [0000] disk:9 1.000", "1.003000 1.007000 [0001] (w)worker 4.000 3.000"];
    assert_eq!(rows(&sandbox.ok("kwork timehist --kallsyms kallsyms"), "[000"), expected);
    sandbox.effects(
        "perfo kwork report {}",
        &[("--name disk", "!(w)"), ("--with-summary", "Total count : 2"), ("--dump-raw-trace", "PERF_RECORD_SAMPLE")],
    );
    assert_eq!(
        rows(&sandbox.ok("kwork -k irq report"), " ms "),
        ["disk:9 0000 1.000 ms 1 1.000 ms 1.000000 s 1.001000 s"]
    );
}

#[test]
fn a_mask_of_processors_is_shown_as_a_list_if_that_is_asked_for() {
    let mut trace = Trace::new(&[("ipi:ipi_send_cpumask", "cpus bits", r#""""#)]);
    // The mask is the 8 bytes at 16.
    trace.at(0, 0, 5).emit("send_cpumask", &[N(8 << 16 | 16), N(0b11_1101)]);
    trace.saved().effects("perfo trace -i perf.data -e ipi:ipi_send_cpumask {}", &[("--bitmask-list", "cpus: 0,2-5")]);
}

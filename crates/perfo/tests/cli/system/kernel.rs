//! Locks, allocations and interrupts.

use super::Raw::{N, T};
use super::{KERNEL, Trace, rows};
use crate::support::Sandbox;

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
}

#[test]
fn allocations_are_matched_with_their_frees() {
    let mut trace = Trace::new(&[
        ("kmem:kmalloc", "call_site ptr bytes_req bytes_alloc", r#""""#),
        ("kmem:kfree", "ptr", r#""""#),
        ("kmem:mm_page_alloc", "pfn order gfp_flags migratetype", r#""gfp_flags=%s", "GFP_KERNEL""#),
        ("kmem:mm_page_free", "pfn order", r#""""#),
    ]);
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
    let pages = |options: &str| rows(&sandbox.ok(&format!("kmem --kallsyms kallsyms --page {options} stat")), "worker");
    assert_eq!(pages("--caller"), ["16 2 1 MOVABLE GFP_KERNEL worker"]);
    assert_eq!(pages("--alloc --live"), ["16 8 1 1 MOVABLE GFP_KERNEL worker"]);
}

#[test]
fn work_is_timed_from_being_queued_on_any_cpu() {
    let mut trace = Trace::new(&[
        ("irq:irq_handler_entry", "irq name", r#""""#),
        ("irq:irq_handler_exit", "irq", r#""""#),
        ("workqueue:workqueue_activate_work", "work", r#""""#),
        ("workqueue:workqueue_execute_start", "work function", r#""""#),
        ("workqueue:workqueue_execute_end", "work", r#""""#),
    ]);
    trace.at(0, 0, 0).emit("entry", &[N(9), T("disk")]);
    trace.at(0, 0, 0).emit("activate_work", &[N(64)]);
    trace.at(1, 0, 0).emit("exit", &[N(9)]);
    trace.at(3, 1, 5).emit("start", &[N(64), N(address_of("worker"))]);
    trace.at(7, 1, 5).emit("end", &[N(64)]);
    let sandbox = with_symbols(&trace);
    let expected = ["1.000000 1.001000 [0000] disk:9 1.000", "1.003000 1.007000 [0001] (w)worker 4.000 3.000"];
    assert_eq!(rows(&sandbox.ok("kwork timehist --kallsyms kallsyms"), "[000"), expected);
    assert_eq!(
        rows(&sandbox.ok("kwork -k irq report"), " ms "),
        ["disk:9 0000 1.000 ms 1 1.000 ms 1.000000 s 1.001000 s"]
    );
}

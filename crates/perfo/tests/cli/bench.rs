//! `perfo bench`.

use crate::support::Sandbox;

#[test]
fn each_quick_benchmark_gives_one_figure() {
    let sandbox = Sandbox::new();
    let benchmarks = [
        "sched messaging -g1 -l2",
        "sched messaging -g1 -l2 -pt",
        "sched pipe -l10 -s100000",
        "sched pipe -l10 -Tn",
        "syscall basic -l10",
        "syscall execve -l2",
        "mem memcpy -s64KB -k3KB",
        "mem memset -s1kb",
        "mem mmap -fdemand -t2 -r5 -s10000",
        "futex wake -t3",
        "futex wake-parallel -t4 -w2",
        "futex requeue -t3 -q2",
        "futex requeue -t3 --pi",
        "futex hash -t1 -r1",
        "epoll wait -t1 -r1 -S -N2",
    ];
    for benchmark in benchmarks {
        let figure = sandbox.ok(&format!("bench -f simple -r1 {benchmark}"));
        assert!(figure.trim().parse::<f64>().is_ok_and(f64::is_finite), "{benchmark}: {figure}");
    }
}

#[test]
fn the_rate_agrees_with_the_time_of_one_operation() {
    let text = Sandbox::new().ok("bench syscall getpgid -l 10000");
    let before =
        |unit: &str| text.lines().find_map(|line| line.strip_suffix(unit)?.trim().parse::<f64>().ok()).unwrap();
    assert!((before("usecs/op") * before("ops/sec") / 1e6 - 1.0).abs() < 0.01, "{text}");
}

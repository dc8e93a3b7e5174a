//! `sched stats`.

use std::fs::{self, File};

use perfo_data::Features;
use perfo_data::features::{Domain, Domains};
use perfo_data::schedstat::Reading;
use perfo_data::write::Writer;

use super::rows;
use crate::guest;
use crate::support::Sandbox;

/// Saves 100 jiffies in which two CPUs scheduled 10 and 30 times `scale`, and each balanced 8 times, twice with success.
fn save(sandbox: &Sandbox, name: &str, scale: u64) {
    let (mut features, mut records) = (Features::default(), Vec::new());
    let domain = Domain { number: 0, name: Some("MC".into()), mask: "3".into(), list: "0-1".into() };
    Domains { version: 17, cpus: vec![(0, vec![domain.clone()]), (1, vec![domain])] }.store(&mut features);
    for (jiffies, passed) in [(1000, 0), (1100, 1)] {
        for (cpu, switches) in [(0, 10 * scale), (1, 30 * scale)] {
            // Each counter starts just before it wraps.
            let counters = |changes: &[u64]| changes.iter().map(|change| 0xffff_fffe + passed * change).collect();
            let own =
                Reading { jiffies, cpu, domain: None, version: 17, counters: counters(&[0, 0, switches, 5, 0, 0, 7]) };
            own.write(&mut records);
            Reading { domain: Some(0), counters: counters(&[8, 5, 1, 0, 0, 0, 0, 3]), ..own }.write(&mut records);
        }
    }
    let mut writer = Writer::file(File::create(sandbox.path(name)).unwrap(), &[], &features).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&features).unwrap();
}

#[test]
fn counters_are_shown_as_their_changes_and_compared() {
    let sandbox = Sandbox::new();
    save(&sandbox, "perf.data.old", 1);
    save(&sandbox, "perf.data", 2);
    let text = sandbox.ok("sched stats report -i perf.data.old");
    let idle = ["sched_goidle : 5 ( 25.00% )", "sched_goidle : 5 ( 50.00% )", "sched_goidle : 5 ( 16.67% )"];
    assert_eq!(rows(&text, "sched_goidle"), idle);
    assert_eq!(rows(&text, "rq_cpu_time")[0], "rq_cpu_time : 7");
    assert_eq!(rows(&text, "busy_lb_count")[0], "busy_lb_count : 8 $ 12.50 $");
    assert_eq!(rows(&text, "*busy")[..2], ["*busy_lb_success_count : 2", "*busy_lb_avg_pulled : 1.50"]);
    assert_eq!(rows(&text, "CPU: 1"), ["CPU: 1", "CPU: 1 DOMAIN: MC DOMAIN_CPUS: 0-1"]);
    assert_eq!(rows(&sandbox.ok("sched stats diff"), "sched_count"), ["sched_count : 20, 40 100.00%"]);
    assert!(sandbox.fails("sched stats report -C 7").contains("no counters of such CPUs"));
}

#[test]
fn guest_counters_move_and_their_switch_is_put_back() {
    if !guest::is_here() {
        return;
    }
    let switch = || fs::read_to_string("/proc/sys/kernel/sched_schedstats").unwrap();
    let (sandbox, before) = (Sandbox::new(), switch());
    assert_eq!(sandbox.ok("sched stats record cat /proc/sys/kernel/sched_schedstats"), "1\n");
    assert_eq!(switch(), before);
    let counts = rows(&sandbox.ok("sched stats report"), "sched_count");
    assert!(counts.len() > 1 && counts.iter().any(|row| row != "sched_count : 0"), "{counts:?}");
}

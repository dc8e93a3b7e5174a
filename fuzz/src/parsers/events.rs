//! Event lists and the formulas of metrics.

use perfo_events::{Catalog, Input, Metric, Plan, PlanOptions};
use perfo_kernel::sysfs::Sysfs;

use super::texts;
use crate::{Target, scratch};

/// The argument of `-e`.
pub const EVENTS: Target = Target {
    seeds: || {
        texts(&[
            "{cpu-clock,page-faults/period=100,name='a b'/u}:S,r1a8:kpp",
            "cs/call-graph=dwarf,stack-size=64,cpu=0-1/k,4:0x10",
            "mem:0x1000/8:rw",
            "L1-dcache-load-misses:W,duration_time",
            "named{msr/tsc/,msr/event=0x1ff,config1=2/}",
        ])
    },
    words: "cpu/ tool/ m*/ event= config= freq= nr= max-stack= percore no-inherit legacy-cache-config= mem: slots :ppp",
    exercise: |input| match catalog().parse(&String::from_utf8_lossy(input)) {
        Ok(groups) => {
            assert!(!groups.is_empty() && groups.iter().all(|group| !group.events.is_empty()));
            true
        }
        Err(error) => {
            assert!(error.text.is_char_boundary(error.at) && error.to_string().ends_with('^'));
            false
        }
    },
};

/// Formulas, one to a line. They are called `m0`, `m1` and so on, and the second is the threshold of the first.
pub const METRICS: Target = Target {
    seeds: || {
        texts(&[
            r"max(d_ratio(page\-faults, 2), 1e-3) if #num_cpus > 1 else msr@tsc@ % 7 - duration_time",
            "m1 * -m2 / aggr_nr(cs)\nm2 < .5 | has_event(cycles) & 1\n(cs + source_count(cs)) ^ strcmp_cpuid_str(0x41)",
        ])
    },
    words: "if else min( max( d_ratio( has_event( #smt_on NaN m0 m1 m2 cs cycles + * % < & ^ |",
    exercise: |input| {
        let text = String::from_utf8_lossy(input);
        let metric = |(number, line): (usize, &str)| Metric {
            name: format!("m{number}"),
            expression: line.to_owned(),
            threshold: text.lines().nth(1).filter(|_| number == 0).map(str::to_owned),
            ..Metric::default()
        };
        let (all, mut plan) = (Vec::from_iter(text.lines().enumerate().map(metric)), Plan::default());
        _ = plan.add(&catalog(), &Vec::from_iter(all.first()), &all, PlanOptions::default());
        for planned in &plan.metrics {
            let count = |index| planned.inputs.get(index).map(|_| Input { count: index as f64, counters: 2 });
            let values = [&planned.value].into_iter().chain(&planned.threshold).flat_map(|it| it.evaluate(&count));
            assert!(values.into_iter().all(f64::is_finite));
        }
        !plan.metrics.is_empty()
    },
};

/// A machine of two processors with one PMU, which no vendor's table is for: those take long to load.
fn catalog() -> Catalog {
    if !scratch::path("sys").exists() {
        scratch::write("sys/devices/system/cpu/online", "0-1");
        for (file, text) in [("type", "9"), ("format/event", "config:0-7,32-35"), ("events/tsc", "event=0x1")] {
            scratch::write(&format!("sys/bus/event_source/devices/msr/{file}"), text);
        }
    }
    Catalog::with_sysfs(Sysfs::at(scratch::path("sys")))
}

use std::time::Duration;

use perfo_data::{CounterValue, Place};
use perfo_events::{EventSpec, Measure, PmuClass};

use super::*;

fn event(name: &str, pmu: &str, class: PmuClass, cpus: &[Option<u32>]) -> Counted {
    let spec = EventSpec { name: name.to_owned(), pmu: pmu.to_owned(), class, ..EventSpec::default() };
    Counted { spec, places: cpus.iter().map(|&cpu| Place { cpu, thread: None }).collect(), ..Counted::default() }
}

/// The rows on a machine of two sockets with two CPUs each, from each counter's value, enabled and running.
fn rows(events: Vec<Counted>, options: Options, totals: &[&[[u64; 3]]]) -> Vec<(String, Option<Count>, f64)> {
    let locate =
        |cpu: i32| CpuLocation { socket: cpu / 2, die: 0, cluster: 0, core: cpu % 2, node: 0, caches: Vec::new() };
    let machine =
        Machine { cpus: (0..4_u32).map(|cpu| (cpu, locate(cpu.cast_signed()))).collect(), threads: Vec::new() };
    let layout = Layout::new(events, &machine, options);
    let value = |&[value, enabled, running]: &[u64; 3]| CounterValue { value, enabled, running };
    let totals: Vec<Vec<_>> = totals.iter().map(|event| event.iter().map(value).collect()).collect();
    let table = layout.table(&layout.tally(&[], &totals, Duration::from_secs(1)), &[]);
    table.rows.iter().map(|row| (row.name.to_owned(), row.count, row.share)).collect()
}

fn row(name: &str, count: f64, share: f64) -> (String, Option<Count>, f64) {
    (name.to_owned(), Some(Count::Value(count)), share)
}

#[test]
fn each_counter_is_scaled_by_its_own_share() {
    let events = || vec![event("cycles", "cpu", PmuClass::Core, &[Some(0), Some(1)])];
    let totals: &[&[_]] = &[&[[100, 40, 10], [7, 40, 40]]];
    assert_eq!(rows(events(), Options::default(), totals), [row("cycles", 407.0, 0.625)]);
    assert_eq!(rows(events(), Options { unscaled: true, ..Options::default() }, totals), [row("cycles", 107.0, 0.625)]);
}

#[test]
fn time_on_the_other_kind_of_core_is_not_made_up_for() {
    let events =
        || ["cpu_atom", "cpu_core"].map(|pmu| event(&format!("{pmu}/cycles/"), pmu, PmuClass::Core, &[None])).to_vec();
    let totals: &[&[_]] = &[&[[10, 100, 25]], &[[600, 100, 75]]];
    assert_eq!(
        rows(events(), Options::default(), totals),
        [row("cpu_atom/cycles/", 10.0, 0.25), row("cpu_core/cycles/", 600.0, 0.75)]
    );
    assert_eq!(
        rows(events(), Options { merge_cores: true, ..Options::default() }, totals),
        [row("cycles", 610.0, 1.0)]
    );
}

#[test]
fn boxes_are_summed_for_each_socket_and_named_when_apart() {
    let events = || {
        ["uncore_imc_0", "uncore_imc_1"].map(|pmu| event("cas", pmu, PmuClass::Uncore, &[Some(0), Some(2)])).to_vec()
    };
    let totals: &[&[_]] = &[&[[1, 9, 9], [10, 9, 9]], &[[2, 9, 9], [20, 9, 9]]];
    let by = |aggregation| rows(events(), Options { aggregation, ..Options::default() }, totals);
    assert_eq!(by(Aggregation::Socket), [row("cas", 3.0, 1.0), row("cas", 30.0, 1.0)]);
    assert_eq!(by(Aggregation::Cpu)[3], row("uncore_imc_1/cas/", 20.0, 1.0));
}

#[test]
fn a_counter_that_a_package_shares_counts_once() {
    let mut energy = event("energy", "power", PmuClass::Other, &[Some(0), Some(1), Some(2), Some(3)]);
    energy.spec.measure = Measure { scale: 0.5, per_package: true, ..Measure::default() };
    let totals: &[&[_]] = &[&[[2, 9, 9], [2, 9, 9], [8, 9, 9], [8, 9, 9]]];
    assert_eq!(rows(vec![energy], Options::default(), totals), [row("energy", 5.0, 1.0)]);
}

#[test]
fn a_zero_that_permissions_caused_is_no_count() {
    let blind = Counted { blind: true, ..event("cs:u", "software", PmuClass::Software, &[None]) };
    assert_eq!(rows(vec![blind], Options::default(), &[&[[0, 9, 9]]])[0].1, Some(Count::NotCounted));
}

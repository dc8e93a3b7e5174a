//! `sched stats record`: reads the scheduler's counters before and after a workload.

use std::fs;
use std::path::Path;

use perfo_data::Features;
use perfo_data::features::{Domain, Domains};
use perfo_data::schedstat::Reading;
use perfo_data::write::Writer;
use perfo_kernel::CpuSet;
use perfo_kernel::workload::Command;

use crate::error::During;
use crate::{Delay, Error, Outcome, Staged, Supervisor, Target, Wake, describe_machine};

const COUNTERS: &str = "/proc/schedstat";
const SWITCH: &str = "/proc/sys/kernel/sched_schedstats";
const VERSIONS: std::ops::RangeInclusive<u16> = 15..=17;

/// Writes to `path` the counters of `cpus`, or of all, from now and from when `command` ends or a signal comes.
pub fn record_scheduler_counters(
    command: Option<&Command>,
    cpus: Option<&CpuSet>,
    path: &Path,
) -> Result<Outcome, Error> {
    // From here on a signal only ends the measurement, so that the switch is put back.
    let mut supervisor = Supervisor::new(command, &Delay::default(), None)?;
    let _counting = Counting::start()?;
    let writing = format!("write {}", path.display());
    let (staged, file) = Staged::file(path).during(&writing)?;
    let (mut readings, mut domains) = read()?;
    if let Some(absent) = cpus.iter().flat_map(|cpus| cpus.iter()).find(|cpu| readings.iter().all(|it| it.cpu != *cpu))
    {
        return Err(Error::Invalid(format!("CPU {absent} is not online")));
    }
    supervisor.start(&Target::default())?;
    while !matches!(supervisor.wait(None, None)?, Wake::End(_)) {}
    readings.extend(read()?.0);
    let outcome = supervisor.finish()?;

    let command_line = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let (mut features, mut records) = (Features { command_line, ..describe_machine() }, Vec::new());
    // perf expects an entry for every processor, online or not.
    let available = features.cpu_counts.as_ref().map_or(0, |counts| counts.available);
    let offline: Vec<_> = (0..available).filter(|cpu| domains.cpus.iter().all(|(known, _)| known != cpu)).collect();
    domains.cpus.extend(offline.into_iter().map(|cpu| (cpu, Vec::new())));
    domains.cpus.sort_by_key(|(cpu, _)| *cpu);
    domains.store(&mut features);
    readings.iter().filter(|it| cpus.is_none_or(|cpus| cpus.contains(it.cpu))).for_each(|it| it.write(&mut records));
    let mut writer = Writer::file(file, &[], &features).during(&writing)?;
    writer.write(&records).and_then(|()| writer.finish(&features)).and_then(|_| staged.commit()).during(&writing)?;
    Ok(outcome)
}

/// While it lives, the kernel keeps the counters that cost time.
struct Counting {
    was_off: bool,
}

impl Counting {
    fn start() -> Result<Self, Error> {
        if !Path::new(COUNTERS).exists() {
            return Err(Error::Invalid(format!("this kernel has no {COUNTERS}; it needs CONFIG_SCHEDSTATS")));
        }
        let was_off = fs::read_to_string(SWITCH).during(format_args!("read {SWITCH}"))?.trim() == "0";
        if was_off {
            fs::write(SWITCH, "1").during(format_args!("turn {SWITCH} on"))?;
        }
        Ok(Self { was_off })
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        if self.was_off {
            // We could write it before, and the recording is good either way.
            _ = fs::write(SWITCH, "0");
        }
    }
}

fn read() -> Result<(Vec<Reading>, Domains), Error> {
    let text = fs::read_to_string(COUNTERS).during(format_args!("read {COUNTERS}"))?;
    let unknown = || format!("{COUNTERS} is not of a version from {} to {}", VERSIONS.start(), VERSIONS.end());
    parse(&text).ok_or_else(|| Error::Invalid(unknown()))
}

fn parse(text: &str) -> Option<(Vec<Reading>, Domains)> {
    let mut lines = text.lines();
    let version = lines.next()?.strip_prefix("version ")?.parse().ok().filter(|it| VERSIONS.contains(it))?;
    let jiffies = lines.next()?.strip_prefix("timestamp ")?.parse().ok()?;
    let (mut readings, mut cpus) = (Vec::new(), Vec::<(u32, Vec<Domain>)>::new());
    for line in lines {
        let mut words = line.split(' ');
        let (label, mut domain) = (words.next()?, None);
        if let Some(cpu) = label.strip_prefix("cpu") {
            cpus.push((cpu.parse().ok()?, Vec::new()));
        } else {
            let number = *domain.insert(label.strip_prefix("domain")?.parse::<u16>().ok()?);
            let name = if u32::from(version) >= Domains::NAMED_FROM { Some(words.next()?.to_owned()) } else { None };
            let mask = words.next()?.to_owned();
            cpus.last_mut()?.1.push(Domain { number: number.into(), name, list: cpus_in(&mask).to_string(), mask });
        }
        let counters = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        readings.push(Reading { jiffies, cpu: cpus.last()?.0, domain, version, counters });
    }
    Some((readings, Domains { version: version.into(), cpus }))
}

/// The processors in a mask such as `ff,00000003`.
fn cpus_in(mask: &str) -> CpuSet {
    let digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
    let bits = digits.flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1 != 0));
    (0..).zip(bits).filter_map(|(cpu, is_set)| is_set.then_some(cpu)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn domains_have_names_only_from_version_17() {
        let (readings, domains) = parse("version 17\ntimestamp 9\ncpu2 1 2\ndomain0 MC 1,0000000c 3 4\n").unwrap();
        let domain = Domain { number: 0, name: Some("MC".into()), mask: "1,0000000c".into(), list: "2-3,32".into() };
        assert_eq!(domains.cpus, [(2, vec![domain])]);
        assert_eq!(readings[1], Reading { jiffies: 9, cpu: 2, domain: Some(0), version: 17, counters: vec![3, 4] });
        assert_eq!(parse("version 15\ntimestamp 9\ncpu0 1\ndomain0 3 5 6\n").unwrap().0[1].counters, [5, 6]);
        assert!(parse("version 18\ntimestamp 9\n").is_none());
    }
}

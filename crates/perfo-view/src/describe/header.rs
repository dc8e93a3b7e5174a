//! The text of `--header`.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use perfo_data::features::{self, Capability, ClockReference, CpuTopology, MemoryTopology};
use perfo_data::{Cursor, Header};

use super::attr::attr_line;
use super::bpf;
use super::events::group_name;
use crate::text::printable;

/// Everything that a recording says about itself. `in_full` adds the topology of the machine.
pub fn header(header: &Header, modified: Option<SystemTime>, in_full: bool) -> String {
    const RULE: &str = "========";
    let data = header.data.clone().unwrap_or_default();
    let mut lines = vec![
        RULE.to_owned(),
        format!("captured on    : {}", calendar_time(modified.unwrap_or_else(SystemTime::now))),
        "header version : 1".to_owned(),
        format!("data offset    : {}", data.start),
        format!("data size      : {}", data.end.saturating_sub(data.start)),
        format!("feat offset    : {}", data.end),
    ];
    let (present, missing): (Vec<_>, Vec<_>) =
        features::names().into_iter().partition(|(id, _)| header.feature_ids.contains(id));
    let features = present.into_iter().flat_map(|(id, name)| match name {
        "CPU_TOPOLOGY" | "NUMA_TOPOLOGY" | "CACHE" | "MEM_TOPOLOGY" if !in_full => {
            vec![format!("{name} info available, use -I to display")]
        }
        _ => feature(header, id, name).unwrap_or_default(),
    });
    let end = [RULE.to_owned(), String::new()];
    if header.data.is_some() {
        lines.extend(features);
        lines.push(missing.iter().fold("missing features: ".to_owned(), |line, (_, name)| line + name + " "));
        lines.extend(end);
    } else {
        lines.extend(end.into_iter().chain(features));
    }
    lines.iter().map(|line| if line.is_empty() { "#\n".into() } else { format!("# {}\n", printable(line)) }).collect()
}

fn feature(header: &Header, id: u32, name: &str) -> Option<Vec<String>> {
    let all = &header.features;
    let one = |line: String| vec![line];
    let opaque = || all.opaque.get(&id).map(|bytes| Cursor::new(bytes, header.endian));
    Some(match name {
        "HOSTNAME" => one(format!("hostname : {}", all.hostname.as_ref()?)),
        "OSRELEASE" => one(format!("os release : {}", all.os_release.as_ref()?)),
        "VERSION" => one(format!("perf version : {}", all.version.as_ref()?)),
        "ARCH" => one(format!("arch : {}", all.arch.as_ref()?)),
        "NRCPUS" => {
            let counts = all.cpu_counts.as_ref()?;
            vec![format!("nrcpus online : {}", counts.online), format!("nrcpus avail : {}", counts.available)]
        }
        "CPUDESC" => one(format!("cpudesc : {}", all.cpu_description.as_ref()?)),
        "CPUID" => one(format!("cpuid : {}", all.cpuid.as_ref()?)),
        "TOTAL_MEM" => one(format!("total memory : {} kB", all.total_memory?)),
        "CMDLINE" => one(format!("cmdline : {} ", all.command_line.join(" ").replace('\'', "\\'"))),
        "EVENT_DESC" => each(&all.event_descs, |event| {
            let ids = each(&event.ids, u64::to_string).join(", ");
            let ids = if ids.is_empty() { ids } else { format!(", id = {{ {ids} }}") };
            format!("event : name = {}, {ids}, {}", event.name, attr_line(&event.name, &event.attr, header, " = "))
        }),
        "CPU_TOPOLOGY" => cpu_topology(all.cpu_topology.as_ref()?),
        "NUMA_TOPOLOGY" => (all.numa_nodes.iter())
            .flat_map(|features::NumaNode { node, total_memory, free_memory, cpus }| {
                let memory = format!("node{node} meminfo  : total = {total_memory} kB, free = {free_memory} kB");
                [memory, format!("node{node} cpu list : {cpus}")]
            })
            .collect(),
        "BRANCH_STACK" => one("contains samples with branch stack".into()),
        "PMU_MAPPINGS" => {
            let mappings = each(&all.pmu_mappings, |pmu| format!("{} = {}", pmu.name, pmu.kind));
            one(format!("pmu mappings: {}", listed(&mappings)))
        }
        "GROUP_DESC" => each(&all.groups, |group| format!("group: {}", group_name(header, group))),
        "AUXTRACE" => one("contains AUX area data (e.g. instruction trace)".into()),
        "STAT" => one("contains stat data".into()),
        "CACHE" => {
            let caches = &all.caches.as_ref()?.caches;
            let lines = each(caches, |it| format!(" L{} {:<15} {:>8} [{}]", it.level, it.kind, it.size, it.cpus));
            [one("CPU cache info:".into()), lines].concat()
        }
        "SAMPLE_TIME" => {
            let times = all.sample_times.as_ref()?;
            let seconds = |time: u64| format!("{}.{:06}", time / 1_000_000_000, time % 1_000_000_000 / 1000);
            vec![
                format!("time of first sample : {}", seconds(times.first)),
                format!("time of last sample : {}", seconds(times.last)),
                format!("sample duration : {:10.3} ms", times.last.saturating_sub(times.first) as f64 / 1e6),
            ]
        }
        "MEM_TOPOLOGY" => memory_topology(all.memory_topology.as_ref()?),
        "CLOCKID" => one(format!("clockid frequency: {} MHz", all.clock_resolution?.saturating_mul(1000))),
        "DIR_FORMAT" => one(format!("directory data version : {}", all.directory_version?)),
        "BPF_PROG_INFO" => or_empty("bpf_prog_info", bpf::programs(opaque()?).ok()?),
        "BPF_BTF" => or_empty("btf info", bpf::types(opaque()?).ok()?),
        "COMPRESSED" => {
            let it = all.compression.as_ref()?;
            let kind = if it.kind == 1 { "Zstd" } else { "Unknown" };
            one(format!("compressed : {kind}, level = {}, ratio = {}", it.level, it.ratio))
        }
        "CPU_PMU_CAPS" => one(capabilities("cpu", &all.cpu_capabilities)),
        "CLOCK_DATA" => clock(all.clock_reference.as_ref()?),
        "HYBRID_TOPOLOGY" => {
            let lines = each(&all.hybrid_pmus, |kind| format!("{} cpu list : {}", kind.pmu, kind.cpus));
            [one("hybrid cpu system:".into()), lines].concat()
        }
        "PMU_CAPS" => each(&all.pmu_capabilities, |it| capabilities(&it.pmu, &it.capabilities)),
        "E_MACHINE" => {
            let elf = all.elf_machine.as_ref()?;
            vec![format!("e_machine : {}", elf.machine), format!("  e_flags : {}", elf.flags)]
        }
        "CLN_SIZE" => one(format!("cacheline size: {}", all.cache_line_size?)),
        _ => return None,
    })
}

fn each<T>(items: &[T], line: impl Fn(&T) -> String) -> Vec<String> {
    items.iter().map(line).collect()
}

fn listed(items: &[String]) -> String {
    if items.is_empty() { "not available".to_owned() } else { items.join(", ") }
}

fn or_empty(what: &str, lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() { vec![format!("{what} empty")] } else { lines }
}

fn capabilities(pmu: &str, capabilities: &[Capability]) -> String {
    format!("{pmu} pmu capabilities: {}", listed(&each(capabilities, |it| format!("{}={}", it.name, it.value))))
}

fn cpu_topology(topology: &CpuTopology) -> Vec<String> {
    let siblings = [("sockets", &topology.sockets), ("dies", &topology.dies), ("threads", &topology.cores)];
    let mut lines = siblings.map(|(kind, lists)| each(lists, |cpus| format!("sibling {kind:<7} : {cpus}"))).concat();
    lines.extend(topology.places.iter().enumerate().map(|(cpu, place)| {
        let die = topology.die_ids.get(cpu).filter(|_| !topology.dies.is_empty());
        let die = die.map(|die| format!(" Die ID {die},")).unwrap_or_default();
        format!("CPU {cpu}: Core ID {},{die} Socket ID {}", place.core, place.socket)
    }));
    lines.extend(topology.places.is_empty().then(|| "Core ID and Socket ID information is not available".to_owned()));
    lines
}

fn memory_topology(topology: &MemoryTopology) -> Vec<String> {
    let title = format!("memory nodes (nr {}, block size {:#x}):", topology.nodes.len(), topology.block_size);
    let nodes = each(&topology.nodes, |node| {
        let has = |block: &usize| node.blocks[block / 64] >> (block % 64) & 1 != 0;
        let blocks: Vec<usize> = (0..64 * node.blocks.len()).filter(has).collect();
        let runs = blocks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        let size = crate::text::size(topology.block_size.saturating_mul(blocks.len() as u64));
        format!(" {:3} [{size}]: {}", node.node, runs.collect::<Vec<_>>().join(","))
    });
    [vec![title], nodes].concat()
}

fn clock(reference: &ClockReference) -> Vec<String> {
    let names = [(0, "realtime"), (1, "monotonic"), (4, "monotonic_raw"), (7, "boottime"), (11, "tai")];
    let name = names.into_iter().find(|(id, _)| *id == reference.clockid).map_or("not found", |(_, name)| name);
    let split = |time: u64| (time / 1_000_000_000, time % 1_000_000_000);
    let ((wall, fraction), (own, own_fraction)) = (split(reference.wall_clock), split(reference.clock));
    let (date, micros) = (local_time(wall, &TimeZone::system()), fraction / 1000);
    vec![
        format!("clockid: {name} ({})", reference.clockid),
        format!("reference time: {date}.{micros:06} = {wall}.{micros:06} (TOD) = {own}.{own_fraction:09} ({name})"),
    ]
}

/// `time` in the local zone, as C's `ctime` writes it.
pub fn calendar_time(time: SystemTime) -> String {
    TimeZone::system().to_datetime(Timestamp::try_from(time).unwrap_or_default()).strftime("%a %b %e %T %Y").to_string()
}

/// The date and time of day in `zone`, at `seconds` after 1970.
pub(crate) fn local_time(seconds: u64, zone: &TimeZone) -> String {
    let time = Timestamp::from_second(seconds.cast_signed()).unwrap_or_default();
    zone.to_datetime(time).strftime("%F %T").to_string()
}

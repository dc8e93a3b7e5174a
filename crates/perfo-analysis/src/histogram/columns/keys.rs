//! The table of sort keys.

use std::borrow::Cow;
use std::fmt::Write;

use compact_str::format_compact;
use perfo_data::Header;
use perfo_tracepoint::Field;

use crate::histogram::observation::Observation;
use crate::histogram::{Label, Mode, Value};

/// The key whose value is the function that a branch led to, and whose label is that function's throughput.
pub(in crate::histogram) const IPC: &str = "ipc_lbr";

/// Which address of an observation a key is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::histogram) enum Subject {
    /// The instruction that ran, or with `--children` one of its callers.
    Code,
    /// The same, by the address that it had in its process.
    Instruction,
    BranchSource,
    BranchTarget,
    Data,
}

/// What a key says of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::histogram) enum Facet {
    Module,
    ModuleSize,
    Symbol,
    SymbolSize,
    SymbolOffset,
    SourceLine,
    SourceFile,
}

/// Where a key's value comes from.
#[derive(Clone, Debug)]
pub(in crate::histogram) enum Source {
    /// A value that spells itself.
    Sample(fn(&Observation<'_>) -> Value),
    /// A number, and its spelling.
    Number(fn(&Observation<'_>) -> u64, fn(u64) -> Label),
    /// Text that is appended to a buffer.
    Text(fn(&Observation<'_>, &mut String)),
    Address(Subject, Facet),
    /// A tracepoint's own description of itself.
    Trace,
    /// A field of one tracepoint; `raw` if it is not to be taken from that description.
    Field {
        event: usize,
        field: Box<Field>,
        raw: bool,
    },
}

/// A column by which samples are grouped.
#[derive(Clone, Debug)]
pub struct Key {
    /// What `--sort` and `--fields` call it.
    pub name: Cow<'static, str>,
    /// Its heading.
    pub header: Cow<'static, str>,
    /// Its least width.
    pub width: usize,
    /// Its text stands to the right.
    pub right_aligned: bool,
    /// The only mode in which it means anything.
    pub(super) mode: Option<Mode>,
    pub(in crate::histogram) source: Source,
}

impl Key {
    /// Whether it has values for samples of `event`.
    pub fn applies_to(&self, event: usize) -> bool {
        !matches!(self.source, Source::Field { event: own, .. } if own != event)
    }

    /// Its facet, if a caller has a value of its own for it.
    pub(in crate::histogram) fn code_facet(&self) -> Option<Facet> {
        if let Source::Address(Subject::Code, facet) = self.source { Some(facet) } else { None }
    }

    pub(super) const fn new(name: &'static str, header: &'static str, source: Source) -> Self {
        let (name, header) = (Cow::Borrowed(name), Cow::Borrowed(header));
        Self { name, header, width: 0, right_aligned: false, mode: None, source }
    }

    pub(super) fn wide(self, width: usize) -> Self {
        Self { width, ..self }
    }

    pub(super) fn right(self) -> Self {
        Self { right_aligned: true, ..self }
    }
}

pub(super) fn all(header: &Header) -> Vec<Key> {
    let only_in = |mode| move |key| Key { mode: Some(mode), ..key };
    let branches = of_branches().into_iter().map(only_in(Mode::Branches));
    let memory = of_memory().into_iter().chain(super::memory::keys(header)).map(only_in(Mode::Memory));
    of_any_sample(header).into_iter().chain(branches).chain(memory).collect()
}

fn of_any_sample(header: &Header) -> Vec<Key> {
    // Each architecture has its own meaning for the third weight.
    let (local_stage, stage) = match header.features.arch.as_deref() {
        Some("x86_64") => ("Local Retire Latency", "Retire Latency"),
        _ => ("Local Pipeline Stage Cycle", "Pipeline Stage Cycle"),
    };
    use Source::{Number, Sample, Text};
    let code = |facet| Source::Address(Subject::Code, facet);
    let weight = || Number(|seen| seen.sample.weight, largest_first);
    let weight2 = || Number(|seen| seen.sample.weight2.into(), largest_first);
    let weight3 = || Number(|seen| seen.sample.weight3.into(), largest_first);
    vec![
        Key::new("pid", "    Pid:Command", Sample(|seen| Value::Thread(seen.thread.tid, seen.thread.birth))),
        Key::new("comm", "Command", Sample(|seen| Value::Name(seen.timeline.first_name(seen.thread)))),
        Key::new("comm_nodigit", "CommandNoDigit", Text(name_without_numbers)),
        Key::new("dso", "Shared Object", code(Facet::Module)),
        Key::new("symbol", "Symbol", code(Facet::Symbol)),
        Key::new("parent", "Parent symbol", Sample(|seen| seen.parent)),
        Key::new("cpu", "CPU", Number(|seen| seen.sample.id.cpu as u64, three_digits)).right(),
        Key::new("socket", "Socket", Number(|seen| seen.socket().map_or(u64::MAX, u64::from), three_digits)).right(),
        Key::new("srcline", "Source:Line", code(Facet::SourceLine)),
        Key::new("srcfile", "Source File", code(Facet::SourceFile)),
        Key::new("local_weight", "Local Weight", weight()).wide(12),
        Key::new("weight", "Weight", weight()).wide(12),
        Key::new("transaction", "Transaction                ", Text(transaction)),
        Key::new("trace", "Trace output", Source::Trace),
        Key::new("symbol_size", "Symbol size", code(Facet::SymbolSize)).right(),
        Key::new("dso_size", "DSO size", code(Facet::ModuleSize)).right(),
        Key::new("cgroup", "Cgroup", Text(cgroup)),
        Key::new("cgroup_id", "cgroup id (dev/inode)", Text(cgroup_namespace)),
        // Outside branch mode there are no cycle counts, but scripts written for perf expect the column.
        Key::new("ipc_null", "IPC   [IPC Coverage]", Text(|_, out| out.push_str("-      -"))),
        Key::new("time", "Time", Sample(time_step)).wide(12),
        Key::new("code_page_size", "Code Page Size", Number(|seen| seen.sample.code_page_size, page_size)),
        Key::new("local_ins_lat", "Local INSTR Latency", weight2()),
        Key::new("ins_lat", "INSTR Latency", weight2()),
        Key::new("local_p_stage_cyc", local_stage, weight3()),
        Key::new("p_stage_cyc", stage, weight3()),
        Key::new("addr", "Address", Number(|seen| seen.sample.ip, |ip| Label::ranked(ip, format_compact!("{ip:#x}"))))
            .wide(16),
        Key::new("local_retire_lat", "Local Retire Latency", weight3()),
        Key::new("retire_lat", "Retire Latency", weight3()),
        Key::new("symoff", "Symbol Offset", code(Facet::SymbolOffset)),
        Key::new("parallelism", "Parallelism", Number(|seen| seen.parallelism(), smallest_first)).right(),
        Key::new("tgid", "   Tgid:Command", Sample(process)),
    ]
}

fn of_branches() -> Vec<Key> {
    use Source::{Address, Text};
    use Subject::{BranchSource as From, BranchTarget as To};
    let cycles = |cycles| if cycles == 0 { Label::ranked(u64::MAX, "-") } else { largest_first(cycles) };
    vec![
        Key::new("dso_from", "Source Shared Object", Address(From, Facet::Module)),
        Key::new("dso_to", "Target Shared Object", Address(To, Facet::Module)),
        Key::new("symbol_from", "Source Symbol", Address(From, Facet::Symbol)),
        Key::new("symbol_to", "Target Symbol", Address(To, Facet::Symbol)),
        Key::new("mispredict", "Branch Mispredicted", Text(mispredicted)),
        Key::new("abort", "Transaction abort", Text(|seen, out| out.push(if seen.branch.abort { 'A' } else { '.' }))),
        Key::new(
            "in_tx",
            "Branch in transaction",
            Text(|seen, out| out.push(if seen.branch.in_transaction { 'T' } else { '.' })),
        ),
        Key::new("cycles", "Basic Block Cycles", Source::Number(|seen| seen.branch.cycles.into(), cycles)),
        Key::new("srcline_from", "From Source:Line", Address(From, Facet::SourceLine)),
        Key::new("srcline_to", "To Source:Line", Address(To, Facet::SourceLine)),
        Key::new(IPC, "IPC   [IPC Coverage]", Address(Subject::Code, Facet::Symbol)),
        Key::new("addr_from", "Source Address", Address(From, Facet::SymbolOffset)),
        Key::new("addr_to", "Target Address", Address(To, Facet::SymbolOffset)),
    ]
}

fn of_memory() -> Vec<Key> {
    use Source::{Address, Number, Sample};
    let physical = |seen: &Observation<'_>| Value::Address(seen.data().mode, seen.sample.phys_addr);
    vec![
        Key::new("symbol_daddr", "Data Symbol", Address(Subject::Data, Facet::SymbolOffset)),
        Key::new("dso_daddr", "Data Object", Address(Subject::Data, Facet::Module)),
        Key::new("symbol_iaddr", "Code Symbol", Address(Subject::Instruction, Facet::SymbolOffset)),
        Key::new("phys_daddr", "Data Physical Address", Sample(physical)),
        Key::new("data_page_size", "Data Page Size", Number(|seen| seen.sample.data_page_size, page_size)).wide(22),
    ]
}

pub(in crate::histogram) fn largest_first(number: u64) -> Label {
    Label::ranked(!number, format_compact!("{number}"))
}

fn smallest_first(number: u64) -> Label {
    Label::ranked(number, format_compact!("{number}"))
}

fn three_digits(number: u64) -> Label {
    let number = number as i64;
    Label::ranked(
        number.wrapping_add(1) as u64,
        format_compact!("{}{:03}", if number < 0 { "-" } else { "" }, number.unsigned_abs()),
    )
}

fn time_step(seen: &Observation<'_>) -> Value {
    let time = seen.sample.id.time;
    Value::Time(time - time.checked_rem(seen.time_quantum).unwrap_or(0))
}

fn page_size(size: u64) -> Label {
    Label::ranked(!size, perfo_data::text::page_size(size))
}

fn process(seen: &Observation<'_>) -> Value {
    let pid = seen.thread.pid;
    Value::Thread(pid, seen.timeline.task(pid, pid, seen.moment).thread.birth)
}

fn name_without_numbers(seen: &Observation<'_>, out: &mut String) {
    let name = seen.timeline.name(seen.timeline.first_name(seen.thread));
    let mut after_digit = false;
    for letter in name.chars() {
        match (letter.is_ascii_digit(), std::mem::replace(&mut after_digit, letter.is_ascii_digit())) {
            (true, false) => out.push_str("<N>"),
            (true, true) => {}
            (false, _) => out.push(letter),
        }
    }
}

fn cgroup(seen: &Observation<'_>, out: &mut String) {
    let id = seen.sample.cgroup;
    out.push_str(if id == 0 { "N/A" } else { seen.timeline.cgroup(id).unwrap_or("unknown") });
}

fn cgroup_namespace(seen: &Observation<'_>, out: &mut String) {
    let (device, inode) = seen.thread.cgroup_namespace;
    _ = write!(out, "{device}/{inode:#x}");
}

fn transaction(seen: &Observation<'_>, out: &mut String) {
    const FLAGS: [&str; 8] = ["EL ", "TX ", "SYNC ", "ASYNC ", "RETRY ", "CON ", "CAP-WRITE ", "CAP-READ "];
    const SYNC_OR_ASYNC: u64 = 0b1100;
    let bits = seen.sample.transaction;
    out.extend(FLAGS.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 != 0).map(|(_, name)| *name));
    if bits != 0 && bits & SYNC_OR_ASYNC == 0 {
        out.push_str("NEITHER ");
    }
    if bits >> 32 != 0 {
        _ = write!(out, ":{:x}", bits >> 32);
    }
}

fn mispredicted(seen: &Observation<'_>, out: &mut String) {
    out.push_str(match (seen.branch.predicted, seen.branch.mispredicted) {
        (true, _) => "N",
        (_, true) => "Y",
        _ => "N/A",
    });
}

//! The fields that `script` can print, and which of them each event gets.

use perfo_data::{Attr, Header, SampleType as S};

use super::counters::BranchCounters;

bitflags::bitflags! {
    /// A set of fields.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(crate) struct Fields: u64 {
        const COMM = 1 << 0;
        const TID = 1 << 1;
        const PID = 1 << 2;
        const TIME = 1 << 3;
        const CPU = 1 << 4;
        const EVENT = 1 << 5;
        const TRACE = 1 << 6;
        const IP = 1 << 7;
        const SYM = 1 << 8;
        const DSO = 1 << 9;
        const DSOFF = 1 << 10;
        const ADDR = 1 << 11;
        const SYMOFF = 1 << 12;
        const SRCLINE = 1 << 13;
        const PERIOD = 1 << 14;
        const IREGS = 1 << 15;
        const UREGS = 1 << 16;
        const BRSTACK = 1 << 17;
        const BRSTACKSYM = 1 << 18;
        const FLAGS = 1 << 19;
        const DATA_SRC = 1 << 20;
        const WEIGHT = 1 << 21;
        const BPF_OUTPUT = 1 << 22;
        const BRSTACKINSN = 1 << 23;
        const BRSTACKINSNLEN = 1 << 24;
        const BRSTACKDISASM = 1 << 25;
        const BRSTACKOFF = 1 << 26;
        const CALLINDENT = 1 << 27;
        const INSN = 1 << 28;
        const DISASM = 1 << 29;
        const INSNLEN = 1 << 30;
        const SYNTH = 1 << 31;
        const PHYS_ADDR = 1 << 32;
        const METRIC = 1 << 33;
        const MISC = 1 << 34;
        const SRCCODE = 1 << 35;
        const IPC = 1 << 36;
        const TOD = 1 << 37;
        const DATA_PAGE_SIZE = 1 << 38;
        const CODE_PAGE_SIZE = 1 << 39;
        const INS_LAT = 1 << 40;
        const MACHINE_PID = 1 << 41;
        const VCPU = 1 << 42;
        const CGROUP = 1 << 43;
        const RETIRE_LAT = 1 << 44;
        const BRCNTR = 1 << 45;
    }
}

use Fields as F;

impl Fields {
    /// Those that walk the code between branches.
    pub(super) const BLOCKS: Self = Self::BRSTACKINSN.union(Self::BRSTACKINSNLEN).union(Self::BRSTACKDISASM);
    const LOCATION: Self = Self::IP.union(Self::SYM).union(Self::SYMOFF).union(Self::DSO);

    /// The name of one of them that has no form in JSON.
    pub(super) fn only_as_text(self) -> Option<String> {
        (self & (Self::BLOCKS | Self::METRIC)).iter().next().map(Self::label)
    }

    fn label(self) -> String {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace("bpf_", "bpf-")).collect::<Vec<_>>().join(",")
    }
}

/// Fields that a sample must have been recorded with: any of which sample types, and the option of `record`.
const RECORDED: [(Fields, S, &str); 16] = [
    (F::PID.union(F::TID), S::TID, "perf's default sample fields"),
    (F::TIME.union(F::TOD), S::TIME, "-T"),
    (F::CPU, S::CPU, "--sample-cpu"),
    (F::IP, S::IP, "perf's default sample fields"),
    (F::ADDR, S::ADDR, "-d"),
    (F::DATA_SRC, S::DATA_SRC, "-d"),
    (F::WEIGHT, S::WEIGHT.union(S::WEIGHT_STRUCT), "-W"),
    (F::INS_LAT.union(F::RETIRE_LAT), S::WEIGHT_STRUCT, "-W"),
    (F::IREGS, S::REGS_INTR, "-I"),
    (F::UREGS, S::REGS_USER, "--user-regs"),
    (F::PHYS_ADDR, S::PHYS_ADDR, "--phys-data"),
    (F::DATA_PAGE_SIZE, S::DATA_PAGE_SIZE, "--data-page-size"),
    (F::CODE_PAGE_SIZE, S::CODE_PAGE_SIZE, "--code-page-size"),
    (F::CGROUP, S::CGROUP, "--all-cgroups"),
    (F::BLOCKS, S::BRANCH_STACK, "-b"),
    (F::METRIC, S::READ, "-e '{EVENT,...}:S'"),
];

/// Fields that only add to one of some others.
const DEPENDENT: [(Fields, Fields); 3] = [(F::SYMOFF, F::SYM), (F::SRCLINE, F::IP), (F::BRCNTR, F::BLOCKS)];

/// The kinds of event that `-F KIND:` can choose. Any other is of the last kind.
const KINDS: [&str; 7] = ["hw", "sw", "trace", "raw", "break", "synth", ""];

/// Why the fields that were asked for cannot be printed.
#[derive(Debug, thiserror::Error)]
pub enum FieldError {
    /// No field has this name.
    #[error("unknown field '{0}'")]
    UnknownField(String),
    /// No kind of event has this name.
    #[error("unknown kind of event '{0}'; the kinds are hw, sw, trace, raw, break and synth")]
    UnknownKind(String),
    /// One list both replaces and adjusts.
    #[error("a list of fields either has + or - before each, or before none")]
    Mixed,
    /// The list is empty, and for every kind of event.
    #[error("the list of fields is empty")]
    Empty,
    /// The field makes no sense for the kind of event that it was asked of.
    #[error("'{kind}' events have no field '{field}'")]
    WrongKind {
        /// The field.
        field: String,
        /// The kind.
        kind: String,
    },
    /// The first field adds to one of the others, and none of those is chosen.
    #[error("field '{0}' needs field '{1}'")]
    Needs(String, String),
    /// JSON was asked for, and this field has no form in it.
    #[error("field '{0}' can only be printed as text, not with --json")]
    OnlyAsText(String),
    /// No event has the data of the field. The first sentences are an interface: perf2bolt matches them.
    #[error("Samples for '{event}' event do not have {} attribute set. Cannot print '{field}' field. Record with {option}.", field.to_uppercase())]
    NotRecorded {
        /// The first event.
        event: String,
        /// The field.
        field: String,
        /// The option of `record` that adds its data.
        option: &'static str,
    },
}

/// What the `-F` options have asked of one kind of event.
#[derive(Clone, Copy, Debug, Default)]
struct Wish {
    replaces_defaults: bool,
    added: Fields,
    removed: Fields,
}

/// The `-F` options so far.
#[derive(Clone, Debug, Default)]
pub struct FieldChoice([Wish; KINDS.len()]);

impl FieldChoice {
    /// The name of every field.
    pub fn names() -> impl Iterator<Item = String> {
        Fields::all().iter().map(Fields::label)
    }

    /// Whether `metric` is asked of any kind of event.
    pub fn has_metric(&self) -> bool {
        self.0.iter().any(|wish| wish.added.contains(F::METRIC))
    }

    /// Applies one option: `[KIND:]FIELD,...`, or the same with `+` or `-` before each field.
    pub fn apply(&mut self, option: &str) -> Result<(), FieldError> {
        let (kind, list) = option.split_once(':').map_or((None, option), |(kind, list)| (Some(kind), list));
        let (mut plain, mut added, mut removed) = (F::empty(), F::empty(), F::empty());
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let name = item.strip_prefix(['+', '-']).unwrap_or(item);
            let field = F::from_name(&name.to_uppercase().replace('-', "_"));
            let field = field.ok_or_else(|| FieldError::UnknownField(name.to_owned()))?;
            match item.as_bytes()[0] {
                b'+' => (added, removed) = (added | field, removed - field),
                b'-' => (added, removed) = (added - field, removed | field),
                _ => plain |= field,
            }
        }
        let adjusts = !(added | removed).is_empty();
        if adjusts && !plain.is_empty() {
            return Err(FieldError::Mixed);
        }
        let asked = plain | added;
        let wishes = match kind {
            None if !adjusts && plain.is_empty() => return Err(FieldError::Empty),
            None => &mut self.0[..],
            Some(kind) if kind != "trace" && asked.contains(F::TRACE) => {
                return Err(FieldError::WrongKind { field: F::TRACE.label(), kind: kind.to_owned() });
            }
            Some(kind) => {
                let index = KINDS.iter().position(|known| *known == kind && !kind.is_empty());
                let index = index.ok_or_else(|| FieldError::UnknownKind(kind.to_owned()))?;
                &mut self.0[index..=index]
            }
        };
        for wish in wishes {
            *wish = if adjusts {
                Wish { added: (wish.added | added) - removed, removed: (wish.removed | removed) - added, ..*wish }
            } else {
                Wish { replaces_defaults: true, added: plain, removed }
            };
        }
        Ok(())
    }

    /// The fields of each event of a recording. What was asked for must be in at least one of them.
    pub(super) fn resolve(&self, header: &Header, shows_stacks: bool) -> Result<Vec<Fields>, FieldError> {
        let (mut asked, mut granted, mut all) = (F::empty(), F::empty(), Vec::new());
        for event in &header.events {
            let (kind, defaults) = kind_and_defaults(&event.attr, header, shows_stacks);
            let wish = self.0[KINDS.iter().position(|known| *known == kind).unwrap_or_default()];
            let mut fields = (if wish.replaces_defaults { wish.added } else { defaults | wish.added }) - wish.removed;
            for (field, needed) in DEPENDENT {
                if !fields.intersects(needed) && wish.added.contains(field) {
                    return Err(FieldError::Needs(field.label(), needed.label().replace(',', "' or '")));
                }
            }
            for (group, types, _) in RECORDED {
                if !event.attr.sample_type.intersects(types) {
                    fields -= group;
                }
            }
            (asked, granted) = (asked | wish.added, granted | fields);
            all.push(fields);
        }
        let not_recorded = |field: Fields, option| {
            let event = header.events.first().map(|event| event.name.clone()).unwrap_or_default();
            Err(FieldError::NotRecorded { event, field: field.label(), option })
        };
        if asked.contains(F::TOD) && header.features.clock_reference.is_none() {
            return not_recorded(F::TOD, "-k mono");
        }
        if asked.contains(F::BRCNTR) && BranchCounters::of(header).is_none() {
            return not_recorded(F::BRCNTR, "-j any,counter");
        }
        match RECORDED.into_iter().find(|(group, ..)| group.intersects(asked - granted)) {
            Some((group, _, option)) => not_recorded(group & asked, option),
            None => Ok(all),
        }
    }
}

fn kind_and_defaults(attr: &Attr, header: &Header, shows_stacks: bool) -> (&'static str, Fields) {
    let always = F::COMM | F::TID | F::CPU | F::TIME | F::EVENT;
    let sampled = always | F::PERIOD | F::LOCATION;
    let memory = F::ADDR | F::DATA_SRC | F::WEIGHT | F::INS_LAT | F::RETIRE_LAT;
    let pages = F::PHYS_ADDR | F::DATA_PAGE_SIZE | F::CODE_PAGE_SIZE;
    let is_core_pmu = |name: &str| name.starts_with("cpu_") || name.starts_with("armv");
    let is_core = header.features.pmu_mappings.iter().any(|pmu| pmu.kind == attr.kind && is_core_pmu(&pmu.name));
    match attr.kind {
        Attr::HARDWARE => ("hw", sampled),
        Attr::SOFTWARE => ("sw", sampled | F::BPF_OUTPUT),
        Attr::TRACEPOINT if shows_stacks && attr.sample_type.contains(S::CALLCHAIN) => {
            ("trace", always | F::TRACE | F::LOCATION)
        }
        Attr::TRACEPOINT => ("trace", always | F::TRACE),
        Attr::BREAKPOINT => ("break", sampled),
        kind if kind == Attr::RAW || is_core => ("raw", sampled | memory | pages),
        _ => ("", sampled),
    }
}

//! What an event list turns into.

use perfo_data::Attr;
use perfo_kernel::CpuSet;

use crate::generic::{TOOL_TYPE, TOOLS};
use crate::{Modifiers, Terms, Tool};

/// Events that the kernel schedules together. An event on its own is a group of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The word before the brace, if any.
    pub name: Option<String>,
    /// The leader, then the other members. Never empty.
    pub events: Vec<EventSpec>,
}

/// Which part of the machine a PMU watches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PmuClass {
    /// The kernel itself: software events, tracepoints and breakpoints, which fit in any group.
    #[default]
    Software,
    /// A processor core.
    Core,
    /// Something that cores share. It counts on the CPUs of its mask, never for a task.
    Uncore,
    /// Any other device that can follow a task, such as `msr` or `ibs_op`.
    Other,
}

/// One event on one PMU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventSpec {
    /// The name to show and to store.
    pub name: String,
    /// What selects the event, and its modifiers. Rates, sample contents and read format are left unset.
    pub attr: Attr,
    /// The PMU's name.
    pub pmu: String,
    /// The PMU's kind.
    pub class: PmuClass,
    /// The only CPUs on which it can be opened, from its PMU or a `cpu=` term.
    pub cpus: Option<CpuSet>,
    /// How to read a count.
    pub measure: Measure,
    /// Its modifiers, for those that the attribute cannot express.
    pub modifiers: Modifiers,
    /// Its own sampling settings.
    pub terms: Terms,
    /// For a tracepoint, `system:name`.
    pub tracepoint: Option<String>,
    /// The `type` and `config` that its name has on any machine, whatever this one's driver made of it.
    pub generic: Option<(u32, u64)>,
    /// Shared by the events that one written event became on several PMUs.
    pub origin: usize,
}

/// What a count means.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    /// What to multiply a count by to get `unit`s.
    pub scale: f64,
    /// Such as `Joules`; empty for a plain count.
    pub unit: String,
    /// Every CPU of a package reads the same counter.
    pub per_package: bool,
    /// A reading is a level, not a running total.
    pub snapshot: bool,
}

impl Default for Measure {
    fn default() -> Self {
        Self { scale: 1.0, unit: String::new(), per_package: false, snapshot: false }
    }
}

impl EventSpec {
    /// Which tool event this is. Those have no counter, and cannot be sampled.
    pub fn tool(&self) -> Option<Tool> {
        let mut tools = TOOLS.iter().map(|(tool, ..)| *tool);
        tools.find(|&tool| self.attr.kind == TOOL_TYPE && self.attr.config == tool as u64)
    }
}

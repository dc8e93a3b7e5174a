//! What samples hold and how often they are taken: from a command's options to the kernel's attributes.

mod attributes;
mod branches;
mod call_graph;
mod filter;
mod interrupt_cost;
mod plan;
mod ring_size;

pub(crate) use attributes::{STACK_POINTER, is_hardware};
pub use branches::parse_branch_filter;
pub use call_graph::CallGraph;
pub use filter::FieldFilter;
pub(crate) use interrupt_cost::InterruptBudget;
use perfo_data::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleType};
use perfo_events::{EventSpec, Group};
pub(crate) use plan::{Planned, Purpose, plan};
pub(crate) use ring_size::{RingBudget, RingSize};

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// This many times a second, or as often as the kernel allows.
    Frequency(u64),
    /// After this many events. 0 takes no samples.
    Period(u64),
}

/// How time off the processors is recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waiting {
    /// Makes waits, preemptions too, samples of the first event, which must be a clock. Else they are `offcpu-time`.
    pub is_elapsed_time: bool,
    /// Shorter waits are summed by thread and stack, for a second at a time.
    pub threshold: std::time::Duration,
}

/// An event to record, with the options that followed it.
#[derive(Clone, Debug, Default)]
pub struct SelectedEvent {
    /// The event.
    pub spec: EventSpec,
    /// The name of its group, if the user gave one.
    pub group_name: Option<String>,
    /// Only the tasks of this control group.
    pub cgroup: Option<String>,
    /// Conditions that must all hold: in the kernel's syntax for a tracepoint, else in that of [`FieldFilter`].
    pub filters: Vec<String>,
}

impl SelectedEvent {
    /// The members of `group`, with no options.
    pub fn of_group(group: Group) -> Vec<Self> {
        group.events.into_iter().map(|spec| Self { spec, group_name: group.name.clone(), ..Self::default() }).collect()
    }

    /// Its filters as the one that the kernel takes; none unless it is a tracepoint and has any.
    pub fn tracepoint_filter(&self) -> Option<String> {
        match &self.filters[..] {
            _ if self.spec.attr.kind != Attr::TRACEPOINT => None,
            [] => None,
            [only] => Some(only.clone()),
            all => Some(format!("({})", all.join(") && ("))),
        }
    }
}

/// Settings for all events. An event's own terms win over them.
#[derive(Clone, Debug)]
pub struct Sampling {
    /// None for every hit of a tracepoint or breakpoint, and a frequency that suits the rings for the rest.
    pub rate: Option<Rate>,
    /// Refuses a frequency that the kernel does not allow, instead of lowering it.
    pub strict_frequency: bool,
    /// How call stacks are found.
    pub call_graph: Option<CallGraph>,
    /// Fields to add to the usual ones.
    pub extra_fields: SampleType,
    /// Usual fields to leave out.
    pub omitted_fields: SampleType,
    /// Flags for every event, such as `EXCLUDE_KERNEL` and `INHERIT`.
    pub flags: AttrFlags,
    /// Side-band records to add to those of tasks and code, such as `CONTEXT_SWITCH`.
    pub side_band: AttrFlags,
    /// What to add to counter values.
    pub read_format: ReadFormat,
    /// The branches to sample; empty for none.
    pub branches: BranchSampleType,
    /// The mask of user registers to sample.
    pub user_registers: u64,
    /// The mask of registers to sample at the interrupt.
    pub interrupt_registers: u64,
    /// The clock of timestamps. The usual one is that of runtimes' own logs, and can be tied to the time of day.
    pub clock: i32,
    /// Also records time off the processors.
    pub waiting: Option<Waiting>,
    /// Keeps only the latest samples, until they are asked for.
    pub overwrite: bool,
    /// Passes each sample on at once.
    pub unbuffered: bool,
}

impl Sampling {
    /// Whether the samples of an event without terms of its own copy the stack.
    pub(crate) fn copies_stacks(&self) -> bool {
        self.call_graph.is_some_and(CallGraph::copies_stack) && !self.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER)
    }
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            rate: None,
            strict_frequency: false,
            call_graph: None,
            extra_fields: SampleType::empty(),
            omitted_fields: SampleType::empty(),
            flags: AttrFlags::INHERIT,
            side_band: AttrFlags::BUILD_ID | AttrFlags::BPF_EVENT,
            read_format: ReadFormat::empty(),
            branches: BranchSampleType::empty(),
            user_registers: 0,
            interrupt_registers: 0,
            clock: perfo_kernel::clock::MONOTONIC,
            waiting: None,
            overwrite: false,
            unbuffered: false,
        }
    }
}

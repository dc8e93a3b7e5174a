//! What `script` is asked to print.

use perfo_data::RecordKind;
use perfo_events::PlannedMetric;

use super::FieldChoice;
use crate::describe::Dump;

/// What times count from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeOrigin {
    /// The start of the recording's clock.
    #[default]
    Clock,
    /// The first line.
    FirstLine,
    /// The line before.
    PreviousLine,
}

/// The options of `script`.
#[derive(Default)]
pub struct Settings {
    /// The fields.
    pub fields: FieldChoice,
    /// What the `metric` field derives from the counters that a sample reads.
    pub metrics: Vec<PlannedMetric>,
    /// The kinds of other record that get a line.
    pub records: Vec<RecordKind>,
    /// Show call stacks.
    pub stacks: bool,
    /// Show inlined functions in them.
    pub inline: bool,
    /// The most blocks of code to show for a branch stack.
    pub max_blocks: Option<usize>,
    /// Show the folders of source files.
    pub full_source_path: bool,
    /// Show the kernel's image in place of `[kernel.kallsyms]`.
    pub kernel_path: bool,
    /// Show times to the nanosecond.
    pub nanoseconds: bool,
    /// What times count from.
    pub origin: TimeOrigin,
    /// Use the narrow columns of ftrace's latency format.
    pub narrow: bool,
    /// Write a JSON object for each line.
    pub json: bool,
    /// Spell out each record before its line.
    pub dump: Option<Dump>,
}

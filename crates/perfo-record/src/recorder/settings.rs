//! Everything that shapes a recording, apart from where it goes.

use perfo_events::EventSpec;
use perfo_kernel::workload::Command;

use crate::{Delay, Keeping, Lane, Sampling, SelectedEvent, Synthesis, Target};

/// What to record, and how.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Groups of events, each with its leader first. None for cycles or, failing those, the CPU clock.
    pub events: Vec<Vec<SelectedEvent>>,
    /// Events that are not recorded, but ask for a snapshot.
    pub triggers: Vec<EventSpec>,
    /// What samples hold.
    pub sampling: Sampling,
    /// What to watch. The recorder fills in `workload` and `split_by_cpu`.
    pub target: Target,
    /// A command to run. The recording ends with it.
    pub command: Option<Command>,
    /// Gives each thread a ring, not each processor. New threads are then not followed.
    pub per_thread: bool,
    /// The bytes in each ring, a power of two; none for as many as suit the events and the limits.
    pub ring_bytes: Option<usize>,
    /// The threads that drain the rings; none for as few as will do.
    pub lanes: Vec<Lane>,
    /// A real-time priority for the recorder.
    pub real_time: Option<u32>,
    /// When events are on.
    pub delay: Delay,
    /// Where commands come from, as [`Control::open`](crate::Control::open) takes it.
    pub control: Option<String>,
    /// What to describe of the tasks that are running already.
    pub synthesis: Synthesis,
    /// No runtime is asked to change anything, as .NET must be to name its code.
    pub leaves_runtimes_alone: bool,
    /// What becomes of binaries.
    pub keeping: Keeping,
}

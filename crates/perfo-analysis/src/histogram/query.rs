//! What to make of the samples.

use std::path::{Path, PathBuf};

use perfo_data::{AcrossCores, Event};
use perfo_stacks::Pipeline;
use regex_lite::Regex;

use super::columns::keys::IPC;
use super::{Columns, Mode};

/// The end from which call trees grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// From the outermost caller down.
    Caller,
    /// From the running function up.
    #[default]
    Callee,
}

/// When two frames are the same node of a call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallKey {
    /// In the same function.
    #[default]
    Function,
    /// At the same instruction.
    Address,
    /// On the same source line.
    SourceLine,
}

/// What the call trees are made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallGraph {
    /// When frames are the same.
    pub key: CallKey,
    /// The latest branches come before the stack.
    pub branch_history: bool,
}

/// Which files are the user's own, so that code inlined from others is charged to the line that called it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnSource {
    /// All but those of the system, the toolchain and package managers.
    NotLibraries,
    /// Those below a folder.
    Below(PathBuf),
}

impl OwnSource {
    pub(super) fn holds(&self, file: &str) -> bool {
        const ROOTS: [&str; 5] = ["/usr/include/", "/usr/lib", "/usr/local/include/", "/rustc/", "/rust/deps/"];
        const PARTS: [&str; 5] =
            ["/include/c++/", "/.cargo/registry/", "/.cargo/git/", "/rustlib/src/", "/go/pkg/mod/"];
        match self {
            Self::NotLibraries => {
                !ROOTS.iter().any(|root| file.starts_with(root)) && !PARTS.iter().any(|part| file.contains(part))
            }
            Self::Below(folder) => Path::new(file).starts_with(folder),
        }
    }
}

/// Everything that decides what a [`Histogram`](super::Histogram) holds.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The keys to group by and the figures to sum.
    pub columns: Columns,
    /// What is counted.
    pub mode: Mode,
    /// The samples of each of these sets count as its first event's.
    pub summed: Vec<AcrossCores>,
    /// Callers get rows too, and are charged with what their callees cost.
    pub children: bool,
    /// Stacks are kept for call trees.
    pub call_graph: Option<CallGraph>,
    /// The direction of call trees, and of the search for a parent.
    pub order: Order,
    /// Inlined functions are frames of their own.
    pub inline: bool,
    /// What the `parent` key looks for in a stack.
    pub parent: Option<Regex>,
    /// Samples without such a parent are filtered out.
    pub exclude_other: bool,
    /// Functions that are charged with all that they call.
    pub ignore_callees: Option<Regex>,
    /// The samples and their stacks. If it hides samples without a symbol, such frames are hidden too.
    pub pipeline: Pipeline,
    /// The length in nanoseconds of the steps of the `time` key.
    pub time_quantum: u64,
    /// Times have nine decimals.
    pub nanoseconds: bool,
    /// Source files have their whole path.
    pub full_source_path: bool,
    /// Source lines are those of the user's own files, where inlining leaves a choice.
    pub own_source: Option<OwnSource>,
    /// Binaries have their whole path.
    pub full_module_path: bool,
    /// Generated code is one binary, even where that has no names or is a single process's.
    pub merge_generated: bool,
    /// Functions without a symbol are named by their bounds.
    pub function_bounds: bool,
    /// Names lose their template and parameter lists.
    pub short_names: bool,
    /// Samples are also counted by instruction and by block, for annotation.
    pub keep_hits: bool,
    /// Tracepoints show their fields, not their `print fmt`.
    pub raw_trace: bool,
}

impl Query {
    /// A plain histogram of samples, with perf's defaults for what `columns` leave open.
    pub fn new(columns: Columns) -> Self {
        let parent = columns.key("parent").and_then(|_| Regex::new("^sys_|^do_page_fault").ok());
        Self { keep_hits: columns.key(IPC).is_some(), columns, parent, time_quantum: 100_000_000, ..Self::default() }
    }

    /// The event that the samples of `event` count as.
    #[inline]
    pub(super) fn counted_as(&self, event: usize) -> usize {
        self.summed.iter().find(|set| set.events.contains(&event)).map_or(event, |set| set.events[0])
    }

    /// What to call the samples of `events[index]`; none if they count as another event's.
    pub fn event_name<'a>(&'a self, events: &'a [Event], index: usize) -> Option<&'a str> {
        let set = self.summed.iter().find(|set| set.events[0] == index);
        (self.counted_as(index) == index).then(|| set.map_or(&*events[index].name, |set| &set.name))
    }

    /// With a branch history, a note follows each step of a stack.
    pub(super) fn words_per_step(&self) -> usize {
        1 + usize::from(self.call_graph.is_some_and(|graph| graph.branch_history))
    }
}

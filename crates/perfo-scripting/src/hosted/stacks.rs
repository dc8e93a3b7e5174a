//! Call stacks, with what scripts are told of each frame.

use perfo_data::SampleType;
use perfo_stacks::{Call, Descriptions, Detail, Source, StackBuilder};
use perfo_timeline::{Frame, SampleView, Timeline};

use super::Feed;

/// One function of a call stack.
pub(super) struct Entry {
    pub(super) name: String,
    /// The addresses of the real function in its binary.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) offset: u64,
    /// `STB_*`.
    pub(super) binding: u8,
    pub(super) line: Option<String>,
}

/// As in perf, only the samples of an event with callchains have one.
pub(super) fn stack_of<'s>(view: &SampleView<'_>, stacks: &'s mut StackBuilder) -> &'s [Frame] {
    if view.attr.sample_type.contains(SampleType::CALLCHAIN) { stacks.of(view) } else { &[] }
}

/// One thread's entries.
pub(super) struct Entries {
    known: Descriptions<Vec<Entry>>,
    full_source_path: bool,
}

impl Entries {
    pub(super) fn new(feed: &Feed) -> Self {
        let detail = Detail { offset: true, inlined: feed.inline, source: Source::Lines, ..Detail::SYMBOL };
        Self { known: Descriptions::new(detail), full_source_path: feed.full_source_path }
    }

    /// Those at `frame`, innermost first; none if it has no symbol.
    pub(super) fn of(&mut self, frame: &Frame, timeline: &Timeline) -> &[Entry] {
        let entry = |call @ Call { code, source, .. }: Call<'_>| {
            let symbol = code.symbol?;
            let start = code.module.binary()?.address_of(symbol.start).filter(|_| !code.module.is_kernel());
            let start = start.unwrap_or(symbol.start);
            Some(Entry {
                name: call.name()?.to_owned(),
                start,
                end: start.saturating_add(symbol.size),
                offset: code.offset(),
                binding: symbol.binding.number(),
                line: source.first().and_then(|source| source.label(self.full_source_path)),
            })
        };
        self.known.of(frame, timeline, |code| code.calls().filter_map(entry).collect())
    }
}

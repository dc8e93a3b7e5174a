//! Call stacks, with what scripts are told of each frame.

use foldhash::HashMap;
use perfo_binary::Binding;
use perfo_data::SampleType;
use perfo_timeline::{Frame, Place, SampleView, Timeline};

use super::Feed;
use crate::script::source_line;

/// One function of a call stack.
pub(super) struct Function {
    pub(super) name: String,
    /// The addresses of the real function in its binary.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) offset: u64,
    /// `STB_*`.
    pub(super) binding: u8,
    pub(super) line: Option<String>,
}

/// One thread's means of naming the frames of stacks.
pub(super) struct Stacks<'f> {
    pub(super) feed: &'f Feed,
    pub(super) frames: Vec<Frame>,
    functions: HashMap<Place, Vec<Function>>,
}

impl<'f> Stacks<'f> {
    pub(super) fn new(feed: &'f Feed) -> Self {
        Self { feed, frames: Vec::new(), functions: HashMap::default() }
    }

    /// Makes `frames` the stack of `view`.
    #[inline]
    pub(super) fn load(&mut self, view: &mut SampleView<'_, '_>) {
        self.frames.clear();
        if view.attr.sample_type.contains(SampleType::CALLCHAIN) {
            view.stack(&mut self.frames);
            self.frames.truncate(self.feed.max_stack);
        }
    }

    /// The functions at `place`, innermost first; none if it has no symbol.
    pub(super) fn functions(&mut self, place: Place, timeline: &Timeline) -> &[Function] {
        let module = timeline.module(place.module);
        let Some((binary, symbol)) = module.binary().zip(module.symbol(place)) else { return &[] };
        self.functions.entry(place).or_insert_with(|| {
            let (source, inlined) = (module.source_frames(place), self.feed.inline.then(|| module.inlined(place)));
            let start = binary.address_of(symbol.start).filter(|_| !module.is_kernel()).unwrap_or(symbol.start);
            let names = inlined.iter().flatten().map(|name| &**name).chain([symbol.name()]);
            let function = |(depth, name): (usize, &str)| Function {
                name: name.to_owned(),
                start,
                end: start.saturating_add(symbol.size),
                offset: place.offset.wrapping_sub(symbol.start),
                binding: binding_number(symbol.binding),
                line: source.get(depth).and_then(|source| source_line(source, self.feed.full_source_path)),
            };
            names.enumerate().map(function).collect()
        })
    }
}

pub(super) fn binding_number(binding: Binding) -> u8 {
    match binding {
        Binding::Local => 0,
        Binding::Global => 1,
        Binding::Weak => 2,
    }
}

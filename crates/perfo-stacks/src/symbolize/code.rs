//! What a frame stands for: its symbol, and the functions that are inlined there.

use std::ops::Range;
use std::sync::Arc;

use perfo_binary::{SourceFrame, Symbol};
use perfo_timeline::{Frame, FrameKind, Module, Place, Timeline};

use super::short_name;

/// Which source positions are looked up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// None.
    #[default]
    None,
    /// One for each [`Call`].
    Lines,
    /// Also those of the callers of what is inlined, even if they are no calls of their own.
    Callers,
}

/// What tells apart frames that have no symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unnamed {
    /// Their module.
    #[default]
    ByModule,
    /// Their place in it, too.
    ByOffset,
    /// Their address in their process, too.
    ByAddress,
}

/// What a consumer uses of frames. Nothing else is looked up, and frames that agree on it share one answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    /// The symbol.
    pub symbol: bool,
    /// A function that has none is named by its bounds.
    pub bounds: bool,
    /// Where in it the frame is.
    pub offset: bool,
    /// The functions that are inlined there.
    pub inlined: bool,
    /// Files and lines.
    pub source: Source,
    /// What stands for a missing symbol.
    pub unnamed: Unnamed,
    /// Names without their template and parameter lists.
    pub short_names: bool,
}

impl Detail {
    /// The symbol alone.
    pub const SYMBOL: Self = Self {
        symbol: true,
        bounds: false,
        offset: false,
        inlined: false,
        source: Source::None,
        unnamed: Unnamed::ByModule,
        short_names: false,
    };

    /// The symbol of `place`, if that is wanted, and the offsets nearby that have the same.
    pub(super) fn symbol_around(self, module: &Module, place: Place) -> (Option<Symbol<'_>>, Range<u64>) {
        match (self.symbol, self.bounds) {
            (false, _) => (None, 0..u64::MAX),
            (true, false) => module.symbol_around(place),
            (true, true) => module.function_around(place),
        }
    }
}

/// What lies at a frame, as far as a [`Detail`] asks.
pub struct Code<'a> {
    /// The frame, which may stand for others.
    pub frame: Frame,
    /// Its module.
    pub module: &'a Module,
    /// The symbol that holds it.
    pub symbol: Option<Symbol<'a>>,
    /// It stands for other places in its symbol too, and that will not come up again.
    pub is_whole_function: bool,
    pub(super) short_names: bool,
    /// Both innermost first.
    pub(super) inlined: Vec<Arc<str>>,
    pub(super) source: Vec<SourceFrame>,
}

/// One of the functions that are active at a frame: its symbol, or one that is inlined there.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The frame's.
    pub code: &'a Code<'a>,
    /// The source positions from this function outward. Empty if unknown or not wanted.
    pub source: &'a [SourceFrame],
    inlined: Option<&'a Arc<str>>,
}

impl<'a> Code<'a> {
    /// Looks up a single frame. A [`Symbolizer`](crate::Symbolizer) is for many.
    pub fn at(frame: Frame, detail: Detail, timeline: &'a Timeline) -> Self {
        let module = timeline.module(frame.place.module);
        Self::new(frame, module, detail.symbol_around(module, frame.place).0, detail)
    }

    pub(super) fn new(frame: Frame, module: &'a Module, symbol: Option<Symbol<'a>>, detail: Detail) -> Self {
        let offset = frame.place.code_offset();
        let binary = module.binary();
        let inlined = binary.filter(|_| detail.inlined && symbol.is_some()).map(|it| it.inlined(offset));
        let inlined = inlined.unwrap_or_default();
        let source = match (binary, detail.source) {
            (None, _) | (_, Source::None) => Vec::new(),
            (Some(binary), Source::Lines) if inlined.is_empty() => Vec::from_iter(binary.source_line(offset)),
            (Some(binary), _) => binary.source_frames(offset),
        };
        Self { frame, module, symbol, is_whole_function: false, short_names: detail.short_names, inlined, source }
    }

    /// The symbol's name.
    pub fn name(&self) -> Option<&'a str> {
        self.symbol.map(|symbol| symbol.name())
    }

    /// How far into the symbol the frame is; 0 without one.
    pub fn offset(&self) -> u64 {
        self.symbol.map_or(0, |symbol| self.frame.place.offset.wrapping_sub(symbol.start))
    }

    /// What stands for a source line where none is known: the module, and the address in its file.
    pub fn place_in_binary(&self) -> String {
        let offset = self.frame.place.offset;
        let address = self.module.binary().filter(|_| !self.module.is_kernel()).and_then(|it| it.address_of(offset));
        format!("{}[{:x}]", self.module.short_name, address.unwrap_or(offset))
    }

    /// Innermost first. The last is [`outermost`](Self::outermost).
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = Call<'_>> {
        (0..=self.inlined.len()).map(|depth| self.call(depth))
    }

    /// The call of the symbol itself, which has no name if there is none.
    pub fn outermost(&self) -> Call<'_> {
        self.call(self.inlined.len())
    }

    fn call(&self, depth: usize) -> Call<'_> {
        Call { code: self, source: self.source.get(depth..).unwrap_or_default(), inlined: self.inlined.get(depth) }
    }
}

impl<'a> Call<'a> {
    /// Whether it was compiled into its caller.
    pub fn is_inlined(&self) -> bool {
        self.inlined.is_some()
    }

    /// What it stands for.
    pub fn kind(&self) -> FrameKind {
        if self.is_inlined() { FrameKind::Inlined } else { self.code.module.frame_kind }
    }

    /// Its whole name.
    pub fn name(&self) -> Option<&'a str> {
        self.inlined.map(|name| &**name).or_else(|| self.code.name())
    }

    /// Its name, to keep: short if that was asked for.
    pub fn shown_name(&self) -> Option<Arc<str>> {
        if self.code.short_names {
            return Some(short_name(self.name()?).into());
        }
        self.inlined.cloned().or_else(|| self.name().map(Arc::from))
    }

    /// Its module by a name that is the same in every run, as one that holds a process id is not.
    pub fn module_name(&self) -> &'a str {
        if self.code.module.frame_kind == FrameKind::Jit { "[JIT]" } else { &self.code.module.short_name }
    }

    /// [`shown_name`](Self::shown_name) or, for code without a symbol, the name of its module in brackets.
    pub fn label(&self) -> Arc<str> {
        self.shown_name().unwrap_or_else(|| format!("[{}]", self.module_name().trim_matches(['[', ']'])).into())
    }
}

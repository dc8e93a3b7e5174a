//! The text that follows an address, rendered once for each function or, where it differs, each place.

use std::num::NonZeroU32;
use std::ops::Range;

use perfo_binary::{SourceFrame, Symbol};
use perfo_timeline::{Frame, Memo, Module, ModuleId, Place, Scope, Timeline};

use super::fields::Fields as F;
use super::{Script, json};
use crate::text::Append;

/// How an address is described.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Look(u16);

impl Look {
    const FIELDS: F = F::SYM.union(F::SYMOFF).union(F::DSO).union(F::DSOFF).union(F::SRCLINE);
    const IN_STACK: u16 = 1;

    /// For an address that stands alone.
    pub(super) fn single(fields: F) -> Self {
        Self((fields & Self::FIELDS).bits() as u16)
    }

    /// For a frame of a call stack, which comes after the functions inlined into it.
    pub(super) fn in_stack(fields: F) -> Self {
        Self(Self::single(fields).0 | Self::IN_STACK)
    }

    pub(super) fn fields(self) -> F {
        F::from_bits_retain(self.0.into()) & Self::FIELDS
    }
}

/// One function at one place: the real one, or one that is inlined there.
pub(super) struct Function<'a> {
    pub(super) name: Option<&'a str>,
    /// How far into the real function the place is.
    pub(super) offset: u64,
    pub(super) is_inlined: bool,
    pub(super) path: &'a str,
    /// Where in the binary's file it is, unless the binary is a kernel's or unknown.
    pub(super) file_offset: Option<u64>,
    pub(super) line: Option<String>,
}

/// A part of [`Texts::bytes`].
#[derive(Clone, Copy)]
struct Span(u32, u32);

impl Span {
    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

#[derive(Clone, Copy)]
struct Rendered {
    text: Span,
    /// In a text that serves a whole function: where the offset goes, and the function's start.
    gap: Option<(NonZeroU32, u64)>,
    /// A part of [`Texts::inlined`].
    inlined: Span,
    ends_stack: bool,
}

#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    inlined: Vec<Span>,
    /// The latest text whose gap was filled.
    filled: Vec<u8>,
}

/// One thread's cache of descriptions.
pub(super) struct Frames<'s> {
    script: &'s Script,
    known: Vec<(Look, Memo<Rendered>)>,
    texts: Texts,
}

impl<'s> Frames<'s> {
    /// Data addresses hardly repeat, so the cache starts afresh at this size.
    const MOST_BYTES: usize = 32 << 20;

    pub(super) fn new(script: &'s Script) -> Self {
        Self { script, known: Vec::new(), texts: Texts::default() }
    }

    /// Call between slices, to keep memory bounded.
    pub(super) fn trim(&mut self) {
        let kept: usize = self.known.iter().map(|(_, memo)| memo.kept_count()).sum();
        if self.texts.bytes.len() + 2 * kept * size_of::<Rendered>() > Self::MOST_BYTES {
            *self = Self::new(self.script);
        }
    }

    /// The description of an address that stands alone.
    #[inline]
    pub(super) fn single(&mut self, frame: &Frame, look: Look, timeline: &Timeline) -> &[u8] {
        let rendered = self.rendered(frame, look, timeline);
        self.texts.of(&rendered, frame.place)
    }

    /// Gives `line` the address and description of each function on `stack`, innermost first.
    #[inline]
    pub(super) fn stack(&mut self, stack: &[Frame], look: Look, timeline: &Timeline, mut line: impl FnMut(u64, &[u8])) {
        for frame in stack.iter().take(self.script.settings.max_stack.unwrap_or(usize::MAX)) {
            let rendered = self.rendered(frame, look, timeline);
            for text in &self.texts.inlined[rendered.inlined.range()] {
                line(frame.address, &self.texts.bytes[text.range()]);
            }
            line(frame.address, self.texts.of(&rendered, frame.place));
            if rendered.ends_stack {
                break;
            }
        }
    }

    #[inline]
    fn rendered(&mut self, frame: &Frame, look: Look, timeline: &Timeline) -> Rendered {
        let index = self.known.iter().position(|(known, _)| *known == look).unwrap_or_else(|| {
            self.known.push((look, Memo::default()));
            self.known.len() - 1
        });
        // What lies in no mapping reads the same at any address.
        let frame = if frame.place.module == ModuleId::UNKNOWN { &Frame::default() } else { frame };
        self.known[index]
            .1
            .recent(frame)
            .unwrap_or_else(|| self.find(index, frame, timeline.module(frame.place.module)))
    }

    fn find(&mut self, index: usize, frame: &Frame, module: &Module) -> Rendered {
        let ((look, memo), settings) = (&mut self.known[index], &self.script.settings);
        let (fields, in_stack) = (look.fields(), look.0 & Look::IN_STACK != 0);
        if (in_stack && settings.inline) || fields.contains(F::SRCLINE) {
            module.expect_source();
        }
        let needs_symbol = in_stack || fields.contains(F::SYM);
        let (symbol, around) = if needs_symbol { module.symbol_around(frame.place) } else { (None, 0..u64::MAX) };
        let has_inlined = in_stack && settings.inline && symbol.is_some() && module.has_debug_information();
        let scope = if has_inlined || settings.json || fields.intersects(F::DSOFF | F::SRCLINE) {
            Scope::Place
        } else {
            Scope::Function { index: symbol.map_or(u32::MAX, |symbol| symbol.index), around }
        };
        let subject =
            Subject { place: frame.place, module, symbol, has_inlined, is_whole_function: scope != Scope::Place };
        memo.kept(frame, scope, || self.texts.render(&subject, fields, self.script))
    }
}

/// What is to be described.
struct Subject<'a> {
    place: Place,
    module: &'a Module,
    symbol: Option<Symbol<'a>>,
    has_inlined: bool,
    is_whole_function: bool,
}

impl Texts {
    #[inline]
    fn of(&mut self, rendered: &Rendered, place: Place) -> &[u8] {
        let Some((gap, start)) = rendered.gap else { return &self.bytes[rendered.text.range()] };
        let (before, after) = (Span(rendered.text.0, gap.get()), Span(gap.get(), rendered.text.1));
        self.filled.clear();
        self.filled
            .text(&self.bytes[before.range()])
            .hex(place.offset.wrapping_sub(start))
            .text(&self.bytes[after.range()])
    }

    fn render(&mut self, subject: &Subject<'_>, fields: F, script: &Script) -> Rendered {
        let (&Subject { place, module, symbol, .. }, settings) = (subject, &script.settings);
        let names = if subject.has_inlined { module.inlined(place) } else { Vec::new() };
        let source = match fields.contains(F::SRCLINE) {
            false => Vec::new(),
            true if names.is_empty() => Vec::from_iter(module.source_line(place)),
            true => module.source_frames(place),
        };
        let image = (settings.kernel_path && module.is_kernel()).then(|| module.binary()?.file()?.to_str()).flatten();
        let path = image.unwrap_or(&module.long_name);
        let is_mapped = place.module != ModuleId::UNKNOWN;

        let (text, mut gap) = (&mut self.bytes, None);
        let mut append = |name, depth: usize| {
            let line = source.get(depth).and_then(|source| source_line(source, settings.full_source_path));
            let function = Function {
                name,
                offset: symbol.map_or(0, |symbol| place.offset.wrapping_sub(symbol.start)),
                is_inlined: depth < names.len(),
                path,
                file_offset: (is_mapped && !module.is_kernel()).then_some(place.offset),
                line: line
                    .or_else(|| (is_mapped && fields.contains(F::SRCLINE)).then(|| place_in_binary(place, module))),
            };
            let start = text.len() as u32;
            if settings.json {
                json::function(&function, fields, text);
            } else {
                describe(&function, fields, text, |text| match subject.is_whole_function {
                    true => gap = NonZeroU32::new(text.len() as u32),
                    false => _ = text.hex(function.offset),
                });
            }
            Span(start, text.len() as u32)
        };
        let first = self.inlined.len() as u32;
        self.inlined.extend(names.iter().enumerate().map(|(depth, name)| append(Some(&**name), depth)));
        let name = symbol.as_ref().map(Symbol::name);
        Rendered {
            text: append(name, names.len()),
            gap: gap.zip(symbol.map(|symbol| symbol.start)),
            inlined: Span(first, self.inlined.len() as u32),
            ends_stack: name.is_some_and(|name| settings.stop_at.iter().any(|stop| stop == name)),
        }
    }
}

pub(crate) fn source_line(source: &SourceFrame, full_path: bool) -> Option<String> {
    let path = source.file.as_deref()?;
    Some(format!("{}:{}", if full_path { path } else { path.rsplit('/').next()? }, source.line))
}

/// What stands for a source line where none is known.
fn place_in_binary(place: Place, module: &Module) -> String {
    let address = module.binary().filter(|_| !module.is_kernel()).and_then(|binary| binary.address_of(place.offset));
    format!("{}[{:x}]", module.short_name, address.unwrap_or(place.offset))
}

fn describe(function: &Function<'_>, fields: F, out: &mut Vec<u8>, offset: impl FnOnce(&mut Vec<u8>)) {
    if fields.contains(F::SYM) {
        out.text(" ").name(function.name.unwrap_or("[unknown]"));
        if fields.contains(F::SYMOFF) && function.name.is_some() {
            offset(out.text("+0x"));
        }
    }
    if fields.intersects(F::DSO | F::DSOFF) && !function.is_inlined {
        out.text(" (").name(function.path);
        if let Some(offset) = function.file_offset.filter(|_| fields.contains(F::DSOFF)) {
            out.text("+0x").hex(offset);
        }
        out.text(")");
    }
    if let Some(line) = &function.line {
        out.text("\n  ").name(line);
    }
    if function.is_inlined {
        out.text(" (inlined)");
    }
}

//! The text that follows an address, rendered once for each function or, where it differs, each place.

use std::num::NonZeroU32;
use std::ops::Range;

use perfo_stacks::{Call, Code, Detail, Source, Symbolizer, Unnamed};
use perfo_timeline::{Frame, ModuleId, Place, Timeline};

use super::fields::Fields as F;
use super::{Script, Settings, json};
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

    pub(super) fn detail(self, settings: &Settings) -> Detail {
        let fields = self.fields();
        let inlined = settings.inline && self.0 & Self::IN_STACK != 0;
        Detail {
            bounds: false,
            symbol: inlined || fields.contains(F::SYM),
            offset: settings.json || fields.contains(F::DSOFF),
            inlined,
            source: if fields.contains(F::SRCLINE) { Source::Lines } else { Source::None },
            unnamed: if fields.contains(F::DSOFF) { Unnamed::ByOffset } else { Unnamed::ByModule },
            short_names: false,
        }
    }
}

/// One function at one place: the real one, or one that is inlined there.
pub(super) struct Shown<'a> {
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
}

#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    inlined: Vec<Span>,
}

/// One thread's cache of descriptions.
pub(super) struct Frames<'s> {
    script: &'s Script,
    known: Vec<(Look, Symbolizer<Rendered>)>,
    texts: Texts,
    /// The latest description of an address that stands alone.
    single: Vec<u8>,
}

impl<'s> Frames<'s> {
    /// Data addresses hardly repeat, so the cache starts afresh at this size.
    const MOST_BYTES: usize = 32 << 20;

    pub(super) fn new(script: &'s Script) -> Self {
        Self { script, known: Vec::new(), texts: Texts::default(), single: Vec::new() }
    }

    /// Call between slices, to keep memory bounded.
    pub(super) fn trim(&mut self) {
        let kept: usize = self.known.iter().map(|(_, symbolizer)| symbolizer.count()).sum();
        if self.texts.bytes.len() + 2 * kept * size_of::<Rendered>() > Self::MOST_BYTES {
            *self = Self::new(self.script);
        }
    }

    /// The description of an address that stands alone.
    #[inline]
    pub(super) fn single(&mut self, frame: &Frame, look: Look, timeline: &Timeline) -> &[u8] {
        let rendered = self.rendered(frame, look, timeline);
        self.single.clear();
        self.texts.append(&rendered, frame.place, &mut self.single)
    }

    /// Appends each function on `stack`, innermost first: what `start` makes of its address, its description, and `end`.
    #[inline]
    pub(super) fn stack(
        &mut self,
        stack: &[Frame],
        look: Look,
        timeline: &Timeline,
        out: &mut Vec<u8>,
        start: impl Fn(&mut Vec<u8>, u64),
        end: impl Fn(&mut Vec<u8>),
    ) {
        for frame in stack {
            let rendered = self.rendered(frame, look, timeline);
            for text in &self.texts.inlined[rendered.inlined.range()] {
                start(out, frame.address);
                end(out.text(&self.texts.bytes[text.range()]));
            }
            start(out, frame.address);
            end(self.texts.append(&rendered, frame.place, out));
        }
    }

    #[inline]
    fn rendered(&mut self, frame: &Frame, look: Look, timeline: &Timeline) -> Rendered {
        let index = self.known.iter().position(|(known, _)| *known == look).unwrap_or_else(|| {
            self.known.push((look, Symbolizer::new(look.detail(&self.script.settings))));
            self.known.len() - 1
        });
        self.known[index].1.of(frame, timeline, |code| self.texts.render(code, look.fields(), &self.script.settings))
    }
}

impl Texts {
    #[inline]
    fn append<'o>(&self, rendered: &Rendered, place: Place, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
        let Some((gap, start)) = rendered.gap else { return out.text(&self.bytes[rendered.text.range()]) };
        out.text(&self.bytes[Span(rendered.text.0, gap.get()).range()]).hex(place.offset.wrapping_sub(start));
        out.text(&self.bytes[Span(gap.get(), rendered.text.1).range()])
    }

    fn render(&mut self, code: &Code<'_>, fields: F, settings: &Settings) -> Rendered {
        let &Code { frame: Frame { place, .. }, module, .. } = code;
        let image = (settings.kernel_path && module.is_kernel()).then(|| module.binary()?.file()?.to_str()).flatten();
        let is_mapped = place.module != ModuleId::UNKNOWN;
        let text = &mut self.bytes;
        let mut gap = None;
        let mut append = |call: Call<'_>| {
            let line = call.source.first().and_then(|source| source.label(settings.full_source_path));
            let function = Shown {
                name: call.name(),
                offset: code.offset(),
                is_inlined: call.is_inlined(),
                path: image.unwrap_or(&module.long_name),
                file_offset: (is_mapped && !module.is_kernel()).then_some(place.offset),
                line: line.or_else(|| (is_mapped && fields.contains(F::SRCLINE)).then(|| code.place_in_binary())),
            };
            let start = text.len() as u32;
            if settings.json {
                json::function(&function, fields, text);
            } else {
                describe(&function, fields, text, |text| match code.is_whole_function {
                    true => gap = NonZeroU32::new(text.len() as u32),
                    false => _ = text.hex(function.offset),
                });
            }
            Span(start, text.len() as u32)
        };
        let first = self.inlined.len() as u32;
        self.inlined.extend(code.calls().filter(Call::is_inlined).map(&mut append));
        Rendered {
            text: append(code.outermost()),
            gap: gap.zip(code.symbol.map(|symbol| symbol.start)),
            inlined: Span(first, self.inlined.len() as u32),
        }
    }
}

fn describe(function: &Shown<'_>, fields: F, out: &mut Vec<u8>, offset: impl FnOnce(&mut Vec<u8>)) {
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

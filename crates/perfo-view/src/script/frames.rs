//! The text that follows an address, rendered once for each place in the code.

use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::HashMap;
use perfo_binary::{SourceFrame, Symbol};
use perfo_timeline::{Frame, Module, ModuleId, ModuleKind, Place, Timeline};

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

#[derive(Clone)]
struct Rendered {
    text: Range<usize>,
    /// Indices into `inlined`.
    inlined: Range<u32>,
    ends_stack: bool,
}

/// One thread's cache of descriptions.
pub(super) struct Frames<'s> {
    script: &'s Script,
    known: HashMap<(u64, u64), Rendered>,
    text: Vec<u8>,
    inlined: Vec<Range<usize>>,
}

impl<'s> Frames<'s> {
    /// Data addresses hardly repeat, so the cache starts afresh at this size.
    const MOST_BYTES: usize = 64 << 20;

    pub(super) fn new(script: &'s Script) -> Self {
        Self { script, known: HashMap::default(), text: Vec::new(), inlined: Vec::new() }
    }

    /// Call between slices, to keep memory bounded.
    pub(super) fn trim(&mut self) {
        if self.text.len() + self.known.len() * size_of::<((u64, u64), Rendered)>() > Self::MOST_BYTES {
            *self = Self::new(self.script);
        }
    }

    /// The description of an address that stands alone.
    #[inline]
    pub(super) fn single(&mut self, frame: &Frame, look: Look, timeline: &Timeline) -> &[u8] {
        let range = self.rendered(frame.place, look, timeline).text;
        &self.text[range]
    }

    /// Gives `line` the address and description of each function on `stack`, innermost first.
    #[inline]
    pub(super) fn stack(&mut self, stack: &[Frame], look: Look, timeline: &Timeline, mut line: impl FnMut(u64, &[u8])) {
        for frame in stack.iter().take(self.script.settings.max_stack.unwrap_or(usize::MAX)) {
            let Rendered { text, inlined, ends_stack } = self.rendered(frame.place, look, timeline);
            for index in inlined {
                line(frame.address, &self.text[self.inlined[index as usize].clone()]);
            }
            line(frame.address, &self.text[text]);
            if ends_stack {
                break;
            }
        }
    }

    #[inline]
    fn rendered(&mut self, place: Place, look: Look, timeline: &Timeline) -> Rendered {
        // What lies in no mapping reads the same at any address.
        let offset = if place.module == ModuleId::UNKNOWN { 0 } else { place.offset };
        let rest = u64::from(place.module.0) << 32 | u64::from(place.is_return) << 16 | u64::from(look.0);
        match self.known.entry((offset, rest)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => {
                let module = timeline.module(place.module);
                slot.insert(render(place, module, look, self.script, &mut self.text, &mut self.inlined)).clone()
            }
        }
    }
}

#[cold]
fn render(
    place: Place,
    module: &Module,
    look: Look,
    script: &Script,
    text: &mut Vec<u8>,
    inlined: &mut Vec<Range<usize>>,
) -> Rendered {
    let settings = &script.settings;
    let (fields, in_stack) = (look.fields(), look.0 & Look::IN_STACK != 0);
    let symbol = (in_stack || fields.contains(F::SYM)).then(|| module.symbol(place)).flatten();
    let names = if in_stack && settings.inline && symbol.is_some() { module.inlined(place) } else { Vec::new() };
    let source = if fields.contains(F::SRCLINE) { module.source_frames(place) } else { Vec::new() };
    let image = (settings.kernel_path && module.is_kernel()).then(|| module.binary()?.file()?.to_str()).flatten();
    // perf has the path of a kernel module only from the table of build-ids.
    let is_unlisted_module = matches!(module.kind, ModuleKind::KernelModule { .. })
        && !script.listed_paths.contains(module.path().as_encoded_bytes());
    let path = image.unwrap_or(if is_unlisted_module { &module.short_name } else { &module.long_name });
    let is_mapped = place.module != ModuleId::UNKNOWN;

    let mut append = |name, depth: usize| {
        let line = source.get(depth).and_then(|source| source_line(source, settings.full_source_path));
        let function = Function {
            name,
            offset: symbol.map_or(0, |symbol| place.offset.wrapping_sub(symbol.start)),
            is_inlined: depth < names.len(),
            path,
            file_offset: (is_mapped && !module.is_kernel()).then_some(place.offset),
            line: line.or_else(|| (is_mapped && fields.contains(F::SRCLINE)).then(|| place_in_binary(place, module))),
        };
        let start = text.len();
        if settings.json {
            json::function(&function, fields, text)
        } else {
            describe(&function, fields, text)
        }
        start..text.len()
    };
    let first = inlined.len() as u32;
    inlined.extend(names.iter().enumerate().map(|(depth, name)| append(Some(&**name), depth)));
    let name = symbol.as_ref().map(Symbol::name);
    Rendered {
        text: append(name, names.len()),
        inlined: first..inlined.len() as u32,
        ends_stack: name.is_some_and(|name| settings.stop_at.iter().any(|stop| stop == name)),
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

fn describe(function: &Function<'_>, fields: F, out: &mut Vec<u8>) {
    if fields.contains(F::SYM) {
        out.text(" ").name(function.name.unwrap_or("[unknown]"));
        if fields.contains(F::SYMOFF) && function.name.is_some() {
            out.text("+0x").hex(function.offset);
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

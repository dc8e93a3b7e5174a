//! Feeds a recording to a script that was written for perf, and that runs in an interpreter of its own.
//!
//! The interpreter first says which functions the script has. It then gets nothing but calls to them, in batches
//! that are encoded in parallel.

mod database;
mod perl;
mod pickle;
mod python;
mod sample;
mod starter;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use perfo_binary::Binding;
use perfo_data::{Attr, Header, SampleType};
use perfo_timeline::{Frame, Item, Place, SampleView, Session, Slice, Timeline};
use perfo_tracepoint::{Field, FieldValue, Format, Printer, TracingData};
pub use python::preamble as python_preamble;
pub use starter::starter;

use crate::script::{Error, Gate, Keeper, source_line};

/// The language of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Python 3.8 or later.
    Python,
    /// Perl 5.
    Perl,
}

impl Language {
    /// The language with this name or file extension.
    pub fn named(name: &str) -> Option<Self> {
        match &*name.to_lowercase() {
            "python" | "py" => Some(Self::Python),
            "perl" | "pl" => Some(Self::Perl),
            _ => None,
        }
    }

    /// The name of the function that handles a tracepoint.
    fn handler(self, format: &Format) -> String {
        let separator = if self == Self::Python { "__" } else { "::" };
        [&format.system, &format.name].map(|part| identifier(part)).join(separator)
    }
}

fn identifier(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

/// What a script defines: its functions with their numbers of parameters, and the switches that it has set.
#[derive(Debug, Default)]
pub struct Offer(HashMap<String, usize>);

impl Offer {
    /// Reads the interpreter's answer: words of the form `NAME=NUMBER`.
    pub fn parse(line: &str) -> Self {
        let entry =
            |word: &str| word.split_once('=').and_then(|(name, count)| Some((name.into(), count.parse().ok()?)));
        Self(line.split_whitespace().filter_map(entry).collect())
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

/// The options of `script` that apply to a script.
pub struct Feed {
    /// Its language.
    pub language: Language,
    /// What it defines.
    pub offer: Offer,
    /// The samples that it gets.
    pub gate: Gate,
    /// The most frames of a stack that it gets.
    pub max_stack: usize,
    /// Stacks include inlined functions.
    pub inline: bool,
    /// Source lines include their folders.
    pub full_source_path: bool,
}

/// What is known in advance of one event.
struct Source {
    name: String,
    attr_bytes: Vec<u8>,
    tracepoint: Option<Tracepoint>,
}

struct Tracepoint {
    format: Format,
    printer: Printer,
    handler: String,
    /// How many parameters the handler has, if the script defines it.
    parameters: Option<usize>,
    /// The common flags, preemption count, lock depth and pid.
    common: [Option<Field>; 4],
}

impl Tracepoint {
    /// What a handler's `context` stands for: the common flags, preemption count and lock depth, a byte each.
    fn context(&self, raw: &[u8]) -> u64 {
        let byte = |field: &Option<Field>| field.as_ref().and_then(|field| field.u64(raw)).unwrap_or(0) & 255;
        self.common[..3].iter().rev().fold(0, |packed, field| packed << 8 | byte(field))
    }

    fn pid(&self, view: &SampleView<'_, '_>) -> i64 {
        self.common[3].as_ref().and_then(|field| field.i64(view.sample.raw)).unwrap_or(view.sample.id.tid.into())
    }
}

/// A field as perf gives it to scripts, which have come to rely on only 64-bit numbers having a sign.
fn script_value<'a>(field: &Field, raw: &'a [u8]) -> FieldValue<'a> {
    match field.value(raw) {
        Some(FieldValue::Signed(value)) if field.size() < 8 => {
            FieldValue::Unsigned(value.cast_unsigned() & ((1 << (8 * field.size())) - 1))
        }
        value => value.unwrap_or(FieldValue::Unsigned(0)),
    }
}

/// One function of a call stack.
struct Function {
    name: String,
    /// The addresses of the real function in its binary.
    start: u64,
    end: u64,
    offset: u64,
    /// `STB_*`.
    binding: u8,
    line: Option<String>,
}

/// One thread's means of naming the frames of stacks.
struct Stacks<'f> {
    feed: &'f Feed,
    frames: Vec<Frame>,
    functions: HashMap<Place, Vec<Function>>,
}

impl<'f> Stacks<'f> {
    fn new(feed: &'f Feed) -> Self {
        Self { feed, frames: Vec::new(), functions: HashMap::default() }
    }

    /// Makes `frames` the stack of `view`.
    #[inline]
    fn load(&mut self, view: &mut SampleView<'_, '_>) {
        self.frames.clear();
        if view.attr.sample_type.contains(SampleType::CALLCHAIN) {
            view.stack(&mut self.frames);
            self.frames.truncate(self.feed.max_stack);
        }
    }

    /// The functions at `place`, innermost first; none if it has no symbol.
    fn functions(&mut self, place: Place, timeline: &Timeline) -> &[Function] {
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

fn binding_number(binding: Binding) -> u8 {
    match binding {
        Binding::Local => 0,
        Binding::Global => 1,
        Binding::Weak => 2,
    }
}

/// Turns records into calls in one language, on one thread.
trait Encoder: Send {
    fn clear(&mut self);
    /// Tells the script the names that tracepoints give to the values of their fields.
    fn define_names(&mut self, tracepoint: &Tracepoint);
    fn item(&mut self, item: Item<'_, '_, '_>);
    /// The calls since `clear`, as one message.
    fn message(&mut self) -> &[u8];
}

impl Feed {
    /// Sends every call to `interpreter`.
    pub fn send(&self, session: &mut Session, interpreter: &mut (dyn Write + Send)) -> Result<(), Error> {
        let sources = self.sources(session.header());
        let registers = perfo_data::register_names(session.header().features.arch.as_deref().unwrap_or_default());
        let python = || python::Python::new(self, &sources, registers);
        match self.language {
            Language::Perl => self.stream(session, &sources, || perl::Perl::new(self, &sources), interpreter),
            Language::Python if !self.offer.has("perf_db_export_mode") => {
                self.stream(session, &sources, python, interpreter)
            }
            // Rows refer to earlier rows, so one encoder must see everything in order.
            Language::Python => {
                let mut encoder = database::Database::new(python());
                send_names(&mut encoder, &sources, interpreter)?;
                let (mut keeper, mut is_on) = (Keeper::new(&self.gate), self.gate.switch.on.is_none());
                let commit = |(): &mut (), slice: &mut Slice<'_>| {
                    encode(&mut encoder, slice, &mut keeper, &mut is_on);
                    Ok(interpreter.write_all(encoder.message())?)
                };
                session.stream(|| (), |(), _| (), commit).map(drop)
            }
        }
    }

    fn stream<E: Encoder>(
        &self,
        session: &mut Session,
        sources: &[Source],
        new: impl Fn() -> E,
        interpreter: &mut (dyn Write + Send),
    ) -> Result<(), Error> {
        send_names(&mut new(), sources, interpreter)?;
        // As for text, a slice starts from the latest state of the switch, and is done again if that proves wrong.
        let latest = AtomicBool::new(self.gate.switch.on.is_none());
        let prepare = |(encoder, keeper, [before, after]): &mut (E, Keeper<'_>, [bool; 2]), slice: &mut Slice<'_>| {
            *before = latest.load(Ordering::Relaxed);
            *after = *before;
            encode(encoder, slice, keeper, after);
        };
        let commit = |state: &mut (E, Keeper<'_>, [bool; 2]), slice: &mut Slice<'_>| {
            if state.2[0] != latest.load(Ordering::Relaxed) {
                prepare(state, slice);
            }
            latest.store(state.2[1], Ordering::Relaxed);
            Ok(interpreter.write_all(state.0.message())?)
        };
        session.stream(|| (new(), Keeper::new(&self.gate), [false; 2]), prepare, commit).map(drop)
    }

    fn sources(&self, header: &Header) -> Vec<Source> {
        let formats = header.features.tracing_data.as_deref().and_then(|bytes| TracingData::parse(bytes).ok());
        let tracepoint = |attr: &Attr| {
            let formats = formats.as_ref().filter(|_| attr.kind == Attr::TRACEPOINT)?;
            let format = formats.format(attr.config)?;
            let handler = self.language.handler(format);
            let common = ["common_flags", "common_preempt_count", "common_lock_depth", "common_pid"];
            Some(Tracepoint {
                format: format.clone(),
                printer: formats.printer(format),
                parameters: self.offer.0.get(&handler).copied(),
                handler,
                common: common.map(|name| format.field(name).cloned()),
            })
        };
        let source = |event: &perfo_data::Event| Source {
            name: event.name.clone(),
            attr_bytes: event.attr.to_bytes(Attr::LATEST_SIZE),
            tracepoint: tracepoint(&event.attr),
        };
        header.events.iter().map(source).collect()
    }
}

fn send_names(encoder: &mut impl Encoder, sources: &[Source], interpreter: &mut dyn Write) -> Result<(), Error> {
    encoder.clear();
    sources.iter().filter_map(|source| source.tracepoint.as_ref()).for_each(|it| encoder.define_names(it));
    Ok(interpreter.write_all(encoder.message())?)
}

fn encode(encoder: &mut impl Encoder, slice: &mut Slice<'_>, keeper: &mut Keeper<'_>, is_on: &mut bool) {
    encoder.clear();
    slice.for_each(|item| match &item {
        Item::Sample(view) if !keeper.admits(view, is_on) => {}
        Item::Other(view) if !keeper.admits_record(&view.id) => {}
        _ => encoder.item(item),
    });
}

//! Feeds a recording to a script that was written for perf, and that runs in an interpreter of its own.
//!
//! The interpreter first says which functions the script has. It then gets nothing but calls to them, in batches
//! that are encoded in parallel.

mod counts;
mod database;
mod perl;
mod pickle;
mod python;
mod sample;
mod source;
mod stacks;
mod starter;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

pub use counts::send_counts;
use foldhash::HashMap;
use perfo_timeline::{Item, Session, Slice};
use perfo_tracepoint::Format;
pub use python::preamble as python_preamble;
use source::{Source, Tracepoint, script_value};
use stacks::{Stacks, binding_number};
pub use starter::starter;

use crate::script::{Error, Gate, Keeper};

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

    fn parameters(&self, function: &str) -> Option<usize> {
        self.0.get(function).copied()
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
        let sources = Source::all(session.header(), self.language, &self.offer);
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
                let mut batch = Batch::new(encoder, &self.gate);
                let commit = |(): &mut (), slice: &mut Slice<'_>| {
                    batch.encode(slice);
                    Ok(interpreter.write_all(batch.encoder.message())?)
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
        let prepare = |batch: &mut Batch<'_, E>, slice: &mut Slice<'_>| {
            batch.was_on = latest.load(Ordering::Relaxed);
            batch.is_on = batch.was_on;
            batch.encode(slice);
        };
        let commit = |batch: &mut Batch<'_, E>, slice: &mut Slice<'_>| {
            if batch.was_on != latest.load(Ordering::Relaxed) {
                prepare(batch, slice);
            }
            latest.store(batch.is_on, Ordering::Relaxed);
            Ok(interpreter.write_all(batch.encoder.message())?)
        };
        session.stream(|| Batch::new(new(), &self.gate), prepare, commit).map(drop)
    }
}

fn send_names(encoder: &mut impl Encoder, sources: &[Source], interpreter: &mut dyn Write) -> Result<(), Error> {
    encoder.clear();
    sources.iter().filter_map(|source| source.tracepoint.as_ref()).for_each(|it| encoder.define_names(it));
    Ok(interpreter.write_all(encoder.message())?)
}

/// The calls for one slice of a recording.
struct Batch<'g, E> {
    encoder: E,
    keeper: Keeper<'g>,
    /// The state of the switch before the slice, and after it.
    was_on: bool,
    is_on: bool,
}

impl<'g, E: Encoder> Batch<'g, E> {
    fn new(encoder: E, gate: &'g Gate) -> Self {
        let is_on = gate.switch.on.is_none();
        Self { encoder, keeper: Keeper::new(gate), was_on: is_on, is_on }
    }

    fn encode(&mut self, slice: &mut Slice<'_>) {
        self.encoder.clear();
        slice.for_each(|item| match &item {
            Item::Sample(view) if !self.keeper.admits(view, &mut self.is_on) => {}
            Item::Other(view) if !self.keeper.admits_record(&view.id) => {}
            _ => self.encoder.item(item),
        });
    }
}

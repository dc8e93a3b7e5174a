//! Feeds a recording to a script that was written for perf, and that runs in an interpreter of its own.
//!
//! The interpreter first says which functions the script has. It then gets nothing but calls to them, in batches
//! that are encoded in parallel.

mod counts;
mod database;
mod interpreter;
mod perl;
mod pickle;
mod python;
mod sample;
mod source;
mod stacks;
mod starter;

use std::io::{self, Write};

pub use counts::send_counts;
use foldhash::HashMap;
pub use interpreter::Interpreter;
use perfo_stacks::{Choice, Part, Pipeline, Sink, StackBuilder, Step};
use perfo_timeline::{RecordView, SampleView, Session};
use perfo_tracepoint::Format;
pub use python::preamble as python_preamble;
use source::{Source, Tracepoint, script_value};
pub use starter::starter;

/// Why a script was not fed to the end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording cannot be read.
    #[error(transparent)]
    Read(#[from] perfo_timeline::Error),
    /// See the message.
    #[error("cannot write the script's helper modules to a temporary folder")]
    Unpack(#[source] io::Error),
    /// The interpreter is missing.
    #[error("cannot start {0}, which the script needs")]
    Start(&'static str, #[source] io::Error),
    /// It cannot be written to.
    #[error("cannot reach the script")]
    Write(#[from] io::Error),
}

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

    /// Its interpreter.
    pub fn program(self) -> &'static str {
        if self == Self::Python { "python3" } else { "perl" }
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
    fn sample(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder);
    fn record(&mut self, _: &RecordView<'_>) {}
    /// The calls since `clear`, as one message.
    fn message(&mut self) -> &[u8];
}

impl Feed {
    /// Sends every call to `interpreter`.
    pub fn send(
        &self,
        pipeline: &Pipeline,
        session: &mut Session,
        interpreter: &mut (dyn Write + Send),
    ) -> Result<(), Error> {
        let sources = Source::all(session.header(), self.language, &self.offer);
        let registers = perfo_data::register_names(session.header().features.arch.as_deref().unwrap_or_default());
        let python = || python::Python::new(self, &sources, registers);
        let new: &NewEncoder<'_> = match self.language {
            Language::Perl => &|| Box::new(perl::Perl::new(self, &sources)),
            Language::Python if self.is_for_database() => &|| Box::new(database::Database::new(python())),
            Language::Python => &|| Box::new(python()),
        };
        let mut calls = Calls { new, is_serial: self.is_for_database(), interpreter };
        let mut names = calls.part();
        sources.iter().filter_map(|source| source.tracepoint.as_ref()).for_each(|it| names.0.define_names(it));
        calls.commit(&mut names)?;
        pipeline.stream(session, &mut calls)
    }

    fn is_for_database(&self) -> bool {
        self.offer.has("perf_db_export_mode")
    }
}

type NewEncoder<'f> = dyn Fn() -> Box<dyn Encoder + 'f> + Sync + 'f;

struct Calls<'f> {
    new: &'f NewEncoder<'f>,
    /// Rows of a database refer to earlier rows.
    is_serial: bool,
    interpreter: &'f mut (dyn Write + Send),
}

/// The calls for one slice of a recording.
struct Batch<'f>(Box<dyn Encoder + 'f>);

impl Part for Batch<'_> {
    fn step(&mut self, step: Step<'_>) {
        match step {
            Step::Sample(view, Choice::Kept, stacks) => self.0.sample(view, stacks),
            Step::Record(view, Choice::Kept, _) => self.0.record(view),
            _ => {}
        }
    }
}

impl<'f> Sink for Calls<'f> {
    type Part = Batch<'f>;
    type Error = Error;

    fn part(&self) -> Batch<'f> {
        let mut encoder = (self.new)();
        encoder.clear();
        Batch(encoder)
    }

    fn commit(&mut self, Batch(encoder): &mut Batch<'f>) -> Result<(), Error> {
        self.interpreter.write_all(encoder.message())?;
        encoder.clear();
        Ok(())
    }

    fn is_serial(&self) -> bool {
        self.is_serial
    }
}

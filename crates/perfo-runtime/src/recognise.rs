//! Tells the binary of a runtime from any other by its symbols, so that it may be renamed or embedded.

use std::fs::File;
use std::ops::Range;

use foldhash::HashMap;
use perfo_binary::{Architecture, Export, Exports};

use crate::{Memory, Runtime, dotnet, hotspot, python, v8};

static KINDS: [&Kind; 4] = [&python::KIND, &hotspot::KIND, &v8::KIND, &dotnet::KIND];

pub(crate) type Opened = Result<Box<dyn Runtime>, Unreadable>;

/// One sort of runtime.
pub(crate) struct Kind {
    pub(crate) name: &'static str,
    /// A symbol that only its binary exports.
    pub(crate) mark: &'static str,
    /// A section that only its binary has. It counts as a symbol.
    pub(crate) section: Option<&'static str>,
    /// How the symbols that it needs begin.
    pub(crate) symbols: &'static [&'static str],
    pub(crate) has_heap_frames: bool,
    pub(crate) open: fn(&Loaded<'_>, &mut Memory) -> Opened,
}

/// Why a runtime is not read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// It may be later.
    #[error("it did not finish starting")]
    NotYet,
    /// There is no need, or the user has said not to.
    #[error("it is left alone")]
    Declined,
    /// See the message.
    #[error("version {version} is not known, only {known}")]
    Version {
        /// Its own.
        version: String,
        /// Those that can be read.
        known: &'static str,
    },
    /// Any other lasting cause.
    #[error("{0}")]
    Other(String),
}

/// A program or library that holds a runtime.
pub struct RuntimeBinary {
    kind: &'static Kind,
    architecture: Architecture,
    symbols: HashMap<String, Export>,
    /// The file offset and the extent of its code.
    text: (u64, Export),
}

/// That binary in one process.
pub struct Loaded<'a> {
    /// Which.
    pub binary: &'a RuntimeBinary,
    /// What the process adds to its addresses.
    pub bias: u64,
    /// The process.
    pub pid: u32,
    /// Whether the runtime may be asked to change anything.
    pub may_set_up: bool,
}

impl RuntimeBinary {
    /// None if `file` holds no runtime.
    pub fn recognise(file: &File) -> Option<Self> {
        let exports = Exports::of(file)?;
        let section = |kind: &Kind| kind.section.and_then(|name| Some((name.to_owned(), exports.section(name)?)));
        let kind = KINDS.into_iter().find(|kind| exports.has(kind.mark) || section(kind).is_some())?;
        let symbols = exports.starting_with(kind.symbols).into_iter().chain(section(kind)).collect();
        Some(Self { kind, architecture: exports.architecture(), symbols, text: exports.text()? })
    }

    /// What the runtime is called.
    pub fn name(&self) -> &'static str {
        self.kind.name
    }

    /// Whether it needs a [`glimpse`](Runtime::glimpse) at the moment of each sample.
    pub fn has_heap_frames(&self) -> bool {
        self.kind.has_heap_frames
    }

    /// The bias, if a process has the start of its code among the `addresses` that it mapped from `offset` of the file.
    pub fn bias(&self, addresses: Range<u64>, offset: u64) -> Option<u64> {
        let (text_offset, Export { address: text_address, .. }) = self.text;
        let start = addresses.start.checked_add(text_offset.checked_sub(offset)?)?;
        addresses.contains(&start).then(|| start.wrapping_sub(text_address))
    }
}

impl Loaded<'_> {
    /// Learns how the runtime lays out its memory.
    pub fn open(&self, memory: &mut Memory) -> Result<Box<dyn Runtime>, Unreadable> {
        if !matches!(self.binary.architecture, Architecture::X86_64 | Architecture::Aarch64) {
            return Err(Unreadable::Other("runtimes are read only on x86-64 and arm64".into()));
        }
        (self.binary.kind.open)(self, memory)
    }

    pub(crate) fn architecture(&self) -> Architecture {
        self.binary.architecture
    }

    /// The addresses of its code.
    pub(crate) fn text(&self) -> Range<u64> {
        let Export { address, size } = self.binary.text.1;
        address.wrapping_add(self.bias)..address.wrapping_add(self.bias).saturating_add(size)
    }

    /// The addresses of a symbol.
    pub(crate) fn range(&self, name: &str) -> Option<Range<u64>> {
        let Export { address, size } = *self.binary.symbols.get(name)?;
        let start = address.wrapping_add(self.bias);
        Some(start..start.saturating_add(size))
    }

    pub(crate) fn address(&self, name: &str) -> Option<u64> {
        Some(self.range(name)?.start)
    }

    /// The address of the first symbol, by name, that starts with `prefix`.
    pub(crate) fn address_starting_with(&self, prefix: &str) -> Option<u64> {
        self.address(self.binary.symbols.keys().filter(|name| name.starts_with(prefix)).min()?)
    }
}

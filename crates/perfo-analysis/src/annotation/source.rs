//! Source files, and which of their lines to show before an instruction.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::{HashMap, HashSet};
use perfo_binary::{Binary, SourceFrame, SourceText};

/// How many lines that made no code of their own are shown before one that did.
const CONTEXT: u32 = 5;

/// Where the source is, if not where it was compiled.
#[derive(Clone, Debug, Default)]
pub struct SourcePaths {
    /// The folder to look in.
    pub prefix: Option<PathBuf>,
    /// How many leading folders of each recorded path it replaces.
    pub strip: usize,
}

/// A line of source in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file, as the compiler named it.
    pub file: Arc<str>,
    /// Counted from one.
    pub number: u32,
    /// Its text; none if the file cannot be read.
    pub text: Option<Arc<str>>,
    /// The function that it belongs to, if that was inlined.
    pub inlined: Option<Arc<str>>,
    /// It only leads up to the line that the next instruction comes from.
    pub is_context: bool,
}

type Lines = Arc<OnceLock<SourceText>>;

/// Reads each file once.
#[derive(Default)]
pub(super) struct Sources {
    paths: SourcePaths,
    /// By binary too, since a file may have been edited between two builds.
    files: Mutex<HashMap<(u32, Arc<str>), Lines>>,
}

impl Sources {
    pub(super) fn new(paths: SourcePaths) -> Self {
        Self { paths, files: Mutex::default() }
    }

    fn line(&self, binary: &Binary, file: &Arc<str>, number: u32) -> Option<Arc<str>> {
        let lines = self
            .files
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry((binary.id(), file.clone()))
            .or_default()
            .clone();
        lines.get_or_init(|| self.read(binary, file).unwrap_or_default()).line(number).map(Arc::from)
    }

    fn read(&self, binary: &Binary, recorded: &str) -> Option<SourceText> {
        let path = match &self.paths.prefix {
            Some(prefix) => {
                let parts = Path::new(recorded).components().filter(|part| *part != Component::RootDir);
                prefix.join(parts.skip(self.paths.strip).collect::<PathBuf>())
            }
            None => recorded.into(),
        };
        binary.source_text(recorded, &path).ok()
    }
}

/// Follows the positions of one function's instructions.
pub(super) struct Interleaver<'s> {
    sources: &'s Sources,
    binary: &'s Binary,
    shown: HashSet<(Arc<str>, u32)>,
    latest: Option<(Arc<str>, u32)>,
}

impl<'s> Interleaver<'s> {
    pub(super) fn new(sources: &'s Sources, binary: &'s Binary) -> Self {
        Self { sources, binary, shown: HashSet::default(), latest: None }
    }

    /// The lines to show before an instruction that has these frames, innermost first.
    pub(super) fn before(&mut self, frames: &[SourceFrame]) -> Vec<SourceLine> {
        let Some(SourceFrame { function, file: Some(file), line: line @ 1.., .. }) = frames.first() else {
            return Vec::new();
        };
        let position = Some((file.clone(), *line));
        if std::mem::replace(&mut self.latest, position.clone()) == position {
            return Vec::new();
        }
        let inlined = function.clone().filter(|_| frames.len() > 1);
        let mut lines = Vec::new();
        for number in (line.saturating_sub(CONTEXT).max(1)..=*line).rev() {
            let (is_new, is_context) = (self.shown.insert((file.clone(), number)), number != *line);
            let text = self.sources.line(self.binary, file, number);
            let has_context = is_new && text.is_some();
            if has_context || !is_context {
                lines.push(SourceLine { file: file.clone(), number, text, inlined: inlined.clone(), is_context });
            }
            if !has_context {
                break;
            }
        }
        lines.reverse();
        lines
    }
}

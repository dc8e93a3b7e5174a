//! Reads the perf maps and jitdumps of a recording, which may still be growing.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::context::{Context, lock};
use crate::files::{open_regular, read_up_to};
use crate::jit::{Placed, perf_map};
use crate::symbols::Table;
use crate::{Expanding, JitDump, Kind, Origin, Problem, perf_map_path};

/// Far beyond the dump of a large JVM.
const LARGEST_FILE: u64 = 4 << 30;

impl Context {
    /// The copy in the recording, or else the file itself if it can be trusted, and then also the way to the rest.
    fn jit_file(&self, pid: u32, path: &Path) -> Result<(Vec<u8>, Option<File>), Problem> {
        if let Some(kept) = self.provenance.jit_files.iter().find(|kept| kept.pid == pid && *path == *kept.path) {
            let mut contents = Vec::new();
            let read = zstd::Decoder::with_buffer(&*kept.packed)
                .and_then(|decoder| Expanding::new(decoder, kept.packed.len() as u64).read_to_end(&mut contents));
            return read.map(|_| (contents, None)).map_err(|error| Problem::unreadable(path, error));
        }
        let path = self.rooted(path);
        let problem = |error| Problem::from_io(&path, &error);
        let file = open_regular(&path).map_err(problem)?;
        let owner = file.metadata().map_err(problem)?.uid();
        if !self.search.force && owner != 0 && owner != rustix::process::geteuid().as_raw() {
            return Err(Problem::Untrusted { path });
        }
        // Read, not mapped: its writer may still be running.
        let contents = read_up_to(&file, LARGEST_FILE).map_err(problem)?;
        Ok((contents, self.provenance.is_live.then_some(file)))
    }

    fn note_damage(&self, path: &Path, is_damaged: bool) {
        match is_damaged {
            true => lock(&self.jit_faults).insert(path.into(), Problem::Damaged { path: path.into() }),
            false => lock(&self.jit_faults).remove(path),
        };
    }

    pub(crate) fn perf_map(&self, pid: u32) -> Result<Table, Problem> {
        let path = PathBuf::from(perf_map_path(pid));
        let text = match self.jit_file(pid, &path) {
            Err(Problem::Missing) => return Err(Problem::NoPerfMap),
            Ok((text, _)) if text.is_empty() => return Err(Problem::NoPerfMap),
            read => read?.0,
        };
        let (table, is_whole) = perf_map::parse(text.into());
        self.note_damage(&path, !is_whole);
        Ok(table)
    }
}

/// Gives a jitdump in parts, as its runtime writes it. One that is finished has a single part.
pub struct DumpReader {
    context: Arc<Context>,
    pid: u32,
    path: PathBuf,
    /// None if it cannot grow.
    file: Option<File>,
    /// The header, and what follows the last part.
    rest: Vec<u8>,
    /// How much of that has been looked at.
    seen: usize,
    placed: Placed,
}

impl DumpReader {
    pub(crate) fn open(context: &Arc<Context>, pid: u32, path: &Path) -> Option<Self> {
        match context.jit_file(pid, path) {
            Ok((rest, file)) => {
                context.note_damage(path, rest.is_empty());
                let context = Arc::clone(context);
                Some(Self { context, pid, path: path.into(), file, rest, seen: 0, placed: Placed::default() })
            }
            Err(Problem::Missing) => None,
            Err(problem) => lock(&context.jit_faults).insert(path.into(), problem).and(None),
        }
    }

    /// What has been written since the last part, if anything has.
    pub fn next_part(&mut self) -> Option<Arc<JitDump>> {
        if let Some(file) = &self.file {
            // After a failure, the dump is as good as cut.
            _ = file.take(LARGEST_FILE.saturating_sub(self.rest.len() as u64)).read_to_end(&mut self.rest);
        }
        if self.rest.len() == self.seen {
            return None;
        }
        let origin = Origin::new(Kind::JitDump { pid: self.pid, part: self.placed.parts }, &self.path);
        let part =
            JitDump::parse(&mut self.rest, &mut self.placed, self.context.provenance.architecture()).map(Arc::new);
        self.seen = self.rest.len();
        self.context.note_damage(&self.path, part.as_ref().is_none_or(|part| part.is_cut()));
        lock(&self.context.jit_dumps).extend(part.clone().map(|part| (origin, part)));
        part
    }
}

#[cfg(test)]
mod tests {
    use perfo_data::features::JitFile;

    use super::*;
    use crate::{Library, Provenance, Search};

    #[test]
    fn a_kept_file_that_expands_too_far_is_refused_with_the_reason() {
        let packed = zstd::encode_all(&[0; 1 << 20][..], 1).unwrap().repeat(200).into();
        let jit_files = vec![JitFile { pid: 7, path: "jit-7.dump".into(), packed }];
        let library = Library::new(Search::default(), Provenance { jit_files, ..Provenance::default() });
        assert!(library.open_jit_dump(7, Path::new("jit-7.dump")).is_none());
        assert!(library.jit_faults()[0].to_string().ends_with("it expands more than 1100 times"));
    }
}

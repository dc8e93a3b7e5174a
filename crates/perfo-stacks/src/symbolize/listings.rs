//! The instruction and the source line that a frame is at.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_binary::SourceText;
use perfo_binary::disassembly::{Disassembly, Instruction, Stretches};
use perfo_timeline::{Frame, Place, Timeline};

use super::{Descriptions, Detail, Source};

/// One thread's cache of decoded code.
#[derive(Default)]
pub struct Instructions(Stretches);

impl Instructions {
    /// The instruction at `place`, and its encoding.
    pub fn at(&mut self, place: Place, timeline: &Timeline) -> Option<(&Instruction, &[u8])> {
        let code = self.between(place, place, timeline)?;
        code.instructions.first().map(|instruction| (instruction, code.bytes_of(instruction)))
    }

    /// Those from `first` to `last`, if the one leads to the other.
    pub fn between(&mut self, first: Place, last: Place, timeline: &Timeline) -> Option<&Disassembly> {
        let binary = timeline.module(first.module).binary().filter(|_| first.module == last.module)?;
        self.0.between(binary, first.offset, last.offset)
    }
}

/// A file and a line number.
pub type SourceLine = (Arc<str>, u32);

/// One thread's cache of source files.
pub struct SourceLines {
    lines: Descriptions<Option<SourceLine>>,
    files: HashMap<Arc<str>, SourceText>,
}

impl Default for SourceLines {
    fn default() -> Self {
        Self {
            lines: Descriptions::new(Detail { source: Source::Lines, ..Detail::default() }),
            files: HashMap::default(),
        }
    }
}

impl SourceLines {
    /// The line that `frame` was compiled from, and its text if the file is there.
    pub fn at(&mut self, frame: &Frame, timeline: &Timeline) -> Option<(&SourceLine, Option<&[u8]>)> {
        let line = self.lines.of(frame, timeline, |code| {
            let innermost = code.outermost().source.first()?;
            Some((innermost.file.clone()?, innermost.line))
        });
        let line @ (path, number) = line.as_ref()?;
        let binary = timeline.module(frame.place.module).binary()?;
        let read = || binary.source_text(path, Path::new(&**path)).unwrap_or_default();
        let file = self.files.entry(Arc::clone(path)).or_insert_with(read);
        Some((line, file.line(*number).map(|text| text.trim_end().as_bytes())))
    }
}

//! The text of source lines, for `srccode`.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_binary::SourceText;
use perfo_timeline::{Frame, Place, SampleView, Timeline};

use super::Worker;
use crate::text::Append;

/// A file and a line number.
pub(crate) type Line = (Arc<str>, u32);

/// One thread's cache of source files.
#[derive(Default)]
pub(crate) struct Sources {
    lines: HashMap<Place, Option<Line>>,
    files: HashMap<Arc<str>, SourceText>,
}

impl Sources {
    /// The line that `place` was compiled from, and its text if the file is there.
    pub(crate) fn at(&mut self, place: Place, timeline: &Timeline) -> Option<(&Line, Option<&[u8]>)> {
        let line = self.lines.entry(place).or_insert_with(|| {
            let innermost = timeline.module(place.module).source_line(place)?;
            Some((innermost.file?, innermost.line))
        });
        let line @ (path, number) = line.as_ref()?;
        let read = || SourceText::read(Path::new(&**path)).unwrap_or_default();
        let file = self.files.entry(Arc::clone(path)).or_insert_with(read);
        Some((line, file.line(*number).map(|text| text.trim_end().as_bytes())))
    }
}

impl Worker<'_> {
    /// Appends the source of `frame`, unless the thread is still on the line that was last shown.
    pub(super) fn source_code(&mut self, frame: Frame, view: &SampleView<'_, '_>, out: &mut Vec<u8>) {
        let Some((line, Some(text))) = self.sources.at(frame.place, view.timeline) else { return };
        if self.carry.lines.insert(view.sample.id.tid, line.clone()).as_ref() == Some(line) {
            return;
        }
        out.text("|").decimal_left(line.1, 8);
        for (index, part) in text.split(|&byte| byte == b'\t').enumerate() {
            out.text(if index == 0 { " " } else { "\t" }).name(part);
        }
        out.push(b'\n');
    }
}

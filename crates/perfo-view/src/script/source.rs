//! The text of source lines, for `srccode`.

use perfo_timeline::{Frame, SampleView};

use super::Worker;
use crate::text::Append;

impl Worker<'_> {
    /// Appends the source of `frame`, unless the thread is still on the line that was last shown.
    pub(super) fn source_code(&mut self, frame: Frame, view: &SampleView<'_>, out: &mut Vec<u8>) {
        let Some((line, Some(text))) = self.sources.at(&frame, view.timeline) else { return };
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

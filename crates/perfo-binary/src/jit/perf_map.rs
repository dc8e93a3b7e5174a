//! `/tmp/perf-PID.map`: lines of `START SIZE NAME`, with the numbers in hexadecimal.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use crate::Problem;
use crate::bytes::{Bytes, leading_hex, open_regular, whole_lines};
use crate::library::Context;
use crate::symbols::{Entry, Span, Table, Text};

impl Context {
    pub(crate) fn perf_map(&self, pid: u32) -> Result<Table, Problem> {
        let path = self.rooted(format!("/tmp/perf-{pid}.map"));
        let problem = |error| match Problem::from_io(&path, &error) {
            Problem::Missing => Problem::NoPerfMap,
            other => other,
        };
        let mut file = open_regular(&path).map_err(problem)?;
        let owner = file.metadata().map_err(problem)?.uid();
        if !self.search.force && owner != 0 && owner != rustix::process::geteuid().as_raw() {
            return Err(Problem::Untrusted { path });
        }
        // Read, not mapped: its writer may still be running.
        let mut text = Vec::new();
        file.read_to_end(&mut text).map_err(problem)?;
        Ok(parse(text.into()))
    }
}

fn parse(text: Bytes) -> Table {
    let entries: Vec<Entry> = whole_lines(&text).filter_map(|(at, line)| parse_line(at, line)).collect();
    let spans = latest_wins(&entries);
    Table::spanned(entries, vec![Text { bytes: text, terminators: *b"\n\r" }], spans, false)
}

fn parse_line(at: usize, line: &[u8]) -> Option<Entry> {
    fn field(text: &[u8]) -> Option<(u64, &[u8])> {
        let (value, rest) = leading_hex(text.strip_prefix(b"0x").unwrap_or(text))?;
        rest.first()?.is_ascii_whitespace().then(|| (value, rest.trim_ascii_start()))
    }
    let (start, rest) = field(line.trim_ascii_start())?;
    let (size, name) = field(rest)?;
    (size > 0 && !name.is_empty()).then(|| Entry::new(start, size, 0, at + line.len() - name.len()))
}

/// Runtimes reuse addresses, so each entry takes its addresses from those before it.
fn latest_wins(entries: &[Entry]) -> Vec<Span> {
    let mut spans: BTreeMap<u64, (u64, u32)> = BTreeMap::new();
    for (index, entry) in (0..).zip(entries) {
        let (start, end) = (entry.start, entry.end());
        while let Some((&old_start, &(old_end, old))) = spans.range(..end).next_back().filter(|(_, it)| it.0 > start) {
            if old_start < start {
                spans.insert(old_start, (start, old));
            } else {
                spans.remove(&old_start);
            }
            if old_end > end {
                spans.insert(end, (old_end, old));
            }
        }
        spans.insert(start, (end, index));
    }
    spans.into_iter().map(|(start, (end, index))| Span { start, end, index }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_entries_take_addresses_and_damaged_lines_are_skipped() {
        let table = parse(b"100 100 old one\n0x140 0x20 new\r\nnonsense\n1f0 20 tail\n300 10 cut".to_vec().into());
        let name = |address| table.find(address).map(|index| table.name(index));
        assert_eq!(
            [0xff, 0x100, 0x140, 0x15f, 0x160, 0x1f0, 0x210, 0x300].map(name),
            [None, Some("old one"), Some("new"), Some("new"), Some("old one"), Some("tail"), None, None]
        );
    }
}

//! `/tmp/perf-PID.map`: lines of `START SIZE NAME`, with the numbers in hexadecimal.

use std::collections::BTreeMap;

use crate::bytes::{Bytes, leading_hex, whole_lines};
use crate::symbols::{Entry, Span, Table, Text};

/// Where process `pid` lists its code.
pub fn perf_map_path(pid: u32) -> String {
    format!("/tmp/perf-{pid}.map")
}

/// The table, and whether all of `text` made sense.
pub(crate) fn parse(text: Bytes) -> (Table, bool) {
    let mut is_whole = text.ends_with(b"\n");
    let mut entries = Vec::new();
    for (at, line) in whole_lines(&text) {
        match parse_line(line) {
            Some((_, 0, _)) => {}
            Some((start, size, name)) => entries.push(Entry::new(start, size, 0, at + line.len() - name.len())),
            None => is_whole &= line.trim_ascii().is_empty(),
        }
    }
    let spans = latest_wins(&entries);
    (Table::spanned(entries, vec![Text { bytes: text, terminators: *b"\n\r" }], spans, false), is_whole)
}

pub(super) fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    fn field(text: &[u8]) -> Option<(u64, &[u8])> {
        let (value, rest) = leading_hex(text.strip_prefix(b"0x").unwrap_or(text))?;
        rest.first()?.is_ascii_whitespace().then(|| (value, rest.trim_ascii_start()))
    }
    let (start, rest) = field(line.trim_ascii_start())?;
    let (size, name) = field(rest)?;
    (!name.is_empty()).then_some((start, size, name))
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
        let (table, is_whole) =
            parse(b"100 100 old one\n0x140 0x20 new\r\nnonsense\n1f0 20 tail\n300 10 cut".to_vec().into());
        assert!(!is_whole);
        let name = |address| table.find(address).map(|index| table.name(index));
        assert_eq!(
            [0xff, 0x100, 0x140, 0x15f, 0x160, 0x1f0, 0x210, 0x300].map(name),
            [None, Some("old one"), Some("new"), Some("new"), Some("old one"), Some("tail"), None, None]
        );
    }
}

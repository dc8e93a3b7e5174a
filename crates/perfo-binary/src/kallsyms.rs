//! The text of `/proc/kallsyms`: lines of `ADDRESS TYPE NAME`, then a tab and `[MODULE]` outside the kernel proper.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;

use crate::bytes::{Bytes, leading_hex, whole_lines};
use crate::files::open_kernel_file;
use crate::symbols::{Binding, Entry, Table, Text};

pub(crate) const PAGE: u64 = 4096;

pub(crate) struct Kallsyms {
    text: Bytes,
    /// Where the lines of modules begin; they come last.
    modules_start: usize,
    modules: OnceLock<HashMap<Vec<u8>, Vec<Entry>>>,
}

/// Kallsyms files that have been opened, so that the kernel and all its modules read each once.
#[derive(Default)]
pub(crate) struct KallsymsFiles(Mutex<HashMap<PathBuf, Arc<Kallsyms>>>);

impl KallsymsFiles {
    pub(crate) fn open(&self, path: &Path) -> io::Result<Arc<Kallsyms>> {
        let mut files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = files.get(path) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(Kallsyms::new(Bytes::of(&open_kernel_file(path)?)?));
        files.insert(path.to_owned(), Arc::clone(&file));
        Ok(file)
    }
}

/// False if the kernel replaced every address with zero. A few at the start are zero in any case.
pub(crate) fn shows_addresses(text: &[u8]) -> bool {
    whole_lines(text).take(4096).any(|(_, line)| leading_hex(line).is_some_and(|(address, _)| address != 0))
}

impl Kallsyms {
    pub(crate) fn new(text: Bytes) -> Self {
        let first_tab = memchr::memchr(b'\t', &text);
        let modules_start =
            first_tab.map_or(text.len(), |tab| memchr::memrchr(b'\n', &text[..tab]).map_or(0, |at| at + 1));
        Self { text, modules_start, modules: OnceLock::new() }
    }

    pub(crate) fn shows_addresses(&self) -> bool {
        shows_addresses(&self.text)
    }

    /// The addresses at which it lists `name`.
    pub(crate) fn addresses_of<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = u64> {
        memchr::memmem::find_iter(&self.text, name).filter_map(move |start| {
            let (before, after) = (&self.text[..start], &self.text[start + name.len()..]);
            let (address, kind) = leading_hex(&before[memchr::memrchr(b'\n', before).map_or(0, |end| end + 1)..])?;
            (kind.len() == " T ".len() && after.first().is_some_and(u8::is_ascii_whitespace)).then_some(address)
        })
    }

    /// The symbols of the kernel proper.
    pub(crate) fn kernel(&self, demangle: bool) -> Table {
        const TYPICAL_LINE: usize = 40;
        let mut entries = Vec::with_capacity(self.modules_start / TYPICAL_LINE);
        entries.extend(whole_lines(&self.text[..self.modules_start]).filter_map(|(at, line)| parse_line(at, line)));
        entries.extend(self.owned_by(b"").into_iter().flatten());
        self.table(entries, demangle)
    }

    /// The symbols of a module, and where its text started.
    pub(crate) fn module(&self, name: &str, demangle: bool) -> Option<(Table, u64)> {
        let entries = self.owned_by(format!("[{name}]").as_bytes())?.clone();
        let text_start = entries.iter().filter(|entry| entry.typed).map(|entry| entry.start).min()? / PAGE * PAGE;
        Some((self.table(entries, demangle), text_start))
    }

    fn owned_by(&self, owner: &[u8]) -> Option<&Vec<Entry>> {
        let modules = self.modules.get_or_init(|| {
            let mut modules: HashMap<Vec<u8>, Vec<Entry>> = HashMap::default();
            for (at, line) in whole_lines(&self.text[self.modules_start..]) {
                let owner = line.split(|&byte| byte == b'\t').nth(1).unwrap_or_default().trim_ascii();
                modules.entry(owner.to_vec()).or_default().extend(parse_line(self.modules_start + at, line));
            }
            modules
        });
        modules.get(owner)
    }

    /// No symbol has a size, so each ends at the next, and the last a little beyond its page.
    fn table(&self, mut entries: Vec<Entry>, demangle: bool) -> Table {
        let last = entries.iter().map(|entry| entry.start).max().unwrap_or(0);
        for entry in entries.iter_mut().filter(|entry| entry.start == last) {
            entry.size = (PAGE + last.wrapping_neg() % PAGE) as u32;
        }
        Table::nested(entries, vec![Text { bytes: self.text.clone(), terminators: *b"\n\t" }], demangle)
    }
}

/// An entry that is `typed` if it is code.
fn parse_line(at: usize, line: &[u8]) -> Option<Entry> {
    let (address, [b' ', kind, b' ', name @ ..]) = leading_hex(line)? else { return None };
    if !matches!(kind.to_ascii_lowercase(), b't' | b'w' | b'd' | b'b') || name.starts_with(b"$") {
        return None;
    }
    let mut entry = Entry::new(address, u64::MAX, 0, at + line.len() - name.len());
    entry.open_ended = true;
    entry.typed = matches!(kind, b't' | b'T' | b'w' | b'W');
    entry.binding = match kind {
        b'W' => Binding::Weak,
        b'A'..=b'Z' => Binding::Global,
        _ => Binding::Local,
    };
    Some(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_may_end_in_its_own_way() {
        let table = Kallsyms::new(b"10 T one\r\n20 T two\n".to_vec().into()).kernel(false);
        assert_eq!([table.name(0), table.name(1)], ["one", "two"]);
    }
}

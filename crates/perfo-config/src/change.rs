//! Changes settings in a file, and leaves its comments and layout as they are.

use std::io;
use std::path::Path;

use crate::syntax::{self, Item};
use crate::{file, same_key};

/// A new value for one setting.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    section: &'a str,
    name: &'a str,
    value: &'a str,
}

/// A key or a value that cannot be stored.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    /// The key lacks a part, or has a letter that no key has.
    #[error("'{0}' is not of the form SECTION.NAME")]
    BadKey(String),
    /// Nothing follows the `=`.
    #[error("'{0}=' lacks a value")]
    NoValue(String),
}

/// Makes `changes` in the file at `path`: all of them or none.
pub fn store(path: &Path, changes: &[Change<'_>]) -> io::Result<()> {
    let bytes = match file::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let mut text = text.ok_or_else(|| io::Error::other(syntax::NOT_TEXT))?;
    changes.iter().for_each(|change| change.apply(&mut text));
    file::replace(path, &text)
}

impl<'a> Change<'a> {
    /// Gives `key`, which is `section.name`, the `value`.
    pub fn new(key: &'a str, value: &'a str) -> Result<Self, ChangeError> {
        let (key, value) = (key.trim(), value.trim());
        let parts = key.rsplit_once('.').filter(|(section, name)| syntax::is_name(section) && syntax::is_name(name));
        let (section, name) = parts.ok_or_else(|| ChangeError::BadKey(key.to_owned()))?;
        if value.is_empty() { Err(ChangeError::NoValue(key.to_owned())) } else { Ok(Self { section, name, value }) }
    }

    /// Makes the change in the contents of a file.
    pub fn apply(&self, text: &mut String) {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let line = format!("{newline}\t{} = {}", self.name, syntax::quote(self.value));
        // What stands nearby, such as a second section on a line, can give an edit another meaning.
        let is_sound = |edited: &String| self.split(edited) == (Some(self.value.to_owned()), self.split(text).1);
        if let Some(edited) = self.in_place(text, &line).filter(is_sound) {
            *text = edited;
            return;
        }
        // A backslash at the end would join the next line to its own.
        match text.trim_end_matches(['\r', '\n']) {
            last if last.ends_with('\\') => text.extend([" ", newline]),
            last if !last.is_empty() && last.len() == text.len() => text.push_str(newline),
            _ => {}
        }
        text.push_str(&format!("[{}]{line}{newline}", self.section));
    }

    fn is_for(&self, key: &str) -> bool {
        same_key(key, &format!("{}.{}", self.section, self.name))
    }

    /// `text` with the setting's value replaced, or else with `line` at the end of its section, if it has either.
    fn in_place(&self, text: &str, line: &str) -> Option<String> {
        let statements = syntax::parse(text);
        if let Some(old) =
            statements.iter().rfind(|old| matches!(&old.item, Item::Setting { key, .. } if self.is_for(key)))
        {
            let spelling = text[old.span.clone()].split('=').next()?.trim_end();
            let (before, after) = (&text[..old.span.start], &text[old.span.end..]);
            return Some(format!("{before}{spelling} = {}{after}", syntax::quote(self.value)));
        }
        let header = statements
            .iter()
            .rposition(|old| matches!(&old.item, Item::Section(old) if same_key(old, self.section)))?;
        let settings = statements[header + 1..].iter().take_while(|old| matches!(old.item, Item::Setting { .. }));
        let last = settings.last().unwrap_or(&statements[header]).span.end;
        let (before, after) = text.split_at(text[last..].find(['\r', '\n']).map_or(text.len(), |length| last + length));
        Some([before, line, after].concat())
    }

    /// The value that `text` gives this setting, and all its other settings.
    fn split(&self, text: &str) -> (Option<String>, Vec<(String, String)>) {
        let settings = syntax::parse(text).into_iter().filter_map(|statement| match statement.item {
            Item::Setting { key, value } => Some((key, value)),
            _ => None,
        });
        let (mut own, others): (Vec<_>, Vec<_>) = settings.partition(|(key, _)| self.is_for(key));
        (own.pop().map(|(_, value)| value), others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_setting_lands_in_its_section_and_on_its_own_line() {
        for (before, after) in [
            ("[a]\nx = 1 # one\n[b]\n", "[a]\nx = 1 # one\n\tk = v\n[b]\n"),
            ("[a] [b]\n", "[a] [b]\n[a]\n\tk = v\n"),
            ("[a]\nx = C:\\", "[a]\nx = C:\\ \n[a]\n\tk = v\n"),
        ] {
            let mut text = before.to_owned();
            Change::new("a.k", "v").unwrap().apply(&mut text);
            assert_eq!(text, after);
        }
    }
}

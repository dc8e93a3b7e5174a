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
        let (Self { section, name, .. }, value) = (*self, syntax::quote(self.value));
        let key = format!("{section}.{name}");
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let statements = syntax::parse(text);
        let existing =
            statements.iter().rfind(|old| matches!(&old.item, Item::Setting { key: old, .. } if same_key(old, &key)));
        let header =
            statements.iter().rposition(|old| matches!(&old.item, Item::Section(old) if same_key(old, section)));
        if let Some(old) = existing {
            let spelling = text[old.span.clone()].split('=').next().unwrap_or(name).trim_end().to_owned();
            text.replace_range(old.span.clone(), &format!("{spelling} = {value}"));
        } else if let Some(header) = header {
            let settings = statements[header + 1..].iter().take_while(|old| matches!(old.item, Item::Setting { .. }));
            let last = settings.last().unwrap_or(&statements[header]).span.end;
            let line_end = text[last..].find(['\r', '\n']).map_or(text.len(), |length| last + length);
            text.insert_str(line_end, &format!("{newline}\t{name} = {value}"));
        } else {
            if !text.is_empty() && !text.ends_with(['\r', '\n']) {
                text.push_str(newline);
            }
            text.push_str(&format!("[{section}]{newline}\t{name} = {value}{newline}"));
        }
    }
}

//! Changes settings in a file, and leaves its comments and layout as they are.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use super::same_key;
use super::syntax::{self, Item};
use crate::options;

/// Sets each `(key, value)` in `file`: all of them or none.
pub(crate) fn store(file: &Path, changes: &[(&str, &str)]) -> Result<()> {
    let context = || format!("cannot change {}", file.display());
    let mut text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.with_context(context)?,
    };
    syntax::decode(text.as_bytes()).map_err(anyhow::Error::msg).with_context(context)?;
    for (key, value) in changes {
        set(&mut text, key.trim(), value.trim())?;
    }
    replace(file, &text).with_context(context)
}

fn set(text: &mut String, key: &str, value: &str) -> Result<()> {
    let parts = key.rsplit_once('.').filter(|(section, name)| syntax::is_name(section) && syntax::is_name(name));
    let (section, name) = parts.ok_or_else(|| options::usage(format!("'{key}' is not of the form SECTION.NAME")))?;
    if value.is_empty() {
        return Err(options::usage(format!("'{key}=' lacks a value")));
    }
    let value = syntax::quote(value);
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let statements = syntax::parse(text);
    let existing =
        statements.iter().rfind(|old| matches!(&old.item, Item::Setting { key: old, .. } if same_key(old, key)));
    let header = statements.iter().rposition(|old| matches!(&old.item, Item::Section(old) if same_key(old, section)));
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
    Ok(())
}

/// Replaces the file in one step, so that a full disk loses nothing. A link to it stays a link.
fn replace(file: &Path, text: &str) -> Result<()> {
    fs::File::options().append(true).create(true).open(file)?;
    let file = fs::canonicalize(file)?;
    let old = fs::metadata(&file)?;
    ensure!(old.is_file(), "it is not a regular file");
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(fs::Permissions::from_mode(old.mode()))?;
    if new.as_file().metadata()?.uid() != old.uid() {
        fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
    }
    new.persist(file)?;
    Ok(())
}

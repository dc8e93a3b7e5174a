//! Writing what a view shows to a file.

use std::fs::File;
use std::io::{self, BufWriter, Write};

/// Has `write` fill a new file in the working folder, under the first `name` for 0, 1, 2... that is free.
/// Gives a sentence for the status line.
pub fn save_numbered(name: impl Fn(u32) -> String, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let is_taken =
        |result: &io::Result<File>| result.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::AlreadyExists);
    let mut attempts = (0..u32::MAX).map(name).map(|name| (File::create_new(&name), name));
    let Some((file, name)) = attempts.find(|(file, _)| !is_taken(file)) else { return "No file name is free".into() };
    let written = file.map(BufWriter::new).and_then(|mut out| {
        write(&mut out)?;
        out.flush()
    });
    written.map_or_else(|error| format!("Cannot write {name}: {error}"), |()| format!("Wrote {name}"))
}

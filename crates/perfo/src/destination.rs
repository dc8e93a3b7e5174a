//! Writing a result to a file that the user named.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use perfo_files::{Access, Destination, DraftFolder, Folder};

use crate::Context;

/// Refuses to write over the recording that is being read, under whatever name.
pub(crate) fn ensure_apart(output: &Path, input: &Path) -> Result<()> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|about| about.is_file()).map(|about| (about.dev(), about.ino()));
    let input = if input == "-" { Path::new("/dev/stdin") } else { input };
    let is_same = output == input || identity(output).is_some_and(|output| Some(output) == identity(input));
    ensure!(output == "-" || !is_same, "{} is the recording itself", output.display());
    // `record --threads` and `--kcore` write a folder.
    let is_part = input.is_dir() && is_data_file_of(output, input);
    ensure!(!is_part, "{} is part of the recording", output.display());
    Ok(())
}

fn is_data_file_of(file: &Path, folder: &Path) -> bool {
    let is_numbered = file.extension().is_none_or(|number| number.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let is_data = is_numbered && file.file_stem().is_some_and(|stem| stem == "data");
    is_data && folder_of(file).canonicalize().ok() == folder.canonicalize().ok()
}

/// The folder that `path` is in.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

/// Lets `fill` write to `path`, or to standard output for `-`. A file is replaced only once all is written.
pub(crate) fn write<T>(
    context: &Context,
    path: &Path,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
) -> Result<T> {
    if path == "-" {
        let mut out = context.stdout()?;
        let result = fill(&mut out)?;
        out.finish()?;
        return Ok(result);
    }
    write_file(path, fill)
}

/// Likewise, for a path that is always a file's.
pub(crate) fn write_file<T>(path: &Path, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
    replace(path, Access::AsBefore, fill)
}

/// Likewise, but only its owner can read the file.
pub(crate) fn write_private_file<T>(path: &Path, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
    replace(path, Access::Private, fill)
}

/// Lets `fill` write files into a draft. If all goes well, they go into the folder `path`, and the `outdated` ones leave it.
pub(crate) fn write_folder<T>(path: &Path, outdated: &[OsString], fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let cannot = || cannot_write(path);
    // Inside a folder that exists, the draft is on its file system even if it is a link or a mount point.
    let home = Folder::create(if path.is_dir() { path } else { folder_of(path) }, 0o777).with_context(cannot)?;
    let draft = DraftFolder::new(&home, 0o700).with_context(cannot)?;
    let result = fill(&draft.inside().join(""))?;
    let put_in_place = || {
        let folder = Folder::create(path, 0o777)?;
        outdated.iter().try_for_each(|name| fs::remove_file(folder.join(name)))?;
        fs::read_dir(draft.inside().join(""))?.try_for_each(|new| {
            let new = new?;
            fs::rename(new.path(), folder.join(new.file_name()))
        })
    };
    put_in_place().with_context(cannot)?;
    Ok(result)
}

/// Opens `path` for output that is to be seen while it grows.
pub(crate) fn create(path: &Path) -> Result<File> {
    perfo_files::create(path).with_context(|| cannot_write(path))
}

/// The start of the message for any failure with `path`.
pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn replace<T>(path: &Path, access: Access, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
    let buffered = |file: &File| {
        let mut out = BufWriter::with_capacity(256 << 10, file);
        let result = fill(&mut out)?;
        out.flush().with_context(|| cannot_write(path))?;
        Ok(result)
    };
    let replaced = Destination::behind(path).and_then(|destination| destination.replace(access, buffered));
    replaced.with_context(|| cannot_write(path))?
}

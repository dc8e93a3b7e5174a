//! Writing a result to a file that the user named.

use std::fs::{File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context as _, Result, ensure};

use crate::Context;

/// Refuses to write over the recording that is being read, under whatever name.
pub(crate) fn ensure_apart(output: &Path, input: &Path) -> Result<()> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|about| about.is_file()).map(|about| (about.dev(), about.ino()));
    let is_same = output == input || identity(output).is_some_and(|output| Some(output) == identity(input));
    ensure!(output == "-" || !is_same, "{} is the recording itself", output.display());
    Ok(())
}

/// The folder in which a stand-in for `path` is made, so that renaming can put it in place.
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
    let cannot = || format!("cannot write {}", path.display());
    let buffered = |file: &File| {
        let mut out = BufWriter::with_capacity(256 << 10, file);
        let result = fill(&mut out)?;
        out.flush().with_context(cannot)?;
        Ok::<_, anyhow::Error>(result)
    };
    let existing = path.symlink_metadata().ok();
    if existing.as_ref().is_some_and(|about| !about.is_file()) {
        return buffered(&File::create(path).with_context(cannot)?);
    }
    let permissions = existing.map_or(Permissions::from_mode(0o666), |about| about.permissions());
    let draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder_of(path)).with_context(cannot)?;
    let result = buffered(draft.as_file())?;
    draft.persist(path).with_context(cannot)?;
    Ok(result)
}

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
    replace(path, 0o666, fill)
}

/// Likewise, but only its owner can read a new file.
pub(crate) fn write_private_file<T>(path: &Path, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
    replace(path, 0o600, fill)
}

fn replace<T>(path: &Path, mode: u32, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
    let cannot = || format!("cannot write {}", path.display());
    let buffered = |file: &File| {
        let mut out = BufWriter::with_capacity(256 << 10, file);
        let result = fill(&mut out)?;
        out.flush().with_context(cannot)?;
        Ok::<_, anyhow::Error>(result)
    };
    let existing = path.metadata().ok();
    // A link such as /dev/stdout stands for a descriptor, and a new file under its target's name would not reach that.
    let is_descriptor = path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    if is_descriptor || existing.as_ref().map_or(path.is_symlink(), |about| !about.is_file()) {
        return buffered(&File::create(path).with_context(cannot)?);
    }
    let target = if existing.is_some() { path.canonicalize().with_context(cannot)? } else { path.to_owned() };
    let draft = draft().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(&target));
    let draft = draft.with_context(cannot)?;
    if let Some(about) = existing {
        draft.as_file().set_permissions(about.permissions()).with_context(cannot)?;
    }
    let result = buffered(draft.as_file())?;
    draft.persist(target).with_context(cannot)?;
    Ok(result)
}

/// Makes stand-ins. They are not hidden, since one that an interrupted run leaves behind may be large.
pub(crate) fn draft() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("perfo-").suffix(".partial");
    builder
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_behind_a_link_is_replaced_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o662)).unwrap();
        std::os::unix::fs::symlink("file", &link).unwrap();

        assert!(write_file::<()>(&link, |_| anyhow::bail!("midway")).is_err());
        assert_eq!(fs::read(&file).unwrap(), b"old");
        write_file(&link, |out| Ok(out.write_all(b"new")?)).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert!(link.is_symlink());
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o662);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

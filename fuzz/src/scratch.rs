//! A folder for each thread, which stands in for `/` so that no input leads to this machine's files.

use std::fs;
use std::path::PathBuf;

use perfo_binary::Search;
use tempfile::TempDir;

thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());

pub(crate) fn path(name: &str) -> PathBuf {
    FOLDER.with(|folder| folder.path().join(name))
}

/// Makes a new file, since the old one may still be mapped.
pub(crate) fn write(name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = path(name);
    _ = fs::remove_file(&path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

/// Finds any file by its last name in the folder.
pub(crate) fn search() -> Search {
    Search { symfs: Some(path("")), symfs_is_flat: true, ignore_vmlinux: true, ..Search::default() }
}

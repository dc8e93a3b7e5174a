//! What sysfs says about PMUs and the machine's shape. Nothing is read before it is asked for.
//!
//! Which files exist depends on the kernel and the architecture, so a missing one is `None`, not an error.

mod pmu;
mod topology;

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub use pmu::{PmuDir, PmuEventFile};
pub use topology::{Cache, CpuPlace, MemoryNode, MemoryNodes, NumaNode};

/// The root of a sysfs tree.
#[derive(Clone, Debug)]
pub struct Sysfs {
    root: PathBuf,
}

impl Sysfs {
    /// `/sys`, or the folder that `SYSFS_PATH` names.
    pub fn from_env() -> Self {
        Self::at(std::env::var_os("SYSFS_PATH").filter(|path| !path.is_empty()).unwrap_or_else(|| "/sys".into()))
    }

    /// The tree under `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Where `relative` lies in this tree.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// The value in the one-line file `relative`.
    pub fn value<T: FromStr>(&self, relative: impl AsRef<Path>) -> Option<T> {
        read_value(self.path(relative))
    }

    /// The names in the folder `relative`, sorted with `box_2` before `box_10`.
    pub fn entries(&self, relative: impl AsRef<Path>) -> Vec<String> {
        entries(self.path(relative))
    }
}

fn read_value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

fn entries(folder: impl AsRef<Path>) -> Vec<String> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = listing.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_by_cached_key(|name| {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.to_owned(), name.len(), name.clone())
    });
    names
}

/// The numbers of the entries of `folder` that are named `prefix` and a number, ascending.
fn numbered(folder: impl AsRef<Path>, prefix: &str) -> Vec<u32> {
    entries(folder).iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect()
}

//! The cgroup hierarchy that perf events can be confined to.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Why a cgroup cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum CgroupError {
    /// No hierarchy has the `perf_event` controller.
    #[error("no cgroup file system is mounted: mount one with 'mount -t cgroup2 none /sys/fs/cgroup'")]
    NotMounted,
    /// The cgroup's folder cannot be opened.
    #[error("cannot open the cgroup {}: {cause}", path.display())]
    Open {
        /// The folder.
        path: PathBuf,
        /// What the kernel said.
        cause: io::Error,
    },
}

/// The mounted hierarchy that has the `perf_event` controller.
#[derive(Clone, Debug)]
pub struct Cgroups {
    root: PathBuf,
}

/// One cgroup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// Its path from the root of the hierarchy, with a leading slash.
    pub path: String,
    /// The id that samples carry.
    pub id: u64,
}

impl Cgroups {
    /// Finds the hierarchy among this process's mounts.
    pub fn find() -> Result<Self, CgroupError> {
        let mounts = fs::read_to_string("/proc/mounts").unwrap_or_default();
        mount_point(&mounts).map(|root| Self { root: root.into() }).ok_or(CgroupError::NotMounted)
    }

    /// The folder of the cgroup `name`, a path from the root.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.root.join(name.trim_start_matches('/'))
    }

    /// Opens the cgroup `name`, to pass to `perf_event_open`.
    pub fn open(&self, name: &str) -> Result<File, CgroupError> {
        let path = self.folder(name);
        File::open(&path).map_err(|cause| CgroupError::Open { path, cause })
    }

    /// Every cgroup, parents first.
    pub fn all(&self) -> Vec<Cgroup> {
        let mut found = Vec::new();
        let mut pending = vec![PathBuf::new()];
        while let Some(relative) = pending.pop() {
            let folder = self.root.join(&relative);
            let Ok(metadata) = fs::metadata(&folder) else { continue };
            found.push(Cgroup { path: Path::new("/").join(&relative).to_string_lossy().into(), id: metadata.ino() });
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(children.map(|child| relative.join(child.file_name())));
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        found
    }
}

/// A controller that a version 1 hierarchy holds is absent from version 2, so version 1 comes first.
fn mount_point(mounts: &str) -> Option<&str> {
    let mut unified = None;
    for line in mounts.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, "cgroup", options, ..] if options.split(',').any(|option| option == "perf_event") => {
                return Some(path);
            }
            [_, path, "cgroup2", ..] => unified = unified.or(Some(path)),
            _ => {}
        }
    }
    unified
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_controller_wins_over_the_unified_hierarchy() {
        let unified = "cgroup2 /c/unified cgroup2 rw 0 0\ncgroup /c/cpu cgroup rw,cpu 0 0\n";
        assert_eq!(mount_point(unified), Some("/c/unified"));
        assert_eq!(mount_point(&format!("{unified}cgroup /c/perf cgroup rw,perf_event 0 0\n")), Some("/c/perf"));
        assert_eq!(mount_point("proc /proc proc rw 0 0\n"), None);
    }
}

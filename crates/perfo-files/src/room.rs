//! How much of a disk perfo may take from the programs that it watches.

use std::io;
use std::os::fd::AsFd;

const LEAST_RESERVE: u64 = 64 << 20;
const MOST_RESERVE: u64 = 1 << 30;

#[derive(Clone, Copy)]
struct Space {
    free: u64,
    reserve: u64,
}

impl Space {
    fn new(free: u64, total: u64) -> Self {
        Self { free, reserve: (total / 20).clamp(LEAST_RESERVE, MOST_RESERVE) }
    }

    /// None on a file system that does not say.
    fn around(file: impl AsFd) -> Option<Self> {
        let system = rustix::fs::fstatvfs(file).ok().filter(|system| system.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(system.f_frsize);
        Some(Self::new(bytes(system.f_bavail), bytes(system.f_blocks)))
    }

    /// Half of what lies above the reserve, or else a crumb.
    fn spare(self) -> u64 {
        (self.free.saturating_sub(self.reserve) / 2).max(self.free / 100)
    }
}

/// Fails with [`io::ErrorKind::StorageFull`] unless the disk of `file` can spare `bytes` for a copy.
pub fn ensure_room(file: impl AsFd, bytes: u64) -> io::Result<()> {
    match Space::around(file) {
        Some(space) if bytes > space.spare() => Err(io::Error::new(
            io::ErrorKind::StorageFull,
            format!("the disk has only {} MB left, which are kept for others", space.free >> 20),
        )),
        _ => Ok(()),
    }
}

/// Whether the disk of `file`, which has grown to `bytes`, is into its reserve and has less left than that.
pub fn is_crowded_by(file: impl AsFd, bytes: u64) -> bool {
    Space::around(file).is_some_and(|space| space.free < bytes.min(space.reserve))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_never_take_a_disk_into_its_reserve_but_by_crumbs() {
        assert_eq!(Space::new(101 << 30, 1 << 40).spare(), 50 << 30);
        assert_eq!(Space::new(100 << 20, 300 << 20).spare(), 18 << 20);
        assert_eq!(Space::new(500 << 20, 1 << 40).spare(), 5 << 20);
    }
}

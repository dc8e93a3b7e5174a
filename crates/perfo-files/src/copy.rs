//! Copies that take as little of a disk as they can.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use rustix::fs::{SeekFrom as Find, seek};
use rustix::io::Errno;

use crate::ensure_room;

/// Between chunks, a copy looks whether it should go on.
const CHUNK: u64 = 2 << 20;

/// Makes `to` share the blocks of `from`, and says whether their file system could.
pub fn clone_file(from: &File, to: &File) -> bool {
    rustix::fs::ioctl_ficlone(to, from).is_ok()
}

/// What lies in `range` of `file`, apart from holes.
pub fn stored_parts(file: &File, mut range: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    let mut parts = Vec::new();
    while !range.is_empty() {
        let start = match seek(file, Find::Data(range.start)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        range.start = seek(file, Find::Hole(start))?.max(start + 1);
        parts.push(start.min(range.end)..range.start.min(range.end));
    }
    Ok(parts)
}

/// Copies `parts` of `from` to the same places in `to`, for as long as the disk can spare the rest and `may_go_on`.
pub fn copy_parts(
    mut from: &File,
    mut to: &File,
    parts: &[Range<u64>],
    may_go_on: &dyn Fn() -> io::Result<()>,
) -> io::Result<()> {
    let mut left: u64 = parts.iter().map(|part| part.end - part.start).sum();
    for part in parts {
        for start in part.clone().step_by(CHUNK as usize) {
            may_go_on()?;
            ensure_room(to, left)?;
            let length = CHUNK.min(part.end - start);
            from.seek(SeekFrom::Start(start))?;
            to.seek(SeekFrom::Start(start))?;
            if io::copy(&mut from.take(length), &mut to)? < length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            left -= length;
        }
    }
    Ok(())
}

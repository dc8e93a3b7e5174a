//! Opens the files that a recording or a binary names, which may be anything.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

/// proc, sysfs, debugfs and tracefs, as `statfs(2)` numbers them.
const KERNEL_FILE_SYSTEMS: [u32; 4] = [0x9fa0, 0x6265_6572, 0x6462_6720, 0x7472_6163];

/// Opens a file that holds data. Even opening a device or a FIFO can block or act, and some of the kernel's own files
/// never end, or lose what is read from them.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if rustix::fs::statfs(path).is_ok_and(|system| KERNEL_FILE_SYSTEMS.contains(&(system.f_type as u32))) {
        return Err(not_regular());
    }
    open_unless_special(path)
}

/// Opens the kernel's own `kallsyms` or `kcore`, or a copy. A link among a recording's copies could lead anywhere.
pub(crate) fn open_kernel_file(path: &Path) -> io::Result<File> {
    if path.is_symlink() { open_regular(path) } else { open_unless_special(path) }
}

fn open_unless_special(path: &Path) -> io::Result<File> {
    let require_regular = |metadata: fs::Metadata| if metadata.is_file() { Ok(()) } else { Err(not_regular()) };
    require_regular(fs::metadata(path)?)?;
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    require_regular(file.metadata()?)?;
    Ok(file)
}

fn not_regular() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")
}

/// All of `file`, unless it has more than `most` bytes.
pub(crate) fn read_up_to(file: &File, most: u64) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    if size > most {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {} MB", most >> 20)));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize)?;
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_the_files_of_the_kernel_only_those_that_are_asked_for_by_name_open() {
        let folder = tempfile::tempdir().unwrap();
        let (own, link) = (Path::new("/proc/self/status"), folder.path().join("kallsyms"));
        std::os::unix::fs::symlink(own, &link).unwrap();
        assert!(open_regular(own).is_err() && open_kernel_file(&link).is_err());
        assert!(open_kernel_file(own).is_ok() && open_regular(Path::new("/proc/self/exe")).is_ok());
    }
}

//! The identity of the running kernel, its modules and its vDSO.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use perfo_data::BuildId;

use crate::bytes::leading_hex;
use crate::elf::{self, Elf};

pub(crate) const KALLSYMS: &str = "/proc/kallsyms";

pub(crate) fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

pub(crate) fn arch() -> String {
    rustix::system::uname().machine().to_string_lossy().into_owned()
}

pub(crate) fn boot_time() -> SystemTime {
    SystemTime::now() - Duration::from_secs(rustix::system::sysinfo().uptime.unsigned_abs() as _)
}

/// The running kernel's build-id.
pub fn kernel_build_id() -> Option<BuildId> {
    elf::build_id_in_notes(&fs::read("/sys/kernel/notes").ok()?)
}

/// The build-id of the loaded module `name`, spelled as in `/proc/modules`.
pub fn module_build_id(name: &str) -> Option<BuildId> {
    let notes = Path::new("/sys/module").join(Path::new(name).file_name()?).join("notes/.note.gnu.build-id");
    elf::build_id_in_notes(&fs::read(notes).ok()?)
}

/// The build-id of the vDSO of processes of this one's word size.
pub fn vdso_build_id() -> Option<BuildId> {
    vdso()?.build_id.as_deref().and_then(BuildId::new)
}

pub(crate) fn vdso() -> Option<Elf> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let (start, rest) = leading_hex(maps.split(|&byte| byte == b'\n').find(|line| line.ends_with(b" [vdso]"))?)?;
    let (end, _) = leading_hex(rest.get(1..)?)?;
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Elf::parse(Path::new("[vdso]"), image.into()).ok()
}

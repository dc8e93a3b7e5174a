//! The kernels of KVM guests.

use perfo_binary::Guests;
use perfo_data::{FileIdentity, Mmap};

use super::{Moment, Timeline};

impl Timeline {
    /// Maps the guests whose symbols the user has given, which a recording need not describe at all.
    pub(super) fn map_known_guests(&mut self) {
        let guests = self.library().search().guests.clone();
        for pid in guests.known() {
            let modules = guests.modules_of(pid).into_iter().map(|(name, addresses)| (format!("[{name}]"), addresses));
            for (path, addresses) in [(Guests::kernel_name(pid), 0..u64::MAX)].into_iter().chain(modules) {
                let (start, length, identity) =
                    (addresses.start, addresses.end - addresses.start, FileIdentity::Unknown);
                let map = Mmap {
                    pid,
                    tid: pid,
                    start,
                    length,
                    offset: 0,
                    identity,
                    protection: 5,
                    flags: 0,
                    path: path.as_bytes(),
                };
                self.map_guest(Moment::START, &map);
            }
        }
    }

    /// A module's path is put below the name of its guest, so that it is never taken for the host's.
    pub(super) fn map_guest(&mut self, moment: Moment, mmap: &Mmap<'_>) {
        let name = mmap.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let name = name.split(|&byte| byte == b'.').next().unwrap_or_default();
        let module =
            format!("{}/[{}]", Guests::kernel_name(mmap.pid), String::from_utf8_lossy(name).trim_matches(['[', ']']));
        let path = if mmap.path.starts_with(b"[guest.kernel") { mmap.path } else { module.as_bytes() };
        self.guests.entry(mmap.pid).or_default().map(moment, &Mmap { path, ..*mmap }, &mut self.modules, &self.shuffle);
    }
}

//! Where the names of KVM guests come from. Nothing of the host may stand in for them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

const KERNEL: &str = "[guest.kernel.kallsyms";

/// Whose samples count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Machines {
    /// The host's and the guests'.
    #[default]
    Both,
    /// Only the host's.
    Host,
    /// Only the guests'.
    Guest,
}

/// What is known of the guests. A guest is called by the host process that runs it, and 0 stands for any.
#[derive(Clone, Debug, Default)]
pub struct Guests {
    /// A copy of a guest's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// A copy of its `/proc/modules`.
    pub modules: Option<PathBuf>,
    /// Its kernel's ELF image.
    pub vmlinux: Option<PathBuf>,
    /// A directory that has each guest's root below its number.
    pub mount: Option<PathBuf>,
    /// The guests run code that lies at the same addresses in their host process, as test programs do.
    pub code_in_host: bool,
    /// Whose samples count.
    pub machines: Machines,
}

impl Guests {
    /// What recordings call the kernel of a guest. The path of each of its modules begins with it too.
    pub fn kernel_name(guest: i32) -> String {
        if guest == 0 { format!("{KERNEL}]") } else { format!("{KERNEL}.{guest}]") }
    }

    /// The guest that a kernel or module of this path belongs to.
    pub(crate) fn owner_of(path: &Path) -> Option<i32> {
        let (number, _) = path.to_str()?.strip_prefix(KERNEL)?.split_once(']')?;
        Some(number.trim_start_matches('.').parse().unwrap_or(0))
    }

    /// The guests that have any source of names.
    pub fn known(&self) -> Vec<i32> {
        let mounted = self.mount.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut guests: Vec<i32> = mounted.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        guests.extend((self.kallsyms.is_some() || self.vmlinux.is_some()).then_some(0));
        guests.sort_unstable();
        guests
    }

    /// The name and the addresses of each module of a guest's kernel.
    pub fn modules_of(&self, guest: i32) -> Vec<(String, Range<u64>)> {
        let path = self.root(guest).map(|root| root.join("proc/modules")).or_else(|| self.modules.clone());
        let list = path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
        let module = |line: &str| {
            let [name, size, _, _, _, start, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok().filter(|&start| start != 0)?;
            Some((name.to_owned(), start..start.saturating_add(size.parse().ok()?)))
        };
        list.lines().filter_map(module).collect()
    }

    pub(crate) fn root(&self, guest: i32) -> Option<PathBuf> {
        Some(self.mount.as_ref()?.join(guest.to_string())).filter(|root| root.is_dir())
    }
}

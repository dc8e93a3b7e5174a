//! The settings by which the binaries of a recording are found.

use std::path::PathBuf;
use std::time::SystemTime;

use perfo_data::features::JitFile;

use crate::{Architecture, Debuginfod, Guests, running};

/// Where to look for binaries, and how to spell their names.
#[derive(Clone, Debug)]
pub struct Search {
    /// A directory that stands in for `/`. It also takes the place of the cache and of the running kernel.
    pub symfs: Option<PathBuf>,
    /// Files lie directly in `symfs`, not below their whole paths.
    pub symfs_is_flat: bool,
    /// A copy of the recorded kernel's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The recorded kernel's ELF image.
    pub vmlinux: Option<PathBuf>,
    /// A directory with copies of the recorded kernel's `/proc/kcore` and `/proc/kallsyms`.
    pub kcore_dir: Option<PathBuf>,
    /// Use no vmlinux that was not named.
    pub ignore_vmlinux: bool,
    /// The build-id cache, usually `~/.debug`.
    pub build_id_dir: Option<PathBuf>,
    /// Where to download debug files that are not on this machine.
    pub debuginfod: Option<Debuginfod>,
    /// Demangle the names of user code.
    pub demangle: bool,
    /// Demangle the names of kernel code.
    pub demangle_kernel: bool,
    /// Show source files even if they have changed since they were compiled.
    pub shows_edited_source: bool,
    /// Trust a perf map or jitdump whoever owns it.
    pub force: bool,
    /// Where to look for the kernels of KVM guests.
    pub guests: Guests,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            symfs: None,
            symfs_is_flat: false,
            debuginfod: None,
            kallsyms: None,
            vmlinux: None,
            kcore_dir: None,
            ignore_vmlinux: false,
            build_id_dir: None,
            demangle: true,
            demangle_kernel: false,
            shows_edited_source: false,
            force: false,
            guests: Guests::default(),
        }
    }
}

impl Search {
    /// Where to look for the kernel of a guest.
    pub(crate) fn for_guest(&self, guest: i32) -> Self {
        let root = self.guests.root(guest);
        Self {
            kallsyms: root.as_ref().map(|root| root.join("proc/kallsyms")).or_else(|| self.guests.kallsyms.clone()),
            vmlinux: self.guests.vmlinux.clone().filter(|_| root.is_none()),
            symfs: root,
            symfs_is_flat: false,
            kcore_dir: None,
            ..self.clone()
        }
    }
}

/// Where and when a recording was made. It decides what on this machine may stand for a module without a build-id.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The kernel's release, as `uname -r` prints it.
    pub release: Option<String>,
    /// The architecture, as `uname -m` prints it.
    pub arch: Option<String>,
    /// When the recording ended. A file that was modified later is not the one that ran.
    pub recorded_at: Option<SystemTime>,
    /// The recorded programs may still be running, and adding to their perf maps and jitdumps.
    pub is_live: bool,
    /// Samples are stamped by `CLOCK_MONOTONIC`, as jitdumps are.
    pub is_monotonic: bool,
    /// The perf maps and jitdumps that the recording holds.
    pub jit_files: Vec<JitFile>,
}

impl Provenance {
    /// For samples that are being taken here and now.
    pub fn live() -> Self {
        Self { release: Some(running::release()), arch: Some(running::arch()), is_live: true, ..Self::default() }
    }

    /// The kernel's architecture. If the recording does not say, it is taken to be this machine's.
    pub fn architecture(&self) -> Architecture {
        match self.arch.as_deref().unwrap_or(std::env::consts::ARCH) {
            "x86_64" => Architecture::X86_64,
            "aarch64" | "arm64" => Architecture::Aarch64,
            "x86" | "i386" | "i486" | "i586" | "i686" => Architecture::X86,
            arm if arm.starts_with("arm") => Architecture::Arm,
            _ => Architecture::Other(0),
        }
    }

    pub(crate) fn is_this_kernel(&self) -> bool {
        self.release == Some(running::release()) && self.arch.as_ref().is_none_or(|arch| *arch == running::arch())
    }
}

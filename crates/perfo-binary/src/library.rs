//! The binaries of one recording, and the settings by which they are found.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use perfo_data::BuildId;
use perfo_data::features::JitFile;

use crate::bytes::Bytes;
use crate::jit::JitState;
use crate::kernel::KallsymsFiles;
use crate::{Architecture, Binary, BuildIdCache, Debuginfod, Guests, Origin, running};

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
            force: false,
            guests: Guests::default(),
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
    /// The recorded programs are still running.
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

/// What all the binaries of a library share.
pub(crate) struct Context {
    pub(crate) search: Search,
    pub(crate) provenance: Provenance,
    pub(crate) cache: Option<BuildIdCache>,
    pub(crate) kallsyms: KallsymsFiles,
    pub(crate) jit: JitState,
    offered: Mutex<HashMap<BuildId, Bytes>>,
}

impl Context {
    pub(crate) fn offered(&self, build_id: &BuildId) -> Option<Bytes> {
        self.offered.lock().unwrap_or_else(PoisonError::into_inner).get(build_id).cloned()
    }

    /// `path` below the directory that stands in for `/`.
    pub(crate) fn rooted(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match &self.search.symfs {
            Some(root) if self.search.symfs_is_flat => root.join(path.file_name().unwrap_or_default()),
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// Whether `/proc` and `/sys` may be consulted at all.
    pub(crate) fn may_ask_running_kernel(&self) -> bool {
        self.search.symfs.as_ref().is_none_or(|root| root == Path::new("/"))
    }
}

/// Hands out the binaries of one recording, one for each distinct [`Origin`].
pub struct Library {
    pub(crate) context: Arc<Context>,
    binaries: Mutex<HashMap<Origin, Arc<Binary>>>,
    guests: Mutex<HashMap<i32, Library>>,
}

impl Library {
    /// Opens nothing yet.
    pub fn new(search: Search, provenance: Provenance) -> Self {
        let cache = search.symfs.as_ref().map(|root| root.join(".debug")).or_else(|| search.build_id_dir.clone());
        let context = Context {
            search,
            provenance,
            cache: cache.map(BuildIdCache::new),
            kallsyms: KallsymsFiles::default(),
            jit: JitState::default(),
            offered: Mutex::default(),
        };
        Self { context: Arc::new(context), binaries: Mutex::default(), guests: Mutex::default() }
    }

    /// The binary for `origin`. Opens nothing yet.
    pub fn binary(&self, origin: &Origin) -> Arc<Binary> {
        let Some(guest) = Guests::owner_of(&origin.path) else { return self.own_binary(origin) };
        let new =
            || Self::new(self.search().for_guest(guest), Provenance { release: None, ..self.provenance().clone() });
        self.guests.lock().unwrap_or_else(PoisonError::into_inner).entry(guest).or_insert_with(new).own_binary(origin)
    }

    fn own_binary(&self, origin: &Origin) -> Arc<Binary> {
        let mut binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(binary) = binaries.get(origin) {
            return Arc::clone(binary);
        }
        let binary = Arc::new(Binary::new(origin.clone(), Arc::clone(&self.context)));
        binaries.insert(origin.clone(), Arc::clone(&binary));
        binary
    }

    /// Lets go of the binary for `origin`, which is freed once nobody else holds it. Asking again makes a new one.
    pub fn release(&self, origin: &Origin) {
        self.binaries.lock().unwrap_or_else(PoisonError::into_inner).remove(origin);
    }

    /// Uses `file` for this build until it is withdrawn, even after it is closed or deleted.
    pub fn offer(&self, build_id: BuildId, file: &File) -> io::Result<()> {
        let contents = Bytes::of(file)?;
        self.context.offered.lock().unwrap_or_else(PoisonError::into_inner).insert(build_id, contents);
        Ok(())
    }

    /// Takes back what was offered for this build.
    pub fn withdraw(&self, build_id: &BuildId) {
        self.context.offered.lock().unwrap_or_else(PoisonError::into_inner).remove(build_id);
    }

    /// Where and when its recording was made.
    pub fn provenance(&self) -> &Provenance {
        &self.context.provenance
    }

    /// The settings that it was made with.
    pub fn search(&self) -> &Search {
        &self.context.search
    }
}

//! What a recording says about a module.

use std::path::PathBuf;

use perfo_data::BuildId;

use crate::stamp::Stamp;

/// All that is known of a module before any file is opened. Equal origins share one [`Binary`](crate::Binary).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Where its names come from.
    pub kind: Kind,
    /// The path or the bracketed name, as recorded.
    pub path: PathBuf,
    /// With it, only a file of this build is used.
    pub build_id: Option<BuildId>,
    /// Without a build-id, this shows whether the file was replaced.
    pub inode: Option<Inode>,
    /// If the file is an archive, an offset inside the library that was mapped from it.
    pub member: Option<u64>,
}

impl Origin {
    /// An origin with neither build-id nor inode.
    pub fn new(kind: Kind, path: impl Into<PathBuf>) -> Self {
        Self { kind, path: path.into(), build_id: None, inode: None, member: None }
    }

    /// The version of its file, if the recorder noted one.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        Stamp::from_generation(self.inode?.generation)
    }

    /// What the build-id cache knows its file by.
    pub fn cache_key(&self) -> Option<BuildId> {
        self.build_id.or_else(|| self.stamp()?.key())
    }

    /// False for a catalog and the image of a jitdump, in which distances between functions mean nothing.
    pub fn is_laid_out_as_run(&self) -> bool {
        let is_injected = self.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"jitted-"));
        !is_injected && !matches!(self.kind, Kind::JitDump { .. } | Kind::Catalog { .. })
    }
}

/// The kinds of module, each with its own source of names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A program or shared library.
    File,
    /// The library that the kernel maps into every process.
    Vdso,
    /// Code that a process generated and listed in a perf map.
    Jit {
        /// The process.
        pid: u32,
    },
    /// Code that a process generated and described in the jitdump at the origin's path. Offsets are in its image.
    JitDump {
        /// The process.
        pid: u32,
        /// Which part of it, as a [`DumpReader`](crate::DumpReader) counts them.
        part: u32,
    },
    /// Code of runtimes, which the recording itself describes. Offsets are those of a [`Catalog`](crate::Catalog).
    Catalog {
        /// Which one.
        id: u64,
    },
    /// The kernel without its modules.
    Kernel {
        /// A symbol, usually `_text`, and its address at the time. It reveals where the kernel was loaded.
        reference: Option<(String, u64)>,
    },
    /// A kernel module.
    Module {
        /// Where its text was loaded.
        start: u64,
    },
    /// One function that the kernel generated, such as a BPF program. The origin's path is its name.
    Generated {
        /// Its address.
        start: u64,
        /// Its length in bytes.
        size: u64,
    },
}

impl Kind {
    /// Whether an ELF file is expected to be behind it.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::File | Self::Vdso | Self::Module { .. })
    }
}

/// The identity of a mapped file on its file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The inode number.
    pub number: u64,
    /// Tells apart files that had the same number in turn. Zero if unknown. It may be a [`Stamp`].
    pub generation: u64,
}

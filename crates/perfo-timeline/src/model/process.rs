//! The address space of a process.

use std::hash::BuildHasher;

use perfo_data::{FileIdentity, Mmap};

use super::module::Modules;
use super::{Mapping, Maps, ModuleId, ModuleKind};

/// One version of a process's memory.
#[derive(Clone, Debug, Default)]
pub(super) struct Space {
    pub(super) maps: Maps,
    /// The exec system call runs on after the old program is gone, and its samples still point there.
    pub(super) before_exec: Maps,
    /// The first file to be mapped as code. Unlike a library, it is never unloaded.
    program: Option<ModuleId>,
}

impl Space {
    pub(super) fn after_exec(&self) -> Self {
        Self { before_exec: self.maps.clone(), ..Self::default() }
    }

    /// The space after `mmap`, unless that changes nothing.
    pub(super) fn with(&self, mmap: &Mmap<'_>, modules: &mut Modules, shuffle: &impl BuildHasher) -> Option<Self> {
        let (path, size) = (mmap.path, mmap.length);
        let mut program = self.program;
        let mapping = if path == b"[vdso]" {
            Mapping::new(mmap, modules.intern(ModuleKind::Vdso, path, FileIdentity::Unknown, size), 0)
        } else if !is_anonymous(path) {
            let kind = if path.starts_with(b"[") { ModuleKind::Nameless } else { ModuleKind::File };
            let module = modules.intern(kind, path, mmap.identity, size);
            program = program.or(mmap.is_executable().then_some(module));
            Mapping::new(mmap, module, mmap.offset)
        } else if !mmap.is_executable() {
            Mapping::new(mmap, modules.intern(ModuleKind::Nameless, path, FileIdentity::Unknown, size), mmap.start)
        } else if self.is_text_moved_by(mmap) {
            return None;
        } else {
            let (kind, map) = (ModuleKind::Jit { pid: mmap.pid }, format!("/tmp/perf-{}.map", mmap.pid));
            Mapping::new(mmap, modules.intern(kind, map.as_bytes(), FileIdentity::Unknown, size), mmap.start)
        };
        // JITs flip the same pages between writable and executable all the time.
        if self.maps.find(mapping.start) == Some(&mapping) {
            return None;
        }
        Some(Self { maps: self.maps.with(mapping, shuffle), before_exec: self.before_exec.clone(), program })
    }

    /// Whether anonymous code takes the place of part of the program: a copy of it on huge pages.
    fn is_text_moved_by(&self, mmap: &Mmap<'_>) -> bool {
        let end = mmap.start.saturating_add(mmap.length);
        self.maps.find(mmap.start).is_some_and(|old| Some(old.module) == self.program && end <= old.end)
    }
}

fn is_anonymous(path: &[u8]) -> bool {
    let prefixes: [&[u8]; _] = [b"/dev/zero", b"/anon_hugepage", b"[stack", b"/SYSV"];
    path == b"//anon" || path == b"[heap]" || prefixes.iter().any(|prefix| path.starts_with(prefix))
}

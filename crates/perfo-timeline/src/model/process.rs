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
    /// For a process with a jitdump or a catalog, the maps without their functions.
    plain: Option<Maps>,
}

impl Space {
    pub(super) fn after_exec(&self) -> Self {
        Self { before_exec: self.maps.clone(), ..Self::default() }
    }

    /// The space after `mmap`, unless that changes nothing.
    pub(super) fn with(&self, mmap: &Mmap<'_>, modules: &mut Modules, shuffle: &impl BuildHasher) -> Option<Self> {
        let (path, size) = (mmap.path, mmap.length);
        let is_anonymous = mmap.is_anonymous() && !modules.has_build_id(path);
        let mut program = self.program;
        let mapping = if path == b"[vdso]" {
            Mapping::new(mmap, modules.intern(ModuleKind::Vdso, path, FileIdentity::Unknown, size), 0)
        } else if !is_anonymous {
            let kind = match path {
                [b'[', ..] => ModuleKind::Nameless,
                _ if mmap.is_executable() && is_archive(path) => ModuleKind::Member { offset: mmap.offset },
                _ => ModuleKind::File,
            };
            let module = modules.intern(kind, path, mmap.identity, size);
            program = program.or_else(|| (mmap.is_executable() && modules.take_for_program(module)).then_some(module));
            Mapping::new(mmap, module, mmap.offset)
        } else if !mmap.is_executable() {
            Mapping::new(mmap, modules.intern(ModuleKind::Nameless, path, FileIdentity::Unknown, size), mmap.start)
        } else if self.is_text_moved_by(mmap) {
            return None;
        } else {
            let (kind, map) =
                (ModuleKind::Jit { pid: mmap.pid }, perfo_binary::perf_map_path(mmap.pid.cast_unsigned()));
            Mapping::new(mmap, modules.intern(kind, map.as_bytes(), FileIdentity::Unknown, size), mmap.start)
        };
        // JITs flip the same pages between writable and executable all the time.
        if self.plain.as_ref().unwrap_or(&self.maps).find(mapping.start) == Some(&mapping) {
            return None;
        }
        let maps = match &self.plain {
            Some(plain) if is_anonymous => self.around_code(mapping, plain, modules, shuffle),
            _ => self.maps.with(mapping, shuffle),
        };
        let plain = self.plain.as_ref().map(|plain| plain.with(mapping, shuffle));
        Some(Self { maps, before_exec: self.before_exec.clone(), program, plain })
    }

    /// The maps with `new` laid between described functions. The kernel reports a whole region again each time that it
    /// grows or changes its protection, and the code in it stays.
    fn around_code(&self, new: Mapping, plain: &Maps, modules: &Modules, shuffle: &impl BuildHasher) -> Maps {
        let is_function = |old: &Mapping| modules.all()[old.module.0 as usize].is_described_code();
        let (mut maps, mut start) = (self.maps.clone(), new.start);
        while start < new.end {
            let unchanged = plain.find(start).filter(|old| old.module == new.module);
            let next = self.maps.first_from(start);
            start = match unchanged.or(next.filter(|old| old.contains(start) && is_function(old))) {
                Some(kept) => kept.end,
                None => {
                    let end =
                        next.map_or(new.end, |old| if old.contains(start) { old.end } else { old.start }).min(new.end);
                    maps = maps.with(Mapping { start, end, offset: start, ..new }, shuffle);
                    end
                }
            };
        }
        maps
    }

    pub(super) fn with_described_code(self) -> Self {
        Self { plain: self.plain.or_else(|| Some(self.maps.clone())), ..self }
    }

    /// The space with these functions loaded; none of them takes all away. Nothing if the runtime has been replaced.
    pub(super) fn with_code(&self, loads: &[Option<Mapping>], shuffle: &impl BuildHasher) -> Option<Self> {
        let plain = self.plain.as_ref()?;
        let load =
            |maps: Maps, load: &Option<Mapping>| load.map_or_else(|| plain.clone(), |code| maps.with(code, shuffle));
        Some(Self { maps: loads.iter().fold(self.maps.clone(), load), ..self.clone() })
    }

    /// Whether anonymous code takes the place of part of the program: a copy of it on huge pages.
    fn is_text_moved_by(&self, mmap: &Mmap<'_>) -> bool {
        let end = mmap.start.saturating_add(mmap.length);
        self.maps.find(mmap.start).is_some_and(|old| Some(old.module) == self.program && end <= old.end)
    }
}

fn is_archive(path: &[u8]) -> bool {
    [b".apk", b".jar", b".zip"].iter().any(|extension| path.ends_with(*extension))
}

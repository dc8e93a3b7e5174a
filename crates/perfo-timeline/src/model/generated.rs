//! Lays the functions of jitdumps and catalogs over a process's memory, and keeps up with runtimes that are still running.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfo_data::{CatalogMap, FileIdentity, Mmap};

use super::history::History;
use super::schedule::Dump;
use super::{Mapping, ModuleKind, Moment, Timeline};

impl Timeline {
    /// Reads the jitdump that a process has announced by mapping it.
    pub(super) fn follow_jitdump(&mut self, moment: Moment, mmap: &Mmap<'_>) {
        if !self.follows_jitdumps || !self.schedule.announced.insert((mmap.pid, mmap.path.into())) {
            return;
        }
        let path = Path::new(OsStr::from_bytes(mmap.path));
        let Some(reader) = self.library().open_jit_dump(mmap.pid.cast_unsigned(), path) else { return };
        let history = self.spaces.entry(mmap.pid).or_default();
        history.push(moment, history.latest().cloned().unwrap_or_default().with_described_code());
        let mut dump = Dump::new(mmap.pid, mmap.path.into(), reader, moment.time);
        dump.read_on(moment, &mut self.modules, &mut self.schedule.changes);
        self.schedule.dumps.extend(self.modules.library().provenance().is_live.then_some(dump));
    }

    pub(super) fn map_catalog(&mut self, moment: Moment, &CatalogMap { map, catalog, definitions }: &CatalogMap<'_>) {
        self.library().catalog(catalog).define(definitions);
        let (kind, name) = (ModuleKind::Catalog { pid: map.pid, id: catalog }, format!("[JIT] tid {}", map.pid));
        let module = self.modules.intern(kind, name.as_bytes(), FileIdentity::Unknown, 0);
        let mapping = Mapping::new(&map, module, map.offset);
        let history = self.spaces.entry(map.pid).or_default();
        let space = history.latest().cloned().unwrap_or_default();
        if space.maps.find(mapping.start) != Some(&mapping)
            && let Some(space) = space.with_described_code().with_code(&[Some(mapping)], &self.shuffle)
        {
            history.push(moment, space);
        }
    }

    /// Takes in what runtimes have written since the last call. It holds from `now` on, or from its own time.
    pub(crate) fn follow_generated_code(&mut self, now: Moment) {
        let Self { schedule, modules, threads, .. } = self;
        if !modules.library().provenance().is_live {
            return;
        }
        for module in &modules.all()[std::mem::replace(&mut schedule.modules_seen, modules.all().len())..] {
            if let ModuleKind::Jit { pid } = module.kind {
                schedule.perf_maps.push((pid, module.id));
            }
        }
        let is_running = |pid| threads.get(&pid).and_then(History::latest).is_some_and(|it| it.exited.is_none());
        schedule.perf_maps.retain(|&(pid, module)| {
            modules.refresh(module);
            is_running(pid)
        });
        schedule.dumps.retain_mut(|dump| {
            dump.read_on(now, modules, &mut schedule.changes);
            is_running(dump.pid)
        });
    }

    /// Takes in the code that was loaded before `moment`. Call it when no more records will come before that.
    pub fn advance(&mut self, moment: Moment) {
        while let Some(next) = self.schedule.changes.first_entry().filter(|next| next.key().0 < moment) {
            let ((since, pid), changes) = next.remove_entry();
            if let Some(history) = self.spaces.get_mut(&pid)
                && let Some(space) = history.latest().and_then(|space| space.with_code(&changes, &self.shuffle))
            {
                history.push(since, space);
            }
        }
    }
}

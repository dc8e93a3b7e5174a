//! Lays the functions of a jitdump over a process's memory, each from the time at which it was loaded.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use foldhash::HashSet;
use perfo_binary::{CodeLoad, Kind, Origin, perf_map_path};
use perfo_data::{FileIdentity, Mmap};

use super::{Mapping, ModuleId, ModuleKind, Moment, Timeline};

/// A JVM reports code only after it has begun to run. So code at a fresh address counts as loaded between one and two
/// of these earlier, which also lets many loads share one version of the maps.
const EARLIER: u64 = 100_000_000;
const READ_AND_EXECUTE: u32 = 5;
const PRIVATE: u32 = 2;

/// What jitdumps say will happen.
#[derive(Default)]
pub(super) struct Schedule {
    /// The code that each process loads at each moment. None is the end of what a cut dump knows.
    changes: BTreeMap<(Moment, i32), Vec<Option<Mapping>>>,
    dumps: HashSet<ModuleId>,
}

impl Timeline {
    /// Reads the jitdump that a process has announced by mapping it.
    pub(super) fn follow_jitdump(&mut self, moment: Moment, mmap: &Mmap<'_>) {
        let (library, pid) = (self.library().clone(), mmap.pid.cast_unsigned());
        let Some(dump) = library.jit_dump(pid, Path::new(OsStr::from_bytes(mmap.path))) else { return };
        let module = self.modules.intern(ModuleKind::Jit { pid: mmap.pid }, mmap.path, FileIdentity::Unknown, 0);
        let (true, Some(first)) = (self.schedule.dumps.insert(module), dump.loads().first()) else { return };
        let history = self.spaces.entry(mmap.pid).or_default();
        history.push(moment, history.latest().cloned().unwrap_or_default().with_jitdump());

        // Under another clock, the first load is taken to be when the dump was announced. If that has no time either,
        // all is loaded at once, and the latest wins.
        let is_monotonic = library.provenance().is_monotonic;
        let on_our_clock = |time: u64| match (is_monotonic, moment.time) {
            (true, _) => time,
            (false, 0) => 0,
            (false, announced) => announced.saturating_add(time.saturating_sub(first.time)),
        };
        let mut add = |time, change| {
            let key = (Moment { time, position: 0 }.max(moment), mmap.pid);
            self.schedule.changes.entry(key).or_default().push(change);
        };
        let (mut used, mut latest) = (BTreeMap::new(), 0);
        for &CodeLoad { time, start, size, offset } in dump.loads() {
            let (time, end) = (on_our_clock(time), start.saturating_add(size));
            let since = if claim(&mut used, start, end) { (time / EARLIER).saturating_sub(1) * EARLIER } else { time };
            add(
                since,
                Some(Mapping { start, end, offset, module, protection: READ_AND_EXECUTE, flags: PRIVATE, inode: 0 }),
            );
            latest = latest.max(time);
        }
        // A runtime that is killed loses the end of its dump, but not that of its perf map.
        if dump.is_cut() && library.binary(&Origin::new(Kind::Jit { pid }, perf_map_path(pid))).problem().is_none() {
            add(latest, None);
        }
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

/// Adds a range to the disjoint ones in `used`, and says whether none of it was there.
fn claim(used: &mut BTreeMap<u64, u64>, mut start: u64, mut end: u64) -> bool {
    let mut is_fresh = true;
    while let Some((&old_start, &old_end)) = used.range(..end).next_back().filter(|(_, old_end)| **old_end > start) {
        used.remove(&old_start);
        (start, end, is_fresh) = (start.min(old_start), end.max(old_end), false);
    }
    used.insert(start, end);
    is_fresh
}

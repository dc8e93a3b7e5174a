//! When the functions of jitdumps come to lie where.

use std::collections::BTreeMap;

use foldhash::HashSet;
use perfo_binary::{CodeLoad, DumpReader};
use perfo_data::FileIdentity;

use super::module::Modules;
use super::{Mapping, ModuleId, ModuleKind, Moment};

/// A JVM reports code only after it has begun to run. So code at a fresh address counts as loaded between one and two
/// of these earlier, which also lets many loads share one version of the maps.
const EARLIER: u64 = 100_000_000;
const READ_AND_EXECUTE: u32 = 5;
const PRIVATE: u32 = 2;

/// The code that each process loads at each moment. None is the end of what a cut dump knows.
type Changes = BTreeMap<(Moment, i32), Vec<Option<Mapping>>>;

/// What runtimes say will happen.
#[derive(Default)]
pub(super) struct Schedule {
    pub(super) changes: Changes,
    /// The process and path of each dump.
    pub(super) announced: HashSet<(i32, Vec<u8>)>,
    /// Those that may still grow.
    pub(super) dumps: Vec<Dump>,
    /// Likewise for perf maps, each with its process.
    pub(super) perf_maps: Vec<(i32, ModuleId)>,
    /// How many modules have been searched for those.
    pub(super) modules_seen: usize,
}

/// A jitdump that is being read.
pub(super) struct Dump {
    pub(super) pid: i32,
    path: Vec<u8>,
    reader: DumpReader,
    announced: u64,
    first_load: Option<u64>,
    parts: Vec<ModuleId>,
    /// The addresses that have held code.
    used: BTreeMap<u64, u64>,
}

impl Dump {
    pub(super) fn new(pid: i32, path: Vec<u8>, reader: DumpReader, announced: u64) -> Self {
        Self { pid, path, reader, announced, first_load: None, parts: Vec::new(), used: BTreeMap::new() }
    }

    /// Adds what has been written since the last call to `changes`, none of it earlier than `now`.
    pub(super) fn read_on(&mut self, now: Moment, modules: &mut Modules, changes: &mut Changes) {
        let Some(dump) = self.reader.next_part() else { return };
        let kind = ModuleKind::JitDump { pid: self.pid, part: self.parts.len() as u32 };
        self.parts.push(modules.intern(kind, &self.path, FileIdentity::Unknown, 0));
        let mut add = |time, change| {
            changes.entry((Moment { time, position: 0 }.max(now), self.pid)).or_default().push(change);
        };
        let mut latest = 0;
        for &CodeLoad { time, start, size, part, offset } in dump.loads() {
            // Under another clock, the first load is taken to be when the dump was announced. If that has no time
            // either, all is loaded at once, and the latest wins.
            let time = match self.announced {
                _ if modules.library().provenance().is_monotonic => time,
                0 => 0,
                announced => announced.saturating_add(time.saturating_sub(*self.first_load.get_or_insert(time))),
            };
            let end = start.saturating_add(size);
            let is_fresh = claim(&mut self.used, start, end);
            let module = self.parts[part as usize];
            let code = Mapping { start, end, offset, module, protection: READ_AND_EXECUTE, flags: PRIVATE, inode: 0 };
            add(if is_fresh { (time / EARLIER).saturating_sub(1) * EARLIER } else { time }, Some(code));
            latest = latest.max(time);
        }
        // The end of a dump waits in its runtime's buffer, and is lost if that is killed. A perf map's does not.
        if dump.is_cut() && modules.library().has_perf_map(self.pid.cast_unsigned()) {
            add(latest, None);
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

//! Adds the build-ids that a recording lacks.

use std::os::unix::ffi::OsStrExt;

use foldhash::{HashMap, HashSet};
use perfo_data::write::Encoder;
use perfo_data::{Attr, BuildId, BuildIdEntry, CpuMode, FileIdentity, Layout, Mmap, Record};
use perfo_timeline::{Frame, ModuleId, ModuleKind, RecordView, SampleView, Timeline};

use super::replaced_process;

/// Which binaries get a build-id, and where it is put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildIds {
    /// Those that samples fall in, in the table.
    Hit,
    /// All that are mapped, in the table.
    All,
    /// Those that samples fall in, in their mappings. The other mappings of programs are dropped.
    HitMappings,
    /// All, in their mappings.
    AllMappings,
}

pub(super) struct Identifier<'a> {
    scope: BuildIds,
    known: HashMap<&'a [u8], BuildId>,
    layout: Layout,
    listed: HashSet<ModuleId>,
    /// The start of each mapping that has been written since its process last changed its maps.
    written: HashMap<i32, HashSet<u64>>,
}

impl<'a> Identifier<'a> {
    pub(super) fn new(scope: BuildIds, known: &'a [(Vec<u8>, BuildId)], layout: Layout) -> Self {
        // The first of two for one path counts.
        let known = known.iter().rev().map(|(path, id)| (&path[..], *id)).collect();
        Self { scope, known, layout, listed: HashSet::default(), written: HashMap::default() }
    }

    fn build_id(&self, timeline: &Timeline, module: ModuleId) -> Option<BuildId> {
        let module = timeline.module(module);
        let known = self.known.get(module.path().as_bytes());
        known.copied().or_else(|| module.binary().filter(|_| !module.is_described_code())?.build_id())
    }

    fn list(&mut self, timeline: &Timeline, module: ModuleId, mode: CpuMode, out: &mut Vec<u8>) {
        if self.listed.insert(module)
            && let build_id @ Some(_) = self.build_id(timeline, module)
        {
            let path = timeline.module(module).path().as_bytes().to_vec();
            Encoder::new(out, &Attr::default()).build_id(&BuildIdEntry { mode, machine: -1, build_id, path });
        }
    }

    /// Appends what must come before `sample`, for what it has `touched`.
    pub(super) fn before_sample(&mut self, sample: &SampleView<'_>, touched: &[Frame], out: &mut Vec<u8>) {
        for frame in touched.iter().filter(|frame| !frame.mode.is_guest()) {
            match (self.scope, frame.mode) {
                (BuildIds::Hit, _) => self.list(sample.timeline, frame.place.module, frame.mode, out),
                (BuildIds::HitMappings, CpuMode::User) => self.write_mapping(sample, frame.address, out),
                _ => {}
            }
        }
    }

    fn write_mapping(&mut self, sample: &SampleView<'_>, address: u64, out: &mut Vec<u8>) {
        let (id, Some(map)) = (sample.sample.id, sample.task.maps.find(address)) else { return };
        if !self.written.entry(id.pid).or_default().insert(map.start) {
            return;
        }
        let by_inode = FileIdentity::Inode { major: 0, minor: 0, inode: map.inode, generation: 0 };
        let module = sample.timeline.module(map.module);
        // The records of a catalog stay.
        if matches!(module.kind, ModuleKind::Catalog { .. }) {
            return;
        }
        let is_generated = matches!(module.kind, ModuleKind::Jit { .. } | ModuleKind::JitDump { .. });
        let record = Mmap {
            pid: id.pid,
            tid: id.tid,
            start: map.start,
            length: map.end - map.start,
            offset: map.offset,
            identity: self.build_id(sample.timeline, map.module).map_or(by_inode, |id| FileIdentity::BuildId(Some(id))),
            protection: map.protection,
            flags: map.flags,
            path: if is_generated { b"//anon" } else { module.path().as_bytes() },
        };
        let mut encoder = Encoder::new(out, sample.attr);
        encoder.id = id;
        encoder.mmap(&record, CpuMode::User as u16);
    }

    /// Appends what must come before a record that is not a sample, or in its place. True if it is not to be kept.
    pub(super) fn takes(&mut self, view: &RecordView<'_>, out: &mut Vec<u8>) -> bool {
        let (mode, timeline) = (view.record.cpu_mode(), view.timeline);
        let map = match Record::parse(&view.record) {
            Ok(Record::Mmap(map)) if !mode.is_guest() => map,
            record => {
                if let Some(pid) = record.ok().as_ref().and_then(replaced_process) {
                    self.written.remove(&pid);
                }
                return false;
            }
        };
        let task = timeline.task(map.pid, map.tid, view.moment);
        let found = if mode == CpuMode::Kernel { task.kernel } else { task.maps }.find(map.start);
        let Some(module) = found.map(|mapping| mapping.module) else { return false };
        match self.scope {
            BuildIds::Hit => false,
            BuildIds::All => {
                self.list(timeline, module, mode, out);
                false
            }
            BuildIds::HitMappings if mode != CpuMode::Kernel => {
                self.written.remove(&map.pid);
                true
            }
            BuildIds::HitMappings | BuildIds::AllMappings => {
                let attr = view.event.and_then(|event| self.layout.attrs().get(event));
                let Some((attr, id)) = attr.zip(self.build_id(timeline, module)) else { return false };
                let mut encoder = Encoder::new(out, attr);
                encoder.id = view.id;
                encoder.mmap(&Mmap { identity: FileIdentity::BuildId(Some(id)), ..map }, view.record.misc);
                true
            }
        }
    }
}

//! Encodes the records that are not samples.

use super::words;
use crate::file_format::update;
use crate::{
    Attr, AttrFlags, BuildId, BuildIdEntry, Comm, CpuMode, Endian, FileIdentity, Ksymbol, Mmap, RawRecord, RecordKind,
    SampleId, SampleType, Switch, TaskChange, misc,
};

/// The most that can follow a record's header, whose size field has 16 bits.
pub(super) const LARGEST_BODY: usize = 0xfff8 - RawRecord::HEADER_SIZE;

/// Appends a record whose body is `parts`, padded to a multiple of 8 bytes and cut to the largest size possible.
pub fn push_record(out: &mut Vec<u8>, kind: RecordKind, misc: u16, parts: &[&[u8]]) {
    let start = begin_record(out, kind, misc);
    parts.iter().for_each(|part| out.extend_from_slice(part));
    end_record(out, start);
}

pub(super) fn begin_record(out: &mut Vec<u8>, kind: RecordKind, misc: u16) -> usize {
    let start = out.len();
    out.extend(kind.0.to_ne_bytes());
    out.extend(misc.to_ne_bytes());
    out.extend([0; 2]);
    start
}

pub(super) fn end_record(out: &mut Vec<u8>, start: usize) {
    let size = (out.len() - start).next_multiple_of(8).min(RawRecord::HEADER_SIZE + LARGEST_BODY);
    out.resize(start + size, 0);
    out[start + 6..start + 8].copy_from_slice(&(size as u16).to_ne_bytes());
}

/// Two 32-bit fields as the word that they fill.
pub(super) fn pair(first: i32, second: i32) -> [u8; 8] {
    let ([a, b, c, d], [e, f, g, h]) = (first.to_ne_bytes(), second.to_ne_bytes());
    [a, b, c, d, e, f, g, h]
}

fn terminated(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

/// Appends records in the layout of one event.
pub struct Encoder<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) attr: &'a Attr,
    /// Who, when and where, for the records that follow. Zeros at first, as in records made before a recording starts.
    pub id: SampleId,
}

impl<'a> Encoder<'a> {
    /// Appends to `out` records of the event `attr`. While `id.id` is 0, readers take them for the first event's.
    pub fn new(out: &'a mut Vec<u8>, attr: &'a Attr) -> Self {
        Self { out, attr, id: SampleId { pid: 0, tid: 0, time: 0, id: 0, stream_id: 0, cpu: 0 } }
    }

    /// Any of the kernel's records: `parts`, which must fill whole words, and then the identifying fields.
    pub fn kernel_record(&mut self, kind: RecordKind, misc: u16, parts: &[&[u8]]) {
        use SampleType as S;
        let start = begin_record(self.out, kind, misc);
        parts.iter().for_each(|part| self.out.extend_from_slice(part));
        if self.attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            self.id_fields(&[S::TID, S::TIME, S::ID, S::STREAM_ID, S::CPU, S::IDENTIFIER]);
        }
        end_record(self.out, start);
    }

    /// Those of `fields` that the event has.
    pub(super) fn id_fields(&mut self, fields: &[SampleType]) {
        for &field in fields.iter().filter(|&&field| self.attr.sample_type.contains(field)) {
            self.out.extend(match field {
                SampleType::TID => pair(self.id.pid, self.id.tid),
                SampleType::TIME => self.id.time.to_ne_bytes(),
                SampleType::STREAM_ID => self.id.stream_id.to_ne_bytes(),
                SampleType::CPU => pair(self.id.cpu, 0),
                _ => self.id.id.to_ne_bytes(),
            });
        }
    }

    /// `MMAP2`, or `MMAP` if the file's identity is unknown. `misc` holds the [`CpuMode`] and any further bits.
    pub fn mmap(&mut self, map: &Mmap<'_>, misc: u16) {
        let mut misc = misc & !misc::MMAP_BUILD_ID;
        if !map.is_executable() && CpuMode::from_misc(misc) == CpuMode::User {
            misc |= misc::MMAP_DATA;
        }
        let access = pair(map.protection.cast_signed(), map.flags.cast_signed());
        let (kind, file) = match map.identity {
            FileIdentity::Unknown => (RecordKind::MMAP, Vec::new()),
            FileIdentity::Inode { major, minor, inode, generation } => {
                let device = pair(major.cast_signed(), minor.cast_signed());
                (RecordKind::MMAP2, [device, inode.to_ne_bytes(), generation.to_ne_bytes(), access].concat())
            }
            FileIdentity::BuildId(id) => {
                misc |= misc::MMAP_BUILD_ID;
                (RecordKind::MMAP2, [&mapped_build_id(id)[..], &access].concat())
            }
        };
        let place = words([map.start, map.length, map.offset]);
        self.kernel_record(kind, misc, &[&pair(map.pid, map.tid), &place, &file, &terminated(map.path)]);
    }

    /// `COMM`.
    pub fn comm(&mut self, comm: &Comm<'_>) {
        let misc = if comm.exec { misc::COMM_EXEC } else { 0 };
        self.kernel_record(RecordKind::COMM, misc, &[&pair(comm.pid, comm.tid), &terminated(comm.name)]);
    }

    /// `FORK`; `synthesized` for a task that was already running, and so does not share its parent's maps.
    pub fn fork(&mut self, task: &TaskChange, synthesized: bool) {
        self.task_change(RecordKind::FORK, if synthesized { misc::FORK_EXEC } else { 0 }, task);
    }

    /// `EXIT`.
    pub fn exit(&mut self, task: &TaskChange) {
        self.task_change(RecordKind::EXIT, 0, task);
    }

    fn task_change(&mut self, kind: RecordKind, misc: u16, task: &TaskChange) {
        let (process, thread) = (pair(task.pid, task.parent_pid), pair(task.tid, task.parent_tid));
        self.kernel_record(kind, misc, &[&process, &thread, &task.time.to_ne_bytes()]);
    }

    /// `SWITCH`, or `SWITCH_CPU_WIDE` if it names the other task.
    pub fn switch(&mut self, switch: &Switch) {
        let misc =
            (u16::from(switch.out) * misc::SWITCH_OUT) | (u16::from(switch.preempted) * misc::SWITCH_OUT_PREEMPT);
        match switch.other {
            Some((pid, tid)) => self.kernel_record(RecordKind::SWITCH_CPU_WIDE, misc, &[&pair(pid, tid)]),
            None => self.kernel_record(RecordKind::SWITCH, misc, &[]),
        }
    }

    /// `NAMESPACES`, with a device and an inode for each.
    pub fn namespaces(&mut self, pid: i32, tid: i32, links: &[(u64, u64)]) {
        let table = words([links.len() as u64].into_iter().chain(links.iter().flat_map(|link| [link.0, link.1])));
        self.kernel_record(RecordKind::NAMESPACES, 0, &[&pair(pid, tid), &table]);
    }

    /// `CGROUP`.
    pub fn cgroup(&mut self, id: u64, path: &[u8]) {
        self.kernel_record(RecordKind::CGROUP, 0, &[&id.to_ne_bytes(), &terminated(path)]);
    }

    /// `KSYMBOL`.
    pub fn ksymbol(&mut self, symbol: &Ksymbol<'_>) {
        let (start, length) = (symbol.start.to_ne_bytes(), symbol.length.to_ne_bytes());
        let (kind, flags) = (symbol.kind.to_ne_bytes(), symbol.flags.to_ne_bytes());
        self.kernel_record(RecordKind::KSYMBOL, 0, &[&start, &length, &kind, &flags, &terminated(symbol.name)]);
    }

    /// `LOST_SAMPLES`; `filtered` if they were dropped on purpose.
    pub fn lost_samples(&mut self, count: u64, filtered: bool) {
        let misc = if filtered { misc::LOST_SAMPLES_BPF } else { 0 };
        self.kernel_record(RecordKind::LOST_SAMPLES, misc, &[&count.to_ne_bytes()]);
    }

    /// A row of the build-id table.
    pub fn build_id(&mut self, entry: &BuildIdEntry) {
        entry.write(RecordKind::BUILD_ID.0, self.out);
    }

    /// `EVENT_UPDATE`: the event of counter `id` is called `name`.
    pub fn event_name(&mut self, id: u64, name: &str) {
        push_record(self.out, RecordKind::EVENT_UPDATE, 0, &[&words([update::NAME, id]), &terminated(name.as_bytes())]);
    }

    /// `ID_INDEX`: the id, ring, processor and thread of each counter, in as many records as that takes.
    pub fn id_index(&mut self, counters: &[[u64; 4]]) {
        for rows in counters.chunks((LARGEST_BODY - 8) / 32) {
            let table = words([rows.len() as u64].into_iter().chain(rows.iter().flatten().copied()));
            push_record(self.out, RecordKind::ID_INDEX, 0, &[&table]);
        }
    }
}

/// Makes the `MMAP2` record at the start of `bytes` name its file by build-id. Any other record stays as it is.
pub fn set_build_id(bytes: &mut [u8], id: BuildId) {
    let Ok(RawRecord { kind: RecordKind::MMAP2, misc, .. }) = RawRecord::frame(bytes, Endian::NATIVE) else { return };
    let Some(identity) = bytes.get_mut(40..64) else { return };
    identity.copy_from_slice(&mapped_build_id(Some(id)));
    bytes[4..6].copy_from_slice(&(misc | misc::MMAP_BUILD_ID).to_ne_bytes());
}

/// Replaces the inode generation in the `MMAP2` record at the start of `bytes`. Any other record stays as it is.
pub fn set_generation(bytes: &mut [u8], generation: u64) {
    let Ok(RawRecord { kind: RecordKind::MMAP2, misc, .. }) = RawRecord::frame(bytes, Endian::NATIVE) else { return };
    if let Some(field) = bytes.get_mut(56..64).filter(|_| misc & misc::MMAP_BUILD_ID == 0) {
        field.copy_from_slice(&generation.to_ne_bytes());
    }
}

fn mapped_build_id(id: Option<BuildId>) -> Vec<u8> {
    let (bytes, length) = id.map_or_else(Default::default, |id| (id.padded(), id.as_bytes().len() as u8));
    [&[length, 0, 0, 0][..], &bytes].concat()
}

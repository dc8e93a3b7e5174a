//! Makes a recording by hand, for tests.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use super::{Encoder, NewSample, Writer, push_record};
use crate::{
    Attr, AttrFlags, Comm, CpuMode, Event, Features, FileIdentity, Mmap, RecordKind, SampleId, SampleType, TaskChange,
    context,
};

/// Addresses from here up are taken for the kernel's.
const KERNEL_START: u64 = 0xffff_8000_0000_0000;
const TICK: u64 = 1000;

/// A recording that is made one record at a time, each a microsecond after the last.
///
/// ```
/// # use perfo_data::{SampleType, write::Builder};
/// let mut recording = Builder::new(SampleType::CALLCHAIN);
/// recording.task(7, 7).exec("app").mmap(0x1000..0x2000, 0, "/bin/app").sample(&[0x1010, 0x1200]).round();
/// recording.fork(8, 8).on_cpu(1).sample(&[0x1010]).exit();
/// # let folder = tempfile::tempdir()?;
/// recording.save(&folder.path().join("perf.data"))?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    /// The events. Event `n` has the one id `n + 1`. Change an attribute only before the first record.
    pub events: Vec<Event>,
    /// The features, to which saving adds the events' names.
    pub features: Features,
    /// The records so far.
    pub records: Vec<u8>,
    event: usize,
    id: SampleId,
}

impl Builder {
    /// The period of a plain [`sample`](Self::sample).
    pub const PERIOD: u64 = 1000;

    /// A recording of `cpu-clock`, whose samples have `extra` besides address, task, time, processor and period.
    pub fn new(extra: SampleType) -> Self {
        Self::with_events(&["cpu-clock"], extra)
    }

    /// Likewise, with software events of these names.
    pub fn with_events(names: &[&str], extra: SampleType) -> Self {
        use SampleType as S;
        let sample_type = S::IP | S::TID | S::TIME | S::CPU | S::PERIOD | S::IDENTIFIER | extra;
        let flags = AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP2 | AttrFlags::COMM_EXEC;
        let attr = Attr { kind: Attr::SOFTWARE, sample_period: Self::PERIOD, sample_type, flags, ..Attr::default() };
        let event = |(config, name): (u64, &&str)| Event {
            attr: Attr { config, ..attr.clone() },
            ids: vec![config + 1],
            name: (*name).to_owned(),
        };
        let features = Features { arch: Some(std::env::consts::ARCH.into()), ..Features::default() };
        let id = SampleId { pid: 1, tid: 1, time: TICK, id: 1, stream_id: 1, cpu: 0 };
        Self { events: (0..).zip(names).map(event).collect(), features, records: Vec::new(), event: 0, id }
    }

    /// The next record has this time.
    pub fn at(&mut self, time: u64) -> &mut Self {
        self.id.time = time;
        self
    }

    /// Later records come from this thread.
    pub fn task(&mut self, pid: i32, tid: i32) -> &mut Self {
        (self.id.pid, self.id.tid) = (pid, tid);
        self
    }

    /// Later records come from this processor.
    pub fn on_cpu(&mut self, cpu: i32) -> &mut Self {
        self.id.cpu = cpu;
        self
    }

    /// Later records come from the event with this index.
    pub fn event(&mut self, index: usize) -> &mut Self {
        (self.event, self.id.id) = (index, index as u64 + 1);
        self
    }

    /// Adds whatever `write` encodes, from the current task and event.
    pub fn encode(&mut self, write: impl FnOnce(&mut Encoder<'_>)) -> &mut Self {
        let mut encoder = Encoder::new(&mut self.records, &self.events[self.event].attr);
        encoder.id = self.id;
        write(&mut encoder);
        self.id.time += TICK;
        self
    }

    /// The thread takes a name.
    pub fn comm(&mut self, name: &str) -> &mut Self {
        self.name(name, false)
    }

    /// The process replaces its program.
    pub fn exec(&mut self, name: &str) -> &mut Self {
        self.name(name, true)
    }

    fn name(&mut self, name: &str, exec: bool) -> &mut Self {
        self.encode(|out| out.comm(&Comm { pid: out.id.pid, tid: out.id.tid, name: name.as_bytes(), exec }))
    }

    /// The process maps code or, at a kernel address, the kernel does.
    pub fn mmap(&mut self, addresses: Range<u64>, offset: u64, path: &str) -> &mut Self {
        self.mmap_of(addresses, offset, path, FileIdentity::Inode { major: 0, minor: 0, inode: 0, generation: 0 })
    }

    /// Likewise, for a file of known identity.
    pub fn mmap_of(&mut self, addresses: Range<u64>, offset: u64, path: &str, identity: FileIdentity) -> &mut Self {
        let (start, length, mode) = (addresses.start, addresses.end - addresses.start, mode_of(addresses.start));
        let (pid, tid) = if mode == CpuMode::Kernel { (-1, 0) } else { (self.id.pid, self.id.tid) };
        let map = Mmap { pid, tid, start, length, offset, identity, protection: 5, flags: 2, path: path.as_bytes() };
        self.encode(|out| out.mmap(&map, mode as u16))
    }

    /// The thread starts another, from which later records come.
    pub fn fork(&mut self, pid: i32, tid: i32) -> &mut Self {
        let task = TaskChange { pid, tid, parent_pid: self.id.pid, parent_tid: self.id.tid, time: self.id.time };
        self.encode(|out| out.fork(&task, false)).task(pid, tid)
    }

    /// The thread ends.
    pub fn exit(&mut self) -> &mut Self {
        let SampleId { pid, tid, time, .. } = self.id;
        self.encode(|out| out.exit(&TaskChange { pid, tid, parent_pid: pid, parent_tid: tid, time }))
    }

    /// A sample at the first address of `stack`, called from the rest.
    pub fn sample(&mut self, stack: &[u64]) -> &mut Self {
        self.sample_with(stack, |_| ())
    }

    /// Likewise, after `change` has set other fields.
    pub fn sample_with(&mut self, stack: &[u64], change: impl FnOnce(&mut NewSample)) -> &mut Self {
        let ip = stack.first().copied().unwrap_or(0);
        let mut sample = NewSample { misc: mode_of(ip) as u16, ip, period: Self::PERIOD, ..NewSample::default() };
        for run in stack.chunk_by(|a, b| mode_of(*a) == mode_of(*b)) {
            sample.callchain.push(if mode_of(run[0]) == CpuMode::Kernel { context::KERNEL } else { context::USER });
            sample.callchain.extend(run);
        }
        change(&mut sample);
        self.encode(|out| out.sample(&sample))
    }

    /// Ends a round.
    pub fn round(&mut self) -> &mut Self {
        push_record(&mut self.records, RecordKind::FINISHED_ROUND, 0, &[]);
        self
    }

    /// Writes it as a file.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        self.save_with(|features| Writer::file(File::create(path)?, &self.events, features))
    }

    /// Writes it in the format of pipes.
    pub fn save_as_pipe(&self, path: &Path) -> io::Result<()> {
        self.save_with(|features| Writer::pipe(File::create(path)?, &self.events, features))
    }

    fn save_with(&self, start: impl FnOnce(&Features) -> io::Result<Writer>) -> io::Result<()> {
        let mut features = self.features.clone();
        features.event_descs = self.events.clone();
        let mut writer = start(&features)?;
        writer.write(&self.records)?;
        writer.finish(&features).map(drop)
    }
}

fn mode_of(address: u64) -> CpuMode {
    if address >= KERNEL_START { CpuMode::Kernel } else { CpuMode::User }
}

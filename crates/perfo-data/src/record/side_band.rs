//! Every record that is not a sample.

use crate::{Attr, BuildId, BuildIdEntry, CatalogMap, Cursor, RawRecord, RecordKind, TooShort, Words, misc, until_nul};

/// What a mapping says of its file, besides the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    /// Nothing: the record is the older `MMAP`.
    Unknown,
    /// Where it lay.
    Inode {
        /// The device's major number.
        major: u32,
        /// The device's minor number.
        minor: u32,
        /// The inode's number.
        inode: u64,
        /// Tells apart files that reuse the number.
        generation: u64,
    },
    /// What it held, if that could be read.
    BuildId(Option<BuildId>),
}

/// A range of addresses was mapped.
#[derive(Clone, Copy, Debug)]
pub struct Mmap<'a> {
    /// The process; -1 for the host's kernel.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The first address.
    pub start: u64,
    /// The number of bytes.
    pub length: u64,
    /// The file offset of `start`. For a kernel, the address of the symbol that ends its path.
    pub offset: u64,
    /// What tells the file from others of that path.
    pub identity: FileIdentity,
    /// `PROT_*`. The older record says only whether it is executable.
    pub protection: u32,
    /// `MAP_*`.
    pub flags: u32,
    /// The file, or a name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
}

impl<'a> Mmap<'a> {
    const READ: u32 = 1;
    const EXECUTE: u32 = 4;

    /// Whether it may hold code.
    pub fn is_executable(&self) -> bool {
        self.protection & Self::EXECUTE != 0
    }

    /// Whether no binary is behind it. A memfd counts unless its build-id shows that it is one.
    pub fn is_anonymous(&self) -> bool {
        let prefixes: [&[u8]; _] = [b"/dev/zero", b"/anon_hugepage", b"[stack", b"[anon", b"/SYSV"];
        matches!(self.path, b"//anon" | b"[heap]")
            || prefixes.iter().any(|prefix| self.path.starts_with(prefix))
            || (self.path.starts_with(b"/memfd:") && !matches!(self.identity, FileIdentity::BuildId(Some(_))))
    }

    /// Leaves `fields` at the path.
    fn parse(record: &RawRecord<'a>, fields: &mut Cursor<'a>) -> Result<Self, TooShort> {
        let (pid, tid) = (fields.i32()?, fields.i32()?);
        let (start, length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (identity, protection, flags) = if record.kind == RecordKind::MMAP2 {
            (Self::identity(fields, record.misc)?, fields.u32()?, fields.u32()?)
        } else if record.misc & misc::MMAP_DATA != 0 {
            (FileIdentity::Unknown, Self::READ, 0)
        } else {
            (FileIdentity::Unknown, Self::READ | Self::EXECUTE, 0)
        };
        Ok(Self { pid, tid, start, length, offset, identity, protection, flags, path: until_nul(fields.rest()) })
    }

    fn identity(fields: &mut Cursor<'_>, misc: u16) -> Result<FileIdentity, TooShort> {
        if misc & misc::MMAP_BUILD_ID != 0 {
            let [length, _, _, _, id @ ..] = fields.array::<24>()?;
            return Ok(FileIdentity::BuildId(BuildId::new(&id[..id.len().min(length.into())])));
        }
        let (major, minor, inode, generation) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
        Ok(FileIdentity::Inode { major, minor, inode, generation })
    }
}

/// A task got a name.
#[derive(Clone, Copy, Debug)]
pub struct Comm<'a> {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The new name.
    pub name: &'a [u8],
    /// The task also replaced its program.
    pub exec: bool,
}

/// A task began or ended.
#[derive(Clone, Copy, Debug)]
pub struct TaskChange {
    /// The process.
    pub pid: i32,
    /// The parent process.
    pub parent_pid: i32,
    /// The thread.
    pub tid: i32,
    /// The parent thread.
    pub parent_tid: i32,
    /// Nanoseconds.
    pub time: u64,
}

/// A task came onto a processor or left it.
#[derive(Clone, Copy, Debug)]
pub struct Switch {
    /// It left.
    pub out: bool,
    /// It left although it could have gone on.
    pub preempted: bool,
    /// The process and thread on the other side, in recordings of a whole processor.
    pub other: Option<(i32, i32)>,
}

/// Kernel code was made or dropped at run time.
#[derive(Clone, Copy, Debug)]
pub struct Ksymbol<'a> {
    /// The first address.
    pub start: u64,
    /// The number of bytes.
    pub length: u32,
    /// 1 for BPF, 2 for other out-of-line code.
    pub kind: u16,
    /// Bit 0: it was dropped.
    pub flags: u16,
    /// The symbol.
    pub name: &'a [u8],
}

/// The contents of a record. Fields are named as in `perf_event_open(2)`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Record<'a> {
    /// `MMAP` and `MMAP2`.
    Mmap(Mmap<'a>),
    /// An `MMAP2` in which perfo names the code of a runtime.
    CatalogMap(CatalogMap<'a>),
    /// The ring of counter `id` was full.
    Lost { id: u64, count: u64 },
    /// Samples were lost before they reached the ring, or are counted again per event at the end.
    LostSamples { count: u64 },
    /// `COMM`.
    Comm(Comm<'a>),
    /// `FORK`; `synthesized` if the task was running before the recording began.
    Fork { task: TaskChange, synthesized: bool },
    /// `EXIT`.
    Exit(TaskChange),
    /// The kernel stopped (`throttled`) or resumed a counter that fired too often.
    Throttle { throttled: bool, time: u64, id: u64, stream_id: u64 },
    /// A task's final counts; [`Counts::read`](crate::Counts::read) decodes `values`.
    Read { pid: i32, tid: i32, values: Cursor<'a> },
    /// New hardware trace is in its buffer.
    Aux { offset: u64, size: u64, flags: u64 },
    /// Hardware tracing of a task began.
    ItraceStart { pid: i32, tid: i32 },
    /// `SWITCH` and `SWITCH_CPU_WIDE`.
    Switch(Switch),
    /// A task's namespaces: `links` holds a device and an inode for each.
    Namespaces { pid: i32, tid: i32, links: Words<'a> },
    /// `KSYMBOL`.
    Ksymbol(Ksymbol<'a>),
    /// A BPF program was loaded or unloaded.
    BpfEvent { kind: u16, flags: u16, id: u32, tag: [u8; 8] },
    /// A control group exists.
    Cgroup { id: u64, path: &'a [u8] },
    /// Kernel code was patched.
    TextPoke { address: u64, old: &'a [u8], new: &'a [u8] },
    /// The hardware's id for an event that writes to the trace.
    AuxOutputHardwareId(u64),
    /// The user frames of earlier samples that carry `cookie`.
    DeferredCallchain { cookie: u64, callchain: Words<'a> },
    /// An event, in a stream that has no file header.
    Attr { attr: Box<Attr>, ids: Words<'a> },
    /// The name of the tracepoint whose id is `config`.
    EventType { config: u64, name: &'a [u8] },
    /// Tracepoint formats.
    TracingData(&'a [u8]),
    /// A row of the build-id table.
    BuildId(BuildIdEntry),
    /// Every ring has been drained once more: no later record is older than the round before this one.
    FinishedRound,
    /// Id, index, processor and thread of each counter, then perhaps its guest and virtual processor.
    IdIndex { counters: Words<'a>, guests: Words<'a> },
    /// More about the event of counter `id`: its unit (0), scale (1), name (2) or processors (3).
    EventUpdate { kind: u64, id: u64, data: Cursor<'a> },
    /// A header feature, in a stream that has no file header.
    Feature { id: u64, data: &'a [u8] },
    /// A sample, which needs its event to be decoded, or a kind that has no variant here.
    Other,
}

impl<'a> Record<'a> {
    /// Decodes `record`, apart from the [`SampleId`](crate::SampleId) at its end.
    pub fn parse(record: &RawRecord<'a>) -> Result<Self, TooShort> {
        use RecordKind as K;
        let fields = &mut record.fields();
        let has = |bit| record.misc & bit != 0;
        Ok(match record.kind {
            K::MMAP | K::MMAP2 => {
                let map = Mmap::parse(record, fields)?;
                CatalogMap::of(map, *fields).map_or(Self::Mmap(map), Self::CatalogMap)
            }
            K::LOST => Self::Lost { id: fields.u64()?, count: fields.u64()? },
            K::LOST_SAMPLES => Self::LostSamples { count: fields.u64()? },
            K::COMM => Self::Comm(Comm {
                pid: fields.i32()?,
                tid: fields.i32()?,
                name: until_nul(fields.rest()),
                exec: has(misc::COMM_EXEC),
            }),
            K::FORK => Self::Fork { task: task_change(fields)?, synthesized: has(misc::FORK_EXEC) },
            K::EXIT => Self::Exit(task_change(fields)?),
            K::THROTTLE | K::UNTHROTTLE => Self::Throttle {
                throttled: record.kind == K::THROTTLE,
                time: fields.u64()?,
                id: fields.u64()?,
                stream_id: fields.u64()?,
            },
            K::READ => Self::Read { pid: fields.i32()?, tid: fields.i32()?, values: *fields },
            K::AUX => Self::Aux { offset: fields.u64()?, size: fields.u64()?, flags: fields.u64()? },
            K::ITRACE_START => Self::ItraceStart { pid: fields.i32()?, tid: fields.i32()? },
            K::SWITCH | K::SWITCH_CPU_WIDE => Self::Switch(Switch {
                out: has(misc::SWITCH_OUT),
                preempted: has(misc::SWITCH_OUT_PREEMPT),
                other: if record.kind == K::SWITCH { None } else { Some((fields.i32()?, fields.i32()?)) },
            }),
            K::NAMESPACES => Self::Namespaces { pid: fields.i32()?, tid: fields.i32()?, links: rows(fields, 2)? },
            K::KSYMBOL => Self::Ksymbol(Ksymbol {
                start: fields.u64()?,
                length: fields.u32()?,
                kind: fields.u16()?,
                flags: fields.u16()?,
                name: until_nul(fields.rest()),
            }),
            K::BPF_EVENT => {
                Self::BpfEvent { kind: fields.u16()?, flags: fields.u16()?, id: fields.u32()?, tag: fields.array()? }
            }
            K::CGROUP => Self::Cgroup { id: fields.u64()?, path: until_nul(fields.rest()) },
            K::TEXT_POKE => {
                let (address, old, new) = (fields.u64()?, fields.u16()?, fields.u16()?);
                Self::TextPoke { address, old: fields.bytes(old.into())?, new: fields.bytes(new.into())? }
            }
            K::AUX_OUTPUT_HW_ID => Self::AuxOutputHardwareId(fields.u64()?),
            K::CALLCHAIN_DEFERRED => Self::DeferredCallchain { cookie: fields.u64()?, callchain: rows(fields, 1)? },
            K::ATTR => {
                Self::Attr { attr: Box::new(Attr::read(fields)?), ids: Words::new(fields.rest(), record.endian) }
            }
            K::EVENT_TYPE => Self::EventType { config: fields.u64()?, name: until_nul(fields.rest()) },
            K::TRACING_DATA => Self::TracingData(record.payload()),
            K::BUILD_ID => Self::BuildId(BuildIdEntry::parse(record)?),
            K::FINISHED_ROUND => Self::FinishedRound,
            K::ID_INDEX => {
                Self::IdIndex { counters: rows(fields, 4)?, guests: Words::new(fields.rest(), record.endian) }
            }
            K::EVENT_UPDATE => Self::EventUpdate { kind: fields.u64()?, id: fields.u64()?, data: *fields },
            K::FEATURE => Self::Feature { id: fields.u64()?, data: fields.rest() },
            _ => Self::Other,
        })
    }
}

fn task_change(fields: &mut Cursor<'_>) -> Result<TaskChange, TooShort> {
    let (pid, parent_pid, tid, parent_tid) = (fields.i32()?, fields.i32()?, fields.i32()?, fields.i32()?);
    Ok(TaskChange { pid, parent_pid, tid, parent_tid, time: fields.u64()? })
}

/// A count, and that many rows of `width` words.
fn rows<'a>(fields: &mut Cursor<'a>, width: u64) -> Result<Words<'a>, TooShort> {
    let count = fields.u64()?;
    fields.words(count.checked_mul(width).ok_or(TooShort)?)
}

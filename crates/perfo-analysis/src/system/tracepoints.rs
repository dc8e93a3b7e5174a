//! Following chosen tracepoints through a recording: decoded on every thread, consumed in time order.

use perfo_data::{Attr, Header, RecordKind, SampleId};
use perfo_stacks::StackBuilder;
use perfo_timeline::{Frame, Item, Moment, Place, Session, Slice, Timeline};
use perfo_tracepoint::{Field, Format, Printer, TracingData};

/// More than any kernel supports.
const MOST_PROCESSORS: i32 = 8192;

/// Why a recording does not suit an analysis.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It cannot be read.
    #[error(transparent)]
    Session(#[from] perfo_timeline::Error),
    /// Its descriptions of tracepoints cannot be read.
    #[error(transparent)]
    Formats(#[from] perfo_tracepoint::Error),
    /// It lacks the events that are analysed.
    #[error("the recording has no {events}; make one with `{command}`")]
    NoEvents {
        /// What is needed.
        events: &'static str,
        /// The subcommand that records them.
        command: &'static str,
    },
    /// A tracepoint is not as any known kernel has it.
    #[error("the tracepoint {0} has no field `{1}`")]
    NoField(String, &'static str),
}

/// The tracepoints of a recording.
pub(super) struct Tracepoints {
    data: Option<TracingData>,
    /// For each event, the id of its format.
    ids: Vec<Option<u64>>,
}

/// The description of one recorded tracepoint.
#[derive(Clone, Copy)]
pub(super) struct Tracepoint<'a> {
    /// Its name and fields.
    pub(super) format: &'a Format,
    data: &'a TracingData,
}

impl Tracepoints {
    /// Reads their descriptions.
    pub(super) fn new(header: &Header) -> Result<Self, Error> {
        let data = TracingData::of(header)?;
        let ids = header.events.iter().map(|event| (event.attr.kind == Attr::TRACEPOINT).then_some(event.attr.config));
        Ok(Self { data, ids: ids.collect() })
    }

    /// For each event of the recording, what `prepare` makes of its name and description.
    pub(super) fn table<T>(
        &self,
        mut prepare: impl FnMut(&str, Tracepoint<'_>) -> Result<Option<T>, Error>,
    ) -> Result<Vec<Option<T>>, Error> {
        let described = |id: &Option<u64>| {
            let data = self.data.as_ref()?;
            Some(Tracepoint { format: data.format((*id)?)?, data })
        };
        let prepared = |id| described(id).map_or(Ok(None), |point| prepare(&point.format.full_name(), point));
        self.ids.iter().map(prepared).collect()
    }

    /// Whether the tracepoint with this full name was recorded.
    pub(super) fn has(&self, name: &str) -> bool {
        self.table(|known, _| Ok((known == name).then_some(()))).is_ok_and(|table| table.contains(&Some(())))
    }

    /// The kernel's page size.
    pub(super) fn page_size(&self) -> u64 {
        self.data.as_ref().map_or(4096, |data| data.page_size.into())
    }
}

impl Tracepoint<'_> {
    /// A field that it must have.
    pub(super) fn field(&self, name: &'static str) -> Result<Field, Error> {
        self.optional(name).ok_or_else(|| Error::NoField(self.format.full_name(), name))
    }

    /// A field that only some kernels have.
    pub(super) fn optional(&self, name: &str) -> Option<Field> {
        self.format.field(name).cloned()
    }

    /// The kernel's own way to describe its records, which is where the names of states and flags are.
    pub(super) fn printer(&self) -> Printer {
        self.data.printer(self.format)
    }
}

/// The text between `before` and `after` in the kernel's description of a record.
pub(super) fn printed_between(printer: &Printer, raw: &[u8], before: &str, after: &str) -> Option<String> {
    let mut text = Vec::new();
    printer.fallback_reason().is_none().then(|| printer.print(raw, &mut perfo_tracepoint::NoSymbols, &mut text))?;
    let text = String::from_utf8_lossy(&text);
    let rest = if before.is_empty() { &text } else { text.rsplit_once(before)?.1 };
    Some(rest.split_once(after).filter(|_| !after.is_empty()).map_or(rest, |(between, _)| between).to_owned())
}

/// Whether a record says that others were lost.
#[inline]
pub(super) fn is_loss(item: Item<'_>) -> bool {
    matches!(item, Item::Other(view) if view.record.kind == RecordKind::LOST)
}

/// What lay at an address of the kernel, such as one in a tracepoint's field.
pub(super) fn kernel_place(timeline: &Timeline, moment: Moment, address: u64) -> Place {
    let unmapped = Place { offset: address, ..Place::default() };
    let mapping = timeline.task(0, 0, moment).kernel.find(address);
    mapping.map_or(unmapped, |mapping| Place { offset: mapping.offset_of(address), module: mapping.module, ..unmapped })
}

/// One decoded record.
pub(super) struct Traced<'a, T> {
    /// What happened.
    pub(super) what: &'a T,
    /// When, in nanoseconds.
    pub(super) time: u64,
    /// On which processor; -1 if that was not recorded, or no machine has it.
    pub(super) cpu: i32,
    /// The process that was running.
    pub(super) pid: i32,
    /// The thread that was running.
    pub(super) tid: i32,
    /// Its place in the order.
    pub(super) moment: Moment,
    /// The moment up to which `timeline` is complete.
    pub(super) horizon: Moment,
    /// Its call stack, innermost first, if that was asked for and recorded.
    pub(super) stack: &'a [Frame],
    /// Tasks and maps.
    pub(super) timeline: &'a Timeline,
}

impl<T> Traced<'_, T> {
    /// Who, when and where, as filters take it.
    pub(super) fn id(&self) -> SampleId {
        SampleId { pid: self.pid, tid: self.tid, time: self.time, cpu: self.cpu, ..SampleId::default() }
    }

    /// The place of its processor in a table, whose first entry is for an unknown one.
    #[inline]
    pub(super) fn cpu_index(&self) -> usize {
        (self.cpu + 1) as usize
    }
}

struct Decoded<T> {
    what: T,
    moment: Moment,
    cpu: i32,
    pid: i32,
    tid: i32,
    /// Its share of [`Worker::frames`], after those of the records before it.
    depth: u32,
}

struct Worker<T, C> {
    decoded: Vec<Decoded<T>>,
    frames: Vec<Frame>,
    stacks: StackBuilder,
    cache: C,
}

/// Gives `consume`, in time order, whatever `decode` makes of each record. Each decoding thread has a cache of its own.
pub(super) fn follow<T: Send, C: Default + Send, E: From<perfo_timeline::Error> + Send>(
    session: &mut Session,
    wants_stack: impl Fn(&T) -> bool + Sync,
    decode: impl Fn(Item<'_>, &mut C) -> Option<T> + Sync,
    mut consume: impl FnMut(&Traced<'_, T>) -> Result<(), E> + Send,
) -> Result<(), E> {
    let new =
        || Worker { decoded: Vec::new(), frames: Vec::new(), stacks: StackBuilder::default(), cache: C::default() };
    let prepare = |worker: &mut Worker<T, C>, slice: &Slice<'_>| {
        worker.decoded.clear();
        worker.frames.clear();
        slice.for_each(
            #[inline(always)]
            |item| {
                let Some(what) = decode(item, &mut worker.cache) else { return };
                let (SampleId { cpu, pid, tid, .. }, moment, depth) = match item {
                    Item::Sample(view) if wants_stack(&what) => {
                        let stack = worker.stacks.of(view);
                        worker.frames.extend_from_slice(stack);
                        (view.sample.id, view.moment, stack.len() as u32)
                    }
                    Item::Sample(view) => (view.sample.id, view.moment, 0),
                    Item::Other(view) => (view.id, view.moment, 0),
                };
                let cpu = if (0..MOST_PROCESSORS).contains(&cpu) { cpu } else { -1 };
                worker.decoded.push(Decoded { what, moment, cpu, pid, tid, depth });
            },
        );
    };
    let commit = |worker: &mut Worker<T, C>, slice: &Slice<'_>| {
        let (timeline, horizon, mut frames) = (slice.timeline(), slice.horizon(), &worker.frames[..]);
        for &Decoded { ref what, moment, cpu, pid, tid, depth } in &worker.decoded {
            let stack = frames.split_off(..depth as usize).unwrap_or_default();
            consume(&Traced { what, time: moment.time, cpu, pid, tid, moment, horizon, stack, timeline })?;
        }
        Ok(())
    };
    session.stream(new, prepare, commit)
}

//! Records as consumers see them: decoded, and tied to their task.

mod memo;
mod shortfall;
mod stack;
mod stitch;
mod unwind;

pub use memo::{Memo, Scope};
use perfo_binary::Machines;
use perfo_data::{Attr, CpuMode, Layout, RawRecord, Sample, SampleId, SampleType};
use perfo_unwind::End;
pub use shortfall::{Selection, Shortfall};
pub use stitch::Stitcher;
pub use unwind::{StackUnwinder, Unwound};

use crate::session::DeferredChains;
use crate::{Mapping, Maps, ModuleId, Moment, Place, Task, Timeline};

/// Enough for the threads that take turns within one slice of a scheduler's trace.
const RECENT_TASKS: usize = 128;

/// An address as one process ran it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// The address in that process.
    pub address: u64,
    /// What lay there.
    pub place: Place,
    /// Whose address it is.
    pub mode: CpuMode,
}

impl Frame {
    #[inline]
    fn new(address: u64, mode: CpuMode, mapping: Option<&Mapping>) -> Self {
        let (module, offset) =
            mapping.map_or((Default::default(), address), |found| (found.module, found.offset_of(address)));
        Self { address, mode, place: Place { module, offset, is_return: false } }
    }
}

/// One record of a stream.
pub enum Item<'v, 'r, 't> {
    /// A sample, or one member of the group that a sample reads.
    Sample(&'v mut SampleView<'r, 't>),
    /// Anything else.
    Other(&'v RecordView<'r, 't>),
}

impl<'r> Item<'_, 'r, '_> {
    /// Its bytes.
    pub fn record(&self) -> &RawRecord<'r> {
        match self {
            Self::Sample(view) => view.record,
            Self::Other(view) => &view.record,
        }
    }

    /// Its place in the order, which the members of one sample share.
    pub fn moment(&self) -> Moment {
        match self {
            Self::Sample(view) => view.moment,
            Self::Other(view) => view.moment,
        }
    }
}

/// A record that is not a sample.
pub struct RecordView<'r, 't> {
    /// Its bytes, which [`Record::parse`](perfo_data::Record::parse) decodes.
    pub record: RawRecord<'r>,
    /// The index of the event that wrote it; none for the recorder's own records.
    pub event: Option<usize>,
    /// Who wrote it, when and where.
    pub id: SampleId,
    /// Its place in the order. The timeline at this moment includes its effect.
    pub moment: Moment,
    /// Tasks and maps.
    pub timeline: &'t Timeline,
}

/// A sample, with the means to resolve its addresses.
pub struct SampleView<'r, 't> {
    /// Its fields. For a member of a group that is read, `period` is that member's change.
    pub sample: &'r Sample<'r>,
    /// Its bytes.
    pub record: &'r RawRecord<'r>,
    /// The index of its event.
    pub event: usize,
    /// The settings that shaped its record: for a member of a group that is read, the leader's.
    pub attr: &'t Attr,
    /// Its place in the order.
    pub moment: Moment,
    /// The thread that was running.
    pub task: &'r Task<'t>,
    /// Tasks and maps.
    pub timeline: &'t Timeline,
    deferred: &'t DeferredChains,
    scratch: &'r mut Scratch,
}

impl<'t> SampleView<'_, 't> {
    /// The instruction that was running.
    #[inline]
    pub fn leaf(&self) -> Frame {
        self.locate(self.sample.cpu_mode(), self.sample.ip)
    }

    /// What lay at `address` for code running in `mode`.
    #[inline]
    pub fn locate(&self, mode: CpuMode, address: u64) -> Frame {
        self.frame(address, mode, self.maps(mode).find(address))
    }

    #[inline]
    fn frame(&self, address: u64, mode: CpuMode, mapping: Option<&Mapping>) -> Frame {
        let is_stray = mapping.is_none() && mode == CpuMode::Kernel;
        Frame::new(address, mode, if is_stray { self.timeline.kernel_text_naming(address) } else { mapping })
    }

    /// What lay at a data address or the end of a branch, which may be on the other side from the sample.
    #[inline]
    pub fn locate_anywhere(&self, address: u64) -> Frame {
        let own = self.sample.cpu_mode();
        let modes =
            if own.is_guest() { [CpuMode::GuestUser, CpuMode::GuestKernel] } else { [CpuMode::User, CpuMode::Kernel] };
        // The program's maps come first: old recorders stretch the kernel's over all of memory.
        let found = modes.into_iter().find_map(|mode| Some((mode, self.maps(mode).find(address)?)));
        Frame::new(address, found.map_or(own, |(mode, _)| mode), found.map(|(_, mapping)| mapping))
    }

    /// The maps that code running in `mode` sees.
    #[inline]
    pub fn maps(&self, mode: CpuMode) -> &'t Maps {
        maps_for(self.timeline, self.task, self.sample, mode)
    }
}

#[inline]
fn maps_for<'t>(timeline: &'t Timeline, task: &Task<'t>, sample: &Sample<'_>, mode: CpuMode) -> &'t Maps {
    match mode {
        CpuMode::User => task.maps,
        CpuMode::Kernel => task.kernel,
        CpuMode::GuestKernel | CpuMode::GuestUser if timeline.library().search().guests.code_in_host => task.maps,
        CpuMode::GuestKernel => timeline.guest_kernel(sample.id.pid),
        CpuMode::GuestUser | CpuMode::Hypervisor | CpuMode::Unknown => Maps::EMPTY,
    }
}

/// What a thread keeps from one batch to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(crate) malformed: u64,
    pub(crate) leaves: Selection<Place>,
    pub(crate) stack_ends: Selection<(ModuleId, End)>,
    unwinder: StackUnwinder,
}

/// Turns records into views, for one thread.
pub(crate) struct Resolver<'t> {
    timeline: &'t Timeline,
    layout: &'t Layout,
    deferred: &'t DeferredChains,
    scratch: &'t mut Scratch,
    machines: Machines,
    /// The latest tasks, by thread id: a few threads make long runs of samples.
    recent: Vec<Option<((i32, i32), Task<'t>)>>,
}

impl<'t> Resolver<'t> {
    pub(crate) fn new(
        timeline: &'t Timeline,
        layout: &'t Layout,
        deferred: &'t DeferredChains,
        scratch: &'t mut Scratch,
    ) -> Self {
        let machines = timeline.library().search().guests.machines;
        Self { timeline, layout, deferred, scratch, machines, recent: vec![None; RECENT_TASKS] }
    }

    /// Decodes a sample and shows it to `visit`, or counts it as malformed.
    #[inline(always)]
    pub(crate) fn with_sample(
        &mut self,
        record: &RawRecord<'_>,
        moment: Moment,
        member: Option<(u64, u64)>,
        visit: impl FnOnce(&mut SampleView<'_, 't>),
    ) {
        let mut sample = Sample::default();
        let Some((mut event, attr)) =
            self.layout.event_of(record).filter(|(_, attr)| sample.overwrite(record, attr).is_ok())
        else {
            self.scratch.malformed += 1;
            return;
        };
        if self.machines == if sample.cpu_mode().is_guest() { Machines::Host } else { Machines::Guest } {
            return;
        }
        if let Some((id, change)) = member {
            (event, sample.id.id, sample.period) = (self.layout.event_of_id(id).unwrap_or(event), id, change);
        }
        let ids = (sample.id.pid, sample.id.tid);
        let task = match &mut self.recent[ids.1 as usize % RECENT_TASKS] {
            Some((known, task)) if *known == ids && task.unchanged.contains(&moment) => task,
            slot => &mut slot.insert((ids, self.timeline.task(ids.0, ids.1, moment))).1,
        };
        let (timeline, deferred) = (self.timeline, self.deferred);
        let scratch = &mut *self.scratch;
        let mut view = SampleView { sample: &sample, record, event, attr, moment, task, timeline, deferred, scratch };
        if attr.sample_type.contains(SampleType::IP) {
            let maps = maps_for(timeline, task, &sample, sample.cpu_mode());
            let leaf = || Frame::new(sample.ip, sample.cpu_mode(), maps.find(sample.ip)).place;
            view.scratch.leaves.offer(moment.position, leaf);
        }
        visit(&mut view);
    }

    pub(crate) fn other<'r>(&self, record: RawRecord<'r>, moment: Moment) -> RecordView<'r, 't> {
        let event = record.kind.is_kernel().then(|| self.layout.event_of(&record)).flatten().map(|(event, _)| event);
        RecordView { record, event, id: self.layout.trailer(&record), moment, timeline: self.timeline }
    }
}

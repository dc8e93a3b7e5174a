//! Records as consumers see them: decoded, and tied to their task.

use perfo_data::{Attr, CpuMode, RawRecord, Sample, SampleId, Words};

use crate::{Mapping, Maps, Moment, Place, Task, Timeline};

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
    /// The frame at `address`, which lies in `mapping`.
    #[inline]
    pub fn new(address: u64, mode: CpuMode, mapping: Option<&Mapping>) -> Self {
        let (module, offset) =
            mapping.map_or((Default::default(), address), |found| (found.module, found.offset_of(address)));
        Self { address, mode, place: Place { module, offset, is_return: false } }
    }
}

/// For code that is known apart from any process.
impl From<Place> for Frame {
    fn from(place: Place) -> Self {
        Self { place, ..Self::default() }
    }
}

/// One record of a stream.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// A sample, or one member of the group that a sample reads.
    Sample(&'a SampleView<'a>),
    /// Anything else.
    Other(&'a RecordView<'a>),
}

impl<'a> Item<'a> {
    /// Its bytes, if it has any.
    pub fn record(self) -> Option<&'a RawRecord<'a>> {
        match self {
            Self::Sample(view) => view.record,
            Self::Other(view) => Some(&view.record),
        }
    }

    /// Its place in the order, which the members of one sample share.
    pub fn moment(self) -> Moment {
        match self {
            Self::Sample(view) => view.moment,
            Self::Other(view) => view.moment,
        }
    }
}

/// A record that is not a sample.
pub struct RecordView<'a> {
    /// Its bytes, which [`Record::parse`](perfo_data::Record::parse) decodes.
    pub record: RawRecord<'a>,
    /// The index of the event that wrote it; none for the recorder's own records.
    pub event: Option<usize>,
    /// Who wrote it, when and where.
    pub id: SampleId,
    /// Its place in the order. The timeline at this moment includes its effect.
    pub moment: Moment,
    /// Tasks and maps.
    pub timeline: &'a Timeline,
}

/// A sample, with the means to resolve its addresses.
#[derive(Clone, Copy)]
pub struct SampleView<'a> {
    /// Its fields. For a member of a group that is read, `period` is that member's change.
    pub sample: &'a Sample<'a>,
    /// Its bytes; none if it was synthesized.
    pub record: Option<&'a RawRecord<'a>>,
    /// The index of its event.
    pub event: usize,
    /// The settings that shaped its record: for a member of a group that is read, the leader's.
    pub attr: &'a Attr,
    /// Its place in the order.
    pub moment: Moment,
    /// The thread that was running.
    pub task: &'a Task<'a>,
    /// Tasks and maps.
    pub timeline: &'a Timeline,
    /// The user part of its callchain, if the kernel wrote that later.
    pub deferred: Option<Words<'a>>,
}

impl<'a> SampleView<'a> {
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

    /// Likewise, for a caller that has looked for the mapping itself.
    #[inline]
    pub fn frame(&self, address: u64, mode: CpuMode, mapping: Option<&Mapping>) -> Frame {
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
    pub fn maps(&self, mode: CpuMode) -> &'a Maps {
        let guests = || &self.timeline.library().search().guests;
        match mode {
            CpuMode::User => self.task.maps,
            CpuMode::Kernel => self.task.kernel,
            CpuMode::GuestKernel | CpuMode::GuestUser if guests().code_in_host => self.task.maps,
            CpuMode::GuestKernel => self.timeline.guest_kernel(self.sample.id.pid),
            CpuMode::GuestUser | CpuMode::Hypervisor | CpuMode::Unknown => Maps::EMPTY,
        }
    }
}

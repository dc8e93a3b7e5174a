//! Turns records into views.

use std::sync::atomic::{AtomicU64, Ordering};

use perfo_binary::Machines;
use perfo_data::{Layout, RawRecord, Sample, SampleType, Words};

use super::piece::Member;
use super::scan::DeferredChains;
use crate::{Moment, RecordView, SampleView, Task, Timeline};

/// Enough for the threads that take turns within one slice of a scheduler's trace.
const RECENT_TASKS: usize = 128;

/// One thread's.
pub(super) struct Resolver<'t> {
    timeline: &'t Timeline,
    layout: &'t Layout,
    deferred: &'t DeferredChains,
    malformed: &'t AtomicU64,
    machines: Machines,
    /// The latest tasks, by thread id: a few threads make long runs of samples.
    recent: Vec<Option<((i32, i32), Task<'t>)>>,
}

impl<'t> Resolver<'t> {
    pub(super) fn new(
        timeline: &'t Timeline,
        layout: &'t Layout,
        deferred: &'t DeferredChains,
        malformed: &'t AtomicU64,
    ) -> Self {
        let machines = timeline.library().search().guests.machines;
        Self { timeline, layout, deferred, malformed, machines, recent: vec![None; RECENT_TASKS] }
    }

    /// Decodes a sample and shows it to `visit`, or counts it as malformed.
    #[inline(always)]
    pub(super) fn with_sample(
        &mut self,
        record: &RawRecord<'_>,
        moment: Moment,
        member: Option<Member>,
        visit: impl FnOnce(&SampleView<'_>),
    ) {
        let mut sample = Sample::default();
        let Some((mut event, attr)) =
            self.layout.event_of(record).filter(|(_, attr)| sample.overwrite(record, attr).is_ok())
        else {
            self.malformed.fetch_add(1, Ordering::Relaxed);
            return;
        };
        if self.machines == if sample.cpu_mode().is_guest() { Machines::Host } else { Machines::Guest } {
            return;
        }
        if let Some((id, change)) = member {
            event = self.layout.event_of_id(id).unwrap_or(event);
            sample.id.id = id;
            sample.period = change;
        }
        let ids = (sample.id.pid, sample.id.tid);
        let task = match &mut self.recent[ids.1 as usize % RECENT_TASKS] {
            Some((known, task)) if *known == ids && task.unchanged.contains(&moment) => task,
            slot => &mut slot.insert((ids, self.timeline.task(ids.0, ids.1, moment))).1,
        };
        let cookie = if self.deferred.is_empty() { None } else { sample.deferred_cookie() };
        let chain = cookie.and_then(|cookie| self.deferred.get(&(sample.id.tid, cookie)));
        let deferred = chain.map(|(_, chain)| Words::new(chain, record.endian));
        let timeline = self.timeline;
        let view = SampleView { sample: &sample, record: Some(record), event, attr, moment, task, timeline, deferred };
        if attr.sample_type.contains(SampleType::IP) {
            timeline.leaves.offer(moment.position, || view.leaf().place);
        }
        visit(&view);
    }

    pub(super) fn other<'r>(&'r self, record: RawRecord<'r>, moment: Moment) -> RecordView<'r> {
        let event = record.kind.is_kernel().then(|| self.layout.event_of(&record)).flatten().map(|(event, _)| event);
        RecordView { record, event, id: self.layout.trailer(&record), moment, timeline: self.timeline }
    }
}

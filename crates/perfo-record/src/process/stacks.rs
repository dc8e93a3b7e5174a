//! Turns copies of the stack into callchains, or cuts them down to the bytes in use.
//!
//! A sample may depend on a mapping from another ring that only the next round brings, so this runs a round behind.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use perfo_binary::{Kind, Library, Origin};
use perfo_data::write::{drop_user_frames, replace_stack_with_callers, set_build_id, trim_stack};
use perfo_data::{Attr, AttrFlags, BuildId, Endian, Layout, RawRecord, Record, RecordKind, Records, Sample};
use perfo_runtime::{Chain, Link};
use perfo_stacks::{StackUnwinder, Unwound};
use perfo_timeline::{Moment, Timeline};
use perfo_unwind::{End, GeneratedFrame};

use super::holes::Holes;
use super::runtimes::{Runtimes, stack_of};
use super::sorter::Sorter;
use crate::Notice;
use crate::sampling::{Planned, STACK_POINTER};

const FORGET_INTERVAL: u64 = 1_000_000_000;

#[derive(Default)]
struct LaneState {
    /// The records of the round before.
    held: Vec<u8>,
    spare: Vec<u8>,
    unwinder: StackUnwinder,
    callers: Vec<u64>,
    settled: Vec<u8>,
    holes: Holes,
}

/// What all lanes use.
struct Shared<'a> {
    timeline: &'a Timeline,
    layout: &'a Layout,
    events: &'a [Planned],
    runtimes: Option<&'a Runtimes>,
}

pub(super) struct Stacks {
    timeline: Timeline,
    side_band: Sorter<Vec<u8>>,
    applied: u64,
    /// Up to when the past was last forgotten.
    forgotten: u64,
    /// No sample that is still to be unwound is older than this.
    oldest: u64,
    lanes: Vec<LaneState>,
}

impl Stacks {
    pub(super) fn new(library: Library) -> Self {
        let timeline = Timeline::new(Arc::new(library));
        Self { timeline, side_band: Sorter::default(), applied: 0, forgotten: 0, oldest: 0, lanes: Vec::new() }
    }

    pub(super) fn library(&self) -> &Library {
        self.timeline.library()
    }

    /// Takes note of a record of the new round that is not a sample. A mapping's file goes by `build_id`, if it has one.
    pub(super) fn observe(&mut self, record: &RawRecord<'_>, time: u64, build_id: Option<BuildId>) {
        if self.timeline.wants(record.kind) {
            let mut bytes = record.as_bytes().to_vec();
            build_id.into_iter().for_each(|id| set_build_id(&mut bytes, id));
            self.side_band.push(time, bytes);
        }
    }

    /// Unmaps the files of all binaries but those whose key `is_in_use`. They load again if a sample needs them.
    pub(super) fn release_binaries(&mut self, is_in_use: impl Fn(&BuildId) -> bool) {
        let is_needed =
            |origin: &Origin| origin.kind != Kind::File || origin.cache_key().is_some_and(|key| is_in_use(&key));
        self.timeline.release_binaries(|binary| is_needed(binary.origin()));
    }

    /// Exchanges the new `round` for the one before it, whose latest time is `horizon`.
    pub(super) fn exchange(
        &mut self,
        round: &mut [Vec<u8>],
        horizon: u64,
        layout: &Layout,
        events: &[Planned],
        runtimes: &Runtimes,
    ) {
        for (time, bytes) in self.side_band.take_until(horizon) {
            let Ok(raw) = RawRecord::frame(&bytes, Endian::NATIVE) else { continue };
            let Ok(record) = Record::parse(&raw) else { continue };
            self.applied += 1;
            self.timeline.apply(Moment { time, position: self.applied }, raw.cpu_mode(), &record);
        }
        self.lanes.resize_with(round.len(), LaneState::default);
        let shared =
            Shared { timeline: &self.timeline, layout, events, runtimes: runtimes.are_any().then_some(runtimes) };
        let busy = self.lanes.iter_mut().zip(round).filter(|(lane, new)| !lane.held.is_empty() || !new.is_empty());
        crate::in_parallel(busy.collect(), |(lane, new): (&mut LaneState, &mut Vec<u8>)| {
            let (mut old, mut out) = (std::mem::take(&mut lane.held), std::mem::take(&mut lane.spare));
            out.clear();
            lane.holes.forget_holes();
            for record in Records::new(&old, Endian::NATIVE) {
                if lane.convert(&record, &shared, &mut out).is_none() {
                    out.extend_from_slice(record.as_bytes());
                }
            }
            // The large buffer goes back to the drain with the round, whose few bytes are copied into it.
            old.clone_from(&out);
            (lane.held, lane.spare) = (std::mem::replace(new, old), out);
        });
        if self.oldest > self.forgotten.saturating_add(FORGET_INTERVAL) {
            self.timeline.forget_before(Moment { time: self.forgotten, position: 0 });
            self.forgotten = self.oldest;
            self.lanes.iter_mut().for_each(|lane| lane.holes.forget_stacks());
        }
        self.oldest = horizon;
    }

    /// A word on the stacks that do not reach their thread's entry point, if there are many.
    pub(super) fn verdict(&self) -> Option<Notice> {
        perfo_stacks::cut_stacks(&self.timeline).map(|shortfall| Notice::StacksCut(shortfall.to_string()))
    }
}

impl LaneState {
    /// None if `record` stays as it is.
    fn convert(&mut self, record: &RawRecord<'_>, shared: &Shared<'_>, out: &mut Vec<u8>) -> Option<()> {
        let (index, attr) = (record.kind == RecordKind::SAMPLE).then(|| shared.layout.event_of(record))??;
        // What a ring that overwrites gives is too old for the timeline.
        if attr.sample_stack_user == 0 || attr.flags.contains(AttrFlags::WRITE_BACKWARD) {
            return None;
        }
        // A sample that cannot be converted is dropped, since it would put the stack's contents in the file.
        let Ok(sample) = Sample::parse(record, attr) else { return Some(()) };
        let (timeline, event) = (shared.timeline, shared.events.get(index)?);
        let task = timeline.task(sample.id.pid, sample.id.tid, Moment { time: sample.id.time, position: u64::MAX });
        let reader = shared.runtimes.and_then(|runtimes| runtimes.reader(&sample)).map(RefCell::new);
        let was_guided = Cell::new(false);
        let guide =
            |frame: &GeneratedFrame<'_>| reader.as_ref()?.borrow_mut().exit_of(frame).inspect(|_| was_guided.set(true));
        let unwound = self.unwinder.unwind(timeline, &task, &sample, attr, reader.is_some().then_some(&guide));
        if let Some(cut) = unwound.as_ref().filter(|unwound| unwound.end == End::StackCut) {
            self.holes.fill_after(&sample, attr.sample_stack_user.into(), cut.cut_frame_end);
        }

        self.callers.clear();
        let mut reading = shared.runtimes.zip(reader.map(RefCell::into_inner));
        // A reader of the dump would find neither the frames of a runtime nor their names.
        let mut needs_callers = event.unwinds.is_some();
        if let Some(((runtimes, reader), (unwound, stack))) =
            reading.as_mut().zip(unwound.as_ref().zip(stack_of(&sample)))
        {
            let links =
                unwound.frames.iter().enumerate().map(|(at, &frame)| Link::native(frame, unwound.registers.get(at)));
            let mut chain = Chain { links: links.collect(), end: unwound.end, stack, glimpse: None, has_gaps: false };
            reader.name(sample.id, &mut chain);
            runtimes.add_addresses(&chain, &mut self.callers);
            needs_callers |= reader.names() && (was_guided.get() || chain.links.len() > unwound.frames.len());
        } else if let Some(unwound) = unwound.as_ref().filter(|_| needs_callers) {
            self.callers.extend(unwound.frames.iter().map(|frame| frame.address()));
        }
        if !needs_callers {
            return keep_dump(record, &sample, attr, unwound, &mut self.settled, out);
        }
        // A task that is starting or ending in the kernel has registers but no stack.
        if let Some(unwound) = unwound.filter(|_| !sample.user_stack.is_empty()) {
            unwound.note_end(sample.id.time);
        }
        let start = out.len();
        replace_stack_with_callers(out, record, &sample, &self.callers, &event.stored);
        if let Some((runtimes, mut reader)) = reading {
            runtimes.name_code(&mut reader, &mut out[start..], &event.stored);
        }
        Some(())
    }
}

/// Appends `record` with no more of its stack than is in use.
fn keep_dump(
    record: &RawRecord<'_>,
    sample: &Sample<'_>,
    attr: &Attr,
    unwound: Option<Unwound<'_, '_>>,
    spare: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let in_use = unwound.as_ref().and_then(|unwound| unwound.stack_in_use?.try_into().ok()).unwrap_or(usize::MAX);
    if attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER) {
        trim_stack(out, record, sample, in_use);
        return Some(());
    }
    // The sample is precise. Readers get the address that goes with its other registers.
    let address = unwound.and_then(|unwound| unwound.frames.first()).map_or(sample.ip, |frame| frame.address());
    spare.clear();
    drop_user_frames(spare, record, sample, (STACK_POINTER + 1, address))?;
    let settled = RawRecord::frame(spare, Endian::NATIVE).ok()?;
    trim_stack(out, &settled, &Sample::parse(&settled, attr).ok()?, in_use);
    Some(())
}

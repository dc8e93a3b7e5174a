//! What is worked out for the samples of a slice on every thread, before they are written in order.

use perfo_data::context;
use perfo_stacks::{StackBuilder, StackUnwinder, is_unwound};
use perfo_timeline::{Frame, Item, SampleView, Slice};

use super::has_dump;

const RECENT_BITS: u32 = 12;

/// What is wanted of each sample.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    /// The callchain of its stack dump.
    pub(super) callers: bool,
    /// The code that it touches.
    pub(super) code: bool,
    /// The data, too.
    pub(super) data: bool,
}

/// The results for one sample.
#[derive(Default)]
pub(super) struct Prepared<'a> {
    /// The user callchain that replaces its stack dump.
    pub(super) callers: Option<&'a [u64]>,
    /// What it touches. Much that the samples before it touched is left out, unless another record came between.
    pub(super) touched: &'a [Frame],
}

/// The results for one slice.
#[derive(Default)]
pub(super) struct Preparation {
    unwinder: StackUnwinder,
    callers: Vec<u64>,
    touched: Vec<Frame>,
    /// For each sample, how many callers it has if it has a dump, and how much it touches.
    counts: Vec<(Option<usize>, usize)>,
    stacks: StackBuilder,
    /// By a hash of the address: the `run`, the process and the frame.
    recent: Vec<(u64, i32, Frame)>,
    /// Counts the runs of samples with no other record between them.
    run: u64,
}

impl Preparation {
    pub(super) fn prepare(&mut self, slice: &Slice<'_>, wanted: Wanted) {
        self.callers.clear();
        self.touched.clear();
        self.counts.clear();
        self.run += 1;
        if !wanted.callers && !wanted.code {
            return;
        }
        self.recent.resize_with(1 << RECENT_BITS, Default::default);
        let mut latest = None;
        slice.for_each(|item| match item {
            // A sample that reads a group is visited once for each member.
            Item::Sample(view) if latest.replace(view.moment) == Some(view.moment) => {}
            Item::Sample(view) => {
                let callers = (wanted.callers && has_dump(view.attr)).then(|| self.unwind(view));
                let touched = if wanted.code { self.locate(view, wanted.data) } else { 0 };
                self.counts.push((callers, touched));
            }
            Item::Other(_) => self.run += 1,
        });
    }

    fn unwind(&mut self, view: &SampleView<'_>) -> usize {
        if is_unwound(view.sample) {
            let before = self.callers.len();
            self.callers.extend(view.sample.callchain.iter().skip_while(|&entry| entry != context::USER).skip(1));
            return self.callers.len() - before;
        }
        let frames = self
            .unwinder
            .unwind(view.timeline, view.task, view.sample, view.attr, None)
            .map_or(&[][..], |found| found.frames);
        self.callers.extend(frames.iter().map(|frame| frame.address()));
        frames.len()
    }

    fn locate(&mut self, view: &SampleView<'_>, with_data: bool) -> usize {
        let branches = view.sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
        let data = Some(view.sample.addr).filter(|&address| with_data && address != 0);
        let others = branches.chain(data).map(|address| view.locate_anywhere(address));

        let before = self.touched.len();
        for frame in self.stacks.of(view).iter().copied().chain([view.leaf()]).chain(others) {
            let slot = (frame.address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize;
            let seen = (self.run, view.sample.id.pid, frame);
            if self.recent[slot] != seen {
                self.recent[slot] = seen;
                self.touched.push(frame);
            }
        }
        self.touched.len() - before
    }

    /// The results in the order of the samples; none if nothing was wanted.
    pub(super) fn samples(&self) -> impl Iterator<Item = Prepared<'_>> {
        let (mut callers, mut touched) = (&self.callers[..], &self.touched[..]);
        self.counts.iter().map(move |&(caller_count, touched_count)| Prepared {
            callers: caller_count.and_then(|count| callers.split_off(..count)),
            touched: touched.split_off(..touched_count).unwrap_or_default(),
        })
    }
}

//! Takes the samples of a session through the selector and the stack builder, to a consumer.

use perfo_timeline::{Error, Item, RecordView, SampleView, Session, Slice};

use crate::build::Stitcher;
use crate::preload::Preload;
use crate::select::{Selector, Switching, keeps_record};
use crate::{Choice, Detail, Lookups, SampleFilter, StackBuilder, StackOptions};

/// Which samples a consumer gets, and with which stacks.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// The samples.
    pub filter: SampleFilter,
    /// Their stacks.
    pub stacks: StackOptions,
}

/// What comes next in a recording.
pub enum Step<'a> {
    /// A sample, and the means to get its stack.
    Sample(&'a SampleView<'a>, Choice, &'a mut StackBuilder),
    /// Any other record, likewise.
    Record(&'a RecordView<'a>, Choice, &'a mut StackBuilder),
    /// A slice of time has ended. In a live recording the next may take a while.
    Pause,
}

/// What one thread makes of a slice of time.
pub trait Part: Send {
    /// Takes in its next step.
    fn step(&mut self, step: Step<'_>);
}

/// Puts [`Part`]s together, in time order.
pub trait Sink: Send {
    /// What they are.
    type Part: Part;
    /// Why it may stop.
    type Error: From<Error> + Send;

    /// An empty part.
    fn part(&self) -> Self::Part;

    /// Takes what is in `part`, and leaves it ready for another slice.
    fn commit(&mut self, part: &mut Self::Part) -> Result<(), Self::Error>;

    /// Takes what is left of `part` at the end.
    fn retire(&mut self, _part: Self::Part) {}

    /// What its parts look up.
    fn lookups(&self) -> Lookups {
        Lookups::default()
    }

    /// Whether a single part must see everything.
    fn is_serial(&self) -> bool {
        false
    }

    /// If `part` assumed something wrong of the slices before it, prepares it for doing its own again.
    fn rewind(&self, _part: &mut Self::Part) -> bool {
        false
    }
}

impl Pipeline {
    /// Visits each sample that is kept, in no order, on a thread for each of `states`. See [`Session::fold`].
    pub fn fold<S: Send>(
        &self,
        session: &mut Session,
        lookups: Lookups,
        states: &mut [S],
        visit: impl Fn(&mut S, &SampleView<'_>, &mut StackBuilder) + Sync,
    ) -> Result<(), Error> {
        let mut pass = Pass::new(self, session).expecting(lookups);
        session.each_batch(|session| {
            pass.fold_batch(session, states, |state, view, choice, stacks| {
                if choice == Choice::Kept {
                    visit(state, view, stacks);
                }
            })
        })
    }

    /// Visits every step in time order, one at a time, while other threads read and sort what follows.
    pub fn for_each<E: From<Error> + Send>(
        &self,
        session: &mut Session,
        mut visit: impl FnMut(Step<'_>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let mut pass = Pass::new(self, session);
        session.each_batch(|session| pass.walk_batch(session, &mut visit))
    }

    /// Fills the parts of `sink` on all threads at once, with bounded memory.
    pub fn stream<S: Sink>(&self, session: &mut Session, sink: &mut S) -> Result<(), S::Error> {
        if sink.is_serial() || self.stacks.stitch {
            let mut part = sink.part();
            self.for_each(session, |step| {
                let is_pause = matches!(step, Step::Pause);
                part.step(step);
                if is_pause { sink.commit(&mut part) } else { Ok(()) }
            })?;
            sink.retire(part);
            return Ok(());
        }
        let mut pass = Pass::new(self, session).expecting(sink.lookups());
        let mut parts: Vec<_> = (0..session.threads()).map(|_| sink.part()).collect();
        session.each_batch(|session| {
            pass.prepare(session)?;
            let Pass { filter, switching, lanes, .. } = &mut pass;
            let fill = |(lane, part): &mut (&mut Lane, &mut S::Part), slice: &Slice<'_>| {
                slice.for_each(|item| part.step(lane.step(filter, switching, item)));
                part.step(Step::Pause);
            };
            session.stream_batch(&mut Vec::from_iter(lanes.iter_mut().zip(&mut parts)), fill, |state, slice| {
                if sink.rewind(state.1) {
                    fill(state, slice);
                }
                sink.commit(state.1)
            })
        })?;
        parts.into_iter().for_each(|part| sink.retire(part));
        Ok(())
    }
}

/// One thread's stages.
struct Lane {
    selector: Selector,
    stacks: StackBuilder,
}

impl Lane {
    #[inline]
    fn choose(&mut self, filter: &SampleFilter, switching: &Switching, view: &SampleView<'_>) -> Choice {
        if switching.admits(view) { self.selector.choose(filter, view) } else { Choice::Dropped }
    }

    #[inline]
    fn step<'a>(&'a mut self, filter: &SampleFilter, switching: &Switching, item: Item<'a>) -> Step<'a> {
        match item {
            Item::Sample(view) => Step::Sample(view, self.choose(filter, switching, view), &mut self.stacks),
            Item::Other(view) if keeps_record(filter, view) => Step::Record(view, Choice::Kept, &mut self.stacks),
            Item::Other(view) => Step::Record(view, Choice::Dropped, &mut self.stacks),
        }
    }
}

/// A [`Pipeline`] on its way through a session, for a consumer that acts between batches.
pub struct Pass {
    filter: SampleFilter,
    switching: Switching,
    stitcher: Option<Stitcher>,
    lanes: Vec<Lane>,
    /// Until the first batch.
    lookups: Lookups,
}

impl Pass {
    /// Before the first batch.
    pub fn new(Pipeline { filter, stacks }: &Pipeline, session: &Session) -> Self {
        let lane = |_| Lane { selector: Selector::new(filter), stacks: StackBuilder::new(stacks.clone()) };
        Self {
            filter: filter.clone(),
            switching: Switching::new(filter.switch),
            stitcher: Stitcher::new(session.header()).filter(|_| stacks.stitch),
            lanes: (0..session.threads()).map(lane).collect(),
            lookups: Lookups::default(),
        }
    }

    /// Has the binaries that `lookups` will need loaded side by side.
    pub fn expecting(self, lookups: Lookups) -> Self {
        Self { lookups, ..self }
    }

    /// Replaces [`SampleFilter::hidden_modes`].
    pub fn hide(&mut self, modes: Vec<perfo_data::CpuMode>) {
        self.filter.hidden_modes = modes;
    }

    /// As [`Pipeline::fold`], for the current batch, and also for the samples that are filtered out.
    pub fn fold_batch<S: Send>(
        &mut self,
        session: &mut Session,
        states: &mut [S],
        visit: impl Fn(&mut S, &SampleView<'_>, Choice, &mut StackBuilder) + Sync,
    ) -> Result<(), Error> {
        if let (Some(_), Some(state)) = (&self.stitcher, states.first_mut()) {
            return self.walk_batch(session, |step| {
                if let Step::Sample(view, choice @ (Choice::Kept | Choice::FilteredOut), stacks) = step {
                    visit(state, view, choice, stacks);
                }
                Ok(())
            });
        }
        self.prepare(session)?;
        session.fold_batch(&mut Vec::from_iter(self.lanes.iter_mut().zip(states)), |(lane, state), view| {
            match lane.choose(&self.filter, &self.switching, view) {
                Choice::Dropped => {}
                choice => visit(state, view, choice, &mut lane.stacks),
            }
        })
    }

    fn walk_batch<E: From<Error> + Send>(
        &mut self,
        session: &mut Session,
        mut visit: impl FnMut(Step<'_>) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        self.prepare(session)?;
        let lane = &mut self.lanes[0];
        let commit = |(): &mut (), slice: &Slice<'_>| {
            let mut result = Ok(());
            slice.for_each(|item| {
                if let (Some(stitcher), Item::Sample(view)) = (&mut self.stitcher, item) {
                    stitcher.follow(view, &mut lane.stacks.lost_callers);
                }
                if result.is_ok() {
                    result = visit(lane.step(&self.filter, &self.switching, item));
                }
            });
            result.and_then(|()| visit(Step::Pause))
        };
        session.stream_batch(&mut vec![(); session.threads()], |(), _| (), commit)
    }

    fn prepare(&mut self, session: &mut Session) -> Result<(), Error> {
        let lookups = std::mem::take(&mut self.lookups);
        if let [lane, _, ..] = &mut self.lanes[..]
            && lookups != Lookups::default()
        {
            let mut preload = Preload::default();
            session.peek(|view| {
                if lane.selector.choose(&self.filter, view) == Choice::Kept {
                    preload.add(&view.leaf(), lookups.leaves, view.timeline);
                    let stack = if lookups.stacks == Detail::default() { &[] } else { lane.stacks.of(view) };
                    stack.iter().for_each(|frame| preload.add(frame, lookups.stacks, view.timeline));
                }
            })?;
            preload.run(session.timeline());
        }
        self.follow_switch(session)
    }

    /// Finds the samples that flip the switch in the current batch, if there is a switch.
    fn follow_switch(&mut self, session: &mut Session) -> Result<(), Error> {
        let switch = self.filter.switch;
        if switch.on.or(switch.off).is_some() {
            let mut found: Vec<_> = self.lanes.iter_mut().map(|lane| (&mut lane.selector, Vec::new())).collect();
            session.fold_batch(&mut found, |(selector, found), view| {
                if [switch.on, switch.off].contains(&Some(view.event))
                    && (!switch.is_filtered || selector.choose(&self.filter, view) == Choice::Kept)
                {
                    found.push((view.moment, view.event));
                }
            })?;
            self.switching.follow(switch, found.into_iter().flat_map(|(_, found)| found).collect());
        }
        Ok(())
    }
}

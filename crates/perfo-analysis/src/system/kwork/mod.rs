//! Work that the kernel does beside tasks: interrupts, soft interrupts and work queues.

mod decode;
pub mod usage;

use std::cmp::Ordering;

use compact_str::{CompactString, format_compact};
use decode::{Decoder, Event, Phase};
use perfo_data::SampleId;
use perfo_stacks::SampleFilter;
use perfo_timeline::{Frame, Session, Timeline};
use smallvec::SmallVec;

use super::{Durations, Error, Traced, Tracepoints, follow, kernel_place};
use crate::HashMap;

const SOFT_INTERRUPTS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Class {
    /// The handler of a device's interrupt.
    Interrupt,
    /// A soft interrupt.
    SoftInterrupt,
    /// An item of a work queue.
    Queued,
}

/// Which work counts.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// Its kinds.
    pub classes: Vec<Class>,
    /// Its name, if one is chosen.
    pub name: Option<String>,
    /// Times and processors.
    pub filter: SampleFilter,
}

/// One piece of work on one processor, and all its runs.
#[derive(Clone, Debug)]
pub struct Work {
    /// Its kind.
    pub class: Class,
    /// The number of the interrupt, or the address of the item.
    pub id: u64,
    /// The name of the device, the soft interrupt or the item's function.
    pub name: CompactString,
    /// The processor.
    pub cpu: i32,
    /// How long it ran.
    pub runs: Durations,
    /// How long it waited from being asked for.
    pub delays: Durations,
    function: u64,
}

impl Work {
    fn new<T>(event: &Event, at: &Traced<'_, T>) -> Self {
        let Event { class, id, function, .. } = *event;
        let name = match class {
            Class::Interrupt => event.device.clone(),
            Class::SoftInterrupt => SOFT_INTERRUPTS.get(id as usize).copied().unwrap_or("UNKNOWN").into(),
            Class::Queued => match at.timeline.symbol(kernel_place(at.timeline, at.moment, function)) {
                Some(symbol) => symbol.name().into(),
                None => format_compact!("{function:#x}"),
            },
        };
        Self { class, id, name, cpu: at.cpu, runs: Durations::default(), delays: Durations::default(), function }
    }

    /// Whether `event`, which has the same class and id, starts this work.
    fn is_started_by(&self, event: &Event, cpu: i32) -> bool {
        (self.cpu, self.function) == (cpu, event.function)
            && (self.class != Class::Interrupt || self.name == event.device)
    }
}

/// Compares two pieces of work; the greater is shown first.
pub type Order = fn(&Work, &Work) -> Ordering;

/// The sort keys for run times.
pub const RUN_KEYS: &[(&str, Order)] = &[
    ("runtime", |a, b| a.runs.total.cmp(&b.runs.total)),
    ("max", |a, b| a.runs.max.cmp(&b.runs.max)),
    ("count", |a, b| a.runs.count.cmp(&b.runs.count)),
];

/// The sort keys for delays.
pub const DELAY_KEYS: &[(&str, Order)] = &[
    ("avg", |a, b| a.delays.mean().cmp(&b.delays.mean())),
    ("max", |a, b| a.delays.max.cmp(&b.delays.max)),
    ("count", |a, b| a.delays.count.cmp(&b.delays.count)),
];

/// One run of a piece of work, as it ends.
pub struct Run<'a> {
    /// What ran.
    pub work: &'a Work,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// How long before the start it was asked for, if that is known.
    pub delay: Option<u64>,
    /// The stack at its end, if stacks were asked for.
    pub stack: &'a [Frame],
    /// The means to name that stack.
    pub timeline: &'a Timeline,
}

/// A run that has not ended.
struct Begun {
    /// Its place in [`Works::all`].
    work: usize,
    /// The thread that it runs in or interrupts.
    tid: i32,
    start: u64,
    delay: Option<u64>,
}

/// An interrupt on one processor, or an address at which items have been.
#[derive(Default)]
struct Origin {
    asked: Option<u64>,
    /// An item may free itself, and another at its address may start before it has ended.
    begun: SmallVec<[Begun; 1]>,
    /// The latest work that it was, by its place in [`Works::all`].
    latest: Option<usize>,
}

/// All the work so far.
#[derive(Default)]
pub struct Works {
    /// In the order in which they first ran.
    pub all: Vec<Work>,
    /// The start of the first run and the end of the last.
    pub span: Option<(u64, u64)>,
    /// By class, id, processor, device and function.
    index: HashMap<(Class, u64, i32, CompactString, u64), usize>,
    /// By class, id and processor. An item may be queued on one and run on others, so it has none.
    origins: HashMap<(Class, u64, i32), Origin>,
}

impl Works {
    /// Shows each run that is chosen to `visit`, and returns their sums.
    pub fn follow<E: From<Error> + From<perfo_timeline::Error> + Send>(
        session: &mut Session,
        choice: &Choice,
        with_stacks: bool,
        mut visit: impl FnMut(&Run<'_>) -> Result<(), E> + Send,
    ) -> Result<Self, E> {
        let decoder = Decoder::new(&Tracepoints::new(session.header())?, &choice.classes)?;
        if decoder.is_empty() {
            return Err(Error::NoEvents { events: "events of such work", command: "kwork record" }.into());
        }
        let mut works = Self::default();
        follow(
            session,
            |event: &Event| with_stacks && matches!(event.phase, Phase::End),
            #[inline(always)]
            |item, ()| decoder.decode(item),
            |traced| works.add(traced.what, traced, choice).map_or(Ok(()), |run| visit(&run)),
        )?;
        Ok(works)
    }

    #[inline]
    fn add<'a, T>(&'a mut self, event: &Event, at: &Traced<'a, T>, choice: &Choice) -> Option<Run<'a>> {
        let Event { class, id, phase, .. } = *event;
        if phase == Phase::Loss {
            self.forget(at.cpu);
            return None;
        }
        let origin = self.origins.entry((class, id, if class == Class::Queued { -1 } else { at.cpu })).or_default();
        if phase == Phase::Asked {
            origin.asked.get_or_insert(at.time);
            return None;
        }
        let own = origin.begun.iter().position(|begun| class != Class::Queued || begun.tid == at.tid);
        let begun = own.map(|own| origin.begun.swap_remove(own));
        if phase == Phase::Start {
            let work = origin.latest.filter(|&work| self.all[work].is_started_by(event, at.cpu)).unwrap_or_else(|| {
                *self.index.entry((class, id, at.cpu, event.device.clone(), event.function)).or_insert_with(|| {
                    self.all.push(Work::new(event, at));
                    self.all.len() - 1
                })
            });
            let delay = origin.asked.take().map(|asked| at.time.saturating_sub(asked));
            origin.begun.push(Begun { work, tid: at.tid, start: at.time, delay });
            origin.latest = Some(work);
            return None;
        }

        let Begun { work, start, delay, .. } = begun?;
        let work = &mut self.all[work];
        let is_named = choice.name.as_ref().is_none_or(|name| work.name == name);
        if !is_named || !choice.filter.admits_time_and_cpu(&SampleId { cpu: work.cpu, ..at.id() }) {
            return None;
        }
        work.runs.add(start..at.time);
        delay.into_iter().for_each(|delay| work.delays.add(start - delay..start));
        self.span = Some((self.span.map_or(start, |(first, _)| first.min(start)), at.time));
        Some(Run { work, start, end: at.time, delay, stack: at.stack, timeline: at.timeline })
    }

    /// A start or an end may be among the lost records of `cpu`, and a later one must not be taken for it.
    fn forget(&mut self, cpu: i32) {
        for ((class, _, own_cpu), origin) in &mut self.origins {
            origin.begun.retain(|begun| self.all[begun.work].cpu != cpu);
            origin.asked = origin.asked.filter(|_| *class != Class::Queued && *own_cpu != cpu);
        }
    }
}

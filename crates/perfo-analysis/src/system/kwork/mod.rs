//! Work that the kernel does beside tasks: interrupts, soft interrupts and work queues.

mod decode;
pub mod usage;

use std::cmp::Ordering;

use compact_str::{CompactString, format_compact};
use decode::{Decoder, Event, Phase};
use foldhash::HashMap;
use perfo_timeline::{Frame, SampleFilter, Session, Timeline};

use super::{Durations, Error, Traced, Tracepoints, follow, kernel_place};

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

/// An item may be queued on one processor and run on others, so it has none in its key.
type Key = (Class, u64, i32);

/// All the work so far.
#[derive(Default)]
pub struct Works {
    /// In the order in which they first ran.
    pub all: Vec<Work>,
    /// The start of the first run and the end of the last.
    pub span: Option<(u64, u64)>,
    index: HashMap<(Key, CompactString), usize>,
    asked: HashMap<Key, u64>,
    /// The work, its start and its delay.
    running: HashMap<Key, (usize, u64, Option<u64>)>,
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
            |item, ()| decoder.decode(item),
            |traced| works.add(traced.what, &traced, choice).map_or(Ok(()), |run| visit(&run)),
        )?;
        Ok(works)
    }

    fn add<'a, T>(&'a mut self, event: &Event, at: &Traced<'a, T>, choice: &Choice) -> Option<Run<'a>> {
        let Event { class, id, .. } = *event;
        let key = (class, id, if class == Class::Queued { -1 } else { at.cpu });
        match &event.phase {
            Phase::Asked => _ = self.asked.entry(key).or_insert(at.time),
            Phase::Loss => self.running.retain(|_, (work, ..)| self.all[*work].cpu != at.cpu),
            Phase::Start { name, function } => {
                let delay = self.asked.remove(&key).map(|asked| at.time.saturating_sub(asked));
                let name = match class {
                    Class::Interrupt => name.clone(),
                    Class::SoftInterrupt => SOFT_INTERRUPTS.get(id as usize).copied().unwrap_or("UNKNOWN").into(),
                    Class::Queued => match at.timeline.symbol(kernel_place(at.timeline, at.moment, *function)) {
                        Some(symbol) => symbol.name().into(),
                        None => format_compact!("{function:#x}"),
                    },
                };
                let work = *self.index.entry(((class, id, at.cpu), name)).or_insert_with_key(|(_, name)| {
                    let (runs, delays) = Default::default();
                    self.all.push(Work { class, id, name: name.clone(), cpu: at.cpu, runs, delays });
                    self.all.len() - 1
                });
                self.running.insert(key, (work, at.time, delay));
            }
            Phase::End => {
                let (work, start, delay) = self.running.remove(&key)?;
                let work = &mut self.all[work];
                let place = perfo_data::SampleId { time: at.time, cpu: work.cpu, ..Default::default() };
                if !choice.filter.admits_time_and_cpu(&place)
                    || choice.name.as_ref().is_some_and(|name| work.name != name)
                {
                    return None;
                }
                work.runs.add(start..at.time);
                delay.into_iter().for_each(|delay| work.delays.add(start - delay..start));
                self.span = Some((self.span.map_or(start, |(first, _)| first.min(start)), at.time));
                return Some(Run { work, start, end: at.time, delay, stack: at.stack, timeline: at.timeline });
            }
        }
        None
    }
}

//! The scheduler's tracepoints.

use foldhash::HashMap;
use perfo_data::Record;
use perfo_timeline::Item;
use perfo_tracepoint::{Field, Printer};

use crate::system::tracepoints::{is_loss, printed_between};
use crate::system::{Error, Tracepoint, Tracepoints};

/// The kernel sets a bit above these for a task that was preempted, and so is still runnable.
const SLEEP_STATES: u64 = 0xff;

/// The name of a thread in an event, padded with zeros.
pub(super) type Comm = [u8; 16];

/// A thread that an event names.
pub(in crate::system) struct Who {
    pub(super) tid: i32,
    pub(super) comm: Comm,
}

pub(in crate::system) enum Event {
    Switch {
        prev: Who,
        priority: i32,
        state: u8,
        next: Who,
    },
    Wakeup {
        woken: Who,
        from_interrupt: bool,
    },
    Migration {
        moved: Who,
        from: i32,
        to: i32,
    },
    Runtime {
        tid: i32,
        length: u64,
    },
    /// From `--switch-events`, which sees a thread arrive even when the one before it is not recorded.
    Arrival,
    Loss,
}

struct WhoFields {
    pid: Field,
    comm: Field,
}

impl WhoFields {
    fn new(point: Tracepoint<'_>, pid: &'static str, comm: &'static str) -> Result<Self, Error> {
        Ok(Self { pid: point.field(pid)?, comm: point.field(comm)? })
    }

    #[inline(always)]
    fn read(&self, raw: &[u8]) -> Option<Who> {
        let text = self.comm.bytes(raw)?;
        let comm = text.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = Comm::default();
            padded[..text.len()].copy_from_slice(text);
            padded
        });
        Some(Who { tid: self.pid.i64(raw)? as i32, comm })
    }
}

enum Fields {
    Switch { prev: WhoFields, priority: Field, state: Field, next: WhoFields, printer: Box<Printer> },
    Wakeup { woken: WhoFields, flags: Option<Field> },
    Migration { moved: WhoFields, from: Field, to: Field },
    Runtime { pid: Field, length: Field },
}

/// The letter of each task state. Their numbers have changed between kernels.
pub(in crate::system) type StateLetters = HashMap<u64, u8>;

pub(in crate::system) struct Decoder(Vec<Option<Fields>>);

impl Decoder {
    pub(in crate::system) fn new(tracepoints: &Tracepoints) -> Result<Self, Error> {
        let table = tracepoints.table(|name, point| {
            let who = || WhoFields::new(point, "pid", "comm");
            Ok(Some(match name {
                "sched:sched_switch" => Fields::Switch {
                    prev: WhoFields::new(point, "prev_pid", "prev_comm")?,
                    priority: point.field("prev_prio")?,
                    state: point.field("prev_state")?,
                    next: WhoFields::new(point, "next_pid", "next_comm")?,
                    printer: point.printer().into(),
                },
                "sched:sched_waking" | "sched:sched_wakeup" | "sched:sched_wakeup_new" => {
                    Fields::Wakeup { woken: who()?, flags: point.optional("common_flags") }
                }
                "sched:sched_migrate_task" => {
                    Fields::Migration { moved: who()?, from: point.field("orig_cpu")?, to: point.field("dest_cpu")? }
                }
                "sched:sched_stat_runtime" => {
                    Fields::Runtime { pid: point.field("pid")?, length: point.field("runtime")? }
                }
                _ => return Ok(None),
            }))
        })?;
        Ok(Self(table))
    }

    pub(in crate::system) fn has_switches(&self) -> bool {
        self.0.iter().any(|fields| matches!(fields, Some(Fields::Switch { .. })))
    }

    #[inline(always)]
    pub(in crate::system) fn decode(&self, item: Item<'_>, letters: &mut StateLetters) -> Option<Event> {
        const IN_INTERRUPT: u64 = 0x18;
        let view = match item {
            Item::Sample(view) => view,
            _ if is_loss(item) => return Some(Event::Loss),
            Item::Other(view) => {
                return matches!(Record::parse(&view.record), Ok(Record::Switch(switch)) if !switch.out)
                    .then_some(Event::Arrival);
            }
        };
        let raw = view.sample.raw;
        Some(match self.0.get(view.event)?.as_ref()? {
            Fields::Switch { prev, priority, state, next, printer } => {
                let state = state.u64(raw)?;
                let state = letters.get(&state).copied().unwrap_or_else(|| learn_letter(letters, state, printer, raw));
                Event::Switch {
                    prev: prev.read(raw)?,
                    priority: priority.i64(raw)? as i32,
                    state,
                    next: next.read(raw)?,
                }
            }
            Fields::Wakeup { woken, flags } => {
                let flags = flags.as_ref().and_then(|flags| flags.u64(raw)).unwrap_or(0);
                Event::Wakeup { woken: woken.read(raw)?, from_interrupt: flags & IN_INTERRUPT != 0 }
            }
            Fields::Migration { moved, from, to } => {
                Event::Migration { moved: moved.read(raw)?, from: from.i64(raw)? as i32, to: to.i64(raw)? as i32 }
            }
            Fields::Runtime { pid, length } => Event::Runtime { tid: pid.i64(raw)? as i32, length: length.u64(raw)? },
        })
    }
}

#[cold]
fn learn_letter(letters: &mut StateLetters, state: u64, printer: &Printer, raw: &[u8]) -> u8 {
    let printed = printed_between(printer, raw, "prev_state=", " ").and_then(|text| text.bytes().next());
    let plain = if state & SLEEP_STATES == 0 { b'R' } else { b'S' };
    *letters.entry(state).or_insert(printed.filter(u8::is_ascii_alphabetic).unwrap_or(plain))
}

//! The kernel's locks: who waited for which, and for how long.

mod caller;
mod decode;

use std::cmp::Ordering;
use std::collections::hash_map::Entry;

use caller::LockCode;
use decode::{Decoder, Event};
use foldhash::HashMap;
use perfo_timeline::{ModuleId, Moment, Place, Session, Timeline};

use super::{Durations, Error, Traced, Tracepoints, follow, kernel_place};

/// The name of each kind of lock, by the flags of `lock:contention_begin`.
pub const KINDS: &[(&str, u64)] = &[
    ("semaphore", 0),
    ("spinlock", 1),
    ("rwlock:R", 3),
    ("rwlock:W", 5),
    ("rwsem:R", 2),
    ("rwsem:W", 4),
    ("rtmutex", 8),
    ("rwlock-rt:R", 10),
    ("rwlock-rt:W", 12),
    ("pcpu-sem:R", 18),
    ("pcpu-sem:W", 20),
    ("mutex", 32),
    ("mutex", 33),
];

/// What has a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A call stack.
    #[default]
    Caller,
    /// A thread.
    Thread,
    /// A lock.
    Lock,
    /// A control group.
    Cgroup,
}

/// Which waits count, and how they are grouped. A list that is left empty admits everything.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// What has a row.
    pub subject: Subject,
    /// The frames to pass over before looking for the caller.
    pub stack_skip: usize,
    /// The frames that tell callers apart.
    pub max_stack: usize,
    /// Kinds of lock, as in [`KINDS`].
    pub kinds: Vec<u64>,
    /// Names of locks, or their addresses in hexadecimal.
    pub locks: Vec<String>,
    /// Parts of the names of functions, one of which the stack must have.
    pub functions: Vec<String>,
    /// Paths of control groups.
    pub cgroups: Vec<String>,
}

/// The waits of one [`Subject`]. What is not about the subject is that of the first wait.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The name of the thread, lock or control group.
    pub name: String,
    /// The thread.
    pub tid: i32,
    /// The lock.
    pub address: u64,
    /// Its kind.
    pub kind: &'static str,
    /// The caller of the locking code, and its callers.
    pub callers: Vec<Place>,
    /// How often a lock was taken. Without lockdep the kernel reports only those that had to be waited for.
    pub acquired: u64,
    /// The waits.
    pub waits: Durations,
}

/// A figure of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// How often a lock was taken.
    Acquired,
    /// How often it was waited for.
    Contended,
    /// The mean wait.
    MeanWait,
    /// All waits together.
    TotalWait,
    /// The longest.
    MaxWait,
    /// The shortest.
    MinWait,
}

impl Field {
    /// Each by its name.
    pub const ALL: &[(&str, Self)] = &[
        ("acquired", Self::Acquired),
        ("contended", Self::Contended),
        ("avg_wait", Self::MeanWait),
        ("wait_total", Self::TotalWait),
        ("wait_max", Self::MaxWait),
        ("wait_min", Self::MinWait),
    ];

    /// Its value in `row`.
    pub fn of(self, row: &Row) -> u64 {
        match self {
            Self::Acquired => row.acquired,
            Self::Contended => row.waits.count,
            Self::MeanWait => row.waits.mean(),
            Self::TotalWait => row.waits.total,
            Self::MaxWait => row.waits.max,
            Self::MinWait => row.waits.min,
        }
    }

    /// Puts the greater row first.
    pub fn order(self, a: &Row, b: &Row) -> Ordering {
        self.of(b).cmp(&self.of(a))
    }
}

/// Merges the rows that have one name.
pub fn merge_namesakes(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows.dedup_by(|row, kept| {
        let is_same = row.name == kept.name && !row.name.is_empty();
        if is_same {
            kept.acquired += row.acquired;
            kept.waits.merge(&row.waits);
        }
        is_same
    });
    rows
}

/// The rows of a recording, in the order of their first events.
pub fn measure(session: &mut Session, query: &Query) -> Result<Vec<Row>, Error> {
    let decoder = Decoder::new(&Tracepoints::new(session.header())?)?;
    let needs_stacks = query.subject == Subject::Caller || !query.functions.is_empty();
    let mut locks = Locks {
        query,
        rows: Vec::new(),
        index: HashMap::default(),
        waiting: HashMap::default(),
        names: HashMap::default(),
        code: None,
    };
    follow(
        session,
        |event| needs_stacks && matches!(event, Event::Wait { .. }),
        |item, ()| decoder.decode(item),
        |traced| {
            locks.add(&traced);
            Ok::<_, Error>(())
        },
    )?;
    locks.rows.retain(|row| row.acquired + row.waits.count > 0);
    Ok(locks.rows)
}

struct Locks<'q> {
    query: &'q Query,
    rows: Vec<Row>,
    index: HashMap<(u64, Vec<Place>), usize>,
    /// The row and the start of each wait, by thread (idle threads by processor) and lock.
    waiting: HashMap<(i32, i32, u64), (usize, u64)>,
    names: HashMap<u64, String>,
    code: Option<LockCode>,
}

impl Locks<'_> {
    fn add(&mut self, at: &Traced<'_, Event>) {
        let waiter = |address| (at.tid, if at.tid == 0 { at.cpu } else { 0 }, address);
        match *at.what {
            Event::Acquire { address, ref name } => {
                self.names.entry(address).or_insert_with(|| name.to_string());
                if let Some(row) = self.row(at, address, None, 0) {
                    self.rows[row].acquired += 1;
                }
            }
            // A mutex spins first and then sleeps, and announces both.
            Event::Wait { address, .. } if self.waiting.contains_key(&waiter(address)) => {}
            Event::Wait { address, kind, cgroup } => {
                if let Some(row) = self.row(at, address, kind, cgroup) {
                    self.waiting.insert(waiter(address), (row, at.time));
                }
            }
            Event::Got { address, counts_as_acquired } => {
                if let Some((row, since)) = self.waiting.remove(&waiter(address)) {
                    self.rows[row].waits.add(since..at.time);
                    self.rows[row].acquired += u64::from(counts_as_acquired);
                }
            }
            // The end of a wait may be among what was lost, and the next end must not be taken for it.
            Event::Loss => self.waiting.clear(),
        }
    }

    /// The row that an event belongs to, unless it is filtered out.
    fn row(&mut self, at: &Traced<'_, Event>, address: u64, kind: Option<u64>, cgroup: u64) -> Option<usize> {
        let (query, timeline) = (self.query, at.timeline);
        let lock = self.names.entry(address).or_insert_with(|| name_of(address, timeline, at.moment));
        let is_lock =
            |given: &String| given == lock || u64::from_str_radix(given.trim_start_matches("0x"), 16) == Ok(address);
        let path = timeline.cgroup(cgroup).unwrap_or("unknown");
        let mut functions = at.stack.iter().filter_map(|frame| timeline.symbol(frame.place));
        let is_admitted = (query.kinds.is_empty() || kind.is_some_and(|kind| query.kinds.contains(&kind)))
            && (query.locks.is_empty() || query.locks.iter().any(is_lock))
            && (query.cgroups.is_empty()
                || query.cgroups.iter().any(|given| given.trim_matches('/') == path.trim_matches('/')))
            && (query.functions.is_empty()
                || functions.any(|symbol| query.functions.iter().any(|part| symbol.name().contains(part))));
        if !is_admitted {
            return None;
        }
        let key = match query.subject {
            Subject::Thread => (at.tid as u64, Vec::new()),
            Subject::Lock => (address, Vec::new()),
            Subject::Cgroup => (cgroup, Vec::new()),
            Subject::Caller => {
                let code = self.code.get_or_insert_with(|| LockCode::find(timeline));
                (kind.unwrap_or(0), code.callers(at.stack, query))
            }
        };
        Some(match self.index.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let name = match query.subject {
                    Subject::Thread => timeline.name(timeline.task(at.pid, at.tid, at.moment).thread.name).into_owned(),
                    Subject::Cgroup => path.to_owned(),
                    Subject::Lock | Subject::Caller => lock.clone(),
                };
                let kind = KINDS.iter().find(|(_, flags)| Some(*flags) == kind).map_or("unknown", |(name, _)| name);
                self.rows.push(Row {
                    name,
                    tid: at.tid,
                    address,
                    kind,
                    callers: new.key().1.clone(),
                    ..Row::default()
                });
                *new.insert(self.rows.len() - 1)
            }
        })
    }
}

/// The variable that holds a lock; empty for one on the heap.
fn name_of(address: u64, timeline: &Timeline, moment: Moment) -> String {
    let mut place = kernel_place(timeline, moment, address);
    if place.module == ModuleId::UNKNOWN {
        // Recorders map only the kernel's code, and its variables lie above that.
        place.module = caller::kernel(timeline).unwrap_or_default();
    }
    timeline.symbol(place).map(|symbol| symbol.name().to_owned()).unwrap_or_default()
}

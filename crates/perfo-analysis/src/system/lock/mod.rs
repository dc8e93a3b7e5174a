//! The kernel's locks: who waited for which, and for how long.

mod caller;
mod decode;

use std::cmp::Ordering;

use caller::LockCode;
use decode::{Decoder, Event};
use perfo_timeline::{ModuleId, Moment, Place, Session, Timeline};

use super::{Durations, Error, Traced, Tracepoints, follow, kernel_place};
use crate::HashMap;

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

impl Query {
    /// Whether it takes the kernel's symbols to choose the waits or to name the rows.
    pub fn names_code(&self) -> bool {
        matches!(self.subject, Subject::Caller | Subject::Lock) || !self.locks.is_empty() || !self.functions.is_empty()
    }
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

/// For each of `queries`, the rows of a recording, in the order of their first events.
pub fn measure<const N: usize>(session: &mut Session, queries: [&Query; N]) -> Result<[Vec<Row>; N], Error> {
    let decoder = Decoder::new(&Tracepoints::new(session.header())?)?;
    let needs_stacks = queries.iter().any(|query| query.subject == Subject::Caller || !query.functions.is_empty());
    let mut tables = queries.map(|query| (query, Table::default()));
    follow(
        session,
        |event| needs_stacks && matches!(event, Event::Wait { .. }),
        #[inline(always)]
        |item, ()| decoder.decode(item),
        |at| {
            tables.iter_mut().for_each(|(query, table)| table.add(query, at));
            Ok::<_, Error>(())
        },
    )?;
    Ok(tables.map(|(_, table)| table.rows.into_iter().filter(|row| row.acquired + row.waits.count > 0).collect()))
}

/// The thread, lock, control group or kind of lock, and the callers.
type Key = (u64, Vec<Place>);

/// The rows of one query so far.
#[derive(Default)]
struct Table {
    rows: Vec<Row>,
    index: HashMap<Key, usize>,
    /// The latest key, kept for its memory.
    key: Key,
    /// The row and the start of each wait, by thread (idle threads by processor) and lock.
    waiting: HashMap<(i32, i32, u64), (usize, u64)>,
    /// By address.
    names: HashMap<u64, String>,
    /// Whether each place is in one of [`Query::functions`].
    is_sought: HashMap<Place, bool>,
    code: Option<LockCode>,
}

impl Table {
    #[inline]
    fn add(&mut self, query: &Query, at: &Traced<'_, Event>) {
        let waiter = |address| (at.tid, if at.tid == 0 { at.cpu } else { 0 }, address);
        match *at.what {
            Event::Acquire { address, ref name } => {
                self.names.entry(address).or_insert_with(|| name.to_string());
                if let Some(row) = self.row(query, at, address, None, 0) {
                    self.rows[row].acquired += 1;
                }
            }
            // A mutex spins first and then sleeps, and announces both.
            Event::Wait { address, .. } if self.waiting.contains_key(&waiter(address)) => {}
            Event::Wait { address, kind, cgroup } => {
                if let Some(row) = self.row(query, at, address, kind, cgroup) {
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

    fn lock_name(&mut self, address: u64, at: &Traced<'_, Event>) -> &str {
        self.names.entry(address).or_insert_with(|| name_of(address, at.timeline, at.moment))
    }

    fn admits(&mut self, query: &Query, at: &Traced<'_, Event>, address: u64, kind: Option<u64>, cgroup: u64) -> bool {
        let Query { kinds, locks, cgroups, functions, .. } = query;
        let is_address = |given: &str| u64::from_str_radix(given.trim_start_matches("0x"), 16) == Ok(address);
        let is_cgroup = |given: &String| given.trim_matches('/') == cgroup_path(cgroup, at.timeline).trim_matches('/');
        let is_sought = |place: &Place| {
            at.timeline.symbol(*place).is_some_and(|symbol| functions.iter().any(|part| symbol.name().contains(part)))
        };
        (kinds.is_empty() || kind.is_some_and(|kind| kinds.contains(&kind)))
            && (locks.is_empty() || locks.iter().any(|given| is_address(given) || given == self.lock_name(address, at)))
            && (cgroups.is_empty() || cgroups.iter().any(is_cgroup))
            && (functions.is_empty()
                || at.stack.iter().any(|frame| *self.is_sought.entry(frame.place).or_insert_with_key(is_sought)))
    }

    /// The row that an event belongs to, unless it is filtered out.
    fn row(
        &mut self,
        query: &Query,
        at: &Traced<'_, Event>,
        address: u64,
        kind: Option<u64>,
        cgroup: u64,
    ) -> Option<usize> {
        if !self.admits(query, at, address, kind, cgroup) {
            return None;
        }
        let (timeline, (subject, callers)) = (at.timeline, &mut self.key);
        *subject = match query.subject {
            Subject::Thread => at.tid as u64,
            Subject::Lock => address,
            Subject::Cgroup => cgroup,
            Subject::Caller => {
                let code = self.code.get_or_insert_with(|| LockCode::find(timeline));
                callers.clear();
                callers.extend(code.callers(at.stack, query).iter().map(|frame| frame.place));
                kind.unwrap_or(0)
            }
        };
        if let Some(&known) = self.index.get(&self.key) {
            return Some(known);
        }
        let name = match query.subject {
            Subject::Thread => timeline.name(timeline.thread(at.pid, at.tid, at.moment).0.name).into_owned(),
            Subject::Cgroup => cgroup_path(cgroup, timeline).to_owned(),
            Subject::Lock | Subject::Caller => self.lock_name(address, at).to_owned(),
        };
        let kind = KINDS.iter().find(|(_, flags)| Some(*flags) == kind).map_or("unknown", |(name, _)| name);
        self.index.insert(self.key.clone(), self.rows.len());
        self.rows.push(Row { name, tid: at.tid, address, kind, callers: self.key.1.clone(), ..Row::default() });
        Some(self.rows.len() - 1)
    }
}

fn cgroup_path(id: u64, timeline: &Timeline) -> &str {
    timeline.cgroup(id).unwrap_or("unknown")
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

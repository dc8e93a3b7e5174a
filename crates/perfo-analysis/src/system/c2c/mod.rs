//! Cache lines that processors take from each other, and the code that makes them do it.
//!
//! A first pass finds the contended lines. A second sums the accesses to those in time order, so memory follows the
//! number of places in them, not that of the samples. In a recording that can be read only once, every line is summed.

mod counts;
mod functions;
mod line;

use std::cmp::Reverse;
use std::sync::Arc;

use counts::Class;
pub use counts::{Contention, Count, Counts};
use foldhash::{HashMap, HashSet};
pub use functions::{Reader, Writer, readers};
use line::LineSum;
pub use line::{Grouping, Line, Physical, Site, Who};
use perfo_data::features::MemoryTopology;
use perfo_data::{Attr, DataSource, Features, Sample, SampleId, SampleType};
use perfo_stacks::StackBuilder;
use perfo_timeline::{Frame, Item, ModuleId, Moment, Place, SampleView, Session, Slice, Task};
use rayon::prelude::*;

use super::Error;

/// Lines with a smaller share of the contention are shown only on request.
const LEAST_SHARE: f64 = 0.0005;

/// What to look for.
#[derive(Clone, Debug)]
pub struct Query {
    /// What counts as contention.
    pub contention: Contention,
    /// What tells the accesses to one offset apart.
    pub grouping: Grouping,
    /// The bytes in a line: a power of two.
    pub line_size: u64,
    /// Every line is wanted, whether or not it is contended.
    pub all_lines: bool,
    /// Call stacks are wanted.
    pub stacks: bool,
}

/// The contention in a recording.
#[derive(Debug, Default)]
pub struct Sharing {
    /// All accesses.
    pub total: Counts,
    /// The accesses to contended lines.
    pub shared: Counts,
    /// How many lines are contended.
    pub shared_lines: usize,
    /// The lines to show, the most contended first.
    pub lines: Vec<Line>,
}

/// Whose memory an address is: equal addresses in two processes are the same line only if they share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Owner {
    /// The kernel's.
    Kernel,
    /// One process's.
    Process(i32),
    /// That of all who map this module as shared.
    Shared(ModuleId),
}

impl Owner {
    /// Whose memory the data address of a sample is, its place there, and whether a known mapping holds it.
    #[inline]
    pub(crate) fn of(sample: &Sample<'_>, task: &Task<'_>) -> (Self, u64, bool) {
        const MAP_SHARED: u32 = 1;
        let address = sample.addr;
        match task.maps.find(address) {
            Some(map) if map.flags & MAP_SHARED != 0 => (Self::Shared(map.module), map.offset_of(address), true),
            Some(_) => (Self::Process(sample.id.pid), address, true),
            None if address >> 63 == 0 => (Self::Process(sample.id.pid), address, false),
            None => (Self::Kernel, address, task.kernel.find(address).is_some()),
        }
    }
}

type LineKey = (Owner, u64);

struct Access {
    line: LineKey,
    address: u64,
    physical: u64,
    moment: Moment,
    code: Frame,
    pid: i32,
    tid: i32,
    cpu: i32,
    latency: u32,
    class: Class,
    stack: Option<Arc<[Place]>>,
}

/// What kind of access a sample is and, if it has an address, to which line.
#[inline]
fn classify(view: &SampleView<'_>, code: &Frame, query: &Query) -> (Class, Option<LineKey>) {
    let sample = view.sample;
    let (owner, place, is_mapped) = Owner::of(sample, view.task);
    let is_mapped = is_mapped && code.place.module != ModuleId::UNKNOWN;
    let class = Class::of(DataSource(sample.data_src), sample.addr != 0, is_mapped);
    (class, (sample.addr != 0).then_some((owner, place & !(query.line_size - 1))))
}

/// What one thread has taken from its slice.
#[derive(Default)]
struct Part {
    total: Counts,
    accesses: Vec<Access>,
    stacks: HashSet<Arc<[Place]>>,
    builder: StackBuilder,
    places: Vec<Place>,
}

impl Part {
    #[inline]
    fn add(&mut self, view: &SampleView<'_>, query: &Query, wanted: Option<&HashSet<LineKey>>) {
        let code = view.leaf();
        let (class, line) = classify(view, &code, query);
        self.total.add(class);
        let Some(line) = line.filter(|line| wanted.is_none_or(|wanted| wanted.contains(line))) else { return };
        let &Sample { id: SampleId { pid, tid, cpu, .. }, addr: address, phys_addr: physical, weight, .. } =
            view.sample;
        let latency = weight.try_into().unwrap_or(u32::MAX);
        let stack = query.stacks.then(|| self.intern_stack(view));
        self.accesses.push(Access {
            line,
            address,
            physical,
            moment: view.moment,
            code,
            pid,
            tid,
            cpu,
            latency,
            class,
            stack,
        });
    }

    fn intern_stack(&mut self, view: &SampleView<'_>) -> Arc<[Place]> {
        self.places.clear();
        self.places.extend(self.builder.of(view).iter().map(|frame| frame.place));
        self.stacks.get(&self.places[..]).cloned().unwrap_or_else(|| {
            let stack = Arc::<[Place]>::from(&self.places[..]);
            self.stacks.insert(Arc::clone(&stack));
            stack
        })
    }
}

fn has_accesses(attr: &Attr) -> bool {
    attr.sample_type.contains(SampleType::ADDR | SampleType::DATA_SRC)
}

fn contended_lines(session: &mut Session, query: &Query) -> Result<HashSet<LineKey>, Error> {
    let mut found = vec![HashSet::default(); session.threads()];
    session.fold(&mut found, |lines, view| {
        let (class, line) = classify(view, &view.leaf(), query);
        if has_accesses(view.attr) && class.contends(query.contention) {
            lines.extend(line);
        }
    })?;
    Ok(found.into_iter().flatten().collect())
}

impl Sharing {
    /// Reads a recording of memory accesses.
    pub fn find(session: &mut Session, query: &Query) -> Result<Self, Error> {
        let is_of_accesses: Vec<_> = session.header().events.iter().map(|event| has_accesses(&event.attr)).collect();
        if !is_of_accesses.contains(&true) {
            return Err(Error::NoEvents { events: "memory accesses", command: "c2c record" });
        }
        let wanted = (!query.all_lines && session.is_whole()?).then(|| contended_lines(session, query)).transpose()?;
        let memory = session.header().features.memory_topology.clone();
        let mut sharing = Self::default();
        let mut sums = HashMap::<LineKey, LineSum>::default();
        let prepare = |part: &mut Part, slice: &Slice<'_>| {
            slice.for_each(|item| match item {
                Item::Sample(view) if is_of_accesses.get(view.event) == Some(&true) => {
                    part.add(view, query, wanted.as_ref())
                }
                _ => {}
            });
        };
        session.stream(Part::default, prepare, |part, _| {
            sharing.total += &std::mem::take(&mut part.total);
            for access in part.accesses.drain(..) {
                sums.entry(access.line).or_default().add(access, query, memory.as_ref());
            }
            Ok::<_, Error>(())
        })?;
        let sums = Vec::from_iter(sums).into_par_iter();
        sharing.lines = sums.map(|((owner, _), sum)| sum.finish(owner, query)).collect();

        let weight = |line: &Line| line.counts.contention(query.contention);
        for line in sharing.lines.iter().filter(|line| weight(line) > 0) {
            sharing.shared += &line.counts;
            sharing.shared_lines += 1;
        }
        let least = LEAST_SHARE * sharing.total.contention(query.contention) as f64;
        sharing.lines.retain(|line| query.all_lines || weight(line) as f64 >= least.max(1.0));
        sharing.lines.par_sort_unstable_by_key(|line| (Reverse(weight(line)), line.address, line.owner));
        Ok(sharing)
    }
}

/// The bytes in a cache line of the recorded machine.
pub fn line_size(features: &Features) -> u64 {
    let first_level = || features.caches.as_ref()?.caches.first().map(|cache| cache.line_size);
    features.cache_line_size.or_else(first_level).filter(|size| size.is_power_of_two()).map_or(64, u64::from)
}

/// The node whose memory holds a physical address.
fn node_of(memory: &MemoryTopology, address: u64) -> Option<u64> {
    let block = address.checked_div(memory.block_size)?;
    let holds = |blocks: &[u64]| blocks.get((block / 64) as usize).is_some_and(|word| word >> (block % 64) & 1 != 0);
    memory.nodes.iter().find(|node| holds(&node.blocks)).map(|node| node.node)
}

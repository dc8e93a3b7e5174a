//! Cache lines that processors take from each other, and the code that makes them do it.
//!
//! Every thread classifies its share of the samples and keeps them in compact form. Only those that fall on a
//! contended line are then put in order and summed.

mod counts;
mod functions;
mod line;

use std::cmp::Reverse;
use std::sync::Arc;

pub use counts::{Contention, Count, Counts};
use foldhash::{HashMap, HashSet};
pub use functions::{Reader, Writer, readers};
pub use line::{Grouping, Line, Physical, Site, Who};
use perfo_data::features::MemoryTopology;
use perfo_data::{DataSource, Features, Sample, SampleType};
use perfo_stacks::StackBuilder;
use perfo_timeline::{Frame, ModuleId, Moment, Place, SampleView, Session, Task};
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
    class: counts::Class,
    /// Its index in [`Part::stacks`].
    stack: u32,
}

#[derive(Default)]
struct Part {
    total: Counts,
    accesses: Vec<Access>,
    contended: HashSet<LineKey>,
    stacks: Vec<Arc<[Place]>>,
    stack_ids: HashMap<Arc<[Place]>, u32>,
    builder: StackBuilder,
    places: Vec<Place>,
}

impl Part {
    #[inline]
    fn add(&mut self, view: &SampleView<'_>, query: &Query) {
        let (sample, code) = (view.sample, view.leaf());
        let (owner, place, is_mapped) = Owner::of(sample, view.task);
        let is_mapped = is_mapped && code.place.module != ModuleId::UNKNOWN;
        let class = counts::Class::of(DataSource(sample.data_src), sample.addr != 0, is_mapped);
        self.total.add(class);
        if sample.addr == 0 {
            return;
        }
        let line = (owner, place & !(query.line_size - 1));
        if query.all_lines || class.contends(query.contention) {
            self.contended.insert(line);
        }
        let stack = if query.stacks { self.intern_stack(view) } else { u32::MAX };
        let (pid, tid, cpu, latency) =
            (sample.id.pid, sample.id.tid, sample.id.cpu, sample.weight.try_into().unwrap_or(u32::MAX));
        let (address, physical, moment) = (sample.addr, sample.phys_addr, view.moment);
        self.accesses.push(Access { line, address, physical, moment, code, pid, tid, cpu, latency, class, stack });
    }

    fn intern_stack(&mut self, view: &SampleView<'_>) -> u32 {
        self.places.clear();
        self.places.extend(self.builder.of(view).iter().map(|frame| frame.place));
        self.stack_ids.get(&self.places[..]).copied().unwrap_or_else(|| {
            let (stack, id) = (Arc::<[Place]>::from(&self.places[..]), self.stacks.len() as u32);
            self.stack_ids.insert(stack.clone(), id);
            self.stacks.push(stack);
            id
        })
    }
}

impl Sharing {
    /// Reads a recording of memory accesses.
    pub fn find(session: &mut Session, query: &Query) -> Result<Self, Error> {
        let needed = SampleType::ADDR | SampleType::DATA_SRC;
        let has_accesses: Vec<_> =
            session.header().events.iter().map(|event| event.attr.sample_type.contains(needed)).collect();
        if !has_accesses.contains(&true) {
            return Err(Error::NoEvents { events: "memory accesses", command: "c2c record" });
        }
        let mut parts: Vec<Part> = (0..session.threads()).map(|_| Part::default()).collect();
        session.fold(&mut parts, |part, view| {
            if has_accesses.get(view.event) == Some(&true) {
                part.add(view, query);
            }
        })?;

        let mut sharing = Self::default();
        let mut by_line: HashMap<_, Vec<_>> =
            parts.iter().flat_map(|part| &part.contended).map(|line| (*line, Vec::new())).collect();
        for part in &parts {
            sharing.total += &part.total;
            for access in &part.accesses {
                if let Some(accesses) = by_line.get_mut(&access.line) {
                    accesses.push((access.moment, access, part));
                }
            }
        }
        let memory = session.header().features.memory_topology.as_ref();
        let sum = |(key, mut accesses): (LineKey, Vec<(Moment, &Access, &Part)>)| {
            accesses.sort_by_key(|(moment, ..)| *moment);
            let with_stacks =
                accesses.iter().map(|(_, access, part)| (*access, part.stacks.get(access.stack as usize)));
            Line::sum(key.0, with_stacks, query, memory)
        };
        sharing.lines = by_line.into_iter().collect::<Vec<_>>().into_par_iter().map(sum).collect();

        let weight = |line: &Line| line.counts.contention(query.contention);
        for line in sharing.lines.iter().filter(|line| weight(line) > 0) {
            sharing.shared += &line.counts;
            sharing.shared_lines += 1;
        }
        let least = LEAST_SHARE * sharing.total.contention(query.contention) as f64;
        sharing.lines.retain(|line| query.all_lines || weight(line) as f64 >= least);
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

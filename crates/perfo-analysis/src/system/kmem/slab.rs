//! The slab allocator: what was asked for, what that cost, and where it was given back.

use std::cmp::Ordering;

use foldhash::HashMap;
use perfo_timeline::{Item, Place, SampleFilter, Session};
use perfo_tracepoint::Field;

use crate::system::{Error, Traced, Tracepoints, follow, kernel_place};

/// The allocations at one address, or from one place in the code.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The address of the latest.
    pub pointer: u64,
    /// Who made it.
    pub caller: Place,
    /// The bytes that were asked for.
    pub requested: u64,
    /// The bytes that were given.
    pub allocated: u64,
    /// How many allocations there were.
    pub hits: u64,
    /// How many were freed on another processor.
    pub freed_elsewhere: u64,
}

impl Row {
    /// The percentage of its bytes that nobody asked for.
    pub fn fragmentation(&self) -> f64 {
        if self.allocated == 0 { 0.0 } else { 100.0 - 100.0 * self.requested as f64 / self.allocated as f64 }
    }

    fn add(&mut self, more: &Self) {
        (self.pointer, self.caller, self.hits) = (more.pointer, more.caller, self.hits + 1);
        self.requested = self.requested.saturating_add(more.requested);
        self.allocated = self.allocated.saturating_add(more.allocated);
    }
}

/// Compares two rows; the greater is shown first.
pub type Order = fn(&Row, &Row) -> Ordering;

/// The sort keys.
pub const KEYS: &[(&str, Order)] = &[
    ("ptr", |a, b| a.pointer.cmp(&b.pointer)),
    ("callsite", |a, b| a.caller.offset.cmp(&b.caller.offset)),
    ("bytes", |a, b| a.allocated.cmp(&b.allocated)),
    ("hit", |a, b| a.hits.cmp(&b.hits)),
    ("pingpong", |a, b| a.freed_elsewhere.cmp(&b.freed_elsewhere)),
    ("frag", |a, b| a.fragmentation().total_cmp(&b.fragmentation())),
];

/// The slab allocations of a recording.
#[derive(Clone, Debug, Default)]
pub struct Slabs {
    /// By address, the lowest first.
    pub by_pointer: Vec<Row>,
    /// By caller, the lowest first.
    pub by_caller: Vec<Row>,
    /// All of them.
    pub total: Row,
    /// The bytes of them that were freed.
    pub freed: u64,
    /// How many asked for memory of another node than their processor's.
    pub on_other_node: u64,
}

/// What an allocation has besides its address.
struct Fields {
    caller: Field,
    requested: Field,
    allocated: Field,
    node: Option<Field>,
}

enum Event {
    Allocate { pointer: u64, caller: u64, requested: u64, allocated: u64, node: Option<u32> },
    Free { pointer: u64 },
}

#[derive(Default)]
struct State {
    sums: Slabs,
    by_pointer: HashMap<u64, Row>,
    by_caller: HashMap<u64, Row>,
    /// The size and processor of what has not been freed.
    live: HashMap<u64, (u64, i32)>,
}

impl Slabs {
    /// Measures the allocations in the times of `filter`. `nodes` has the node of each processor.
    pub fn measure(
        session: &mut Session,
        filter: &SampleFilter,
        nodes: &std::collections::HashMap<i32, u32>,
    ) -> Result<Self, Error> {
        let table = Tracepoints::new(session.header())?.table(|name, point| {
            let fields = match name.trim_end_matches("_node") {
                "kmem:kmalloc" | "kmem:kmem_cache_alloc" => Some(Fields {
                    caller: point.field("call_site")?,
                    requested: point.field("bytes_req")?,
                    allocated: point.field("bytes_alloc")?,
                    node: point.optional("node"),
                }),
                "kmem:kfree" | "kmem:kmem_cache_free" => None,
                _ => return Ok(None),
            };
            Ok(Some((point.field("ptr")?, fields)))
        })?;
        if table.iter().all(Option::is_none) {
            return Err(Error::NoEvents { events: "slab allocations", command: "kmem --slab record" });
        }
        let decode = |item: &Item<'_, '_, '_>, (): &mut ()| {
            let Item::Sample(view) = item else { return None };
            let (raw, (pointer, fields)) = (view.sample.raw, table.get(view.event)?.as_ref()?);
            let pointer = pointer.u64(raw).filter(|_| filter.admits_time_and_cpu(&view.sample.id))?;
            let Some(Fields { caller, requested, allocated, node }) = fields else {
                return Some(Event::Free { pointer });
            };
            let node = node.as_ref().and_then(|node| u32::try_from(node.i64(raw)?).ok());
            Some(Event::Allocate {
                pointer,
                caller: caller.u64(raw)?,
                requested: requested.u64(raw)?,
                allocated: allocated.u64(raw)?,
                node,
            })
        };
        let mut state = State::default();
        follow(
            session,
            |_| false,
            decode,
            |traced| {
                state.add(&traced, nodes.get(&traced.cpu).copied().unwrap_or(0));
                Ok::<_, Error>(())
            },
        )?;
        let in_order = |rows: HashMap<u64, Row>| {
            let mut rows: Vec<_> = rows.into_iter().collect();
            rows.sort_unstable_by_key(|(key, _)| *key);
            rows.into_iter().map(|(_, row)| row).collect()
        };
        Ok(Self { by_pointer: in_order(state.by_pointer), by_caller: in_order(state.by_caller), ..state.sums })
    }
}

impl State {
    fn add(&mut self, at: &Traced<'_, Event>, own_node: u32) {
        match *at.what {
            Event::Allocate { pointer, caller, requested, allocated, node } => {
                let row = Row {
                    pointer,
                    caller: kernel_place(at.timeline, at.moment, caller),
                    requested,
                    allocated,
                    ..Row::default()
                };
                self.by_pointer.entry(pointer).or_default().add(&row);
                self.by_caller.entry(row.caller.offset).or_default().add(&row);
                self.live.insert(pointer, (allocated, at.cpu));
                self.sums.total.add(&row);
                self.sums.on_other_node += u64::from(node.is_some_and(|node| node != own_node));
            }
            Event::Free { pointer } => {
                let Some(((size, cpu), row)) = self.live.remove(&pointer).zip(self.by_pointer.get_mut(&pointer)) else {
                    return;
                };
                self.sums.freed = self.sums.freed.saturating_add(size);
                if cpu != at.cpu {
                    row.freed_elsewhere += 1;
                    self.by_caller.entry(row.caller.offset).or_default().freed_elsewhere += 1;
                }
            }
        }
    }
}

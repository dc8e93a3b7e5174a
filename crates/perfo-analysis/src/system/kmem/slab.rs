//! The slab allocator: what was asked for, what that cost, and where it was given back.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use perfo_timeline::{Place, SampleView};
use perfo_tracepoint::Field;

use crate::HashMap;
use crate::system::{Error, Traced, Tracepoints, kernel_place};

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

    #[inline]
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

pub(super) enum Event {
    Allocate { pointer: u64, caller: u64, requested: u64, allocated: u64, node: Option<u32> },
    Free { pointer: u64 },
}

/// For each event, the field of the address and, unless it is a free, the rest.
pub(super) struct Decoder(Vec<Option<(Field, Option<Fields>)>>);

impl Decoder {
    pub(super) fn new(tracepoints: &Tracepoints) -> Result<Self, Error> {
        let table = tracepoints.table(|name, point| {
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
        Ok(Self(table))
    }

    #[inline(always)]
    pub(super) fn decode(&self, view: &SampleView<'_>) -> Option<Event> {
        let (raw, (pointer, fields)) = (view.sample.raw, self.0.get(view.event)?.as_ref()?);
        let pointer = pointer.u64(raw)?;
        let Some(Fields { caller, requested, allocated, node }) = fields else { return Some(Event::Free { pointer }) };
        Some(Event::Allocate {
            pointer,
            caller: caller.u64(raw)?,
            requested: requested.u64(raw)?,
            allocated: allocated.u64(raw)?,
            node: node.as_ref().and_then(|node| u32::try_from(node.i64(raw)?).ok()),
        })
    }
}

/// An allocation that has not been freed.
struct Live {
    size: u64,
    cpu: i32,
    /// The address of the code that made it.
    caller: u64,
}

/// The allocations so far.
#[derive(Default)]
pub(super) struct Ledger {
    sums: Slabs,
    by_pointer: HashMap<u64, (Row, Option<Live>)>,
    by_caller: HashMap<u64, Row>,
}

impl Ledger {
    /// Takes in `event`, which is what `at` amounts to. `nodes` has the node of each processor.
    #[inline]
    pub(super) fn add<T>(&mut self, event: &Event, at: &Traced<'_, T>, nodes: &std::collections::HashMap<i32, u32>) {
        match *event {
            Event::Allocate { pointer, caller, requested, allocated, node } => {
                let new = || Row { caller: kernel_place(at.timeline, at.moment, caller), ..Row::default() };
                let of_caller = self.by_caller.entry(caller).or_insert_with(new);
                let row = Row { pointer, caller: of_caller.caller, requested, allocated, ..Row::default() };
                let (of_pointer, live) = self.by_pointer.entry(pointer).or_default();
                *live = Some(Live { size: allocated, cpu: at.cpu, caller });
                [of_caller, of_pointer, &mut self.sums.total].into_iter().for_each(|sum| sum.add(&row));
                let is_elsewhere = |node| node != nodes.get(&at.cpu).copied().unwrap_or(0);
                self.sums.on_other_node += u64::from(node.is_some_and(is_elsewhere));
            }
            Event::Free { pointer } => {
                let Some((row, live)) = self.by_pointer.get_mut(&pointer) else { return };
                let Some(Live { size, cpu, caller }) = live.take() else { return };
                self.sums.freed = self.sums.freed.saturating_add(size);
                if cpu != at.cpu {
                    row.freed_elsewhere += 1;
                    self.by_caller.entry(caller).or_default().freed_elsewhere += 1;
                }
            }
        }
    }

    pub(super) fn finish(self) -> Slabs {
        let mut by_pointer: Vec<_> = self.by_pointer.into_values().map(|(row, _)| row).collect();
        by_pointer.sort_unstable_by_key(|row| row.pointer);
        let by_caller = BTreeMap::from_iter(self.by_caller).into_values().collect();
        Slabs { by_pointer, by_caller, ..self.sums }
    }
}

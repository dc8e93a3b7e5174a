//! The page allocator: who took pages of which order and kind, and which came back.

use std::cmp::Ordering;

use foldhash::HashSet;
use indexmap::IndexMap;
use perfo_stacks::{Code, Descriptions, StackBuilder};
use perfo_timeline::{Place, SampleView};
use perfo_tracepoint::{Field, Printer};

use crate::HashMap;
use crate::system::tracepoints::printed_between;
use crate::system::{Error, Tracepoints};

/// Functions with one of these in their name are the allocator itself.
const ALLOCATOR: [&str; 7] = [
    "alloc_page",
    "alloc_frozen_page",
    "get_free_page",
    "get_zeroed_page",
    "folio_alloc",
    "alloc_folio",
    "perf_trace_",
];

/// What sets one sort of allocation apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Request {
    /// The number of its first page; 0 in a row for a caller.
    pub page: u64,
    /// Who made it, if stacks were recorded.
    pub caller: Option<Place>,
    /// The binary logarithm of its number of pages.
    pub order: u32,
    /// The kernel's `MIGRATE_*`.
    pub migrate_type: u32,
    /// Its `GFP_*` flags, which [`Pages::flag_names`] spells.
    pub flags: u64,
}

/// A number of allocations, and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// How many.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl Amount {
    fn add(&mut self, more: Self) {
        (self.count, self.bytes) = (self.count + more.count, self.bytes.saturating_add(more.bytes));
    }
}

/// One sort of allocation, and how much of it there was.
pub type Row = (Request, Amount);

/// Compares two rows; the greater is shown first.
pub type Order = fn(&Row, &Row) -> Ordering;

/// The sort keys.
pub const KEYS: &[(&str, Order)] = &[
    ("page", |a, b| a.0.page.cmp(&b.0.page)),
    ("callsite", |a, b| a.0.caller.cmp(&b.0.caller)),
    ("bytes", |a, b| a.1.bytes.cmp(&b.1.bytes)),
    ("hit", |a, b| a.1.count.cmp(&b.1.count)),
    ("order", |a, b| a.0.order.cmp(&b.0.order)),
    ("migtype", |a, b| a.0.migrate_type.cmp(&b.0.migrate_type)),
    ("gfp", |a, b| a.0.flags.cmp(&b.0.flags)),
];

/// The page allocations of a recording.
#[derive(Clone, Debug, Default)]
pub struct Pages {
    /// The allocations that succeeded, by all but their page.
    pub kinds: IndexMap<Request, Amount, foldhash::fast::RandomState>,
    /// How many there were of each first page and index of `kinds`, if that is wanted.
    each_page: Option<HashMap<(u64, usize), u64>>,
    /// The kind of those that were not freed, by their first page.
    live: HashMap<u64, usize>,
    /// Every request.
    pub allocated: Amount,
    /// Those that failed.
    pub failed: Amount,
    /// Everything that was freed.
    pub freed: Amount,
    /// What of that was allocated before the recording.
    pub only_freed: Amount,
    flag_names: HashMap<u64, Box<str>>,
    page_size: u64,
}

pub(super) enum Event {
    /// The names of its flags come with the first request in which a thread sees them.
    Allocate {
        request: Request,
        flag_names: Option<Box<str>>,
    },
    Free {
        page: u64,
        order: u32,
    },
}

struct Fields {
    page: Field,
    order: Field,
    /// For an allocation: its type and flags, and what names those.
    request: Option<(Field, Field, Printer)>,
}

/// What one decoding thread has found out.
#[derive(Default)]
pub(super) struct Cache {
    named_flags: HashSet<u64>,
    is_allocator: Descriptions<bool>,
    stacks: StackBuilder,
}

impl Cache {
    /// The innermost frame of `view` outside the allocator.
    fn caller(&mut self, view: &SampleView<'_>) -> Option<Place> {
        let is_allocator =
            |code: &Code<'_>| code.name().is_some_and(|name| ALLOCATOR.iter().any(|it| name.contains(it)));
        let mut frames = self.stacks.of(view).iter();
        frames.find(|frame| !self.is_allocator.of(frame, view.timeline, is_allocator)).map(|frame| frame.place)
    }
}

pub(super) struct Decoder(Vec<Option<Fields>>);

impl Decoder {
    pub(super) fn new(tracepoints: &Tracepoints) -> Result<Self, Error> {
        let table = tracepoints.table(|name, point| {
            let request = match name {
                "kmem:mm_page_alloc" => Some((point.field("migratetype")?, point.field("gfp_flags")?, point.printer())),
                "kmem:mm_page_free" => None,
                _ => return Ok(None),
            };
            let page = point.optional("pfn").map_or_else(|| point.field("page"), Ok)?;
            Ok(Some(Fields { page, order: point.field("order")?, request }))
        })?;
        if table.iter().all(Option::is_none) {
            return Err(Error::NoEvents { events: "page allocations", command: "kmem --page record" });
        }
        Ok(Self(table))
    }

    pub(super) fn decode(&self, view: &SampleView<'_>, cache: &mut Cache) -> Option<Event> {
        let (raw, fields) = (view.sample.raw, self.0.get(view.event)?.as_ref()?);
        let (page, order) = (fields.page.u64(raw)?, fields.order.u64(raw)?.min(31) as u32);
        let Some((migrate_type, flags, printer)) = &fields.request else { return Some(Event::Free { page, order }) };
        let (migrate_type, flags) = (migrate_type.u64(raw)? as u32, flags.u64(raw)?);
        let names = || printed_between(printer, raw, "gfp_flags=", " ").unwrap_or_else(|| format!("{flags:#x}")).into();
        Some(Event::Allocate {
            request: Request { page, caller: cache.caller(view), order, migrate_type, flags },
            flag_names: cache.named_flags.insert(flags).then(names),
        })
    }
}

impl Pages {
    pub(super) fn new(page_size: u64, each_page: bool) -> Self {
        Self { page_size, each_page: each_page.then(HashMap::default), ..Self::default() }
    }

    fn one_of_order(&self, order: u32) -> Amount {
        Amount { count: 1, bytes: self.page_size << order }
    }

    pub(super) fn add(&mut self, event: &Event) {
        match *event {
            Event::Allocate { request, ref flag_names } => {
                if let Some(names) = flag_names {
                    self.flag_names.entry(request.flags).or_insert_with(|| names.clone());
                }
                let amount = self.one_of_order(request.order);
                self.allocated.add(amount);
                // Kernels have had each of these for no page.
                if [u64::MAX, u32::MAX.into(), 0].contains(&request.page) {
                    return self.failed.add(amount);
                }
                let entry = self.kinds.entry(Request { page: 0, ..request });
                let kind = entry.index();
                entry.or_default().add(amount);
                self.live.insert(request.page, kind);
                if let Some(counts) = &mut self.each_page {
                    *counts.entry((request.page, kind)).or_default() += 1;
                }
            }
            Event::Free { page, order } => {
                let amount = self.one_of_order(order);
                self.freed.add(amount);
                if self.live.remove(&page).is_none() {
                    self.only_freed.add(amount);
                }
            }
        }
    }

    /// The flags of `request`, as the kernel names them.
    pub fn flag_names(&self, request: &Request) -> &str {
        self.flag_names.get(&request.flags).map_or("", |names| names)
    }

    /// A row for each page, or for each caller; of every allocation, or of those that were not freed.
    pub fn rows(&self, by_caller: bool, only_live: bool) -> Vec<Row> {
        let mut rows = HashMap::<Request, Amount>::default();
        let mut add = |page, kind, count: u64| {
            let Some((request, _)) = self.kinds.get_index(kind) else { return };
            let amount = Amount { count, bytes: count.saturating_mul(self.one_of_order(request.order).bytes) };
            rows.entry(Request { page: if by_caller { 0 } else { page }, ..*request }).or_default().add(amount);
        };
        match &self.each_page {
            _ if only_live => self.live.iter().for_each(|(page, kind)| add(*page, *kind, 1)),
            Some(counts) if !by_caller => counts.iter().for_each(|((page, kind), count)| add(*page, *kind, *count)),
            _ => self.kinds.values().enumerate().for_each(|(kind, amount)| add(0, kind, amount.count)),
        }
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_unstable_by_key(|(request, _)| *request);
        rows
    }
}

//! The page allocator: who took pages of which order and kind, and which came back.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_timeline::{Item, Place, SampleFilter, Session};
use perfo_tracepoint::{Field, Printer};

use crate::system::tracepoints::printed_between;
use crate::system::{Error, Traced, Tracepoints, follow};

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
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    /// The number of its first page; 0 in a row for a caller.
    pub page: u64,
    /// Who made it, if stacks were recorded.
    pub caller: Option<Place>,
    /// The binary logarithm of its number of pages.
    pub order: u32,
    /// The kernel's `MIGRATE_*`.
    pub migrate_type: u32,
    /// Its `GFP_*` flags, as the kernel names them.
    pub flags: Arc<str>,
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
    fn add(&mut self, bytes: u64) {
        (self.count, self.bytes) = (self.count + 1, self.bytes.saturating_add(bytes));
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
    /// Every allocation that succeeded.
    pub all: BTreeMap<Request, Amount>,
    /// Those that were not freed, by their first page.
    live: HashMap<u64, (Request, u64)>,
    /// Every request.
    pub allocated: Amount,
    /// Those that failed.
    pub failed: Amount,
    /// Everything that was freed.
    pub freed: Amount,
    /// What of that was allocated before the recording.
    pub only_freed: Amount,
}

enum Event {
    Allocate(Request),
    Free { page: u64, order: u32 },
}

struct Fields {
    page: Field,
    order: Field,
    /// For an allocation: its type and flags, and what names those.
    request: Option<(Field, Field, Printer)>,
}

impl Pages {
    /// Measures the allocations in the times of `filter`.
    pub fn measure(session: &mut Session, filter: &SampleFilter) -> Result<Self, Error> {
        let tracepoints = Tracepoints::new(session.header())?;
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
        let decode = |item: &Item<'_, '_, '_>, names: &mut HashMap<u64, Arc<str>>| {
            let Item::Sample(view) = item else { return None };
            let fields = table.get(view.event)?.as_ref().filter(|_| filter.admits_time_and_cpu(&view.sample.id))?;
            let raw = view.sample.raw;
            let (page, order) = (fields.page.u64(raw)?, fields.order.u64(raw)?.min(31) as u32);
            let Some((migrate_type, flags, printer)) = &fields.request else {
                return Some(Event::Free { page, order });
            };
            let flags = names.entry(flags.u64(raw)?).or_insert_with_key(|flags| {
                printed_between(printer, raw, "gfp_flags=", " ").unwrap_or_else(|| format!("{flags:#x}")).into()
            });
            let migrate_type = migrate_type.u64(raw)? as u32;
            Some(Event::Allocate(Request { page, caller: None, order, migrate_type, flags: flags.clone() }))
        };
        let mut pages = Self::default();
        follow(
            session,
            |event| matches!(event, Event::Allocate(_)),
            decode,
            |traced| {
                pages.add(&traced, tracepoints.page_size());
                Ok::<_, Error>(())
            },
        )?;
        Ok(pages)
    }

    fn add(&mut self, at: &Traced<'_, Event>, page_size: u64) {
        match at.what {
            Event::Allocate(request) => {
                let bytes = page_size << request.order;
                self.allocated.add(bytes);
                if [u64::MAX, u32::MAX.into(), 0].contains(&request.page) {
                    return self.failed.add(bytes);
                }
                let is_allocator = |place: &Place| {
                    at.timeline
                        .symbol(*place)
                        .is_some_and(|symbol| ALLOCATOR.iter().any(|part| symbol.name().contains(part)))
                };
                let caller = at.stack.iter().map(|frame| frame.place).find(|place| !is_allocator(place));
                let request = Request { caller, ..request.clone() };
                self.all.entry(request.clone()).or_default().add(bytes);
                self.live.insert(request.page, (request, bytes));
            }
            Event::Free { page, order } => {
                self.freed.add(page_size << order);
                if self.live.remove(page).is_none() {
                    self.only_freed.add(page_size << order);
                }
            }
        }
    }

    /// A row for each page, or for each caller; of every allocation, or of those that were not freed.
    pub fn rows(&self, by_caller: bool, only_live: bool) -> Vec<Row> {
        let mut rows = BTreeMap::<Request, Amount>::new();
        let live = self
            .live
            .values()
            .map(|(request, bytes)| (request, Amount { count: 1, bytes: *bytes }))
            .filter(|_| only_live);
        for (request, more) in
            live.chain(self.all.iter().map(|(request, amount)| (request, *amount)).filter(|_| !only_live))
        {
            let sum =
                rows.entry(Request { page: if by_caller { 0 } else { request.page }, ..request.clone() }).or_default();
            (sum.count, sum.bytes) = (sum.count + more.count, sum.bytes.saturating_add(more.bytes));
        }
        rows.into_iter().collect()
    }
}

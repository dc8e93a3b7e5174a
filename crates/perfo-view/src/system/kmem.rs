//! The text of `kmem stat`.

use perfo_analysis::system::kmem::page::{self, Amount, Pages};
use perfo_analysis::system::kmem::slab::{self, Slabs};
use perfo_timeline::{Place, Timeline};

use crate::text::{Append, printable};

const RULE: usize = 105;

/// How one table of allocations looks.
pub struct KmemTable<'a> {
    /// Its rows are callers, not addresses.
    pub by_caller: bool,
    /// The most rows to show.
    pub limit: Option<usize>,
    /// The means to name callers; none if they are shown as addresses.
    pub timeline: Option<&'a Timeline>,
}

fn push_rule(out: &mut Vec<u8>) -> &mut Vec<u8> {
    out.repeated(b'-', RULE).text("\n")
}

impl KmemTable<'_> {
    fn caller(&self, place: Place, with_offset: bool) -> String {
        match self.timeline.and_then(|timeline| timeline.symbol(place)) {
            Some(symbol) if with_offset => format!("{}+{:x}", symbol.name(), place.offset.wrapping_sub(symbol.start)),
            Some(symbol) => symbol.name().to_owned(),
            None => format!("{:#x}", place.offset),
        }
    }

    /// Appends a table of slab allocations.
    pub fn push_slabs(&self, out: &mut Vec<u8>, rows: &[slab::Row]) {
        push_rule(out).text(" ").left(if self.by_caller { "Callsite" } else { "Alloc Ptr" }, 35);
        push_rule(out.text("| Total_alloc/Per | Total_req/Per   | Hit      | Ping-pong | Frag\n"));
        let shown = &rows[..self.limit.unwrap_or(rows.len()).min(rows.len())];
        for row in shown {
            let name = if self.by_caller { self.caller(row.caller, true) } else { format!("{:#x}", row.pointer) };
            out.text(" ").left(&*printable(&name), 34).text(" |");
            for bytes in [row.allocated, row.requested] {
                out.decimal_right(bytes, 10).text("/").decimal_left(bytes / row.hits.max(1), 5).text(" |");
            }
            out.text(format!(" {:8} | {:9} | {:6.3}%\n", row.hits, row.freed_elsewhere, row.fragmentation()));
        }
        if shown.len() < rows.len() {
            out.text(" ...                                | ...             | ...             | ...      | ...       | ...\n");
        }
        push_rule(out);
    }

    /// Appends a table of page allocations: of those that were not freed if `is_live`.
    pub fn push_pages(&self, out: &mut Vec<u8>, rows: &[page::Row], pages: &Pages, is_live: bool) {
        let shown = &rows[..self.limit.unwrap_or(rows.len()).min(rows.len())];
        let width = shown.iter().map(|(request, _)| pages.flag_names(request).len()).fold(9, usize::max);
        let page_cell = |out: &mut Vec<u8>, text: String| {
            _ = out.text(if self.by_caller { String::new() } else { format!(" {text} |") })
        };
        page_cell(push_rule(out.text("\n")), format!("{:<16}", "PFN"));
        out.right(if is_live { "Live" } else { "Total" }, 6).text(" alloc (KB) | Hits      | Order | Mig.type | ");
        push_rule(out.left("GFP flags", width).text(" | Callsite\n"));
        for (request, amount) in shown {
            const TYPES: [&str; 6] = ["UNMOVABL", "MOVABLE", "RECLAIM", "RESERVED", "CMA/ISLT", "CMA/ISLT"];
            let kind = TYPES.get(request.migrate_type as usize).unwrap_or(&"UNKNOWN");
            page_cell(out, format!("{:16}", request.page));
            out.text(format!(" {:16} | {:9} | {:5} | {kind:>8} | ", amount.bytes / 1024, amount.count, request.order));
            let caller = request.caller.map_or_else(|| "[unknown]".to_owned(), |place| self.caller(place, false));
            out.left(&*printable(pages.flag_names(request)), width).text(" | ").name(caller).text("\n");
        }
        if shown.len() < rows.len() {
            page_cell(out, format!("{:<16}", "..."));
            out.text(" ...              | ...       | ...   | ...      | ").left("...", width).text(" | ...\n");
        }
        push_rule(out);
    }
}

/// Appends the sums of the slab allocator.
pub fn push_slab_summary(out: &mut Vec<u8>, slabs: &Slabs) {
    let Slabs { total, freed, on_other_node, .. } = slabs;
    out.text("\nSUMMARY (SLAB allocator)\n========================\n");
    out.text(format!("Total bytes requested: {}\nTotal bytes allocated: {}\n", total.requested, total.allocated));
    out.text(format!(
        "Total bytes freed:     {freed}\nNet total bytes allocated: {}\n",
        total.allocated.saturating_sub(*freed)
    ));
    out.text(format!(
        "Total bytes wasted on internal fragmentation: {}\n",
        total.allocated.saturating_sub(total.requested)
    ));
    out.text(format!(
        "Internal fragmentation: {:.6}%\nCross CPU allocations: {on_other_node}/{}\n",
        total.fragmentation(),
        total.hits
    ));
}

/// Appends the sums of the page allocator.
pub fn push_page_summary(out: &mut Vec<u8>, pages: &Pages) {
    let less = |all: Amount, some: Amount| Amount {
        count: all.count.saturating_sub(some.count),
        bytes: all.bytes.saturating_sub(some.bytes),
    };
    let both = less(pages.freed, pages.only_freed);
    out.text("\nSUMMARY (page allocator)\n========================\n");
    for (label, amount, end) in [
        ("allocation requests", pages.allocated, "\n"),
        ("free requests", pages.freed, "\n\n"),
        ("alloc+freed requests", both, "\n"),
        ("alloc-only requests", less(less(pages.allocated, pages.failed), both), "\n"),
        ("free-only requests", pages.only_freed, "\n\n"),
        ("allocation failures", pages.failed, "\n\n"),
    ] {
        out.text(format!("Total {label:<24}: {:16}   [ {:16} KB ]{end}", amount.count, amount.bytes / 1024));
    }
    out.text("Order     Unmovable   Reclaimable       Movable      Reserved  CMA/Isolated\n-----");
    out.text("  ------------".repeat(5)).text("\n");
    let mut counts = [[0; 5]; 32];
    for (request, amount) in &pages.kinds {
        // The kernel numbers movable pages before reclaimable ones.
        let column = [0, 2, 1, 3].get(request.migrate_type as usize).copied().unwrap_or(4);
        counts[request.order as usize % 32][column] += amount.count;
    }
    for (order, counts) in counts.iter().enumerate().filter(|(order, counts)| *order <= 10 || **counts != [0; 5]) {
        out.decimal_right(order, 5);
        counts.iter().for_each(|&count| _ = if count == 0 { out.right(".", 14) } else { out.decimal_right(count, 14) });
        out.text("\n");
    }
}

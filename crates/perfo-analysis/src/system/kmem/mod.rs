//! The kernel's two allocators.

pub mod page;
pub mod slab;

use std::collections::HashMap;

use page::Pages;
use perfo_stacks::SampleFilter;
use perfo_timeline::{Item, Session};
use slab::Slabs;

use super::{Error, Tracepoints, follow};

/// Which allocations count.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Those of the slab allocator.
    pub slabs: bool,
    /// Those of the page allocator.
    pub pages: bool,
    /// Pages are wanted one by one, and not only by caller.
    pub each_page: bool,
    /// Their times.
    pub filter: SampleFilter,
    /// The node of each processor.
    pub nodes: HashMap<i32, u32>,
}

enum Event {
    Slab(slab::Event),
    Page(page::Event),
}

/// Measures the allocators that `query` asks for, in one pass, since a pipe allows no second.
pub fn measure(session: &mut Session, query: &Query) -> Result<(Option<Slabs>, Option<Pages>), Error> {
    let tracepoints = Tracepoints::new(session.header())?;
    let of_slabs = query.slabs.then(|| slab::Decoder::new(&tracepoints)).transpose()?;
    let of_pages = query.pages.then(|| page::Decoder::new(&tracepoints)).transpose()?;
    let (mut slabs, mut pages) = (slab::Ledger::default(), Pages::new(tracepoints.page_size(), query.each_page));
    follow(
        session,
        |_| false,
        #[inline(always)]
        |item, cache| match item {
            Item::Sample(view) if query.filter.admits_time_and_cpu(&view.sample.id) => {
                if let Some(decoder) = &of_slabs
                    && let Some(event) = decoder.decode(view)
                {
                    return Some(Event::Slab(event));
                }
                of_pages.as_ref()?.decode(view, cache).map(Event::Page)
            }
            _ => None,
        },
        |at| {
            match at.what {
                Event::Slab(event) => slabs.add(event, at, &query.nodes),
                Event::Page(event) => pages.add(event),
            }
            Ok::<_, Error>(())
        },
    )?;
    Ok((query.slabs.then(|| slabs.finish()), query.pages.then_some(pages)))
}

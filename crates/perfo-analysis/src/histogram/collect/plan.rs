//! What follows from a query, for all threads of a fold.

use perfo_data::Header;
use perfo_stacks::{Detail, Lookups, Source as Lines, Unnamed};
use perfo_tracepoint::{Printer, TracingData};

use crate::histogram::columns::keys::{Facet, Source};
use crate::histogram::dictionary::Dictionary;
use crate::histogram::{CallKey, Query, Value};

pub(super) struct Plan {
    pub(super) query: Query,
    pub(super) dictionary: Dictionary,
    /// The facet of each key that is about code.
    pub(super) code_facets: Vec<Facet>,
    /// The sources of the other keys.
    pub(super) sample_sources: Vec<Source>,
    pub(super) needs_stacks: bool,
    /// For each event that is a tracepoint, if a key shows its text.
    pub(super) printers: Vec<Option<Printer>>,
    pub(super) sockets: Vec<Option<u32>>,
    pub(super) no_parent: Value,
}

impl Plan {
    pub(super) fn new(query: Query, header: &Header) -> Self {
        let keys = query.columns.keys.iter();
        let sample_sources: Vec<_> =
            keys.clone().filter(|key| key.code_facet().is_none()).map(|key| key.source.clone()).collect();
        let shows_trace = sample_sources.iter().any(|source| matches!(source, Source::Trace | Source::Field { .. }));
        let places = header.features.cpu_topology.iter().flat_map(|all| &all.places);
        let dictionary = Dictionary::default();
        Self {
            code_facets: keys.filter_map(|key| key.code_facet()).collect(),
            needs_stacks: query.children
                || query.call_graph.is_some()
                || query.parent.is_some()
                || query.ignore_callees.is_some(),
            printers: if shows_trace { printers(header) } else { Vec::new() },
            sockets: places.map(|place| place.socket.try_into().ok()).collect(),
            no_parent: dictionary.text(b"[other]"),
            sample_sources,
            dictionary,
            query,
        }
    }

    pub(super) fn lookups(&self) -> Lookups {
        let stacks = if self.needs_stacks { self.stack_detail() } else { Detail::default() };
        Lookups { leaves: self.detail(&self.code_facets), stacks }
    }

    /// What keys with these facets need of an address.
    pub(super) fn detail(&self, facets: &[Facet]) -> Detail {
        let symbol = facets.iter().any(|facet| !matches!(facet, Facet::Module | Facet::ModuleSize));
        let source = match facets.contains(&Facet::SourceLine) {
            _ if facets.contains(&Facet::SourceFile) => Lines::Callers,
            true if self.query.own_source.is_some() => Lines::Callers,
            true => Lines::Lines,
            false => Lines::None,
        };
        Detail {
            symbol,
            bounds: self.query.function_bounds,
            offset: facets.contains(&Facet::SymbolOffset),
            inlined: false,
            source,
            unnamed: if symbol { Unnamed::ByOffset } else { Unnamed::ByModule },
            short_names: self.query.short_names,
        }
    }

    /// What the query needs of the frames of stacks.
    pub(super) fn stack_detail(&self) -> Detail {
        let keys = self.detail(if self.query.children { &self.code_facets } else { &[] });
        let is_by_line = self.query.call_graph.is_some_and(|graph| graph.key != CallKey::Function);
        let source = if is_by_line || keys.source != Lines::None { Lines::Callers } else { Lines::None };
        // Frames without a symbol are shown by their address, which differs from process to process.
        Detail { symbol: true, inlined: self.query.inline, source, unnamed: Unnamed::ByAddress, ..keys }
    }
}

fn printers(header: &Header) -> Vec<Option<Printer>> {
    let Ok(Some(formats)) = TracingData::of(header) else { return Vec::new() };
    header.events.iter().map(|event| formats.format_of(&event.attr).map(|format| formats.printer(format))).collect()
}

//! The work that is done for each sample.

mod branch_history;
mod carry;
pub(super) mod cells;
mod code;
pub(super) mod glossary;
mod observation;
mod worker;

pub use branch_history::BranchNote;
pub(super) use observation::Observation;
use perfo_data::Header;
use perfo_timeline::{Error, Item, Session, Stitcher, Timeline};
use perfo_tracepoint::{Printer, TracingData};
use worker::Worker;

use super::columns::keys::{Facet, Source};
use super::profile::Dictionary;
use super::{Profile, Query, Value};

/// What all threads of a fold have in common.
pub(super) struct Shared {
    query: Query,
    dictionary: Dictionary,
    /// The facet of each key that is about code.
    code_facets: Vec<Facet>,
    /// The sources of the other keys.
    sample_sources: Vec<Source>,
    needs_symbols: bool,
    keys_need_source: bool,
    /// Some key tells apart the addresses within a function.
    keys_need_offsets: bool,
    needs_stacks: bool,
    /// For each event that is a tracepoint, if a key shows its text.
    printers: Vec<Option<Printer>>,
    sockets: Vec<Option<u32>>,
    processors: u64,
    no_parent: Value,
}

/// Gathers a [`Profile`], batch by batch.
pub struct Collector {
    shared: Shared,
    workers: Vec<Worker>,
}

impl Collector {
    /// Prepares to answer `query` about `session`.
    pub fn new(query: Query, session: &Session) -> Self {
        let header = session.header();
        let keys = &query.columns.keys;
        let code_facets: Vec<_> = keys.iter().filter_map(|key| key.code_facet()).collect();
        let sample_sources: Vec<_> =
            keys.iter().filter(|key| key.code_facet().is_none()).map(|key| key.source.clone()).collect();
        let shows_trace = sample_sources.iter().any(|source| matches!(source, Source::Trace | Source::Field { .. }));
        let dictionary = Dictionary::default();
        let shared = Shared {
            needs_symbols: query.hide_unresolved
                || query.symbol_text.is_some()
                || code_facets.iter().any(|facet| !matches!(facet, Facet::Module | Facet::ModuleSize)),
            keys_need_source: code_facets.iter().any(|facet| matches!(facet, Facet::SourceLine | Facet::SourceFile)),
            keys_need_offsets: code_facets
                .iter()
                .any(|facet| matches!(facet, Facet::SourceLine | Facet::SourceFile | Facet::SymbolOffset)),
            needs_stacks: query.children
                || query.call_graph.is_some()
                || query.parent.is_some()
                || query.ignore_callees.is_some(),
            printers: if shows_trace { printers(header) } else { Vec::new() },
            sockets: header
                .features
                .cpu_topology
                .iter()
                .flat_map(|all| &all.places)
                .map(|place| place.socket.try_into().ok())
                .collect(),
            processors: header.features.cpu_counts.as_ref().map_or(u64::MAX, |counts| counts.available.into()),
            no_parent: dictionary.text(b"[other]"),
            code_facets,
            sample_sources,
            dictionary,
            query,
        };
        let workers = (0..session.threads()).map(|_| Worker::new(&shared.query, header.events.len())).collect();
        Self { shared, workers }
    }

    /// Adds those samples of the session's current batch that `switching` admits.
    pub fn add_batch(&mut self, session: &mut Session, switching: &super::Switching) -> Result<(), Error> {
        session.fold_batch(&mut self.workers, |worker, sample| {
            if switching.admits(sample) {
                worker.add(sample, &self.shared);
            }
        })
    }

    /// Adds every sample, and gives the result.
    pub fn collect(mut self, session: &mut Session) -> Result<Profile, Error> {
        let (shared, switch) = (&self.shared, self.shared.query.switch);
        let needs_order = shared.query.stitch || switch.on.or(switch.off).is_some();
        match self.workers.first_mut().filter(|_| needs_order) {
            Some(worker) => {
                worker.stitcher = Stitcher::new(session.header()).filter(|_| shared.query.stitch);
                let mut is_on = switch.on.is_none();
                session.for_each(|item| {
                    if let Item::Sample(sample) = item
                        && switch.admits(sample.event, &mut is_on)
                    {
                        worker.add(sample, shared);
                    }
                    Ok::<_, Error>(())
                })?;
            }
            None => session.fold(&mut self.workers, |worker, sample| worker.add(sample, shared))?,
        }
        Ok(self.finish(session.timeline()))
    }

    /// The profile of the samples so far. Threads are named now, when all their names are known.
    pub fn finish(self, timeline: &Timeline) -> Profile {
        let parts = self.workers.into_iter().map(Worker::finish).collect();
        Profile::new(self.shared.query, self.shared.dictionary, parts, timeline)
    }
}

fn printers(header: &Header) -> Vec<Option<Printer>> {
    let Ok(Some(formats)) = TracingData::of(header) else { return Vec::new() };
    header.events.iter().map(|event| formats.format_of(&event.attr).map(|format| formats.printer(format))).collect()
}

//! The work that is done for each sample.

mod branch_history;
mod carry;
mod code;
mod plan;
mod worker;

pub use branch_history::BranchNote;
use perfo_stacks::Pass;
use perfo_timeline::{Error, Session, Timeline};
use plan::Plan;
use worker::Worker;

use super::{Histogram, Query};

/// Gathers a [`Histogram`], batch by batch.
pub struct Collector {
    plan: Plan,
    workers: Vec<Worker>,
}

impl Collector {
    /// Prepares to answer `query` about `session`.
    pub fn new(query: Query, session: &Session) -> Self {
        let plan = Plan::new(query, session.header());
        let workers = (0..session.threads()).map(|_| Worker::new(&plan, session.header().events.len())).collect();
        Self { plan, workers }
    }

    /// Adds the samples of the session's current batch. `pass` is of the query's pipeline.
    pub fn add_batch(&mut self, session: &mut Session, pass: &mut Pass) -> Result<(), Error> {
        pass.fold_batch(session, &mut self.workers, |worker, view, choice, stacks| {
            worker.add(view, choice, stacks, &self.plan);
        })
    }

    /// Adds every sample, and gives the result.
    pub fn collect(mut self, session: &mut Session) -> Result<Histogram, Error> {
        let mut pass = Pass::new(&self.plan.query.pipeline, session).expecting(self.plan.lookups());
        session.each_batch(|session| self.add_batch(session, &mut pass))?;
        Ok(self.finish(session.timeline()))
    }

    /// The histogram of the samples so far. Threads are named now, when all their names are known.
    pub fn finish(self, timeline: &Timeline) -> Histogram {
        let parts = self.workers.into_iter().map(Worker::finish).collect();
        Histogram::new(self.plan.query, self.plan.dictionary, parts, timeline)
    }
}

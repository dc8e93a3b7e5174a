//! Measuring: what to watch ([`Target`]), the events opened on it ([`EventSet`]), and when to start and stop
//! ([`Supervisor`]).
//!
//! A [`Recorder`] puts these together for sampling. It plans the events (`sampling`), gets their records out of the
//! kernel (`drain`), unwinds stacks, reads runtimes and keeps binaries (`process`), and says what was there before (`describe`). Its
//! rounds go to files through an [`Output`], or to a live session.

mod count;
mod describe;
mod drain;
mod error;
mod inject;
mod notice;
mod open;
mod output;
mod process;
mod recorder;
mod sampling;
mod schedstat;
mod supervise;
mod target;

pub use count::{CountLog, Counted, Counting, FreezeOnSmi, Progress, Schedule, Totals};
pub use describe::{Synthesis, describe_machine};
pub use drain::{Lane, parse_lanes};
pub use error::Error;
pub use inject::{BuildIds, Injection, JitImages};
pub use notice::Notice;
pub use open::{Counter, EventSet, OnUnsupported, OpenEvent, Refusal, Request, Start};
pub use output::{Output, Rotation, Staged, Written, copy_running_kernel};
pub use process::Keeping;
pub use recorder::{Live, Recorder, Settings, Step, Summary};
pub use sampling::{CallGraph, FieldFilter, Rate, Sampling, SelectedEvent, Waiting, parse_branch_filter};
pub use schedstat::record_scheduler_counters;
pub use supervise::{BadDelay, Control, Delay, Ending, EventListing, Order, Outcome, Supervisor, Wake};
pub use target::Target;

/// Does `work` on each of `items` at once, and gives the results in order. A single item needs no thread.
fn in_parallel<T: Send, R: Send>(mut items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let (last, work) = (items.pop(), &work);
    std::thread::scope(|scope| {
        let others: Vec<_> = items.into_iter().map(|item| scope.spawn(move || work(item))).collect();
        let last = last.map(work);
        let joined =
            others.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.chain(last).collect()
    })
}

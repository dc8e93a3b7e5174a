//! The targets, by the crate whose parser they reach.

mod code;
mod config;
mod events;
mod names;
mod recording;
mod schedstat;
mod tracepoint;

pub use code::{ELF, JITDUMP, UNWIND_RULES};
pub use config::CONFIG;
pub use events::{EVENTS, METRICS};
pub use names::{DEMANGLER, KALLSYMS, PERF_MAP, PROBE_SPEC};
pub use recording::RECORDING;
pub use schedstat::SCHEDSTAT;
pub use tracepoint::PRINT_FMT;

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

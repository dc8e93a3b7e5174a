//! What a recording holds, spelled out: its header, its events, its records and its tasks.

mod attr;
mod bpf;
mod dump;
mod events;
mod header;
mod inventory;
mod side_band;

pub use attr::attr_table;
pub use dump::Dump;
pub use events::{EventDetail, event_groups, event_list};
pub(crate) use header::local_time;
pub use header::{calendar_time, header};
pub use inventory::{record_counts, task_tree, thread_counts};
pub(crate) use side_band::side_band;

//! Events by name: the `-e` grammar, PMUs, vendor tables and metrics.
//!
//! [`Catalog::parse`] turns an event list into [`Group`]s of [`EventSpec`]s, ready to be opened.

mod catalog;
mod encode;
mod error;
mod event;
mod facts;
mod generic;
mod group;
mod io_ports;
mod listing;
mod memory;
mod metric;
mod modifiers;
mod pmu;
mod resolve;
mod syntax;
mod tables;
mod terms;
mod topdown;
mod wildcard;

pub use catalog::Catalog;
pub use error::Error;
pub use event::{EventSpec, Group, Measure, PmuClass};
pub use generic::Tool;
pub use io_ports::{Port, PortError};
pub use listing::{Category, Listed, tracepoints};
pub use memory::{MemoryError, MemoryEvent};
pub use metric::{DURATION, Formula, Input, MetricError, Plan, PlanOptions, PlannedMetric};
pub use modifiers::Modifiers;
pub use pmu::Pmu;
pub use tables::{Metric, TableError};
pub use terms::Terms;
pub use wildcard::{glob_matches, has_wildcard};

//! Events by name: the `-e` grammar, PMUs, vendor tables and metrics.
//!
//! [`Catalog::parse`] turns an event list into [`Group`]s of [`EventSpec`]s, ready to be opened.

mod catalog;
mod encode;
mod error;
mod event;
mod generic;
mod group;
mod modifiers;
mod pmu;
mod resolve;
mod syntax;
mod terms;
mod wildcard;

pub use catalog::Catalog;
pub use error::Error;
pub use event::{EventSpec, Group, Measure, PmuClass};
pub use generic::Tool;
pub use modifiers::Modifiers;
pub use pmu::Pmu;
pub use terms::Terms;
pub use wildcard::{glob_matches, has_wildcard};

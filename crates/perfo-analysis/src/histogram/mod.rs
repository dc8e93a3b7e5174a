//! Histograms: samples grouped by sort keys, with sums and call trees.
//!
//! A [`Collector`] folds samples into *cells*: one for each distinct combination of key values and stack. That is
//! the only work per sample. A [`Profile`] holds the cells, and each [`Table`] is drawn from them, so a browser can
//! regroup and filter without reading the recording again.

mod classes;
mod collect;
mod columns;
mod intern;
mod labels;
mod number;
mod profile;
mod query;
mod short_name;
mod switching;
mod table;
mod value;

pub use collect::{BranchNote, Collector};
pub use columns::{Column, ColumnError, Columns, Defaults, Figure, Key, Metric};
pub use profile::{Call, CallId, Profile, Totals};
pub use query::{CallGraph, CallKey, Mode, Order, OwnSource, Query};
pub use short_name::short_name;
pub use switching::Switching;
pub use table::{Arrangement, Path, Row, Table};
pub use value::{Function, FunctionId, Label, LabelText, Value};

//! Histograms: samples grouped by sort keys, with sums and call trees.
//!
//! A [`Collector`] folds samples into *cells*: one for each distinct combination of key values and stack. That is
//! the only work per sample. A [`Histogram`] holds the cells, and each [`Table`] is drawn from them, so a browser can
//! regroup and filter without reading the recording again.

mod cells;
mod classes;
mod collect;
mod columns;
mod dictionary;
mod gathered;
mod glossary;
mod groups;
mod labels;
mod number;
mod observation;
mod query;
mod table;
mod value;

pub use collect::{BranchNote, Collector};
pub use columns::{Column, ColumnError, Columns, Defaults, Figure, Key, Metric};
pub use gathered::{Call, CallId, Histogram, Totals};
pub use observation::Mode;
pub use query::{CallGraph, CallKey, Order, OwnSource, Query};
pub use table::{Arrangement, Path, Row, Table};
pub use value::{Function, FunctionId, Label, LabelText, Value};

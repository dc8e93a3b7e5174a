//! Tasks and maps over time, and the ways to consume a recording.
//!
//! Only side-band records are put in order, into a [`Timeline`] that answers for any moment. Samples
//! then need no order, and a [`Session`] shares them among threads: [`Session::fold`] for results that
//! are merged, [`Session::stream`] for those that follow time.

mod filter;
mod model;
mod sample;
mod session;

pub use filter::{FilterError, PlaceFilter, SampleFilter, Switch, TimeRanges};
pub use model::{Mapping, Maps, Module, ModuleId, ModuleKind, Moment, NameId, Place, Task, Thread, Timeline};
pub use sample::{
    Frame, Item, Memo, RecordView, SampleView, Scope, Selection, Shortfall, StackUnwinder, Stitcher, Unwound,
};
pub use session::{Error, Needs, Options, Progress, Session, Slice, Summary};

//! Tasks and maps over time, and the ways to consume a recording.
//!
//! Only side-band records are put in order, into a [`Timeline`] that answers for any moment. Samples
//! then need no order, and a [`Session`] shares them among threads: [`Session::fold`] for results that
//! are merged, [`Session::stream`] for those that follow time.

mod model;
mod reservoir;
mod session;
mod view;

pub use model::{
    FrameKind, Mapping, Maps, Module, ModuleId, ModuleKind, Moment, NameId, Place, Task, Thread, Timeline,
};
pub use reservoir::Reservoir;
pub use session::{Error, Needs, Options, Progress, Session, Slice, Summary};
pub use view::{Frame, Item, RecordView, SampleView};

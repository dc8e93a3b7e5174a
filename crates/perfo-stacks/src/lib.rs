//! The one path from a sample to a chosen, named stack.
//!
//! A [`Pipeline`] takes the samples of a session through a [`SampleFilter`], and lends its consumer a [`StackBuilder`].
//! A [`Symbolizer`] says which functions a frame stands for, and keeps what the consumer made of them. Where perf's
//! commands differ, there is an option.
//!
//! This prints each stack of a recording, from its root on:
//!
//! ```
//! use perfo_stacks::{Choice, Descriptions, Detail, Pipeline, Step};
//! use perfo_timeline::{Options, Session};
//! # use perfo_data::{SampleType, write::Builder};
//! # let file = tempfile::NamedTempFile::new()?;
//! # let (path, map) = (file.path(), format!("/tmp/perf-{}.map", std::process::id()));
//! # std::fs::write(&map, "1000 100 main\n1100 100 solve\n")?;
//! # let mut recording = Builder::new(SampleType::CALLCHAIN);
//! # recording.task(std::process::id() as i32, 1).mmap(0x1000..0x2000, 0, "//anon").sample(&[0x1104, 0x1004]).save(path)?;
//!
//! let mut session = Session::open(perfo_data::Reader::open(path)?, Options::default());
//! let mut names = Descriptions::<Vec<String>>::new(Detail { inlined: true, ..Detail::SYMBOL });
//! let mut lines = Vec::new();
//! Pipeline::default().for_each(&mut session, |step| {
//!     let Step::Sample(sample, Choice::Kept, stacks) = step else { return Ok(()) };
//!     let mut functions = Vec::new();
//!     for frame in stacks.of(sample) {
//!         functions.extend_from_slice(names.of(frame, sample.timeline, |code| {
//!             code.calls().map(|call| call.name().unwrap_or("[unknown]").to_owned()).collect()
//!         }));
//!     }
//!     functions.reverse();
//!     lines.push(functions.join(";"));
//!     Ok::<_, perfo_timeline::Error>(())
//! })?;
//! session.verdict().whole()?;
//! println!("{}", lines.join("\n"));
//! # std::fs::remove_file(map)?;
//! # assert_eq!(lines, ["main;solve"]);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod build;
mod interner;
mod pipeline;
mod preload;
mod select;
mod shortfall;
mod symbolize;

pub use build::{Guide, Leaf, StackBuilder, StackOptions, StackUnwinder, Unwound, can_stitch, is_unwound};
pub use interner::{Interner, RecentIds};
pub use pipeline::{Part, Pass, Pipeline, Sink, Step};
pub use preload::Lookups;
pub use select::{Choice, FilterError, SampleFilter, Switch, TimeRanges};
pub use shortfall::{Shortfall, cut_stacks, shortfalls, vmlinux_problem};
pub use symbolize::{
    Call, Code, Descriptions, Detail, Instructions, Source, SourceLine, SourceLines, Symbolizer, Unnamed, short_name,
};

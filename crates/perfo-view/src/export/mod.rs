//! Recordings in the formats of other programs.
//!
//! pprof and the Firefox Profiler get a folded profile. JSON, CTF and Parquet stream from the recording.

mod ctf;
mod firefox;
mod json;
mod parquet;
mod pprof;

use std::io;

pub use ctf::Ctf;
pub use firefox::write_firefox;
pub use json::Json;

use perfo_data::Header;
use perfo_stacks::Sink;
use perfo_tracepoint::{Format, TracingData};
pub use pprof::write_pprof;

pub use self::parquet::Parquet;

/// Why an export stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording cannot be read.
    #[error(transparent)]
    Session(#[from] perfo_timeline::Error),
    /// Nor can its tracepoint formats.
    #[error(transparent)]
    Tracepoints(#[from] perfo_tracepoint::Error),
    /// The output cannot be written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Likewise, for Parquet.
    #[error(transparent)]
    Parquet(#[from] ::parquet::errors::ParquetError),
    /// Times of day were asked of a recording that is not tied to the wall clock.
    #[error("the recording does not tie its clock to the time of day; record with -k CLOCK_MONOTONIC")]
    NoWallClock,
}

/// An export that is written as its recording is read.
pub trait Export: Sink<Error = Error> {
    /// Writes the end, and returns the number of samples.
    fn finish(self) -> Result<u64, Error>;
}

/// What to add to the time of a sample to get nanoseconds since 1970, if the recording says.
fn wall_clock_offset(header: &Header) -> Option<i64> {
    header.features.clock_reference.as_ref().map(|pair| pair.wall_clock.wrapping_sub(pair.clock).cast_signed())
}

/// The format of each event that is a tracepoint.
fn tracepoint_formats(header: &Header) -> Result<Vec<Option<Format>>, Error> {
    let formats = TracingData::of(header)?;
    Ok(header.events.iter().map(|event| formats.as_ref()?.format_of(&event.attr).cloned()).collect())
}

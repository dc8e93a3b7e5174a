//! Writes recordings that can be read at any moment, and the records that go in them.

mod builder;
mod catalog;
mod deflate;
mod encode;
mod file;
mod sample;
mod stream;

use std::fs::File;
use std::io::{self, Write};

pub use builder::Builder;
use deflate::Deflater;
pub use encode::{Encoder, push_record, set_build_id, set_generation};
use file::DataFile;
pub use sample::{
    CodeField, NewSample, code_fields, drop_user_frames, replace_stack_with_callers, set_period, trim_stack,
};

use crate::{Event, Features};

/// Records are held back until there are this many bytes, or until a flush.
const BATCH: usize = 256 << 10;

enum Sink {
    File(DataFile),
    Stream(Box<dyn Write + Send>),
}

/// Writes one file or stream, in this machine's byte order.
pub struct Writer {
    sink: Sink,
    pending: Vec<u8>,
    deflater: Option<Deflater>,
    written: u64,
}

impl Writer {
    /// The most that one compressed record expands to, which the `COMPRESSED` feature must state or exceed.
    pub const INFLATED_RECORD_LIMIT: u32 = 516 << 10;

    /// Starts a perf.data file. `features` are what a reader gets if it is never finished.
    pub fn file(file: File, events: &[Event], features: &Features) -> io::Result<Self> {
        let file = DataFile::start(file, events, &stream::description(events, features))?;
        Ok(Self { written: file.end(), sink: Sink::File(file), pending: Vec::new(), deflater: None })
    }

    /// Starts the format that needs no seeking, in which the description comes first.
    pub fn pipe(output: impl Write + Send + 'static, events: &[Event], features: &Features) -> io::Result<Self> {
        let mut writer = Self::bare(output);
        writer.pending = stream::start(events, features)?;
        writer.flush()?;
        Ok(writer)
    }

    /// Writes nothing but records, as the numbered files of a directory hold them.
    pub fn bare(output: impl Write + Send + 'static) -> Self {
        Self { sink: Sink::Stream(Box::new(output)), pending: Vec::new(), deflater: None, written: 0 }
    }

    /// Compresses the records that follow with zstd.
    pub fn compress(&mut self, level: i32) -> io::Result<()> {
        self.flush()?;
        self.deflater = Some(Deflater::new(level)?);
        Ok(())
    }

    /// Adds whole records.
    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        if self.pending.len() + records.len() < BATCH {
            self.pending.extend_from_slice(records);
            return Ok(());
        }
        self.flush()?;
        self.emit(records)
    }

    /// Makes all records so far visible to readers.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        let result = self.emit(&pending);
        pending.clear();
        self.pending = pending;
        result
    }

    /// The bytes written or, uncompressed, still held back.
    pub fn size(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    /// The bytes that have gone into the compressor, and those that have come out.
    pub fn compression(&self) -> (u64, u64) {
        self.deflater.as_ref().map_or((0, 0), Deflater::totals)
    }

    /// Ends the recording, and gives its size. A file gets `features`; a stream has had its own at the start.
    pub fn finish(mut self, features: &Features) -> io::Result<u64> {
        self.flush()?;
        match self.sink {
            Sink::File(file) => file.finish(features),
            Sink::Stream(_) => Ok(self.written),
        }
    }

    fn emit(&mut self, records: &[u8]) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let bytes = match &mut self.deflater {
            Some(deflater) => deflater.pack(records)?,
            None => records,
        };
        match &mut self.sink {
            Sink::File(file) => file.append(bytes)?,
            Sink::Stream(output) => output.write_all(bytes).and_then(|()| output.flush())?,
        }
        self.written += bytes.len() as u64;
        Ok(())
    }
}

/// The one attribute size that a file gives all its events.
pub(crate) fn attr_size(events: &[Event]) -> u32 {
    events.iter().map(|event| event.attr.smallest_size()).max().unwrap_or(0)
}

pub(crate) fn words(values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    values.into_iter().flat_map(u64::to_ne_bytes).collect()
}

#[cfg(test)]
mod tests;

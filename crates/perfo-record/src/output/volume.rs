//! One recording on its way out: a stream, a file, or a directory of files.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use perfo_data::features::Compression;
use perfo_data::write::{Writer, push_record};
use perfo_data::{Features, Header, RecordKind};

use super::place::Staged;
use super::{Output, kcore};

const ZSTD: u32 = 1;

pub(super) struct Volume {
    staged: Option<Staged>,
    main: Writer,
    /// In a directory, a file for each lane.
    parts: Vec<Writer>,
    features: Features,
    /// The size before any record.
    preamble: u64,
    is_stream: bool,
    /// The part of its size that describes the rest.
    pub(super) description_size: u64,
    has_rounds: bool,
}

impl Volume {
    /// Creates it under a temporary name, and writes its header.
    pub(super) fn create(output: &Output, header: &Header, has_rounds: bool) -> io::Result<Self> {
        let mut features = header.features.clone();
        features.command_line = output.command_line.clone();
        features.version = Some(output.version.clone());
        features.compression = output.compression.map(|level| Compression {
            version: 0,
            kind: ZSTD,
            level: level.cast_unsigned(),
            ratio: 0,
            ring_size: Writer::INFLATED_RECORD_LIMIT,
        });
        features.directory_version = (output.parts > 0).then_some(1);
        let is_directory = output.parts > 0 || output.kcore;
        let (staged, file) = match &output.path {
            None if is_directory => return Err(io::Error::other("--threads and --kcore write a directory")),
            None => (None, File::from(io::stdout().as_fd().try_clone_to_owned()?)),
            Some(path) => {
                let (staged, file) = if is_directory { Staged::directory(path)? } else { Staged::file(path)? };
                (Some(staged), file)
            }
        };
        let main = match &staged {
            Some(staged) if !staged.is_stream => Writer::file(file, &header.events, &features)?,
            _ => Writer::pipe(file, &header.events, &features)?,
        };
        let mut parts = Vec::new();
        if let Some(staged) = &staged {
            for number in 0..output.parts {
                parts.push(Writer::bare(staged.create(&format!("data.{number}"))?));
            }
            if output.kcore {
                kcore::copy_running_kernel(|name| staged.create(&format!("kcore_dir/{name}")))?;
            }
        }
        let is_stream = staged.as_ref().is_none_or(|staged| staged.is_stream);
        Ok(Self { is_stream, staged, preamble: main.size(), description_size: 0, main, parts, features, has_rounds })
    }

    /// Adds records that describe the rest. Those that come first stay uncompressed, as perf's own do.
    pub(super) fn describe(&mut self, records: &[u8]) -> io::Result<()> {
        self.main.write(records)?;
        self.main.flush()?;
        self.description_size = self.size();
        Ok(())
    }

    /// Compresses the rounds that follow.
    pub(super) fn compress(&mut self, level: i32) -> io::Result<()> {
        match &mut self.parts[..] {
            [] => self.main.compress(level),
            parts => parts.iter_mut().try_for_each(|part| part.compress(level)),
        }
    }

    /// Takes its name, and moves aside the recording that had it.
    pub(super) fn commit(&mut self) -> io::Result<()> {
        self.staged.take().map_or(Ok(()), Staged::commit)
    }

    pub(super) fn write_round(&mut self, round: &[&[u8]]) -> io::Result<()> {
        if !self.parts.is_empty() {
            let busy = self.parts.iter_mut().zip(round).filter(|(_, records)| !records.is_empty()).collect();
            return crate::in_parallel(busy, |(part, records): (&mut Writer, _)| part.write(records))
                .into_iter()
                .collect();
        }
        round.iter().try_for_each(|records| self.main.write(records))?;
        if self.has_rounds && round.iter().any(|records| !records.is_empty()) {
            let mut marker = Vec::new();
            push_record(&mut marker, RecordKind::FINISHED_ROUND, 0, &[]);
            self.main.write(&marker)?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.parts.iter_mut().chain([&mut self.main]).try_for_each(Writer::flush)
    }

    /// A stream has its features at the start, and can be given no more.
    pub(super) fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// The bytes of its records.
    pub(super) fn size(&self) -> u64 {
        self.parts.iter().chain([&self.main]).map(Writer::size).sum::<u64>() - self.preamble
    }

    /// Ends it, with what `complete` adds to its features. Gives the size of its records, and that before compression.
    pub(super) fn finish(mut self, complete: impl FnOnce(&mut Features)) -> io::Result<(u64, u64)> {
        self.flush()?;
        let totals = self.parts.iter().chain([&self.main]).map(Writer::compression);
        let (before, after) = totals.fold((0, 0), |sum, (before, after)| (sum.0 + before, sum.1 + after));
        if let Some(compression) = &mut self.features.compression {
            compression.ratio = (before + after / 2).checked_div(after).unwrap_or(0) as u32;
        }
        complete(&mut self.features);
        let size = self.size();
        self.main.finish(&self.features)?;
        Ok((size, size + before - after))
    }
}

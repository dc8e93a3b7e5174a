//! One recording on its way out: a stream, a file, or a directory of files.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use perfo_data::features::Compression;
use perfo_data::write::{Writer, push_record};
use perfo_data::{Endian, Features, Header, RecordKind, Records};

use super::place::Staged;
use super::{Output, Rotation, kcore};

const ZSTD: u32 = 1;
/// The file is never further behind than this, and a few rounds.
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Volume {
    staged: Option<Staged>,
    main: Writer,
    /// The same file, if it is one that takes room on a disk.
    on_disk: Option<File>,
    /// In a directory, a file for each lane.
    parts: Vec<Writer>,
    features: Features,
    /// The size before any record.
    preamble: u64,
    is_stream: bool,
    /// The part of its size that describes the rest.
    description_size: u64,
    has_rounds: bool,
    created: Instant,
    /// When it was last flushed, and its size then.
    flushed: (Instant, u64),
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
        let on_disk = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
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
        let (preamble, created) = (main.size(), Instant::now());
        Ok(Self {
            staged,
            main,
            on_disk,
            parts,
            features,
            preamble,
            is_stream,
            description_size: 0,
            has_rounds,
            created,
            flushed: (created, 0),
        })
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

    /// Writes as much of `round` as there is `room` for, and says whether there is any left.
    pub(super) fn write_round(&mut self, round: &[Vec<u8>], room: Option<u64>) -> io::Result<bool> {
        let mut round: Vec<&[u8]> = round.iter().map(Vec::as_slice).collect();
        let is_full = match room {
            // What records will take once they are compressed is not known.
            Some(room) if self.features.compression.is_some() => room == 0,
            Some(room) => cut_to(&mut round, room),
            None => false,
        };
        self.write_parts(&round).map(|()| !is_full)
    }

    fn write_parts(&mut self, round: &[&[u8]]) -> io::Result<()> {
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
        self.parts.iter_mut().chain([&mut self.main]).try_for_each(Writer::flush)?;
        self.flushed = (Instant::now(), self.size());
        Ok(())
    }

    /// Whether it is time to flush, with at least `least` new bytes.
    pub(super) fn is_due_for_flush(&self, least: u64) -> bool {
        let (time, size) = self.flushed;
        time.elapsed() >= FLUSH_INTERVAL && self.size() >= size.saturating_add(least)
    }

    /// Whether it must end, since with the `earlier` bytes of the recording it has taken half of the last of its disk.
    pub(super) fn crowds_disk(&self, earlier: u64) -> bool {
        self.on_disk.as_ref().is_some_and(|file| perfo_files::is_crowded_by(file, earlier + self.size()))
    }

    /// Whether it is time to go on in a new one.
    pub(super) fn is_ripe(&self, rotation: Rotation) -> bool {
        match rotation {
            Rotation::Size(bytes) => self.size().saturating_sub(self.description_size) >= bytes,
            Rotation::Age(age) => self.created.elapsed() >= age,
            Rotation::OnSignal => false,
        }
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

/// Shortens `round` to the whole records that fit in `room`, and says whether any did not.
fn cut_to(round: &mut [&[u8]], mut room: u64) -> bool {
    let mut was_cut = false;
    for part in round {
        let mut records = Records::new(&part[..part.len().min(room as usize)], Endian::NATIVE);
        let length: usize = records.by_ref().map(|record| record.as_bytes().len()).sum();
        was_cut |= length < part.len();
        room -= length as u64;
        *part = &part[..length];
    }
    was_cut
}

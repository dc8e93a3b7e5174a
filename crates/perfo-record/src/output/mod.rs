//! Runs a recorder into files.

mod kcore;
mod place;
mod volume;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use kcore::copy_running_kernel;
use perfo_data::features::SampleTimes;

use perfo_kernel::clock;
pub use place::Staged;
use volume::Volume;

use crate::error::During;
use crate::{Error, Notice, Recorder, Step, Summary};

/// When to go on in a new file, besides at every snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotation {
    /// At no other time.
    OnSignal,
    /// When it holds this many bytes.
    Size(u64),
    /// When it is this old.
    Age(Duration),
}

/// Where a recording goes.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// None for standard output.
    pub path: Option<PathBuf>,
    /// The command line to store.
    pub command_line: Vec<String>,
    /// The recorder's version, to store.
    pub version: String,
    /// The level of zstd.
    pub compression: Option<i32>,
    /// Makes it a directory with a file for each of this many lanes.
    pub parts: usize,
    /// Makes it a directory with a copy of the kernel's code.
    pub kcore: bool,
    /// Leaves out the table of build-ids.
    pub without_build_ids: bool,
    /// Stops when the records take this many bytes.
    pub size_limit: Option<u64>,
    /// Holds back records until there are this many bytes; none to write each round at once.
    pub least_write: Option<u64>,
    /// Adds the time to the name of each finished file.
    pub timestamped: bool,
    /// Goes on in new files. Needs `timestamped`.
    pub rotation: Option<Rotation>,
    /// Deletes the oldest files beyond this number.
    pub most_files: Option<usize>,
}

/// What was written.
#[derive(Clone, Debug)]
pub struct Written {
    /// How the recording went.
    pub summary: Summary,
    /// The bytes of records.
    pub bytes: u64,
    /// The same before compression.
    pub uncompressed_bytes: u64,
}

impl Output {
    /// Runs `recorder` to its end. If writing fails, what was written stays, with its binaries, and the workload goes on.
    pub fn record(&self, mut recorder: Recorder, notify: &mut dyn FnMut(Notice)) -> Result<Written, Error> {
        let mut run = Run { output: self, recorder: &mut recorder, notify, finished: VecDeque::new(), sizes: (0, 0) };
        let mut volume = run.begin_volume()?;
        run.recorder.start()?;
        let result = volume.commit().during(run.action()).and_then(|()| run.write_all(volume));
        let (bytes, uncompressed_bytes) = run.sizes;
        // Whoever read the stream has seen enough.
        let is_enough =
            matches!(&result, Err(Error::System { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe);
        let failure = result.err().filter(|_| !is_enough);
        if let Some(failure) = failure.as_ref().filter(|_| recorder.has_running_workload()) {
            notify(Notice::Abandoned(failure.to_string()));
            _ = recorder.abandon();
        }
        _ = recorder.stop();
        let summary = recorder.finish();
        failure.map_or(Ok(()), Err)?;
        Ok(Written { summary: summary?, bytes, uncompressed_bytes })
    }
}

struct Run<'a> {
    output: &'a Output,
    recorder: &'a mut Recorder,
    notify: &'a mut dyn FnMut(Notice),
    /// The files that have got their timestamps.
    finished: VecDeque<PathBuf>,
    /// Of those files' records, as they are and uncompressed.
    sizes: (u64, u64),
}

impl Run<'_> {
    fn action(&self) -> String {
        self.output.path.as_ref().map_or("write the recording".into(), |path| format!("write {}", path.display()))
    }

    fn begin_volume(&mut self) -> Result<Volume, Error> {
        // A reader that is told of rounds does not wait for what comes at the end.
        let has_rounds = self.recorder.is_in_order() && !self.recorder.describes_at_end();
        let volume = Volume::create(self.output, self.recorder.header(), has_rounds);
        let mut volume = volume.during(self.action())?;
        self.recorder.begin_file();
        let description = self.recorder.describe();
        if !self.recorder.describes_at_end() {
            volume.describe(&description).during(self.action())?;
        }
        self.output.compression.map_or(Ok(()), |level| volume.compress(level)).during(self.action())?;
        Ok(volume)
    }

    fn write_all(&mut self, mut volume: Volume) -> Result<(), Error> {
        let (action, mut is_rotating) = (self.action(), false);
        loop {
            match self.recorder.step()? {
                Step::Round(round) => {
                    let room = self.output.size_limit.map(|limit| limit.saturating_sub(self.sizes.0 + volume.size()));
                    if !volume.write_round(round, room).during(&action)? {
                        (self.notify)(Notice::SizeLimit(self.sizes.0 + volume.size()));
                        self.recorder.stop()?;
                        return self.finish_volume(volume);
                    }
                }
                Step::Notice(notice) => (self.notify)(notice),
                Step::Snapshot if self.output.rotation.is_some() => {
                    self.finish_volume(volume)?;
                    volume = self.begin_volume()?;
                    volume.commit().during(&action)?;
                    is_rotating = false;
                }
                Step::Snapshot => volume.flush().during(&action)?,
                Step::End => return self.finish_volume(volume),
            }
            if self.output.least_write.is_none_or(|least| volume.is_due_for_flush(least)) {
                volume.flush().during(&action)?;
                if volume.crowds_disk(self.output.most_files.map_or(self.sizes.0, |_| 0)) {
                    self.recorder.stop()?;
                    self.finish_volume(volume)?;
                    let cause = "the disk is nearly full, and the rest of it is kept for others";
                    return Err(io::Error::new(io::ErrorKind::StorageFull, cause)).during(&action);
                }
            }
            if !is_rotating && self.output.rotation.is_some_and(|rotation| volume.is_ripe(rotation)) {
                is_rotating = true;
                self.recorder.take_snapshot();
            }
        }
    }

    fn finish_volume(&mut self, mut volume: Volume) -> Result<(), Error> {
        if self.recorder.describes_at_end() {
            volume.describe(&self.recorder.describe()).during(self.action())?;
        }
        let is_stream = volume.is_stream();
        let sizes = volume.finish(|features| {
            if !is_stream {
                features.jit_files = self.recorder.jit_files();
            }
            let (first, last) = self.recorder.take_time_span().unwrap_or_default();
            features.sample_times = Some(SampleTimes { first, last });
            if !self.output.without_build_ids {
                features.build_ids = self.recorder.build_ids();
            }
        });
        let (bytes, uncompressed) = sizes.during(self.action())?;
        self.sizes = (self.sizes.0 + bytes, self.sizes.1 + uncompressed);

        self.output.path.as_deref().filter(|_| self.output.timestamped).map_or(Ok(()), |path| self.add_timestamp(path))
    }

    /// Renames the finished recording at `path`, and deletes the oldest if there are too many.
    fn add_timestamp(&mut self, path: &Path) -> Result<(), Error> {
        let mut stamp = clock::local_timestamp();
        while path.with_added_extension(&stamp).exists() {
            std::thread::sleep(Duration::from_millis(10));
            stamp = clock::local_timestamp();
        }
        place::extend_name(path, &stamp).during(format_args!("rename {}", path.display()))?;
        let stamped = path.with_added_extension(stamp);
        (self.notify)(Notice::Dumped(stamped.clone()));
        self.finished.push_back(stamped);
        let is_surplus = self.output.most_files.is_some_and(|most| self.finished.len() > most);
        // Whoever collects the files may have taken it already.
        let _ = self.finished.pop_front_if(|_| is_surplus).map(|oldest| place::remove(&oldest));
        Ok(())
    }
}

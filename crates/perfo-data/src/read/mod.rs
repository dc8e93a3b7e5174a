//! Reads a file, a directory or a pipe, block by block.

mod block;
mod description;
mod eventless;
mod file_header;
mod framer;
mod inflate;
mod series;
mod source;
mod spill;
mod stored;
mod stripe;
mod verdict;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::SystemTime;

pub use block::Block;
use description::Description;
pub(crate) use description::MOST_EVENTS;
pub use eventless::read_without_events;
use file_header::{Sections, preamble};
pub(crate) use inflate::MOST_EXPANSION;
pub use series::Mismatch;
use source::{Source, Step};
pub use spill::Spill;
use stored::StoredFile;
pub use stored::{Extent, prefetch};
pub use stripe::{Guess, Stripe};
pub use verdict::Verdict;

use crate::file_format::PREAMBLE_SIZE;
use crate::{Damage, Error, Header, RecordKind};

/// How far into a stream to look for the records that describe it.
const DESCRIPTION_LIMIT: usize = 64 << 20;

/// Gives the records of a recording in the order in which they were written, decompressed.
///
/// Damage never fails a read that has begun: the blocks end there, and [`damage`](Self::damage) says why.
pub struct Reader {
    description: Description,
    sources: VecDeque<Source>,
    /// Blocks that were read to learn the header.
    ahead: VecDeque<Block>,
    /// The same two for each recording that is to follow.
    later: VecDeque<(VecDeque<Block>, VecDeque<Source>)>,
    position: u64,
    size: Option<u64>,
    modified: Option<SystemTime>,
    has_rounds: bool,
    damage: Vec<Damage>,
    verdict: Verdict,
}

impl Reader {
    /// Opens a file, a named pipe, or a directory as `record --threads` and `--kcore` write it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.is_dir() {
            return Self::from_file(File::open(path)?);
        }
        let main = path.join("data");
        if !main.is_file() {
            return Err(Error::Foreign);
        }
        let mut reader = Self::from_file(File::open(main)?)?;
        for part in (0..).map(|number| path.join(format!("data.{number}"))).take_while(|part| part.is_file()) {
            let file = File::open(part)?;
            reader.size = Some(reader.size.unwrap_or(0) + file.metadata()?.len());
            reader.sources.push_back(Source::file(StoredFile::new(file)?, 0, None));
            reader.has_rounds = false;
        }
        Ok(reader)
    }

    /// Whether `path` is a file that starts as a recording does.
    pub fn is_recording(path: &Path) -> bool {
        let mut start = [0; PREAMBLE_SIZE as usize];
        let file = if path.is_dir() { path.join("data") } else { path.to_owned() };
        file.is_file()
            && File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok()
            && preamble(&start).is_ok()
    }

    /// Reads an open file or pipe, such as standard input.
    pub fn from_file(mut file: File) -> Result<Self, Error> {
        let mut start = Vec::new();
        (&file).take(PREAMBLE_SIZE).read_to_end(&mut start)?;
        let (endian, header_size) = preamble(&start)?;
        let mut description = Description::new(Header { endian, ..Header::default() });
        let is_stream = header_size == PREAMBLE_SIZE;

        let metadata = file.metadata()?;
        let modified = metadata.modified().ok().filter(|_| metadata.is_file());
        if !metadata.is_file() {
            if is_stream {
                return Self::start(description, Source::stream(Box::new(file), PREAMBLE_SIZE), None, Vec::new());
            }
            // `cat perf.data |`: the names of the events come last, so all of it has to be kept somewhere.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut start.chain(file), &mut copy)?;
            copy.rewind()?;
            file = copy;
        }

        let (length, mut damage) = (file.metadata()?.len(), Vec::new());
        if !is_stream {
            description = Sections { file: &file, length, endian }.header(header_size, &mut damage)?;
        }
        let data = description.header.data.clone().unwrap_or(PREAMBLE_SIZE..PREAMBLE_SIZE);
        let source = Source::file(StoredFile::new(file)?, data.start, (!data.is_empty()).then_some(data.end));
        let reader = Self { modified, ..Self::start(description, source, Some(length), damage)? };
        if data.end > length && !data.is_empty() {
            reader.verdict.0.get_or_init(|| Damage::Cut(length));
        }
        Ok(reader)
    }

    fn start(description: Description, source: Source, size: Option<u64>, damage: Vec<Damage>) -> Result<Self, Error> {
        let position = source.offset();
        let sources = VecDeque::from([source]);
        let mut reader = Self {
            description,
            sources,
            ahead: VecDeque::new(),
            later: VecDeque::new(),
            position,
            size,
            modified: None,
            has_rounds: true,
            damage,
            verdict: Verdict::default(),
        };
        reader.read_description()?;
        if reader.header().events.len() > MOST_EVENTS {
            return Err(Error::TooManyEvents);
        }
        if reader.header().events.is_empty() {
            return Err(if reader.damage.is_empty() { Error::NoEvents } else { Error::CutHeader });
        }
        reader.description.name_events();
        Ok(reader)
    }

    /// Reads up to the first sample or round: streams and unfinished files describe themselves in records.
    fn read_description(&mut self) -> Result<(), Error> {
        use RecordKind as K;
        let (mut block, mut held) = (Block::default(), 0);
        while held < DESCRIPTION_LIMIT && self.read_from_sources(&mut block)? {
            let mut records = block.records(self.description.header.endian);
            let begun = records.any(|record| matches!(record.kind, K::SAMPLE | K::FINISHED_ROUND | K::STAT_ROUND));
            held += block.len;
            self.ahead.push_back(block.detach());
            if begun {
                break;
            }
        }
        Ok(())
    }

    /// The description of the recording. Records that add to it count once their block has been read.
    pub fn header(&self) -> &Header {
        &self.description.header
    }

    /// The bytes on disk; none for a pipe.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// When the file was last written, and so the latest time at which it can have been recorded.
    pub fn modified(&self) -> Option<SystemTime> {
        self.modified
    }

    /// Whether the end of a round says anything about later records. Between the files of a directory it does not.
    pub fn has_rounds(&self) -> bool {
        self.has_rounds
    }

    /// What has been found wrong so far.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Whether it proves to be whole.
    pub fn verdict(&self) -> Verdict {
        self.verdict.clone()
    }

    /// Replaces the contents of `block` with the next records. False at the end.
    pub fn read_block(&mut self, block: &mut Block) -> Result<bool, Error> {
        match self.ahead.pop_front() {
            Some(next) => *block = next,
            None if self.read_from_sources(block)? => {}
            None if !self.later.is_empty() => {
                (self.ahead, self.sources) = self.later.pop_front().unwrap_or_default();
                for next in &mut self.ahead {
                    next.position = self.position;
                    self.position += next.len as u64;
                }
                return self.read_block(block);
            }
            None => {
                let loss = self.damage.iter().find(|it| !matches!(it, Damage::Unfinished | Damage::BadFeatures));
                loss.filter(|_| self.header().data.is_some()).map(|loss| self.verdict.0.get_or_init(|| loss.clone()));
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The stripes that come next, in which other threads can guess blocks. None in a pipe or among compressed records.
    pub fn stripes(&self) -> impl Iterator<Item = Stripe> {
        let source = self.sources.front().filter(|_| self.ahead.is_empty());
        source.and_then(|source| source.stripes(self.header().endian)).into_iter().flatten()
    }

    /// Passes over the next block if `guesses`, which are in order, have it, and gives its place and position.
    /// Those before it are dropped. If they lack it, it takes [`read_block`](Self::read_block) to go on.
    pub fn accept<T>(&mut self, guesses: &mut VecDeque<(Guess, T)>) -> Option<(Extent, u64, T)> {
        let source = self.sources.front_mut()?;
        loop {
            match source.pass(&guesses.front()?.0) {
                Ordering::Less => drop(guesses.pop_front()),
                Ordering::Equal => break,
                Ordering::Greater => return None,
            }
        }
        let (Guess { extent, len }, findings) = guesses.pop_front()?;
        let position = self.position;
        self.position += len as u64;
        Some((extent, position, findings))
    }

    fn read_from_sources(&mut self, block: &mut Block) -> Result<bool, Error> {
        while let Some(source) = self.sources.front_mut() {
            match source.fill(block, self.description.header.endian)? {
                Step::Block { plain } => {
                    block.position = self.position;
                    self.position += block.len as u64;
                    if !plain {
                        self.absorb_description(block);
                    }
                    return Ok(true);
                }
                Step::End(damage) => {
                    // A recorder that is killed usually stops inside a record, which is no news.
                    let expected = matches!(damage, Some(Damage::Cut(_))) && self.damage.contains(&Damage::Unfinished);
                    self.damage.extend(damage.filter(|_| !expected));
                    self.sources.pop_front();
                }
            }
        }
        Ok(false)
    }

    fn absorb_description(&mut self, block: &Block) {
        for record in block.records(self.description.header.endian).filter(|record| !record.kind.is_kernel()) {
            if self.description.absorb(&record).is_err() && !self.damage.contains(&Damage::BadFeatures) {
                self.damage.push(Damage::BadFeatures);
            }
        }
    }
}

#[cfg(test)]
mod tests;

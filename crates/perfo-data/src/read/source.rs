//! One file or pipe of records.

use std::cmp::Ordering;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::framer::{BLOCK_SIZE, Framed, Framer};
use super::inflate::{Inflater, is_compressed};
use super::stored::StoredFile;
use super::{Block, Extent, Guess, Stripe};
use crate::{Damage, Endian};

pub(super) struct Source {
    input: Box<dyn Read + Send>,
    file: Option<Arc<StoredFile>>,
    /// The offset of the first byte that is in no block yet.
    offset: u64,
    /// Where the records should end, if the header says.
    end: Option<u64>,
    framer: Framer,
    inflater: Option<Inflater>,
}

/// What a source gave.
pub(super) enum Step {
    /// A block; `plain` if no record in it describes the recording.
    Block {
        plain: bool,
    },
    End(Option<Damage>),
}

struct FileRange {
    file: Arc<StoredFile>,
    range: Range<u64>,
}

impl Read for FileRange {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // Blocks end where those of a stripe do.
        let end = self.range.end.min((self.range.start + 1).next_multiple_of(BLOCK_SIZE as u64));
        let wanted = end.saturating_sub(self.range.start).min(bytes.len() as u64);
        let read = self.file.file.read_at(&mut bytes[..wanted as usize], self.range.start)?;
        self.range.start += read as u64;
        Ok(read)
    }
}

impl Source {
    /// The records of `file` from `start`, up to `end` or as far as there are any.
    pub(super) fn file(file: Arc<StoredFile>, start: u64, end: Option<u64>) -> Self {
        let input = FileRange { file: file.clone(), range: start..end.unwrap_or(i64::MAX as u64) };
        Self { file: Some(file), end, ..Self::stream(Box::new(input), start) }
    }

    /// The records of `input`, of which `offset` bytes have been read.
    pub(super) fn stream(input: Box<dyn Read + Send>, offset: u64) -> Self {
        Self { input, file: None, offset, end: None, framer: Framer::default(), inflater: None }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The rest of a file that is not compressed.
    pub(super) fn stripes(&self, endian: Endian) -> Option<impl Iterator<Item = Stripe>> {
        let file = self.file.clone().filter(|_| self.inflater.is_none())?;
        let end = self.end.unwrap_or(u64::MAX).min(file.length);
        (self.offset < end).then(|| Stripe::all(file, self.offset..end, endian))
    }

    /// Where `guess` lies beside the next block. If it is that block, it is passed over.
    pub(super) fn pass(&mut self, Guess { extent, len }: &Guess) -> Ordering {
        if self.inflater.is_some() || !self.file.as_ref().is_some_and(|file| Arc::ptr_eq(file, &extent.file)) {
            return Ordering::Less;
        }
        let place = extent.offset.cmp(&self.offset);
        if place.is_eq() {
            *self = Self::file(Arc::clone(&extent.file), self.offset + *len as u64, self.end);
        }
        place
    }

    pub(super) fn fill(&mut self, block: &mut Block, endian: Endian) -> io::Result<Step> {
        loop {
            block.extent = None;
            match self.inflater.as_mut().map(|inflater| inflater.fill(block, endian)) {
                Some(Ok(Framed::Records { plain })) => return Ok(Step::Block { plain }),
                Some(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                    return Ok(Step::End(Some(Damage::Expands(self.offset))));
                }
                Some(Ok(Framed::BadRecord) | Err(_)) => {
                    return Ok(Step::End(Some(Damage::BadCompression(self.offset))));
                }
                Some(Ok(Framed::End)) | None => {}
            }
            let plain = match self.framer.fill(&mut self.input, block, endian)? {
                Framed::Records { plain } => plain,
                Framed::BadRecord => return Ok(Step::End(Some(Damage::BadRecord(self.offset)))),
                Framed::End => return Ok(Step::End(self.damage_at_end())),
            };
            let offset = self.offset;
            self.offset += block.len as u64;
            if plain || !block.records(endian).any(|record| is_compressed(&record)) {
                block.extent = self.file.clone().map(|file| Extent { file, offset });
                return Ok(Step::Block { plain });
            }
            match &mut self.inflater {
                Some(inflater) => inflater,
                none => none.insert(Inflater::new()?),
            }
            .accept(block);
        }
    }

    fn damage_at_end(&self) -> Option<Damage> {
        let inside = self.framer.is_inside_record() || self.inflater.as_ref().is_some_and(Inflater::is_inside_record);
        (inside || self.end.is_some_and(|end| self.offset < end)).then_some(Damage::Cut(self.offset))
    }
}

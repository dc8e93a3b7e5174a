//! What every runtime says of its code: functions, and the lines in them.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use perfo_unwind::FrameAddress;

use crate::Memory;

/// Far beyond the largest method of any runtime.
pub(crate) const LARGEST_CODE: u64 = 16 << 20;
/// Deeper than any compiler inlines.
pub(crate) const MOST_INLINED: usize = 200;

/// The bytecode of a function, or one compiled copy of it.
#[derive(Debug)]
pub struct Function {
    /// The same for functions that are alike in everything, in any process.
    pub key: u64,
    /// What it is shown as.
    pub name: Arc<str>,
    /// The length of its code in bytes.
    pub size: u32,
    /// Where its machine code starts, if it has any.
    pub address: Option<u64>,
    /// That code, once a sample has fallen in it.
    pub code: OnceLock<Vec<u8>>,
}

/// A line of source in one function.
#[derive(Clone, Debug)]
pub struct Line {
    /// The function's name.
    pub function: Arc<str>,
    /// Empty if it is unknown.
    pub file: Arc<str>,
    /// Counted from one; zero if unknown.
    pub number: u32,
}

/// A stretch of a function that comes from one place in source.
#[derive(Debug)]
pub struct Site {
    /// Which.
    pub function: Arc<Function>,
    /// Where in its code.
    pub offsets: Range<u32>,
    /// The line in each function that is inlined there, innermost first, and last in its own. Empty if unknown.
    pub lines: Vec<Line>,
}

/// Where a frame is.
#[derive(Clone, Debug)]
pub struct Location {
    /// The stretch that holds it.
    pub site: Arc<Site>,
    /// Its offset in the function. As with a return address, that of a caller lies one byte later.
    pub offset: u32,
}

/// A function, with the sites that have been asked for.
pub(crate) struct Sites {
    pub(crate) function: Arc<Function>,
    known: Mutex<HashMap<u32, Arc<Site>>>,
}

impl Sites {
    /// `contents` tells it from other functions of that name, size and address.
    pub(crate) fn new(name: Arc<str>, size: u64, address: Option<u64>, contents: impl Hash) -> Option<Self> {
        let size = (1..=LARGEST_CODE).contains(&size).then_some(size as u32)?;
        let key = foldhash::quality::FixedState::default().hash_one((&name, size, address, contents));
        let function = Arc::new(Function { key, name, size, address, code: OnceLock::new() });
        Some(Self { function, known: Mutex::default() })
    }

    fn at(&self, offset: u32, describe: impl FnOnce(u32) -> Option<(Range<u32>, Vec<Line>)>) -> Arc<Site> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(site) = known.get(&offset) {
            return Arc::clone(site);
        }
        let described = describe(offset).filter(|(offsets, _)| offsets.contains(&offset));
        let (offsets, lines) = described.unwrap_or((offset..offset + 1, Vec::new()));
        let offsets = offsets.start..offsets.end.min(self.function.size);
        Arc::clone(known.entry(offset).or_insert(Arc::new(Site {
            function: Arc::clone(&self.function),
            offsets,
            lines,
        })))
    }

    /// The frame at an offset of its bytecode. `describe` gives the stretch around an offset, and its lines.
    pub(crate) fn interpreted(
        &self,
        offset: u64,
        describe: impl FnOnce(u32) -> Option<(Range<u32>, Vec<Line>)>,
    ) -> Location {
        let site = self.at(offset.min(u64::from(self.function.size) - 1) as u32, describe);
        Location { offset: site.offsets.start + 1, site }
    }

    /// The frame at an address, if that is in its machine code.
    pub(crate) fn compiled(
        &self,
        memory: &mut Memory,
        address: FrameAddress,
        describe: impl FnOnce(&mut Memory, u32) -> Option<(Range<u32>, Vec<Line>)>,
    ) -> Option<Location> {
        let Function { address: start, size, code, .. } = &*self.function;
        let start = (*start)?;
        let offset = u32::try_from(address.lookup_address().checked_sub(start)?).ok().filter(|offset| offset < size)?;
        if matches!(address, FrameAddress::InstructionPointer(_)) && code.get().is_none() {
            _ = memory.bytes(start, (*size).into(), LARGEST_CODE).map(|bytes| code.set(bytes));
        }
        let site = self.at(offset, |offset| describe(memory, offset));
        Some(Location { site, offset: (address.address() - start) as u32 })
    }
}

/// The row that holds `offset`, among rows that each reach from their own offset to the next one's.
pub(crate) fn row_at<T: Copy>(rows: &[(u32, T)], offset: u32) -> (Range<u32>, Option<T>) {
    let next = rows.partition_point(|&(start, _)| start <= offset);
    let row = rows[..next].last();
    (row.map_or(0, |row| row.0)..rows.get(next).map_or(u32::MAX, |row| row.0), row.map(|row| row.1))
}

//! The memory of the process, read in blocks so that neighbouring fields cost one system call.

use std::ops::Range;
use std::time::Instant;

use foldhash::HashMap;

/// It divides every size of page, so a block can be read wholly or not at all.
const BLOCK: u64 = 512;
/// The kernel takes 1,024 ranges at a time.
const MOST_FETCHED: usize = 1024;
/// Blocks are forgotten beyond this many.
const MOST_BLOCKS: usize = 16 << 10;
/// Above every address of a program, and low enough that adding an offset to a pointer cannot overflow.
const LIMIT: u64 = 1 << 56;
/// The longest name or path. Longer ones are cut.
pub(crate) const LONGEST_TEXT: u64 = 4096;

/// A process, or what stands in for one.
pub trait Source: Send + Sync {
    /// Fills `out` with one of `ranges` after another, as thread `tid` sees them. Gives the number of bytes that come
    /// before the first that cannot be read.
    fn read(&self, tid: u32, ranges: &[Range<u64>], out: &mut [u8]) -> usize;

    /// The anonymous executable memory that holds `address`.
    fn generated_around(&self, address: u64) -> Option<Range<u64>>;

    /// Whether `address` is in a second mapping of a part of a runtime's binary.
    fn is_remapped(&self, address: u64) -> bool;

    /// The id by which thread `tid` knows itself, which differs in a container.
    fn own_tid(&self, tid: u32) -> Option<u32>;
}

/// What has been read for the sample in hand.
pub struct Memory {
    pub(crate) source: std::sync::Arc<dyn Source>,
    pub(crate) tid: u32,
    /// When the sample was taken in hand.
    pub(crate) now: Instant,
    /// By address, where each block lies in `bytes`, and whether it has been used.
    blocks: HashMap<u64, (usize, bool)>,
    bytes: Vec<u8>,
}

/// Defines a method that reads one little-endian number.
macro_rules! number {
    ($($number:ident),*) => {$(
        pub(crate) fn $number(&mut self, address: u64) -> Option<$number> {
            self.array(address).map($number::from_le_bytes)
        }
    )*};
}

impl Memory {
    /// Reads nothing yet.
    pub fn new(source: std::sync::Arc<dyn Source>) -> Self {
        Self { source, tid: 0, now: Instant::now(), blocks: HashMap::default(), bytes: Vec::new() }
    }

    /// Forgets what was read, and goes on with a sample of thread `tid`.
    pub fn begin(&mut self, tid: u32) {
        (self.tid, self.now) = (tid, Instant::now());
        self.forget();
    }

    fn forget(&mut self) {
        self.blocks.clear();
        self.bytes.clear();
    }

    /// Reads `ranges` together, ahead of their use.
    pub(crate) fn fetch(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        if self.blocks.len() > MOST_BLOCKS {
            self.forget();
        }
        let blocks =
            ranges.into_iter().flat_map(|it| (it.start / BLOCK * BLOCK..it.end.min(LIMIT)).step_by(BLOCK as usize));
        let mut missing: Vec<u64> =
            blocks.filter(|block| !self.blocks.contains_key(block)).take(MOST_FETCHED).collect();
        if missing.is_empty() {
            return;
        }
        missing.sort_unstable();
        missing.dedup();
        let runs = missing.chunk_by(|a, b| a + BLOCK == *b).map(|run| run[0]..run[0] + run.len() as u64 * BLOCK);
        let start = self.bytes.len();
        self.bytes.resize(start + missing.len() * BLOCK as usize, 0);
        let read = self.source.read(self.tid, &runs.collect::<Vec<_>>(), &mut self.bytes[start..]) / BLOCK as usize;
        self.bytes.truncate(start + read * BLOCK as usize);
        let places = (start..).step_by(BLOCK as usize).map(|place| (place, false));
        self.blocks.extend(missing.into_iter().take(read).zip(places));
    }

    /// The blocks that have been used, which the thread's next sample is likely to need too.
    pub(crate) fn used(&self) -> impl Iterator<Item = Range<u64>> {
        self.blocks.iter().filter(|(_, (_, is_used))| *is_used).map(|(&block, _)| block..block + BLOCK)
    }

    /// The bytes from `address` to the end of its block.
    fn rest_of_block(&mut self, address: u64) -> Option<&[u8]> {
        let block = Some(address / BLOCK * BLOCK).filter(|&block| block > 0 && block < LIMIT)?;
        if !self.blocks.contains_key(&block) {
            self.fetch(Some(address..address + 1));
        }
        let (place, is_used) = self.blocks.get_mut(&block)?;
        *is_used = true;
        Some(&self.bytes[*place..][(address - block) as usize..BLOCK as usize])
    }

    fn fill(&mut self, mut address: u64, mut out: &mut [u8]) -> Option<()> {
        while !out.is_empty() {
            let rest = self.rest_of_block(address)?;
            let part = out.split_off_mut(..rest.len().min(out.len()))?;
            part.copy_from_slice(&rest[..part.len()]);
            address += part.len() as u64;
        }
        Some(())
    }

    fn array<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    number!(u8, u16, u32, i32, u64);

    /// The pointer at `address`, unless it is null or too large to be one.
    pub(crate) fn pointer(&mut self, address: u64) -> Option<u64> {
        self.u64(address).and_then(as_pointer)
    }

    /// `length` bytes, unless that is more than `most`.
    pub(crate) fn bytes(&mut self, address: u64, length: u64, most: u64) -> Option<Vec<u8>> {
        let mut bytes = (length <= most && address < LIMIT).then(|| vec![0; length as usize])?;
        if length <= 2 * BLOCK {
            return self.fill(address, &mut bytes).map(|()| bytes);
        }
        let range = address..address + length;
        (self.source.read(self.tid, std::slice::from_ref(&range), &mut bytes) == bytes.len()).then_some(bytes)
    }

    /// Up to a NUL.
    pub(crate) fn c_string(&mut self, address: u64) -> Option<String> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < LONGEST_TEXT {
            let rest = self.rest_of_block(address.checked_add(bytes.len() as u64)?)?;
            let end = memchr::memchr(0, rest);
            bytes.extend(&rest[..end.unwrap_or(rest.len())]);
            if end.is_some() {
                break;
            }
        }
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// `word`, unless it is null or too large to be an address.
pub(crate) fn as_pointer(word: u64) -> Option<u64> {
    (1..LIMIT).contains(&word).then_some(word)
}

//! Bounds-checked reading of numbers and strings in either byte order.

use crate::Error;

/// The byte order of the machine that made a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endian {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

macro_rules! decoders {
    ($($number:ident),*) => {$(
        #[doc = concat!("A `", stringify!($number), "` stored in this byte order.")]
        #[inline]
        pub fn $number(self, bytes: [u8; size_of::<$number>()]) -> $number {
            match self {
                Self::Little => $number::from_le_bytes(bytes),
                Self::Big => $number::from_be_bytes(bytes),
            }
        }
    )*};
}

impl Endian {
    /// The byte order of this machine.
    pub const NATIVE: Self = if cfg!(target_endian = "little") { Self::Little } else { Self::Big };

    decoders!(u16, u32, i32, u64);

    /// The C bit field of `width` bits that is declared `start` bits into `word`.
    /// Big-endian compilers allot bit fields from the top of the word.
    #[inline]
    pub fn bit_field(self, word: u64, start: u32, width: u32) -> u64 {
        let shift = match self {
            Self::Little => start,
            Self::Big => 64 - start - width,
        };
        (word >> shift) & ((1 << width) - 1)
    }
}

impl Default for Endian {
    #[inline]
    fn default() -> Self {
        Self::NATIVE
    }
}

/// The bytes ended before the field that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a field runs past the end of its record")]
pub struct TooShort;

impl From<TooShort> for Error {
    fn from(_: TooShort) -> Self {
        Self::Damaged("a field runs past the end of its section")
    }
}

/// Reads fields one after another from a slice.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    endian: Endian,
}

macro_rules! readers {
    ($($number:ident),*) => {$(
        #[doc = concat!("The next `", stringify!($number), "`.")]
        #[inline]
        pub fn $number(&mut self) -> Result<$number, TooShort> {
            Ok(self.endian.$number(self.array()?))
        }
    )*};
}

impl<'a> Cursor<'a> {
    /// Starts at the first of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { bytes, endian }
    }

    readers!(u16, u32, i32, u64);

    /// The next byte.
    pub fn u8(&mut self) -> Result<u8, TooShort> {
        self.array().map(|[byte]| byte)
    }

    /// The next `N` bytes, as they are.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], TooShort> {
        let (head, rest) = self.bytes.split_first_chunk().ok_or(TooShort)?;
        self.bytes = rest;
        Ok(*head)
    }

    /// The next `length` bytes. The length may come straight from the file.
    #[inline]
    pub fn bytes(&mut self, length: u64) -> Result<&'a [u8], TooShort> {
        let length = usize::try_from(length).map_err(|_| TooShort)?;
        let (head, rest) = self.bytes.split_at_checked(length).ok_or(TooShort)?;
        self.bytes = rest;
        Ok(head)
    }

    /// The next `count` 64-bit words. The count may come straight from the file.
    #[inline]
    pub fn words(&mut self, count: u64) -> Result<Words<'a>, TooShort> {
        let bytes = self.bytes(count.checked_mul(8).ok_or(TooShort)?)?;
        Ok(Words::new(bytes, self.endian))
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes
    }

    /// The byte order in which numbers are read.
    pub fn endian(&self) -> Endian {
        self.endian
    }
}

/// `bytes` up to its first NUL, or all of it.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// An array of 64-bit words inside a record, decoded as it is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> Words<'a> {
    /// The whole words in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { words: bytes.as_chunks().0, endian }
    }

    /// How many words there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The word at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|word| self.endian.u64(*word))
    }

    /// Every word in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + use<'a> {
        let endian = self.endian;
        self.words.iter().map(move |word| endian.u64(*word))
    }

    /// The words as they are stored.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.words.as_flattened()
    }

    pub(crate) fn endian(&self) -> Endian {
        self.endian
    }
}

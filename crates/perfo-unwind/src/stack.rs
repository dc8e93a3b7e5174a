//! The copied part of a stack.

/// Memory that is known from `start` for the length of `bytes`.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub(crate) start: u64,
    pub(crate) bytes: &'a [u8],
    /// The size of a pointer.
    pub(crate) word: u8,
}

impl<'a> Stack<'a> {
    /// That of a 64-bit thread, from its stack pointer up.
    pub fn new(stack_pointer: u64, bytes: &'a [u8]) -> Self {
        Self { start: stack_pointer, bytes, word: 8 }
    }

    /// The first address.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// What was copied from there.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The address after the last that was copied.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    /// The pointer at `address`, if it was copied.
    #[inline]
    pub fn read(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.wrapping_sub(self.start)).ok()?..)?;
        match self.word {
            8 => rest.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)),
            _ => rest.first_chunk().map(|bytes| u32::from_le_bytes(*bytes).into()),
        }
    }

    /// The caller's frame pointer and the return address, to which a frame pointer points.
    pub(crate) fn frame_record(&self, frame_pointer: u64) -> Option<(u64, u64)> {
        Some((self.read(frame_pointer)?, self.read(frame_pointer.checked_add(self.word.into())?)?))
    }
}

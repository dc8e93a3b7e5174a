//! Writes Python's pickle format, protocol 5.
//!
//! A pickle is a program for a stack machine that can call functions. So a batch is one that calls the script's
//! handlers itself, and the interpreter runs no Python of ours between them.

use foldhash::HashMap;

const PROTOCOL: [u8; 2] = [0x80, 5];
const FRAME: u8 = 0x95;
const STOP: u8 = b'.';
const MARK: u8 = b'(';
const TUPLE: u8 = b't';
const LIST: u8 = b'l';
const EMPTY_LIST: u8 = b']';
const DICT: u8 = b'd';
const NONE: u8 = b'N';
const TRUE: u8 = 0x88;
const FALSE: u8 = 0x89;
const BYTE_INT: u8 = b'K';
const INT: u8 = b'J';
const LONG_INT: u8 = 0x8a;
const TEXT: u8 = b'X';
const BYTES: u8 = b'B';
const BYTE_ARRAY: u8 = 0x96;
const GLOBAL: u8 = b'c';
const CALL: u8 = b'R';
const POP: u8 = b'0';
const REMEMBER: u8 = 0x94;
const RECALL: u8 = b'j';

/// The protocol, and the one frame's opcode and length.
const HEADER_SIZE: usize = PROTOCOL.len() + 1 + size_of::<u64>();

/// The number of an object that the pickle can refer to again.
#[derive(Clone, Copy)]
pub(super) struct Memo(u32);

#[derive(Default)]
pub(super) struct Pickle {
    bytes: Vec<u8>,
    remembered: u32,
    names: HashMap<Box<str>, Memo>,
    functions: HashMap<Box<str>, Memo>,
}

impl Pickle {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.extend(PROTOCOL.into_iter().chain([FRAME]).chain([0; size_of::<u64>()]));
        self.remembered = 0;
        self.names.clear();
        self.functions.clear();
    }

    pub(super) fn finish(&mut self) -> &[u8] {
        self.bytes.extend([NONE, STOP]);
        let length = (self.bytes.len() - HEADER_SIZE) as u64;
        self.bytes[HEADER_SIZE - size_of::<u64>()..HEADER_SIZE].copy_from_slice(&length.to_le_bytes());
        &self.bytes
    }

    #[inline]
    fn op(&mut self, opcode: u8, operand: &[u8]) -> &mut Self {
        self.bytes.push(opcode);
        self.bytes.extend_from_slice(operand);
        self
    }

    /// Begins a call of a function that the interpreter has offered. Its arguments follow, then `end_call`.
    #[inline]
    pub(super) fn call(&mut self, function: &str) -> &mut Self {
        match self.functions.get(function) {
            Some(&known) => _ = self.recall(known),
            None => {
                let memo = self.op(GLOBAL, format!("script\n{function}\n").as_bytes()).remember();
                self.functions.insert(function.into(), memo);
            }
        }
        self.open()
    }

    #[inline]
    pub(super) fn end_call(&mut self) {
        self.bytes.extend([TUPLE, CALL, POP]);
    }

    /// Begins the items of a tuple or a list, or the keys and values of a dictionary.
    #[inline]
    pub(super) fn open(&mut self) -> &mut Self {
        self.op(MARK, &[])
    }

    pub(super) fn end_tuple(&mut self) -> &mut Self {
        self.op(TUPLE, &[])
    }

    pub(super) fn end_list(&mut self) -> &mut Self {
        self.op(LIST, &[])
    }

    pub(super) fn end_dict(&mut self) -> &mut Self {
        self.op(DICT, &[])
    }

    #[inline]
    pub(super) fn empty_list(&mut self) -> &mut Self {
        self.op(EMPTY_LIST, &[])
    }

    pub(super) fn none(&mut self) -> &mut Self {
        self.op(NONE, &[])
    }

    pub(super) fn bool(&mut self, value: bool) -> &mut Self {
        self.op(if value { TRUE } else { FALSE }, &[])
    }

    /// Any number of up to 64 bits.
    #[inline]
    pub(super) fn int(&mut self, value: impl Into<i128>) -> &mut Self {
        let value = value.into();
        match (u8::try_from(value), i32::try_from(value)) {
            (Ok(byte), _) => self.op(BYTE_INT, &[byte]),
            (_, Ok(word)) => self.op(INT, &word.to_le_bytes()),
            _ => self.op(LONG_INT, &[9]).append(&value.to_le_bytes()[..9]),
        }
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub(super) fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        let text = String::from_utf8_lossy(text.as_ref());
        self.op(TEXT, &(text.len() as u32).to_le_bytes()).append(text.as_bytes())
    }

    /// Text that is likely to come again. Python then gets the same object, and need not hash it anew.
    #[inline]
    pub(super) fn name(&mut self, name: &str) -> &mut Self {
        if let Some(&known) = self.names.get(name) {
            return self.recall(known);
        }
        let memo = self.text(name).remember();
        self.names.insert(name.into(), memo);
        self
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.op(BYTES, &(bytes.len() as u32).to_le_bytes()).append(bytes)
    }

    #[inline]
    pub(super) fn byte_array(&mut self, bytes: &[u8]) -> &mut Self {
        self.op(BYTE_ARRAY, &(bytes.len() as u64).to_le_bytes()).append(bytes)
    }

    /// Notes the object that was just completed.
    pub(super) fn remember(&mut self) -> Memo {
        self.op(REMEMBER, &[]).remembered += 1;
        Memo(self.remembered - 1)
    }

    #[inline]
    pub(super) fn recall(&mut self, memo: Memo) -> &mut Self {
        self.op(RECALL, &memo.0.to_le_bytes())
    }
}

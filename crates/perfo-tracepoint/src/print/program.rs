//! Compiled expressions, and their evaluation on a record. Nothing here allocates or fails.

use std::sync::Arc;

use perfo_data::text::Append;
use perfo_data::until_nul;

use crate::Abi;
use crate::bitmap::Bitmap;
use crate::ctype::IntType;
use crate::field::Place;
use crate::text::{push_hex, push_hex_bytes, push_joined};
use crate::tracing_data::KernelStrings;

/// What expressions are evaluated on.
pub(super) struct Record<'a> {
    pub(super) raw: &'a [u8],
    pub(super) strings: &'a KernelStrings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Operator {
    /// Computes in the type `int`. What C leaves undefined gives 0.
    #[inline]
    pub(super) fn apply(self, int: IntType, left: u64, right: u64) -> u64 {
        let (a, b) = (int.wrap(left), int.wrap(right));
        let (signed_a, signed_b) = (a.cast_signed(), b.cast_signed());
        let order = || if int.signed { signed_a.cmp(&signed_b) } else { a.cmp(&b) };
        int.wrap(match self {
            Self::Divide | Self::Remainder if b == 0 => 0,
            Self::ShiftLeft | Self::ShiftRight if right >= 64 => 0,
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide if int.signed => signed_a.wrapping_div(signed_b).cast_unsigned(),
            Self::Divide => a / b,
            Self::Remainder if int.signed => signed_a.wrapping_rem(signed_b).cast_unsigned(),
            Self::Remainder => a % b,
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::ShiftLeft => a << right,
            Self::ShiftRight if int.signed => (signed_a >> right).cast_unsigned(),
            Self::ShiftRight => a >> right,
            Self::Less => order().is_lt().into(),
            Self::LessOrEqual => order().is_le().into(),
            Self::Greater => order().is_gt().into(),
            Self::GreaterOrEqual => order().is_ge().into(),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::BitAnd => a & b,
            Self::BitXor => a ^ b,
            Self::BitOr => a | b,
            Self::And => (a != 0 && b != 0).into(),
            Self::Or => (a != 0 || b != 0).into(),
        })
    }
}

/// An expression that gives a number.
#[derive(Clone, Debug)]
pub(super) enum Number {
    Constant(u64),
    Field(Place),
    /// The bytes in an array.
    Length(Box<Memory>),
    /// The first element of an array.
    Load(Box<Memory>, IntType, Abi),
    Convert(IntType, Box<Number>),
    /// Reverses the bytes.
    Swap(IntType, Box<Number>),
    Binary(Operator, IntType, Box<[Number; 2]>),
    Choice(Box<[Number; 3]>),
}

impl Number {
    #[inline]
    pub(super) fn eval(&self, raw: &[u8]) -> u64 {
        match self {
            Self::Constant(value) => *value,
            Self::Field(place) => place.number(raw).unwrap_or(0),
            _ => self.compute(raw),
        }
    }

    fn compute(&self, raw: &[u8]) -> u64 {
        match self {
            Self::Constant(_) | Self::Field(_) => self.eval(raw),
            Self::Length(array) => array.eval(raw).len() as u64,
            Self::Load(array, int, abi) => int.read(array.eval(raw), abi.endian).unwrap_or(0),
            Self::Convert(int, value) => int.wrap(value.eval(raw)),
            Self::Swap(int, value) => value.eval(raw).swap_bytes() >> (64 - 8 * int.size),
            Self::Binary(operator, int, both) => operator.apply(*int, both[0].eval(raw), both[1].eval(raw)),
            Self::Choice(parts) => parts[if parts[0].eval(raw) != 0 { 1 } else { 2 }].eval(raw),
        }
    }
}

/// An expression that points into the record or a literal. It gives the bytes from there to the end of that array.
#[derive(Clone, Debug)]
pub(super) enum Memory {
    /// Shared, since each use of a variable copies its expression.
    Literal(Arc<[u8]>),
    Field(Place),
    /// Drops this many bytes from the start.
    Skip(Box<Memory>, Number),
    /// Keeps at most this many bytes.
    Take(Box<Memory>, Number),
    Choice(Number, Box<[Memory; 2]>),
}

impl Memory {
    pub(super) fn eval<'a>(&'a self, raw: &'a [u8]) -> &'a [u8] {
        let count = |number: &Number| usize::try_from(number.eval(raw)).unwrap_or(usize::MAX);
        match self {
            Self::Literal(bytes) => bytes,
            Self::Field(place) => place.bytes(raw).unwrap_or_default(),
            Self::Skip(array, bytes) => array.eval(raw).get(count(bytes)..).unwrap_or_default(),
            Self::Take(array, bytes) => {
                let array = array.eval(raw);
                array.get(..count(bytes)).unwrap_or(array)
            }
            Self::Choice(condition, arms) => arms[usize::from(condition.eval(raw) == 0)].eval(raw),
        }
    }
}

/// Values and their names.
pub(super) type Table = Box<[(u64, Box<[u8]>)]>;

/// An expression that gives text.
#[derive(Clone, Debug)]
pub(super) enum Text {
    String(Memory),
    /// The address of a constant string in the kernel.
    KernelString(Number),
    Choice(Number, Box<[Text; 2]>),
    Flags {
        value: Number,
        separator: Arc<[u8]>,
        table: Table,
    },
    Symbolic {
        value: Number,
        table: Table,
    },
    Hex {
        bytes: Memory,
        separator: &'static [u8],
    },
    Array {
        bytes: Memory,
        element: IntType,
        abi: Abi,
    },
    Bitmap {
        bytes: Memory,
        bits: Number,
        as_list: bool,
        abi: Abi,
    },
}

impl Text {
    pub(super) fn print(&self, record: &Record, out: &mut Vec<u8>) {
        let raw = record.raw;
        match self {
            Self::String(memory) => out.extend_from_slice(until_nul(memory.eval(raw))),
            Self::KernelString(address) => match address.eval(raw) {
                0 => out.extend_from_slice(b"(null)"),
                address => match record.strings.get(&address) {
                    Some(text) => out.extend_from_slice(text),
                    None => _ = out.hex(address),
                },
            },
            Self::Choice(condition, arms) => arms[usize::from(condition.eval(raw) == 0)].print(record, out),
            Self::Flags { value, separator, table } => print_flags(value.eval(raw), separator, table, out),
            Self::Symbolic { value, table } => {
                let value = value.eval(raw);
                match table.iter().find(|entry| entry.0 == value) {
                    Some((_, name)) => out.extend_from_slice(name),
                    None => push_hex(out, value),
                }
            }
            Self::Hex { bytes, separator } => push_hex_bytes(out, bytes.eval(raw), separator),
            Self::Array { bytes, element, abi } => {
                let elements = bytes.eval(raw).chunks_exact(element.size.into());
                out.push(b'{');
                push_joined(out, elements.filter_map(|bytes| element.read(bytes, abi.endian)), b",", push_hex);
                out.push(b'}');
            }
            Self::Bitmap { bytes, bits, as_list, abi } => {
                Bitmap::new(bytes.eval(raw), bits.eval(raw), *abi).print(*as_list, out);
            }
        }
    }
}

fn print_flags(mut value: u64, separator: &[u8], table: &Table, out: &mut Vec<u8>) {
    let mut before: &[u8] = b"";
    for (mask, name) in table {
        if value == 0 {
            return;
        }
        if *mask != 0 && value & mask == *mask {
            value &= !mask;
            out.extend_from_slice(std::mem::replace(&mut before, separator));
            out.extend_from_slice(name);
        }
    }
    if value != 0 {
        out.extend_from_slice(before);
        push_hex(out, value);
    }
}

//! The `printf` format string, joined to its arguments.

use perfo_data::text::Append;

use super::address::AddressForm;
use super::program::{Memory, Number, Record, Text};
use super::value::Value;
use super::{CompileError, KernelSymbols, Result, parser};
use crate::ctype::IntType;
use crate::text::push_hex;
use crate::{Abi, Format};

/// Widths and precisions are cut to this: the kernel's line is a page long.
const MAX_WIDTH: u64 = 4096;

/// A compiled `print fmt`.
#[derive(Clone, Debug)]
pub(super) struct Template {
    /// Each conversion, with the text before it.
    pieces: Vec<(Box<[u8]>, Conversion)>,
    tail: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Conversion {
    argument: Argument,
    flags: Flags,
    width: Number,
    /// Negative if there is none.
    precision: Number,
}

#[derive(Clone, Copy, Debug, Default)]
struct Flags {
    left: bool,
    zeros: bool,
    alternate: bool,
    /// What stands before a signed number that is not negative.
    plus: Option<u8>,
}

#[derive(Clone, Debug)]
enum Argument {
    /// With the conversion's letter.
    Integer(Number, u8),
    Character(Number),
    Text(Text),
    Pointer(Number),
    Symbol {
        address: Number,
        with_offset: bool,
    },
    Address(Memory, AddressForm),
}

impl Template {
    /// The arguments that give text.
    pub(super) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.pieces.iter().filter_map(|(_, it)| if let Argument::Text(text) = &it.argument { Some(text) } else { None })
    }

    pub(super) fn compile(format: &Format) -> Result<Self> {
        let mut arguments = parser::arguments(format)?.into_iter();
        let Some(Value::Array(Memory::Literal(source), _)) = arguments.next() else {
            return Err(CompileError::Expected("a format string"));
        };
        let mut scanner = Scanner { rest: &source, arguments, abi: format.abi };
        let (mut pieces, mut text) = (Vec::new(), Vec::new());
        while let Some(&byte) = scanner.rest.split_off_first() {
            if byte != b'%' || scanner.eat(b'%') {
                text.push(byte);
            } else {
                pieces.push((std::mem::take(&mut text).into(), scanner.conversion()?));
            }
        }
        Ok(Self { pieces, tail: text })
    }

    /// Stops once `out` is longer than `end`.
    pub(super) fn print(&self, record: &Record, symbols: &mut dyn KernelSymbols, end: usize, out: &mut Vec<u8>) {
        for (text, conversion) in &self.pieces {
            if out.len() > end {
                return;
            }
            out.extend_from_slice(text);
            conversion.print(record, symbols, out);
        }
        out.extend_from_slice(&self.tail);
    }
}

impl Conversion {
    fn print(&self, record: &Record, symbols: &mut dyn KernelSymbols, out: &mut Vec<u8>) {
        let (raw, start) = (record.raw, out.len());
        let signed_width = self.width.eval(raw).cast_signed();
        let width = signed_width.unsigned_abs().min(MAX_WIDTH) as usize;
        let left = self.flags.left || signed_width < 0;
        let precision = self.precision.eval(raw);
        let precision = (precision.cast_signed() >= 0).then_some(precision.min(MAX_WIDTH) as usize);
        match &self.argument {
            Argument::Integer(value, letter) => {
                let zero_filled = if self.flags.zeros && !left && precision.is_none() { width } else { 0 };
                self.print_integer(value.eval(raw), *letter, precision, zero_filled, out);
            }
            Argument::Character(value) => out.extend(Some(value.eval(raw) as u8).filter(|&byte| byte != 0)),
            Argument::Text(text) => {
                text.print(record, out);
                if let Some(precision) = precision {
                    out.truncate(start + precision);
                }
            }
            Argument::Pointer(value) => match value.eval(raw) {
                0 => out.extend_from_slice(b"(nil)"),
                value => push_hex(out, value),
            },
            Argument::Symbol { address, with_offset } => {
                let address = address.eval(raw);
                match symbols.push_name(address, out) {
                    Some(offset) if *with_offset => {
                        out.push(b'+');
                        push_hex(out, offset);
                    }
                    Some(_) => {}
                    None => push_hex(out, address),
                }
            }
            Argument::Address(bytes, form) => form.print(bytes.eval(raw), out),
        }
        let padding = width.saturating_sub(out.len() - start);
        if padding > 0 {
            out.resize(out.len() + padding, b' ');
            if !left {
                out[start..].rotate_right(padding);
            }
        }
    }

    fn print_integer(&self, value: u64, letter: u8, precision: Option<usize>, zero_filled: usize, out: &mut Vec<u8>) {
        let (start, is_signed) = (out.len(), matches!(letter, b'd' | b'i'));
        if is_signed {
            out.extend(if value.cast_signed() < 0 { Some(b'-') } else { self.flags.plus });
        } else if self.flags.alternate && value != 0 && matches!(letter, b'x' | b'X') {
            out.extend([b'0', letter]);
        }
        let first_digit = out.len();
        match letter {
            _ if value == 0 => &mut *out,
            b'u' => out.decimal(value),
            b'o' => (0..=value.ilog(8)).rev().fold(&mut *out, |out, place| out.decimal(value >> (3 * place) & 7)),
            b'x' | b'X' => out.hex(value),
            _ => out.decimal(value.cast_signed().unsigned_abs()),
        };
        if letter == b'X' {
            out[first_digit..].make_ascii_uppercase();
        }
        let zeros = precision.unwrap_or(1).saturating_sub(out.len() - first_digit);
        let zeros = zeros
            .max(zero_filled.saturating_sub(out.len() - start))
            .max((letter == b'o' && self.flags.alternate).into());
        if zeros > 0 {
            out.repeated(b'0', zeros)[first_digit..].rotate_right(zeros);
        }
    }
}

/// Reads conversions from a format string, and takes their arguments.
struct Scanner<'a> {
    rest: &'a [u8],
    arguments: std::vec::IntoIter<Value>,
    abi: Abi,
}

impl<'a> Scanner<'a> {
    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let count = self.rest.iter().take_while(|byte| wanted(byte)).count();
        self.rest.split_off(..count).unwrap_or_default()
    }

    fn argument(&mut self) -> Result<Value> {
        self.arguments.next().ok_or(CompileError::Expected("another argument"))
    }

    fn number(&mut self, int: IntType) -> Result<Number> {
        self.argument()?.convert(int)?.into_number()
    }

    /// A width or a precision.
    fn count(&mut self) -> Result<Number> {
        if self.eat(b'*') {
            return self.number(IntType::INT);
        }
        let digits = self.take_while(u8::is_ascii_digit).iter();
        Ok(Number::Constant(digits.fold(0, |count, digit| (count * 10 + u64::from(digit - b'0')).min(MAX_WIDTH))))
    }

    /// What follows a `%`.
    fn conversion(&mut self) -> Result<Conversion> {
        let marks = self.take_while(|byte| b"-0#+ ".contains(byte));
        let flags = Flags {
            left: marks.contains(&b'-'),
            zeros: marks.contains(&b'0'),
            alternate: marks.contains(&b'#'),
            plus: [b'+', b' '].into_iter().find(|mark| marks.contains(mark)),
        };
        let mut width = self.count()?;
        let precision = if self.eat(b'.') { self.count()? } else { Number::Constant(u64::MAX) };
        let size = match self.take_while(|byte| b"hlLzZtj".contains(byte)) {
            b"" => 4,
            b"hh" => 1,
            b"h" => 2,
            b"l" | b"z" | b"Z" | b"t" => self.abi.long(false).size,
            _ => 8,
        };
        let argument = match self.rest.split_off_first() {
            Some(&letter @ (b'd' | b'i' | b'u' | b'o' | b'x' | b'X')) => {
                Argument::Integer(self.number(IntType { size, signed: b"di".contains(&letter) })?, letter)
            }
            Some(b'c') => Argument::Character(self.number(IntType::BYTE)?),
            Some(b's') => Argument::Text(self.argument()?.into_text()?),
            Some(b'p') => self.pointer(&mut width)?,
            _ => return Err(CompileError::Expected("a conversion after `%`")),
        };
        Ok(Conversion { argument, flags, width, precision })
    }

    /// What follows a `%p`. Forms that take a length use the width up.
    fn pointer(&mut self, width: &mut Number) -> Result<Argument> {
        let (abi, letters) = (self.abi, self.take_while(u8::is_ascii_alphanumeric));
        if let Some(form) = AddressForm::new(letters, abi.endian) {
            return Ok(Argument::Address(self.argument()?.into_memory()?, form));
        }
        let mut length = || std::mem::replace(width, Number::Constant(0));
        Ok(match letters {
            [kind @ (b's' | b'f' | b'S' | b'F' | b'B'), ..] => {
                Argument::Symbol { address: self.number(abi.long(false))?, with_offset: kind.is_ascii_uppercase() }
            }
            [b'h', style @ ..] => {
                let separator: &[u8] = match style {
                    b"C" => b":",
                    b"D" => b"-",
                    b"N" => b"",
                    _ => b" ",
                };
                let bytes = Memory::Take(self.argument()?.into_memory()?.into(), length());
                Argument::Text(Text::Hex { bytes, separator })
            }
            [b'b', style @ ..] => {
                let bytes = self.argument()?.into_memory()?;
                Argument::Text(Text::Bitmap { bytes, bits: length(), as_list: style == b"l", abi })
            }
            [b'E', ..] => Argument::Text(Text::String(Memory::Take(self.argument()?.into_memory()?.into(), length()))),
            [b'a', ..] => Argument::Pointer(self.argument()?.load(abi)?.into_number()?),
            [b'e'] => Argument::Integer(self.number(abi.long(true))?, b'd'),
            // The other forms follow the pointer into the kernel's memory, so only the pointer can be shown.
            _ => Argument::Pointer(self.number(abi.long(false))?),
        })
    }
}

//! C's typing rules: combines typed expressions into larger ones, and folds those that are constant.

use super::program::{Memory, Number, Operator, Text};
use super::{CompileError, Result};
use crate::Abi;
use crate::ctype::IntType;

/// A parsed expression.
#[derive(Clone, Debug)]
pub(super) enum Value {
    Int(Number, IntType),
    /// A pointer to, or an array of, the type.
    Array(Memory, IntType),
    Text(Text),
    /// Depends on a name that the kernel left unexpanded. That is an error unless the value goes unused.
    Unknown(String),
}

/// The type in a cast or declaration.
#[derive(Clone, Copy, Debug)]
pub(super) struct Type {
    /// `None` for `void`, structures and typedefs that are not known.
    pub(super) int: Option<IntType>,
    pub(super) is_pointer: bool,
}

impl Value {
    pub(super) fn constant(value: u64, int: IntType) -> Self {
        Self::Int(Number::Constant(int.wrap(value)), int)
    }

    pub(super) fn as_constant(&self) -> Option<u64> {
        match self {
            Self::Int(Number::Constant(value), _) => Some(*value),
            _ => None,
        }
    }

    fn mismatch(self, wanted: &'static str) -> CompileError {
        match self {
            Self::Unknown(name) => CompileError::Unknown(name),
            _ => CompileError::Expected(wanted),
        }
    }

    pub(super) fn into_int(self) -> Result<(Number, IntType)> {
        match self {
            Self::Int(number, int) => Ok((number, int)),
            other => Err(other.mismatch("a number")),
        }
    }

    pub(super) fn into_number(self) -> Result<Number> {
        Ok(self.into_int()?.0)
    }

    pub(super) fn into_memory(self) -> Result<Memory> {
        match self {
            Self::Array(memory, _) => Ok(memory),
            // Some formats give a number to `%pI4`, meaning its bytes.
            Self::Int(Number::Field(place), _) => Ok(Memory::Field(place)),
            other => Err(other.mismatch("an array")),
        }
    }

    pub(super) fn into_text(self) -> Result<Text> {
        match self {
            Self::Int(address, _) => Ok(Text::KernelString(address)),
            Self::Array(memory, _) => Ok(Text::String(memory)),
            Self::Text(text) => Ok(text),
            Self::Unknown(name) => Err(CompileError::Unknown(name)),
        }
    }

    /// The number converted to `to`.
    pub(super) fn convert(self, to: IntType) -> Result<Self> {
        Ok(match self {
            Self::Unknown(_) => self,
            Self::Int(Number::Constant(value), _) => Self::constant(value, to),
            _ => {
                let (number, from) = self.into_int()?;
                let keeps_bits = to.size == 8 || from == to || (from.size < to.size && (to.signed || !from.signed));
                Self::Int(if keeps_bits { number } else { Number::Convert(to, number.into()) }, to)
            }
        })
    }

    pub(super) fn cast(self, to: Type, abi: Abi) -> Result<Self> {
        match (self, to.is_pointer, to.int) {
            (Self::Array(memory, _), true, element) => Ok(Self::Array(memory, element.unwrap_or(IntType::BYTE))),
            (value @ Self::Int(..), true, _) => value.convert(abi.long(false)),
            (value, false, Some(int)) => value.convert(int),
            (value, ..) => Ok(value),
        }
    }

    /// Applies `-`, `+`, `~` or `!`.
    pub(super) fn unary(self, operator: &str) -> Result<Self> {
        let int = |value| Self::constant(value, IntType::INT);
        match operator {
            "-" => Self::binary(Operator::Subtract, int(0), self),
            "~" => Self::binary(Operator::BitXor, self, int(u64::MAX)),
            "!" => Self::binary(Operator::Equal, self.into_condition(), int(0)),
            _ => Self::binary(Operator::Add, int(0), self),
        }
    }

    pub(super) fn binary(operator: Operator, left: Self, right: Self) -> Result<Self> {
        use Operator::{And, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual, Or, ShiftLeft, ShiftRight};
        let ((a, a_type), (b, b_type)) = match (left, right) {
            (unknown @ Self::Unknown(_), _) | (_, unknown @ Self::Unknown(_)) => return Ok(unknown),
            (Self::Array(memory, element), index) if operator == Operator::Add => {
                let size = Self::constant(element.size.into(), IntType { size: 8, signed: false });
                let bytes = Self::binary(Operator::Multiply, index, size)?.into_number()?;
                return Ok(Self::Array(Memory::Skip(memory.into(), bytes), element));
            }
            (left, right) => (left.into_int()?, right.into_int()?),
        };
        let int = if matches!(operator, ShiftLeft | ShiftRight) { a_type.promoted() } else { a_type.common(b_type) };
        let is_truth = matches!(operator, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual | And | Or);
        let number = match (a, b) {
            (Number::Constant(a), Number::Constant(b)) => Number::Constant(operator.apply(int, a, b)),
            (a, b) => Number::Binary(operator, int, [a, b].into()),
        };
        Ok(Self::Int(number, if is_truth { IntType::INT } else { int }))
    }

    /// `*self`
    pub(super) fn load(self, abi: Abi) -> Result<Self> {
        match self {
            Self::Array(memory, element) => Ok(Self::Int(Number::Load(memory.into(), element, abi), element)),
            other => Err(other.mismatch("an array")),
        }
    }

    /// `&self`
    pub(super) fn address(self) -> Result<Self> {
        match self {
            Self::Int(Number::Field(place), int) => Ok(Self::Array(Memory::Field(place), int)),
            Self::Int(Number::Load(memory, ..), int) => Ok(Self::Array(*memory, int)),
            Self::Array(..) => Ok(self),
            other => Err(other.mismatch("a field")),
        }
    }

    /// Arrays are never null.
    fn into_condition(self) -> Self {
        if matches!(self, Self::Array(..) | Self::Text(_)) { Self::constant(1, IntType::INT) } else { self }
    }

    /// `self ? yes : no`
    pub(super) fn choose(self, yes: Self, no: Self) -> Result<Self> {
        let condition = match self.into_condition() {
            unknown @ Self::Unknown(_) => return Ok(unknown),
            condition => condition.into_number()?,
        };
        let (yes, no) = match (&yes, &no) {
            (Self::Int(_, a), Self::Int(_, b)) => {
                let int = a.common(*b);
                (yes.convert(int)?, no.convert(int)?)
            }
            _ => (yes, no),
        };
        Ok(match (condition, yes, no) {
            (Number::Constant(0), _, chosen) | (Number::Constant(_), chosen, _) => chosen,
            (_, unknown @ Self::Unknown(_), _) | (_, _, unknown @ Self::Unknown(_)) => unknown,
            (condition, Self::Int(a, int), Self::Int(b, _)) => Self::Int(Number::Choice([condition, a, b].into()), int),
            (condition, Self::Array(a, int), Self::Array(b, _)) => {
                Self::Array(Memory::Choice(condition, [a, b].into()), int)
            }
            (condition, a, b) => Self::Text(Text::Choice(condition, [a.into_text()?, b.into_text()?].into())),
        })
    }
}

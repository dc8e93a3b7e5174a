//! The grammar of C expressions, as far as formats use it.

use super::lexer::{Token, tokenize};
use super::program::{Memory, Number, Operator};
use super::value::{Type, Value};
use super::{CompileError, Result};
use crate::Format;
use crate::ctype::IntType;
use crate::field::Storage;

/// How deep expressions may nest. The kernel's allocation flags reach 16, and its longest chain of `?:` about 30.
const MAX_NESTING: usize = 128;
/// How many operations on a record one argument may have. This also bounds the depth of what is evaluated.
const MAX_OPERATIONS: usize = 1000;
/// The longest source that is compiled. Real ones reach about 20 KB.
const MAX_SOURCE: usize = 1 << 20;

const BINARY_OPERATORS: [(&str, Operator, u8); 18] = [
    ("||", Operator::Or, 1),
    ("&&", Operator::And, 2),
    ("|", Operator::BitOr, 3),
    ("^", Operator::BitXor, 4),
    ("&", Operator::BitAnd, 5),
    ("==", Operator::Equal, 6),
    ("!=", Operator::NotEqual, 6),
    ("<", Operator::Less, 7),
    ("<=", Operator::LessOrEqual, 7),
    (">", Operator::Greater, 7),
    (">=", Operator::GreaterOrEqual, 7),
    ("<<", Operator::ShiftLeft, 8),
    (">>", Operator::ShiftRight, 8),
    ("+", Operator::Add, 9),
    ("-", Operator::Subtract, 9),
    ("*", Operator::Multiply, 10),
    ("/", Operator::Divide, 10),
    ("%", Operator::Remainder, 10),
];

pub(super) struct Parser<'a> {
    pub(super) format: &'a Format,
    tokens: Vec<Token<'a>>,
    position: usize,
    nesting: usize,
    operations: usize,
    /// The variables of the enclosing `({ ... })`, each with the operations that a copy of it adds.
    locals: Vec<(&'a str, Value, usize)>,
}

/// The arguments of the format's `print fmt`, starting with the format string.
pub(super) fn arguments(format: &Format) -> Result<Vec<Value>> {
    if format.print_fmt().len() > MAX_SOURCE {
        return Err(CompileError::TooComplex);
    }
    let tokens = tokenize(format.print_fmt(), format.abi)?;
    let mut parser = Parser { format, tokens, position: 0, nesting: 0, operations: 0, locals: Vec::new() };
    let mut arguments = Vec::new();
    while parser.peek().is_some() {
        parser.operations = 0;
        arguments.push(parser.expression()?);
        if parser.peek().is_some() {
            parser.expect(",")?;
        }
    }
    Ok(arguments)
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<&Token<'a>> {
        self.tokens.get(self.position)
    }

    pub(super) fn at(&self, punct: &str) -> bool {
        matches!(self.peek(), Some(Token::Punct(next)) if *next == punct)
    }

    pub(super) fn eat(&mut self, punct: &str) -> bool {
        let found = self.at(punct);
        self.position += usize::from(found);
        found
    }

    pub(super) fn expect(&mut self, punct: &str) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> CompileError {
        CompileError::Syntax(match self.peek() {
            Some(Token::Name(text) | Token::Punct(text)) => format!("`{text}`"),
            Some(_) => "literal".into(),
            None => "end".into(),
        })
    }

    fn eat_name(&mut self) -> Option<&'a str> {
        let &Token::Name(name) = self.peek()? else { return None };
        self.position += 1;
        Some(name)
    }

    pub(super) fn name(&mut self) -> Result<&'a str> {
        self.eat_name().ok_or_else(|| self.unexpected())
    }

    fn spend(&mut self, operations: usize) -> Result<()> {
        self.operations += operations;
        if self.operations > MAX_OPERATIONS { Err(CompileError::TooComplex) } else { Ok(()) }
    }

    /// Counts a newly made value against the limit.
    fn counted(&mut self, value: Value) -> Result<Value> {
        self.spend(usize::from(value.as_constant().is_none() && !matches!(value, Value::Unknown(_))))?;
        Ok(value)
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(CompileError::TooComplex);
        }
        let value = parse(self)?;
        self.nesting -= 1;
        Ok(value)
    }

    pub(super) fn expression(&mut self) -> Result<Value> {
        self.nested(|parser| {
            let before = parser.operations;
            let condition = parser.binary(0)?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            let yes = if parser.at(":") {
                parser.spend(parser.operations - before)?;
                condition.clone()
            } else {
                parser.expression()?
            };
            parser.expect(":")?;
            let value = condition.choose(yes, parser.expression()?)?;
            parser.counted(value)
        })
    }

    /// Operands joined by operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Value> {
        let mut left = self.unary()?;
        while let Some(&(_, operator, binding)) = BINARY_OPERATORS.iter().find(|op| op.2 > floor && self.at(op.0)) {
            self.position += 1;
            let value = Value::binary(operator, left, self.nested(|parser| parser.binary(binding))?)?;
            left = self.counted(value)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Value> {
        let abi = self.format.abi;
        let value = if let Some(to) = self.cast() {
            self.nested(Self::unary)?.cast(to, abi)?
        } else if let Some(operator) = ["-", "+", "~", "!", "*", "&"].into_iter().find(|punct| self.eat(punct)) {
            let operand = self.nested(Self::unary)?;
            match operator {
                "*" => operand.load(abi)?,
                "&" => operand.address()?,
                _ => operand.unary(operator)?,
            }
        } else {
            return self.postfix();
        };
        self.counted(value)
    }

    /// Reads `(TYPE)` if that comes next.
    fn cast(&mut self) -> Option<Type> {
        let start = self.position;
        let found = self.parenthesized_type().filter(|(to, words)| {
            // A lone word that is not a known type may be a constant: `(FLAG) - 1`. What follows tells.
            let operand_follows = !matches!(self.peek(), None | Some(Token::Punct(_)));
            to.is_pointer || to.int.is_some() || *words > 1 || operand_follows || self.at("(") || self.at("~")
        });
        if found.is_none() {
            self.position = start;
        }
        found.map(|(to, _)| to)
    }

    /// Reads `(WORD... *...)`, and counts its words.
    fn parenthesized_type(&mut self) -> Option<(Type, usize)> {
        self.eat("(").then_some(())?;
        let words: Vec<_> = std::iter::from_fn(|| self.eat_name()).collect();
        let stars = std::iter::from_fn(|| self.eat("*").then_some(())).count();
        let abi = self.format.abi;
        let int = if stars > 1 { Some(abi.long(false)) } else { abi.int_type(words.iter().copied()) };
        (!words.is_empty() && self.eat(")")).then_some((Type { int, is_pointer: stars > 0 }, words.len()))
    }

    fn postfix(&mut self) -> Result<Value> {
        let mut value = self.primary()?;
        loop {
            if self.eat("[") {
                let element = Value::binary(Operator::Add, value, self.expression()?)?;
                self.expect("]")?;
                value = self.counted(element.load(self.format.abi)?)?;
            } else if self.eat("->") {
                let name = self.name()?;
                if !matches!(&value, Value::Unknown(base) if base == "REC") {
                    return Err(CompileError::Unknown(name.into()));
                }
                // `ent` is the kernel's name for the structure that holds the common fields.
                value = if name == "ent" && self.eat(".") {
                    let member = self.name()?;
                    self.field(&format!("common_{member}"))?
                } else {
                    self.field(name)?
                };
            } else {
                return Ok(value);
            }
        }
    }

    pub(super) fn field(&self, name: &str) -> Result<Value> {
        let place = self.format.field(name).ok_or_else(|| CompileError::Unknown(name.into()))?.place;
        Ok(match place.storage {
            Storage::Scalar => Value::Int(Number::Field(place), place.int),
            _ => Value::Array(Memory::Field(place), place.int),
        })
    }

    fn primary(&mut self) -> Result<Value> {
        if self.eat("(") {
            let value = if self.eat("{") { self.block()? } else { self.expression()? };
            self.expect(")")?;
            return Ok(value);
        }
        let value = match self.peek() {
            Some(&Token::Number(value, int)) => Value::constant(value, int),
            Some(Token::String(text)) => Value::Array(Memory::Literal(text.as_slice().into()), IntType::BYTE),
            _ => return self.named(),
        };
        self.position += 1;
        Ok(value)
    }

    fn named(&mut self) -> Result<Value> {
        let name = self.name()?;
        if name == "sizeof" {
            return self.size_of();
        }
        if self.eat("(") {
            let value = self.call(name)?;
            self.expect(")")?;
            return self.counted(value);
        }
        if let Some((_, value, operations)) = self.locals.iter().rfind(|local| local.0 == name).cloned() {
            self.spend(operations + 1)?;
            return Ok(value);
        }
        Ok(match name {
            "true" => Value::constant(1, IntType::INT),
            "false" => Value::constant(0, IntType::INT),
            // The array of page descriptors starts at a secret address. As in perf, a page is shown by its number.
            "NULL" | "vmemmap_base" | "vmemmap" | "mem_map" => Value::constant(0, self.format.abi.long(false)),
            _ => Value::Unknown(name.into()),
        })
    }

    fn size_of(&mut self) -> Result<Value> {
        let (long, start) = (self.format.abi.long(false), self.position);
        let size = match self.parenthesized_type() {
            Some((to, _)) if to.is_pointer => Some(long.size.into()),
            Some((to, _)) => to.int.map(|int| int.size.into()),
            None => {
                self.position = start;
                match self.nested(Self::unary)? {
                    Value::Int(_, int) => Some(int.size.into()),
                    Value::Array(Memory::Field(place), _) => Some(place.size.into()),
                    _ => None,
                }
            }
        };
        Ok(size.map_or_else(|| Value::Unknown("sizeof".into()), |size| Value::constant(size, long)))
    }

    /// The rest of `({ int x = 1; x + 1; })`, which is what `min` and `max` expand to.
    fn block(&mut self) -> Result<Value> {
        let outer = self.locals.len();
        loop {
            let start = self.position;
            let mut words: Vec<_> = std::iter::from_fn(|| self.eat_name()).collect();
            let Some(name) = words.pop().filter(|_| !words.is_empty()) else {
                self.position = start;
                break;
            };
            let int = self.format.abi.int_type(words).filter(|_| self.eat("="));
            let int = int.ok_or_else(|| CompileError::Unknown(name.into()))?;
            let before = self.operations;
            let value = self.expression()?.convert(int)?;
            self.spend(1)?;
            self.locals.push((name, value, self.operations - before));
            self.expect(";")?;
        }
        let value = self.expression()?;
        self.locals.truncate(outer);
        self.expect(";")?;
        self.expect("}")?;
        Ok(value)
    }
}

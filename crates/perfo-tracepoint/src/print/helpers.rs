//! The kernel's macros for formats: `__get_str`, `__print_flags` and their kin.

use super::parser::Parser;
use super::program::{Memory, Number, Operator, Table, Text};
use super::value::Value;
use super::{CompileError, Result};
use crate::ctype::IntType;

impl Parser<'_> {
    /// Reads the arguments of a call to `name`, up to the closing parenthesis.
    pub(super) fn call(&mut self, name: &str) -> Result<Value> {
        let abi = self.format.abi;
        // Each `__get_rel_x` does what `__get_x` does: the field says where it is stored.
        let text = match name.replacen("__get_rel_", "__get_", 1).as_str() {
            "__get_str" | "__get_dynamic_array" | "__get_sockaddr" => return self.dynamic_field(),
            "__get_dynamic_array_len" => {
                return Ok(Value::Int(Number::Length(self.dynamic_field()?.into_memory()?.into()), IntType::UINT));
            }
            getter @ ("__get_bitmask" | "__get_cpumask") => {
                let (bytes, bits) = (self.dynamic_field()?.into_memory()?, Number::Constant(u64::MAX));
                Text::Bitmap { bytes, bits, as_list: getter == "__get_cpumask", abi }
            }
            "__print_flags" | "__print_flags_u64" => {
                let (value, int) = self.table_key()?;
                let Value::Array(Memory::Literal(separator), _) = self.next_argument()? else {
                    return Err(CompileError::Expected("a separator"));
                };
                Text::Flags { value, separator, table: self.table(int)? }
            }
            "__print_symbolic" | "__print_symbolic_u64" => {
                let (value, int) = self.table_key()?;
                Text::Symbolic { value, table: self.table(int)? }
            }
            "__print_hex" => Text::Hex { bytes: self.counted_bytes()?, separator: b" " },
            "__print_hex_str" => Text::Hex { bytes: self.counted_bytes()?, separator: b"" },
            "__print_array" => {
                let (bytes, count) = (self.expression()?.into_memory()?, self.next_argument()?);
                let element = self.element_type()?;
                let size = Value::constant(element.size.into(), abi.long(false));
                let length = Value::binary(Operator::Multiply, count, size)?.into_number()?;
                Text::Array { bytes: Memory::Take(bytes.into(), length), element, abi }
            }
            "__print_dynamic_array" => {
                Text::Array { bytes: self.dynamic_field()?.into_memory()?, element: self.element_type()?, abi }
            }
            "__trace_print_untrusted_str" => {
                self.expression()?;
                self.expect(",")?;
                Text::String(self.counted_bytes()?)
            }
            "__print_ns_to_secs" => return self.apply_billion(Operator::Divide),
            "__print_ns_without_secs" => return self.apply_billion(Operator::Remainder),
            "__builtin_expect" => {
                let value = self.expression()?;
                return self.next_argument().map(|_| value);
            }
            // Taking an expression for not constant is always safe.
            "__builtin_constant_p" => return self.expression().map(|_| Value::constant(0, IntType::INT)),
            "__fswab16" | "__builtin_bswap16" => return self.swap_bytes(2),
            "__fswab32" | "__builtin_bswap32" => return self.swap_bytes(4),
            "__fswab64" | "__builtin_bswap64" => return self.swap_bytes(8),
            _ => return Err(CompileError::Unknown(name.into())),
        };
        Ok(Value::Text(text))
    }

    fn next_argument(&mut self) -> Result<Value> {
        self.expect(",")?;
        self.expression()
    }

    /// `name`, or `name[2]`: a probe's array of strings is an array of locators.
    fn dynamic_field(&mut self) -> Result<Value> {
        let name = self.name()?;
        let mut value = self.field(name)?;
        if self.eat("[") {
            let index = self.expression()?.as_constant().and_then(|index| u16::try_from(index).ok());
            let (Some(index), Value::Array(Memory::Field(place), _)) = (index, &mut value) else {
                return Err(CompileError::Expected("a constant index into an array"));
            };
            place.offset = place.offset.saturating_add(u32::from(index) * 4);
            self.expect("]")?;
        }
        Ok(value)
    }

    /// `array, length`
    fn counted_bytes(&mut self) -> Result<Memory> {
        Ok(Memory::Take(self.expression()?.into_memory()?.into(), self.next_argument()?.into_number()?))
    }

    /// `, size`
    fn element_type(&mut self) -> Result<IntType> {
        let size = self.next_argument()?.into_number()?;
        let int = if let Number::Constant(size) = size { IntType::of_size(size, false) } else { None };
        int.ok_or(CompileError::Expected("an element size of 1, 2, 4 or 8"))
    }

    /// The value to look up in a table, and the type in which the two are compared.
    fn table_key(&mut self) -> Result<(Number, IntType)> {
        let (number, int) = self.expression()?.into_int()?;
        Value::Int(number, int).convert(int.promoted().unsigned())?.into_int()
    }

    /// `, { value, "name" }, ...`. Entries whose value the kernel left as a name are dropped: such a value is printed
    /// as a number.
    fn table(&mut self, int: IntType) -> Result<Table> {
        let mut table = Vec::new();
        while self.eat(",") && !self.at(")") {
            self.expect("{")?;
            if self.eat("}") {
                continue;
            }
            let (value, name) = (self.expression()?, self.next_argument()?);
            self.expect("}")?;
            if let (Some(value), Value::Array(Memory::Literal(name), _)) = (value.as_constant(), name) {
                let fits = int.wrap(value) == value || IntType { signed: true, ..int }.wrap(value) == value;
                table.extend(fits.then_some((int.wrap(value), Box::from(&*name))));
            }
        }
        Ok(table.into())
    }

    fn apply_billion(&mut self, operator: Operator) -> Result<Value> {
        Value::binary(operator, self.expression()?, Value::constant(1_000_000_000, IntType { size: 8, signed: false }))
    }

    fn swap_bytes(&mut self, size: u8) -> Result<Value> {
        let int = IntType { size, signed: false };
        Ok(Value::Int(Number::Swap(int, self.expression()?.into_number()?.into()), int))
    }
}

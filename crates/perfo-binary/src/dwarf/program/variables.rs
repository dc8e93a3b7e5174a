//! The variables that are in scope at an address, and where they are kept there.

use gimli::{AttributeValue, Expression, Operation};

use super::{Die, Program, Slice, Subprogram};

/// Where a value is. Registers have DWARF's numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Register(u16),
    /// In memory, at a distance from where a register points.
    Relative(u16, i64),
    /// In memory, at a distance from the call frame address.
    Frame(i64),
    Global(u64),
    Constant(i64),
    /// In several places, each with its size in bytes.
    Pieces(Vec<(u64, Option<Location>)>),
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub type_die: Option<Die>,
    pub is_parameter: bool,
    pub is_global: bool,
    /// `None` if it was optimized out, or is computed in a way that a probe cannot repeat.
    pub location: Option<Location>,
}

impl<'a> Program<'a> {
    /// The variables at `address`: those of `function`, or else of the innermost function there, and then those of
    /// its unit. One that hides another comes first.
    pub fn variables(&self, address: u64, function: Option<&Subprogram>) -> Vec<Variable> {
        let scopes = self.scopes(address);
        let Some(&outermost) = scopes.first() else { return Vec::new() };
        let frame_base = self.location(outermost, gimli::DW_AT_frame_base, address, None).map(|base| match base {
            Location::Register(register) => Location::Relative(register, 0),
            base => base,
        });
        let is_block = |die: &Die| self.tag(*die) == Some(gimli::DW_TAG_lexical_block);
        let owner = function.map(|function| function.die).or(scopes.iter().copied().rfind(|die| !is_block(die)));
        let blocks = scopes.iter().skip_while(|die| Some(**die) != owner).skip(1).take_while(|die| is_block(die));
        let mut visible: Vec<Die> = blocks.copied().collect();
        visible.reverse();

        let (unit, mut variables) = (self.root(outermost.0), Vec::new());
        for scope in visible.into_iter().chain(owner).chain([unit]) {
            for (die, tag) in self.children(scope) {
                let is_parameter = tag == gimli::DW_TAG_formal_parameter;
                let is_variable = is_parameter || tag == gimli::DW_TAG_variable;
                let Some(name) = is_variable.then(|| self.text(die, gimli::DW_AT_name)).flatten() else { continue };
                let location = self.location(die, gimli::DW_AT_location, address, frame_base.as_ref());
                let location = location.or_else(|| self.constant(die));
                let is_global = scope == unit;
                // A definition may follow a declaration.
                if location.is_some() || !is_global {
                    variables.push(Variable { name, type_die: self.type_of(die), is_parameter, is_global, location });
                }
            }
        }
        variables
    }

    fn constant(&self, die: Die) -> Option<Location> {
        let (_, value) = self.attribute(die, gimli::DW_AT_const_value)?;
        value.udata_value().map(u64::cast_signed).or(value.sdata_value()).map(Location::Constant)
    }

    fn location(&self, die: Die, name: gimli::DwAt, address: u64, frame_base: Option<&Location>) -> Option<Location> {
        let (unit, value) = self.attribute(die, name)?;
        let expression = match value {
            AttributeValue::Exprloc(expression) => expression,
            list => {
                let mut entries = self.unit(unit)?.attr_locations(list).ok()??.map_while(Result::ok);
                entries.find(|entry| (entry.range.begin..entry.range.end).contains(&address))?.data
            }
        };
        self.evaluate(unit, expression, frame_base)
    }

    fn evaluate(
        &self,
        unit: usize,
        expression: Expression<Slice<'a>>,
        frame_base: Option<&Location>,
    ) -> Option<Location> {
        let operations: Vec<_> = expression.operations(self.unit(unit)?.encoding()).collect::<Result<_, _>>().ok()?;
        if !matches!(operations.last()?, Operation::Piece { .. }) {
            return self.simple_location(unit, &operations, frame_base);
        }
        let pieces = operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. }));
        let pieces = pieces.map(|piece| match piece {
            [rest @ .., Operation::Piece { size_in_bits, bit_offset: None }] => {
                Some((size_in_bits / 8, self.simple_location(unit, rest, frame_base)))
            }
            _ => None,
        });
        pieces.collect::<Option<_>>().map(Location::Pieces)
    }

    fn simple_location(
        &self,
        unit: usize,
        operations: &[Operation<Slice<'a>>],
        frame_base: Option<&Location>,
    ) -> Option<Location> {
        Some(match *operations {
            [Operation::Register { register }] => Location::Register(register.0),
            [Operation::RegisterOffset { register, offset: 0, .. }, Operation::StackValue] => {
                Location::Register(register.0)
            }
            [Operation::RegisterOffset { register, offset, .. }] => Location::Relative(register.0, offset),
            [Operation::CallFrameCFA] => Location::Frame(0),
            [Operation::FrameOffset { offset }] => match *frame_base? {
                Location::Frame(base) => Location::Frame(base.checked_add(offset)?),
                Location::Relative(register, base) => Location::Relative(register, base.checked_add(offset)?),
                _ => return None,
            },
            [Operation::Address { address }] => Location::Global(address),
            [Operation::AddressIndex { index }] => Location::Global(self.unit(unit)?.address(index).ok()?),
            [Operation::UnsignedConstant { value }, Operation::StackValue] => Location::Constant(value.cast_signed()),
            [Operation::SignedConstant { value }, Operation::StackValue] => Location::Constant(value),
            _ => return None,
        })
    }

    /// Whether `function` says that a parameter is in its frame all along, as unoptimized code does. That is not yet
    /// true at its entry.
    pub fn keeps_parameters_in_frame(&self, function: &Subprogram) -> bool {
        let in_frame = |(die, tag)| {
            let Some((unit, AttributeValue::Exprloc(expression))) = self.attribute(die, gimli::DW_AT_location) else {
                return false;
            };
            let base = self.location(function.die, gimli::DW_AT_frame_base, function.entry, None);
            // What lies above the call frame address was put there by the caller.
            let is_from_caller = |offset| base == Some(Location::Frame(0)) && offset >= 0;
            tag == gimli::DW_TAG_formal_parameter
                && match expression.operations(self.units[unit].header.encoding()).next() {
                    Ok(Some(Operation::FrameOffset { offset })) => !is_from_caller(offset),
                    first => matches!(first, Ok(Some(Operation::RegisterOffset { .. }))),
                }
        };
        self.children(function.die).into_iter().any(in_frame)
    }
}

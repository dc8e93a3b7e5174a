//! The types of variables.

use gimli::AttributeValue;

use super::{Die, LONGEST_CHAIN, Program};

/// What a type is, behind its typedefs and qualifiers.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Integer {
        size: u64,
        signed: bool,
    },
    /// A floating-point number, which can be fetched only as its bits.
    Bits {
        size: u64,
    },
    /// To nothing for `void *`.
    Pointer(Option<Die>),
    Array(Die),
    Record(Die),
    Other,
}

/// A part of a structure, class or union.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub type_die: Die,
    pub offset: u64,
    /// Of a bit field: its width, and its distance from the low end of the word at `offset`.
    pub bits: Option<(u64, u64)>,
}

impl Program<'_> {
    fn unqualified(&self, die: Die) -> Option<Die> {
        use gimli::{
            DW_TAG_atomic_type, DW_TAG_const_type, DW_TAG_restrict_type, DW_TAG_typedef, DW_TAG_volatile_type,
        };
        let aliases =
            [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type];
        let mut chain = std::iter::successors(Some(die), |&die| self.type_of(die)).take(LONGEST_CHAIN);
        chain.find(|&die| self.tag(die).is_some_and(|tag| !aliases.contains(&tag)))
    }

    pub fn shape(&self, die: Die) -> Shape {
        let Some((die, tag)) = self.unqualified(die).and_then(|die| Some((die, self.tag(die)?))) else {
            return Shape::Other;
        };
        let size = self.number(die, gimli::DW_AT_byte_size).unwrap_or(0);
        match tag {
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
                let underlying = self.type_of(die).and_then(|die| self.unqualified(die)).unwrap_or(die);
                match self.attribute(underlying, gimli::DW_AT_encoding).map(|(_, value)| value) {
                    Some(AttributeValue::Encoding(gimli::DW_ATE_float)) => Shape::Bits { size },
                    Some(AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)) | None => {
                        Shape::Integer { size, signed: true }
                    }
                    _ => Shape::Integer { size, signed: false },
                }
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                Shape::Pointer(self.type_of(die))
            }
            // An array of several dimensions is one entry, whose rows have no type of their own.
            gimli::DW_TAG_array_type if self.children(die).len() <= 1 => {
                self.type_of(die).map_or(Shape::Other, Shape::Array)
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => Shape::Record(die),
            _ => Shape::Other,
        }
    }

    /// The bytes in a value of the type, unless it is an array.
    pub fn size(&self, die: Die) -> Option<u64> {
        let die = self.unqualified(die)?;
        let pointer = || {
            matches!(self.shape(die), Shape::Pointer(_))
                .then(|| self.units[die.0].header.encoding().address_size.into())
        };
        self.number(die, gimli::DW_AT_byte_size).or_else(pointer)
    }

    /// The member `name` of `record`, of its unnamed members or of its base classes.
    pub fn member(&self, record: Die, name: &str, big_endian: bool) -> Option<Member> {
        let mut pending = std::collections::VecDeque::from([(record, 0u64)]);
        for _ in 0..LONGEST_CHAIN * LONGEST_CHAIN {
            let (record, base) = pending.pop_front()?;
            for (child, tag) in self.children(record) {
                let is_stored = matches!(tag, gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
                    && self.attribute(child, gimli::DW_AT_declaration).is_none();
                let Some(member) = is_stored.then(|| self.placed(child, big_endian)).flatten() else { continue };
                let offset = base.checked_add(member.offset)?;
                match (self.text(child, gimli::DW_AT_name), self.shape(member.type_die)) {
                    (Some(own), _) if own == name => return Some(Member { offset, ..member }),
                    (None, Shape::Record(inner)) => pending.push_back((inner, offset)),
                    _ => {}
                }
            }
        }
        None
    }

    fn placed(&self, member: Die, big_endian: bool) -> Option<Member> {
        let type_die = self.type_of(member)?;
        // A virtual base class has an expression here.
        let stated = self.attribute(member, gimli::DW_AT_data_member_location);
        let offset = stated.map_or(Some(0), |(_, value)| value.udata_value())?;
        let Some(width) = self.number(member, gimli::DW_AT_bit_size) else {
            return Some(Member { type_die, offset, bits: None });
        };
        let word = self.size(type_die).filter(|size| (1..=8).contains(size))? * 8;
        let from_top = |distance: u64| word.checked_sub(distance)?.checked_sub(width);
        let (offset, shift) = match self.number(member, gimli::DW_AT_data_bit_offset) {
            Some(bit) if big_endian => (bit / word * (word / 8), from_top(bit % word)?),
            Some(bit) => (bit / word * (word / 8), bit % word),
            None => (offset, from_top(self.number(member, gimli::DW_AT_bit_offset)?)?),
        };
        Some(Member { type_die, offset, bits: Some((width, shift)) })
    }

    /// The type as C would spell it, without qualifiers.
    pub fn type_name(&self, die: Option<Die>) -> String {
        let mut suffix = String::new();
        for die in std::iter::successors(die, |&die| self.type_of(die)).take(LONGEST_CHAIN) {
            let keyword = match self.tag(die) {
                Some(gimli::DW_TAG_structure_type) => "struct ",
                Some(gimli::DW_TAG_union_type) => "union ",
                Some(gimli::DW_TAG_enumeration_type) => "enum ",
                Some(gimli::DW_TAG_subroutine_type) => "(function_type)",
                _ => "",
            };
            let name = self.text(die, gimli::DW_AT_name);
            if name.is_some() || !keyword.is_empty() {
                return format!("{keyword}{}{suffix}", name.unwrap_or_default());
            }
            match self.tag(die) {
                Some(gimli::DW_TAG_pointer_type) => suffix.insert(0, '*'),
                Some(gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type) => suffix.insert(0, '&'),
                Some(gimli::DW_TAG_array_type) => suffix.insert_str(0, "[]"),
                _ => {}
            }
        }
        format!("void{suffix}")
    }
}

//! A unit's functions, and the calls that were inlined into each.

use std::sync::OnceLock;

use gimli::{Abbreviation, AttributeValue, EntriesRaw, Range, UnitOffset, UnitRef};

use super::Slice;
use super::lines::Position;
use super::ranges::RangeIndex;

/// Where an entry is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reference {
    /// In the unit that refers to it.
    Local(usize),
    /// In any unit of the same file.
    Global(usize),
    /// In the supplementary file.
    Shared(usize),
}

impl Reference {
    pub(super) fn from_value(value: AttributeValue<Slice<'_>>) -> Option<Self> {
        match value {
            AttributeValue::UnitRef(offset) => Some(Self::Local(offset.0)),
            AttributeValue::DebugInfoRef(offset) => Some(Self::Global(offset.0)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Self::Shared(offset.0)),
            _ => None,
        }
    }
}

/// A call whose callee's code was put in its place.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) callee: Reference,
    pub(super) site: Position,
}

pub(super) struct Functions {
    by_address: RangeIndex<usize>,
    functions: Vec<(UnitOffset, OnceLock<Calls>)>,
}

/// The pieces of inlined calls, ordered by depth of inlining and then by address.
type Calls = Vec<(u32, Range, Call)>;

impl Functions {
    /// Keeps what precedes any damage. Code below `lowest_code` was discarded by the linker.
    pub(super) fn parse(unit: UnitRef<'_, Slice<'_>>, lowest_code: u64) -> Self {
        let (mut ranges, mut functions) = (Vec::new(), Vec::new());
        let mut scan = || -> gimli::Result<()> {
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                let offset = entries.next_offset();
                let Some(abbreviation) = entries.read_abbreviation()? else { continue };
                let is_placed = |spec: &gimli::AttributeSpecification| {
                    matches!(spec.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges)
                };
                if abbreviation.tag() != gimli::DW_TAG_subprogram || !abbreviation.attributes().iter().any(is_placed) {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
                Scope::read(&mut entries, abbreviation)?.for_each_range(unit, |range| {
                    if range.begin >= lowest_code {
                        ranges.push((range, functions.len()));
                    }
                });
                functions.push((offset, OnceLock::new()));
            }
            Ok(())
        };
        scan().ok();
        Self { by_address: ranges.into_iter().collect(), functions }
    }

    /// The function that holds `address`, and the calls inlined there from the outermost in.
    pub(super) fn at(&self, unit: UnitRef<'_, Slice<'_>>, address: u64) -> Option<(Reference, Vec<Call>)> {
        let (offset, calls) = self.functions.get(*self.by_address.covering(address).next()?)?;
        let calls = calls.get_or_init(|| {
            let mut calls = Vec::new();
            read_calls(unit, *offset, &mut calls).ok();
            calls.sort_by_key(|(depth, range, _)| (*depth, range.begin));
            calls
        });
        let at_depth = |wanted: u32| {
            let after = calls.partition_point(|(depth, range, _)| (*depth, range.begin) <= (wanted, address));
            calls[..after].last().filter(|(depth, range, _)| *depth == wanted && address < range.end).map(|it| it.2)
        };
        Some((Reference::Local(offset.0), (0..).map_while(at_depth).collect()))
    }
}

fn read_calls(unit: UnitRef<'_, Slice<'_>>, function: UnitOffset, calls: &mut Calls) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(Some(function))?;
    // The depths in the tree of the calls that enclose the current entry, and of a nested function if it is in one.
    let mut enclosing: Vec<isize> = Vec::new();
    let mut nested_function = None;
    loop {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        if depth <= 0 && offset != function {
            return Ok(());
        }
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        enclosing.truncate(enclosing.partition_point(|&outer| outer < depth));
        nested_function = nested_function.filter(|&outer| outer < depth);
        if abbreviation.tag() == gimli::DW_TAG_inlined_subroutine && nested_function.is_none() {
            let scope = Scope::read(&mut entries, abbreviation)?;
            let call = Call { callee: scope.origin.unwrap_or(Reference::Local(offset.0)), site: scope.site };
            scope.for_each_range(unit, |range| calls.push((enclosing.len() as u32, range, call)));
            enclosing.push(depth);
        } else {
            if abbreviation.tag() == gimli::DW_TAG_subprogram && depth > 0 {
                nested_function.get_or_insert(depth);
            }
            entries.skip_attributes(abbreviation.attributes())?;
        }
    }
}

/// The attributes that matter of a function or an inlined call.
#[derive(Default)]
struct Scope<'a> {
    low: Option<AttributeValue<Slice<'a>>>,
    high: Option<AttributeValue<Slice<'a>>>,
    ranges: Option<AttributeValue<Slice<'a>>>,
    origin: Option<Reference>,
    site: Position,
}

impl<'a> Scope<'a> {
    fn read(entries: &mut EntriesRaw<'_, Slice<'a>>, abbreviation: &Abbreviation) -> gimli::Result<Self> {
        let mut scope = Self::default();
        for &spec in abbreviation.attributes() {
            let attribute = entries.read_attribute(spec)?;
            let number = || attribute.udata_value().unwrap_or(0) as u32;
            match attribute.name() {
                gimli::DW_AT_low_pc => scope.low = Some(attribute.value()),
                gimli::DW_AT_high_pc => scope.high = Some(attribute.value()),
                gimli::DW_AT_ranges => scope.ranges = Some(attribute.value()),
                gimli::DW_AT_abstract_origin => scope.origin = Reference::from_value(attribute.value()),
                gimli::DW_AT_call_file => scope.site.file = number(),
                gimli::DW_AT_call_line => scope.site.line = number(),
                gimli::DW_AT_call_column => scope.site.column = number(),
                gimli::DW_AT_GNU_discriminator => scope.site.discriminator = number(),
                _ => {}
            }
        }
        Ok(scope)
    }

    fn for_each_range(&self, unit: UnitRef<'_, Slice<'a>>, add: impl FnMut(Range)) {
        let address = |value| unit.attr_address(value).ok()?;
        let single = || {
            let begin = address(self.low?)?;
            let end = address(self.high?).or_else(|| begin.checked_add(self.high?.udata_value()?))?;
            Some(Range { begin, end })
        };
        let list = self.ranges.and_then(|value| unit.attr_ranges(value).ok()?);
        let single = if list.is_none() { single() } else { None };
        let listed = list.into_iter().flatten().map_while(Result::ok);
        listed.chain(single).filter(|range| range.begin < range.end).for_each(add);
    }
}

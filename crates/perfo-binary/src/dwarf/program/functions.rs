//! Finds functions, and the copies of them that were inlined elsewhere.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gimli::AttributeValue;

use super::{Die, Program};
use crate::demangle;

/// One piece of code that was compiled from a function.
#[derive(Clone, Debug)]
pub struct Subprogram {
    /// With its namespace, if its linker name has one.
    pub name: String,
    pub entry: u64,
    pub ranges: Vec<Range<u64>>,
    pub is_inlined: bool,
    pub(super) die: Die,
}

impl Subprogram {
    pub fn contains(&self, address: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }
}

fn is_function(tag: gimli::DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine)
}

impl Program<'_> {
    /// Unit by unit, the functions that `is_wanted` accepts, given the plain name and a way to the full one.
    pub fn functions(
        &self,
        is_wanted: impl Fn(&str, &dyn Fn() -> String) -> bool,
    ) -> impl Iterator<Item = Vec<Subprogram>> {
        let mut verdicts = HashMap::default();
        let mut is_chosen = move |&die: &Die| {
            let origin = self.entry(die).and_then(|entry| entry.attr_value(gimli::DW_AT_abstract_origin));
            let origin = origin.and_then(|value| self.follow(die.0, value));
            let judge =
                || self.text(die, gimli::DW_AT_name).is_some_and(|name| is_wanted(&name, &|| self.full_name(die)));
            *verdicts.entry(origin.unwrap_or(die)).or_insert_with(judge)
        };
        (0..self.units.len()).map(move |unit| {
            self.functions_with_code(unit)
                .into_iter()
                .filter(&mut is_chosen)
                .filter_map(|die| self.function(die))
                .collect()
        })
    }

    /// These are few among the entries of a unit, and their abbreviations tell them, so no attribute is decoded.
    fn functions_with_code(&self, unit: usize) -> Vec<Die> {
        let mut found = Vec::new();
        let Some(unit_ref) = self.unit(unit) else { return found };
        let Ok(mut entries) = unit_ref.entries_raw(None) else { return found };
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Ok(abbreviation) = entries.read_abbreviation() else { break };
            let Some(abbreviation) = abbreviation else { continue };
            let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
            if is_function(abbreviation.tag())
                && names.any(|it| matches!(it, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
            {
                found.push(Die(unit, offset));
            }
            if entries.skip_attributes(abbreviation.attributes()).is_err() {
                break;
            }
        }
        found
    }

    fn full_name(&self, die: Die) -> String {
        let linked = self.text(die, gimli::DW_AT_linkage_name).and_then(|name| demangle(&name));
        linked.or_else(|| self.text(die, gimli::DW_AT_name)).unwrap_or_default()
    }

    fn function(&self, die: Die) -> Option<Subprogram> {
        let entry = self.entry(die).filter(|entry| is_function(entry.tag()))?;
        let ranges = self.ranges(die.0, &entry);
        let first = ranges.first()?.start;
        let stated = entry.attr_value(gimli::DW_AT_entry_pc).and_then(|value| match value.udata_value() {
            Some(distance) => first.checked_add(distance),
            None => self.unit(die.0)?.attr_address(value).ok()?,
        });
        let is_inlined = entry.tag() == gimli::DW_TAG_inlined_subroutine;
        Some(Subprogram { name: self.full_name(die), entry: stated.unwrap_or(first), ranges, is_inlined, die })
    }

    /// The functions, inlined calls and blocks that hold `address`, from the outermost in.
    pub(super) fn scopes(&self, address: u64) -> Vec<Die> {
        let holds = |unit, entry: &_| self.ranges(unit, entry).iter().any(|range| range.contains(&address));
        let mut scopes = Vec::new();
        let elsewhere = self.units_listed_without(address);
        let candidates = (0..self.units.len())
            .filter(|&unit| self.units[unit].is_shared || !elsewhere.contains(&self.units[unit].header.offset().0));
        for unit in candidates.filter(|&unit| self.entry(self.root(unit)).is_some_and(|it| holds(unit, &it))) {
            self.descend(self.root(unit), |die, _, entry| {
                if (is_function(entry.tag()) || entry.tag() == gimli::DW_TAG_lexical_block) && holds(unit, entry) {
                    scopes.push(die);
                }
            });
            if !scopes.is_empty() {
                break;
            }
        }
        scopes
    }

    /// The offsets of the units that `.debug_aranges` rules out, which spares opening them.
    fn units_listed_without(&self, address: u64) -> HashSet<usize> {
        let lacks_it = |header: &gimli::ArangeHeader<_>| {
            let ranges: Vec<_> = header.entries().map_while(Result::ok).map(|entry| entry.range()).collect();
            !ranges.is_empty() && !ranges.iter().any(|range| (range.begin..range.end).contains(&address))
        };
        self.dwarf
            .debug_aranges
            .headers()
            .map_while(Result::ok)
            .filter(lacks_it)
            .map(|header| header.debug_info_offset().0)
            .collect()
    }

    /// The function that holds `address`, then those that are inlined there.
    pub fn functions_at(&self, address: u64) -> Vec<Subprogram> {
        self.scopes(address).into_iter().filter_map(|die| self.function(die)).collect()
    }

    /// The file and line where `function` is defined.
    pub fn definition(&self, function: &Subprogram) -> Option<(Arc<str>, u32)> {
        let (unit, AttributeValue::FileIndex(index)) = self.attribute(function.die, gimli::DW_AT_decl_file)? else {
            return None;
        };
        Some((self.file_name(unit, index)?, self.number(function.die, gimli::DW_AT_decl_line)? as u32))
    }

    /// The code in `function` that came from other functions.
    pub fn inlined_code(&self, function: &Subprogram) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        self.descend(function.die, |die, _, entry| {
            if entry.tag() == gimli::DW_TAG_inlined_subroutine {
                ranges.extend(self.ranges(die.0, entry));
            }
        });
        ranges
    }
}

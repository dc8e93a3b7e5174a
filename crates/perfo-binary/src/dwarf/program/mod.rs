//! The program as DWARF describes it, asked by name: where a function or a line is, and what variables are there.

mod functions;
mod statements;
mod types;
mod variables;

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

pub use functions::Subprogram;
use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, LocationLists, UnitOffset, UnitRef};
pub use statements::Row;
pub use types::{Member, Shape};
pub use variables::{Location, Variable};

use super::Slice;
use super::functions::Reference;
use super::lines::Lines;
use super::sections::Files;
use crate::context::Context;
use crate::elf::Elf;
use crate::source::NamedSources;

/// Chains of references, such as typedefs of typedefs, that are longer than this are loops.
const LONGEST_CHAIN: usize = 32;

type Entry<'a> = DebuggingInformationEntry<Slice<'a>>;

/// An entry, by its unit's index and its offset there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Die(usize, UnitOffset);

struct Unit<'a> {
    header: gimli::UnitHeader<Slice<'a>>,
    /// It is in the supplementary file.
    is_shared: bool,
    opened: OnceCell<Option<gimli::Unit<Slice<'a>>>>,
    lines: OnceCell<Lines>,
}

/// The debug information of one binary.
pub struct Program<'a> {
    dwarf: gimli::Dwarf<Slice<'a>>,
    /// In the order of their offsets, those of the binary's own file first.
    units: Vec<Unit<'a>>,
    /// Code below this address was discarded by the linker.
    lowest_code: u64,
    named: &'a NamedSources,
}

/// Lends the debug information in `elf`, which describes the binary at `path`, to `use_it`.
pub(crate) fn open<T>(
    elf: &Arc<Elf>,
    path: &Path,
    context: &Arc<Context>,
    named: &Arc<NamedSources>,
    use_it: impl FnOnce(Option<&Program<'_>>) -> T,
) -> T {
    // A module's lists of locations would have to be relocated, so only its simpler variables are found.
    let read = |name| elf.section(name).filter(|_| !elf.relocatable).and_then(|section| elf.contents(section));
    let [old_lists, lists] = [".debug_loc", ".debug_loclists"].map(|name| read(name).unwrap_or_default());
    let files = Files::new(Arc::clone(elf), path, Arc::clone(context), Arc::clone(named));
    let Some(mut dwarf) = files.main_dwarf() else { return use_it(None) };
    let endian = gimli::Reader::endian(gimli::Section::reader(&dwarf.debug_info));
    dwarf.locations = LocationLists::new(Slice::new(&old_lists, endian).into(), Slice::new(&lists, endian).into());

    let mut units = Vec::new();
    for (file, is_shared) in [(Some(&dwarf), false), (dwarf.sup(), true)] {
        let Some(file) = file else { continue };
        let headers = file.units().map_while(Result::ok);
        units.extend(headers.map(|header| Unit { header, is_shared, opened: OnceCell::new(), lines: OnceCell::new() }));
    }
    let code = elf.sections.iter().filter(|section| section.is_code());
    let lowest_code = code.map(|section| section.address).min().unwrap_or(0);
    use_it(Some(&Program { dwarf, units, lowest_code, named }))
}

impl<'a> Program<'a> {
    fn unit(&self, index: usize) -> Option<UnitRef<'_, Slice<'a>>> {
        let Unit { header, is_shared, opened, .. } = &self.units[index];
        let file = self.dwarf.sup().filter(|_| *is_shared).unwrap_or(&self.dwarf);
        Some(opened.get_or_init(|| file.unit(*header).ok()).as_ref()?.unit_ref(file))
    }

    fn entry(&self, die: Die) -> Option<Entry<'a>> {
        self.unit(die.0)?.entry(die.1).ok()
    }

    fn tag(&self, die: Die) -> Option<DwTag> {
        Some(self.entry(die)?.tag())
    }

    /// Where `value`, an attribute of an entry of the unit `from`, refers to.
    fn follow(&self, from: usize, value: AttributeValue<Slice<'a>>) -> Option<Die> {
        let wanted = match Reference::from_value(value)? {
            Reference::Local(offset) => return Some(Die(from, UnitOffset(offset))),
            Reference::Global(offset) => (self.units[from].is_shared, offset),
            Reference::Shared(offset) => (true, offset),
        };
        let index = self.units.partition_point(|it| (it.is_shared, it.header.offset().0) <= wanted).checked_sub(1)?;
        Some(Die(index, UnitOffset(wanted.1.checked_sub(self.units[index].header.offset().0)?)))
    }

    /// An attribute of the entry or of those that it completes, and the unit where it stands.
    fn attribute(&self, mut die: Die, name: DwAt) -> Option<(usize, AttributeValue<Slice<'a>>)> {
        for _ in 0..LONGEST_CHAIN {
            let entry = self.entry(die)?;
            if let Some(value) = entry.attr_value(name) {
                return Some((die.0, value));
            }
            let next = entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
            die = self.follow(die.0, next?)?;
        }
        None
    }

    fn text(&self, die: Die, name: DwAt) -> Option<String> {
        let (unit, value) = self.attribute(die, name)?;
        Some(self.unit(unit)?.attr_string(value).ok()?.to_string_lossy().into_owned())
    }

    fn number(&self, die: Die, name: DwAt) -> Option<u64> {
        self.attribute(die, name)?.1.udata_value()
    }

    fn type_of(&self, die: Die) -> Option<Die> {
        let (unit, value) = self.attribute(die, gimli::DW_AT_type)?;
        self.follow(unit, value)
    }

    /// Visits the entries below `die`, each with its depth there, starting at one.
    fn descend(&self, die: Die, mut visit: impl FnMut(Die, isize, &Entry<'a>)) {
        let Some(unit) = self.unit(die.0) else { return };
        let Ok(mut cursor) = unit.entries_at_offset(die.1) else { return };
        let Ok(Some(top)) = cursor.next_dfs().map(|entry| entry.map(Entry::depth)) else { return };
        while let Ok(Some(entry)) = cursor.next_dfs()
            && entry.depth() > top
        {
            visit(Die(die.0, entry.offset()), entry.depth() - top, entry);
        }
    }

    fn children(&self, die: Die) -> Vec<(Die, DwTag)> {
        let mut children = Vec::new();
        self.descend(die, |child, depth, entry| children.extend((depth == 1).then_some((child, entry.tag()))));
        children
    }

    fn root(&self, unit: usize) -> Die {
        Die(unit, self.units[unit].header.root_offset())
    }

    fn ranges(&self, unit: usize, entry: &Entry<'a>) -> Vec<std::ops::Range<u64>> {
        let ranges =
            self.unit(unit).and_then(|unit| unit.die_ranges(entry).ok()).into_iter().flatten().map_while(Result::ok);
        ranges.filter(|it| it.begin >= self.lowest_code && it.begin < it.end).map(|it| it.begin..it.end).collect()
    }

    fn file_name(&self, unit: usize, index: u64) -> Option<Arc<str>> {
        let opened = self.unit(unit)?;
        let lines = self.units[unit].lines.get_or_init(|| Lines::parse(&opened, self.lowest_code));
        lines.file_name(opened, u32::try_from(index).ok()?, |path, sum| self.named.note(path, sum))
    }
}

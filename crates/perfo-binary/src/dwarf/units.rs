//! Finds the unit for an address, and the names of entries across units.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use gimli::{DebugInfoOffset, Range, UnitOffset, UnitRef, UnitType};

use super::Slice;
use super::functions::{Call, Functions, Reference};
use super::lines::Lines;
use super::ranges::RangeIndex;
use super::sections::Files;
use crate::demangle;

/// A definition refers to an abstract function, which refers to a declaration; more steps than this are a loop.
const MOST_REFERENCES: usize = 16;

pub(super) struct Units<'a> {
    files: &'a Files,
    main: UnitList<'a>,
    shared: Option<UnitList<'a>>,
    /// The units that `.debug_aranges` lists.
    listed: RangeIndex<usize>,
    is_listed: Vec<bool>,
    /// The others, which have to be opened to learn their addresses.
    unlisted: OnceLock<RangeIndex<usize>>,
    packages: OnceLock<Vec<gimli::DwarfPackage<Slice<'a>>>>,
    lowest_code: u64,
    demangle: bool,
}

/// The units of one file, by offset.
struct UnitList<'a> {
    dwarf: Arc<gimli::Dwarf<Slice<'a>>>,
    units: Vec<(usize, OnceLock<Option<Box<Unit<'a>>>>)>,
}

pub(super) struct Unit<'a> {
    unit: gimli::Unit<Slice<'a>>,
    /// With split DWARF, `unit` is a skeleton that has the line table, and this has the entries.
    split: OnceLock<Option<Box<Split<'a>>>>,
    functions: OnceLock<Functions>,
    lines: OnceLock<Lines>,
    names: Mutex<HashMap<Reference, Option<Arc<str>>>>,
}

struct Split<'a> {
    dwarf: gimli::Dwarf<Slice<'a>>,
    unit: gimli::Unit<Slice<'a>>,
}

impl<'a> UnitList<'a> {
    fn new(dwarf: Arc<gimli::Dwarf<Slice<'a>>>) -> Self {
        let units = dwarf.units().map_while(Result::ok).map(|header| (header.offset().0, OnceLock::new())).collect();
        Self { dwarf, units }
    }

    fn index_holding(&self, offset: usize) -> Option<usize> {
        self.units.partition_point(|(start, _)| *start <= offset).checked_sub(1)
    }

    fn open(&self, index: usize) -> Option<gimli::Unit<Slice<'a>>> {
        let header = self.dwarf.unit_header(DebugInfoOffset(self.units.get(index)?.0)).ok()?;
        let is_type = matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. });
        if is_type { None } else { self.dwarf.unit(header).ok() }
    }

    fn get(&self, index: usize) -> Option<&Unit<'a>> {
        let open = || {
            let (split, functions, lines, names) = Default::default();
            Some(Box::new(Unit { unit: self.open(index)?, split, functions, lines, names }))
        };
        self.units.get(index)?.1.get_or_init(open).as_deref()
    }

    fn entry(&self, offset: usize) -> Option<(UnitRef<'_, Slice<'a>>, UnitOffset)> {
        let unit = &self.get(self.index_holding(offset)?)?.unit;
        Some((unit.unit_ref(&self.dwarf), UnitOffset(offset.checked_sub(unit.offset().0)?)))
    }
}

impl<'a> Units<'a> {
    pub(super) fn new(files: &'a Files, demangle: bool) -> Option<Self> {
        let mut dwarf = files.main_dwarf()?;
        // After link-time optimisation, hundreds of units share one table.
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let main = UnitList::new(Arc::new(dwarf));
        let code = files.main.sections.iter().filter(|section| section.is_code());
        let lowest_code = code.map(|section| section.address).min().unwrap_or(0);
        let mut is_listed = vec![false; main.units.len()];
        let mut listed = Vec::new();
        for header in main.dwarf.debug_aranges.headers().map_while(Result::ok) {
            let Some(index) = main.index_holding(header.debug_info_offset().0) else { continue };
            is_listed[index] = true;
            let ranges = header.entries().map_while(Result::ok).map(|entry| entry.range());
            listed.extend(ranges.filter(|range| range.begin >= lowest_code).map(|range| (range, index)));
        }
        Some(Self {
            files,
            shared: main.dwarf.sup.clone().map(UnitList::new),
            main,
            listed: listed.into_iter().collect(),
            is_listed,
            unlisted: OnceLock::new(),
            packages: OnceLock::new(),
            lowest_code,
            demangle,
        })
    }

    /// Several units claim a function that each instantiated. The linker kept the first one's code.
    pub(super) fn at(&self, address: u64) -> Option<&Unit<'a>> {
        let unlisted = || self.unlisted.get_or_init(|| self.scan_unlisted()).covering(address).next();
        self.main.get(*self.listed.covering(address).next().or_else(unlisted)?)
    }

    fn scan_unlisted(&self) -> RangeIndex<usize> {
        let ranges_of = |index| -> Option<Vec<Range>> {
            Some(self.main.dwarf.unit_ranges(&self.main.open(index)?).ok()?.map_while(Result::ok).collect())
        };
        let unlisted = (0..self.is_listed.len()).filter(|&index| !self.is_listed[index]);
        let ranges = unlisted.flat_map(|index| ranges_of(index).into_iter().flatten().map(move |range| (range, index)));
        ranges.filter(|(range, _)| range.begin >= self.lowest_code).collect()
    }

    fn open_split(&self, skeleton: &gimli::Unit<Slice<'a>>) -> Option<Box<Split<'a>>> {
        let (id, parent) = (skeleton.dwo_id?, &*self.main.dwarf);
        let packaged =
            self.packages.get_or_init(|| self.files.packages()).iter().filter_map(|it| it.find_cu(id, parent).ok()?);
        let name = parent.attr_string(skeleton, skeleton.dwo_name().ok()??).ok()?;
        let loose =
            self.files.split_files(skeleton.comp_dir.map_or(&[], |it| it.slice()), name.slice()).map(|mut dwarf| {
                dwarf.make_dwo(parent);
                dwarf
            });
        packaged.chain(loose).find_map(|dwarf| {
            let mut units = dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok());
            let mut unit = units.find(|unit| unit.dwo_id == Some(id))?;
            unit.copy_relocated_attributes(skeleton);
            Some(Box::new(Split { dwarf, unit }))
        })
    }

    /// The linker's name for a function if it has one, since that is qualified, and otherwise its plain name.
    fn spell<'u>(&'u self, mut unit: UnitRef<'u, Slice<'a>>, mut reference: Reference) -> Option<Arc<str>> {
        let mut file = &self.main;
        let mut plain = None;
        for _ in 0..MOST_REFERENCES {
            let found = match reference {
                Reference::Local(offset) => Some((unit, UnitOffset(offset))),
                Reference::Global(offset) if unit.dwarf.file_type == gimli::DwarfFileType::Dwo => {
                    offset.checked_sub(unit.offset().0).map(|offset| (unit, UnitOffset(offset)))
                }
                Reference::Global(offset) => file.entry(offset),
                Reference::Shared(offset) => self.shared.as_ref().and_then(|shared| {
                    file = shared;
                    shared.entry(offset)
                }),
            };
            let Some((owner, entry)) = found.and_then(|(owner, offset)| Some((owner, owner.entry(offset).ok()?)))
            else {
                break;
            };
            unit = owner;
            let string = |name| Some(owner.attr_string(entry.attr_value(name)?).ok()?.to_string_lossy());
            if let Some(linked) = string(gimli::DW_AT_linkage_name).or_else(|| string(gimli::DW_AT_MIPS_linkage_name)) {
                return Some(
                    self.demangle.then(|| demangle(&linked)).flatten().map_or_else(|| linked.into(), Arc::from),
                );
            }
            plain = plain.or_else(|| string(gimli::DW_AT_name));
            let next = entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
            let Some(next) = next.and_then(Reference::from_value) else { break };
            reference = next;
        }
        plain.map(Arc::from)
    }
}

impl<'a> Unit<'a> {
    fn entries<'u>(&'u self, units: &'u Units<'a>) -> UnitRef<'u, Slice<'a>> {
        match self.split.get_or_init(|| units.open_split(&self.unit)) {
            Some(split) => split.unit.unit_ref(&split.dwarf),
            None => self.unit.unit_ref(&units.main.dwarf),
        }
    }

    pub(super) fn function_at(&self, units: &Units<'a>, address: u64) -> Option<(Reference, Vec<Call>)> {
        let entries = self.entries(units);
        self.functions.get_or_init(|| Functions::parse(entries, units.lowest_code)).at(entries, address)
    }

    pub(super) fn lines(&self, units: &Units<'a>) -> &Lines {
        self.lines.get_or_init(|| Lines::parse(&self.unit, units.lowest_code))
    }

    pub(super) fn file_name(&self, units: &Units<'a>, file: u32) -> Option<Arc<str>> {
        self.lines(units)
            .file_name(self.unit.unit_ref(&units.main.dwarf), file, |path, sum| units.files.named.note(path, sum))
    }

    pub(super) fn name_of(&self, units: &Units<'a>, function: Reference) -> Option<Arc<str>> {
        let names = || self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let known = names().get(&function).cloned();
        known.unwrap_or_else(|| {
            let name = units.spell(self.entries(units), function);
            names().insert(function, name.clone());
            name
        })
    }
}

//! One PMU: its names, and how terms turn into bits of an attribute.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use perfo_data::Attr;
use perfo_kernel::CpuSet;
use perfo_kernel::sysfs::PmuDir;

use crate::{Measure, PmuClass, glob_matches};

/// An event that a PMU knows by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Alias {
    pub(crate) terms: String,
    pub(crate) measure: Measure,
    pub(crate) suggested_period: Option<u64>,
}

/// A PMU. Each of its files is read when first needed.
#[derive(Debug)]
pub struct Pmu {
    /// Such as `cpu` or `uncore_imc_0`.
    pub name: String,
    dir: Option<PmuDir>,
    type_id: OnceCell<Option<u32>>,
    reach: OnceCell<(PmuClass, Option<CpuSet>)>,
    event_names: OnceCell<Vec<String>>,
    fields: RefCell<HashMap<String, Option<Field>>>,
}

impl Pmu {
    pub(crate) fn from_sysfs(dir: PmuDir) -> Self {
        let name = dir.name.clone();
        Self {
            name,
            dir: Some(dir),
            type_id: OnceCell::new(),
            reach: OnceCell::new(),
            event_names: OnceCell::new(),
            fields: RefCell::default(),
        }
    }

    /// A PMU whose type is fixed, so that sysfs need not be asked.
    pub(crate) fn built_in(name: &str, type_id: u32) -> Self {
        let class = if type_id == Attr::RAW { PmuClass::Core } else { PmuClass::Software };
        let (type_id, reach) = (Some(type_id).into(), (class, None).into());
        Self {
            name: name.to_owned(),
            dir: None,
            type_id,
            reach,
            event_names: OnceCell::new(),
            fields: RefCell::default(),
        }
    }

    /// Its folder in sysfs. The stand-in for a missing core PMU has none.
    pub fn dir(&self) -> Option<&PmuDir> {
        self.dir.as_ref()
    }

    pub(crate) fn type_id(&self) -> Option<u32> {
        *self.type_id.get_or_init(|| self.dir()?.type_id())
    }

    fn reach(&self) -> &(PmuClass, Option<CpuSet>) {
        self.reach.get_or_init(|| match self.name.as_str() {
            "cpu" | "cpum_cf" => (PmuClass::Core, None),
            "software" | "tracepoint" | "breakpoint" | "kprobe" | "uprobe" => (PmuClass::Software, None),
            _ => match self.dir().and_then(PmuDir::core_cpus) {
                Some(cpus) => (PmuClass::Core, Some(cpus)),
                None => match self.dir().and_then(PmuDir::cpu_mask) {
                    // Arm's sampling PMU has a mask only to say which cores have one.
                    Some(mask) if self.name.starts_with("arm_spe") => (PmuClass::Other, Some(mask)),
                    Some(mask) => (PmuClass::Uncore, Some(mask)),
                    None => (PmuClass::Other, None),
                },
            },
        })
    }

    /// Which part of the machine it watches.
    pub fn class(&self) -> PmuClass {
        self.reach().0
    }

    /// Whether a table could name events of it. Asking first spares loading the tables.
    pub(crate) fn takes_vendor_events(&self) -> bool {
        self.dir.is_some() && self.class() != PmuClass::Software && self.name != "msr"
    }

    pub(crate) fn cpus(&self) -> Option<&CpuSet> {
        self.reach().1.as_ref()
    }

    /// The name that all boxes of its kind share: `uncore_imc` for `uncore_imc_3`.
    pub fn family(&self) -> &str {
        family(&self.name)
    }

    /// Whether `pattern` is its name or its family's, with or without `uncore_`, or a wildcard for one.
    pub fn answers_to(&self, pattern: &str) -> bool {
        let matches = |name: &str| {
            let mut spellings =
                [name, family(name)].into_iter().flat_map(|name| [name, name.trim_start_matches("uncore_")]);
            spellings.any(|spelling| glob_matches(pattern, spelling))
        };
        let alias = || self.dir().filter(|_| self.name.starts_with("uncore_type"))?.alias();
        matches(&self.name) || alias().is_some_and(|alias| matches(&alias))
    }

    pub(crate) fn event_names(&self) -> &[String] {
        self.event_names.get_or_init(|| self.dir().map(PmuDir::event_names).unwrap_or_default())
    }

    /// The event that the driver calls `name`, in any case.
    pub(crate) fn driver_event(&self, name: &str) -> Option<Alias> {
        let file = self.dir()?.event(self.event_names().iter().find(|known| known.eq_ignore_ascii_case(name))?)?;
        let measure = Measure {
            scale: file.scale.unwrap_or(1.0),
            unit: file.unit.unwrap_or_default(),
            per_package: file.per_package,
            snapshot: file.snapshot,
        };
        Some(Alias { terms: file.terms, measure, suggested_period: None })
    }

    /// The field called `name`: one from `format/`, or a whole `config` word.
    pub(crate) fn field(&self, name: &str) -> Option<Field> {
        let read = || {
            *self.fields.borrow_mut().entry(name.to_owned()).or_insert_with(|| Field::parse(&self.dir()?.format(name)?))
        };
        Field::word(name).map(|word| Field { word, mask: u64::MAX }).or_else(read)
    }
}

/// Boxes are numbered in decimal, or named by a hexadecimal address of three digits or more.
fn family(name: &str) -> &str {
    let is_number = |suffix: &str| {
        suffix.bytes().all(|c| c.is_ascii_digit())
            || (suffix.len() > 2 && suffix.bytes().all(|c| c.is_ascii_hexdigit()))
    };
    name.rsplit_once('_').filter(|(_, suffix)| is_number(suffix)).map_or(name, |(stem, _)| stem)
}

/// Some bits of one of an attribute's `config` words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    word: usize,
    mask: u64,
}

impl Field {
    fn word(name: &str) -> Option<usize> {
        ["config", "config1", "config2", "config3", "config4"].iter().position(|word| *word == name)
    }

    /// Reads `config:0-7,32-35`.
    fn parse(format: &str) -> Option<Self> {
        let (word, bits) = format.split_once(':')?;
        let mask = bits.parse::<CpuSet>().ok()?.iter().try_fold(0, |mask, bit| Some(mask | 1u64.checked_shl(bit)?))?;
        Some(Self { word: Self::word(word)?, mask })
    }

    pub(crate) fn largest(self) -> u64 {
        u64::MAX.checked_shr(self.mask.count_zeros()).unwrap_or(0)
    }

    /// Adds the bits of `value`, lowest first, to those that are set already.
    pub(crate) fn add(self, value: u64, attr: &mut Attr) {
        let places = (0..64).filter(|bit| self.mask >> bit & 1 == 1);
        let bits = places.enumerate().fold(0, |bits, (from, to)| bits | (value >> from & 1) << to);
        *[&mut attr.config, &mut attr.config1, &mut attr.config2, &mut attr.config3, &mut attr.config4][self.word] |=
            bits;
    }
}

//! One entry of a JSON table: an event or a metric.

use serde_json::Value;

use crate::pmu::Alias;
use crate::syntax::parse_number;
use crate::{Measure, Pmu, PmuClass};

/// The keys that hold a number, and the field of a PMU's format that each goes to.
const FIELDS: [(&str, &str); 15] = [
    ("ConfigCode", "config"),
    ("CounterMask", "cmask"),
    ("Invert", "inv"),
    ("EdgeDetect", "edge"),
    ("AnyThread", "any"),
    ("Equal", "eq"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("NodeType", "type"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
    ("CoreId", "coreid"),
];

/// Tables give Intel's fixed counters made-up codes. These are the codes that any kernel places well.
const FIXED_COUNTERS: [(&str, &str); 7] = [
    ("inst_retired.any", "event=0xc0"),
    ("inst_retired.any_p", "event=0xc0"),
    ("cpu_clk_unhalted.thread", "event=0x3c"),
    ("cpu_clk_unhalted.core", "event=0x3c"),
    ("cpu_clk_unhalted.thread_any", "event=0x3c,any=1"),
    ("cpu_clk_unhalted.ref", "event=0x0,umask=0x3"),
    ("cpu_clk_unhalted.ref_tsc", "event=0x0,umask=0x3"),
];

/// The units whose PMU is not called `uncore_` and the unit's name.
const UNITS: [(&str, &str); 9] = [
    ("cbo", "uncore_cbox"),
    ("sbo", "uncore_sbox"),
    ("qpi ll", "uncore_qpi"),
    ("upi ll", "uncore_upi"),
    ("imph-u", "uncore_arb"),
    ("ncu", "uncore_clock"),
    ("l3pmc", "amd_l3"),
    ("dfpmc", "amd_df"),
    ("umcpmc", "amd_umc"),
];

fn text<'a>(entry: &'a Value, key: &str) -> Option<&'a str> {
    entry.get(key)?.as_str().map(str::trim).filter(|text| !["", "na", "null"].contains(text))
}

/// Zero if the key is absent. A key that lists alternatives, as `0xB7, 0xBB`, gives the first.
fn number(entry: &Value, key: &str) -> Result<u64, String> {
    let value = &entry[key];
    let found = match value {
        Value::Null => Some(0),
        Value::Bool(is_set) => Some((*is_set).into()),
        Value::String(_) => text(entry, key).map_or(Some(0), |text| parse_number(text.split(',').next()?.trim())),
        _ => value.as_u64(),
    };
    found.ok_or_else(|| format!("its {key}, {value}, is not a decimal number or a hexadecimal one after 0x"))
}

/// Splits `6.1e-5MiB` into the scale and the unit.
fn scale_unit(entry: &Value) -> (f64, String) {
    let text = text(entry, "ScaleUnit").unwrap_or_default();
    let split = |at| Some((text.get(..at)?.parse().ok()?, text.get(at..)?.to_owned()));
    (1..=text.len().min(64)).rev().find_map(split).unwrap_or((1.0, text.to_owned()))
}

/// The kernel's name for the PMUs of the entry; none for any core.
fn unit(entry: &Value, pmu: Option<&str>) -> Option<String> {
    let unit = text(entry, "Unit").filter(|unit| !["cpu", "default_core"].contains(unit)).or(pmu)?.to_ascii_lowercase();
    let renamed = UNITS.iter().find(|(written, _)| *written == unit);
    Some(renamed.map_or(unit.replace(',', "_"), |(_, name)| (*name).to_owned()))
}

/// Fills in what `entry` takes from the standard event or metric that it names.
pub(super) fn inherit(entry: &mut Value, standard: &[Value]) {
    let Some(name) = text(entry, "ArchStdEvent") else { return };
    let is_base = |base: &&Value| {
        ["EventName", "MetricName"].iter().any(|key| text(base, key).is_some_and(|own| own.eq_ignore_ascii_case(name)))
    };
    if let (Some(Value::Object(base)), Value::Object(own)) = (standard.iter().find(is_base), entry) {
        for (key, value) in base {
            own.entry(key).or_insert_with(|| value.clone());
        }
    }
}

/// An event as its vendor names it.
#[derive(Clone, Debug)]
pub(crate) struct VendorEvent {
    /// In lower case.
    pub(crate) name: String,
    pub(crate) unit: Option<String>,
    pub(crate) alias: Alias,
    pub(crate) topic: String,
    pub(crate) summary: String,
    pub(crate) description: String,
    pub(crate) deprecated: bool,
}

impl VendorEvent {
    /// None if `entry` is no event.
    pub(super) fn from_json(entry: &Value, topic: &str, pmu: Option<&str>) -> Result<Option<Self>, String> {
        let read = |name: &str| {
            Self::named(name.to_ascii_lowercase(), entry, topic, pmu)
                .map_err(|cause| format!("{name} is left out: {cause}"))
        };
        text(entry, "EventName").map(read).transpose()
    }

    fn named(name: String, entry: &Value, topic: &str, pmu: Option<&str>) -> Result<Self, String> {
        let fixed = FIXED_COUNTERS.iter().find(|(known, _)| *known == name);
        let (scale, measured_in) = scale_unit(entry);
        let alias = Alias {
            terms: fixed.map_or_else(|| terms(entry), |(_, terms)| Ok((*terms).to_owned()))?,
            measure: Measure { scale, unit: measured_in, per_package: number(entry, "PerPkg")? == 1, snapshot: false },
            suggested_period: Some(number(entry, "SampleAfterValue")?).filter(|&period| period > 0),
        };
        Ok(Self {
            name,
            unit: unit(entry, pmu),
            alias,
            topic: text(entry, "Topic").unwrap_or(topic).to_owned(),
            summary: text(entry, "BriefDescription").unwrap_or_default().to_owned(),
            description: text(entry, "PublicDescription").unwrap_or_default().to_owned(),
            deprecated: number(entry, "Deprecated")? == 1,
        })
    }

    pub(crate) fn is_on(&self, pmu: &Pmu) -> bool {
        match &self.unit {
            Some(unit) => pmu.answers_to(unit),
            None => pmu.class() == PmuClass::Core,
        }
    }
}

fn terms(entry: &Value) -> Result<String, String> {
    let fields = FIELDS.iter().map(|&(key, field)| Ok((field, number(entry, key)?)));
    let mut fields: Vec<(&str, u64)> = fields.collect::<Result<_, String>>()?;
    let event = match text(entry, "CounterType").or(text(entry, "Counter")) {
        Some("FIXED") if text(entry, "Unit").is_some() => 0xff,
        _ => number(entry, "EventCode")? | number(entry, "ExtSel")? << 8,
    };
    // With a port mask, Intel's extended mask only repeats it.
    let extension = if number(entry, "PortMask")? == 0 { number(entry, "UMaskExt")? } else { 0 };
    fields.splice(..0, [("event", event), ("umask", number(entry, "UMask")? | extension << 8)]);
    let register = match number(entry, "MSRIndex")? {
        0x1a6 | 0x1a7 => "offcore_rsp",
        0x3f6 => "ldlat",
        0x3f7 => "frontend",
        _ => "config1",
    };
    fields.push((register, number(entry, "MSRValue")?));
    let mut terms: Vec<String> =
        fields.iter().filter(|(_, value)| *value != 0).map(|(field, value)| format!("{field}={value:#x}")).collect();
    terms.extend(text(entry, "Filter").filter(|filter| filter.contains('=')).map(str::to_owned));
    Ok(if terms.is_empty() { "config=0".to_owned() } else { terms.join(",") })
}

/// A figure that is computed from counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metric {
    /// Its name.
    pub name: String,
    /// The groups that `-M` finds it in.
    pub groups: Vec<String>,
    /// Its formula.
    pub expression: String,
    /// A formula that is true when the value deserves attention.
    pub threshold: Option<String>,
    /// What to multiply the formula's value by to get `unit`s.
    pub scale: f64,
    /// Such as `%`.
    pub unit: String,
    /// One line about it.
    pub summary: String,
    /// More about it.
    pub description: String,
    /// The only core PMU that it is for.
    pub pmu: Option<String>,
    /// When its events do not fit in one group, such as `NO_GROUP_EVENTS_NMI`.
    pub constraint: String,
}

impl Metric {
    pub(super) fn from_json(entry: &Value, pmu: Option<&str>) -> Option<Self> {
        let owned = |key| text(entry, key).map(str::to_owned);
        let (name, expression) = (owned("MetricName")?, owned("MetricExpr")?);
        let groups = text(entry, "MetricGroup").unwrap_or_default().split(';').map(str::trim);
        let (scale, measured_in) = scale_unit(entry);
        Some(Self {
            name,
            groups: groups.filter(|group| !group.is_empty()).map(str::to_owned).collect(),
            expression,
            threshold: owned("MetricThreshold"),
            scale,
            unit: measured_in,
            summary: owned("BriefDescription").unwrap_or_default(),
            description: owned("PublicDescription").unwrap_or_default(),
            pmu: unit(entry, pmu).filter(|unit| unit.starts_with("cpu_") || unit.starts_with("armv")),
            constraint: owned("MetricConstraint").unwrap_or_default(),
        })
    }

    pub(crate) fn is_for(&self, core: &str) -> bool {
        self.pmu.as_ref().is_none_or(|pmu| pmu == core)
    }

    /// Whether it is in the group `name`, in any case.
    pub fn is_in(&self, name: &str) -> bool {
        self.groups.iter().any(|group| group.eq_ignore_ascii_case(name))
    }
}

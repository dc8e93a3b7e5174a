//! Conditions on the fields of a sample, which perf tests in BPF and we test as samples are drained.

use perfo_data::text::parse_number;
use perfo_data::{Attr, Sample, SampleType as S};
use perfo_kernel::process::Task;

use crate::Error;

/// A field that can be tested: its name, what must be sampled for it, the option that does so, and its value.
struct Term(&'static str, S, &'static str, fn(&Sample<'_>) -> Option<u64>);

const WEIGHTS: S = S::WEIGHT.union(S::WEIGHT_STRUCT);

fn source(sample: &Sample<'_>, shift: u32, width: u32) -> Option<u64> {
    Some(sample.data_src >> shift & ((1 << width) - 1))
}

fn task(sample: &Sample<'_>) -> Task {
    Task { pid: sample.id.pid.cast_unsigned(), tid: sample.id.tid.cast_unsigned() }
}

const TERMS: [Term; 29] = [
    Term("ip", S::IP, "", |s| Some(s.ip)),
    Term("id", S::ID.union(S::IDENTIFIER), "--sample-identifier", |s| Some(s.id.id)),
    Term("tid", S::TID, "", |s| s.id.tid.try_into().ok()),
    Term("pid", S::TID, "", |s| s.id.pid.try_into().ok()),
    Term("cpu", S::CPU, "--sample-cpu", |s| s.id.cpu.try_into().ok()),
    Term("time", S::TIME, "-T", |s| Some(s.id.time)),
    Term("addr", S::ADDR, "-d", |s| Some(s.addr)),
    Term("period", S::IP, "", |s| Some(s.period)),
    Term("txn", S::TRANSACTION, "--transaction", |s| Some(s.transaction)),
    Term("weight", WEIGHTS, "-W", |s| Some(s.weight)),
    Term("weight1", WEIGHTS, "-W", |s| Some(s.weight)),
    Term("weight2", WEIGHTS, "-W", |s| Some(s.weight2.into())),
    Term("weight3", WEIGHTS, "-W", |s| Some(s.weight3.into())),
    Term("ins_lat", WEIGHTS, "-W", |s| Some(s.weight2.into())),
    Term("retire_lat", WEIGHTS, "-W", |s| Some(s.weight3.into())),
    Term("p_stage_cyc", WEIGHTS, "-W", |s| Some(s.weight3.into())),
    Term("phys_addr", S::PHYS_ADDR, "--phys-data", |s| Some(s.phys_addr)),
    Term("code_pgsz", S::CODE_PAGE_SIZE, "--code-page-size", |s| Some(s.code_page_size)),
    Term("data_pgsz", S::DATA_PAGE_SIZE, "--data-page-size", |s| Some(s.data_page_size)),
    Term("mem_op", S::DATA_SRC, "-d", |s| source(s, 0, 5)),
    Term("mem_snoop", S::DATA_SRC, "-d", |s| Some(source(s, 19, 5)? | source(s, 38, 2)? << 5)),
    Term("mem_lock", S::DATA_SRC, "-d", |s| source(s, 24, 2)),
    Term("mem_dtlb", S::DATA_SRC, "-d", |s| source(s, 26, 7)),
    Term("mem_lvl", S::DATA_SRC, "-d", |s| source(s, 33, 4)),
    Term("mem_remote", S::DATA_SRC, "-d", |s| source(s, 37, 1)),
    Term("mem_blk", S::DATA_SRC, "-d", |s| source(s, 40, 3)),
    Term("mem_hops", S::DATA_SRC, "-d", |s| source(s, 43, 3)),
    Term("uid", S::TID, "", |s| task(s).owner().map(u64::from)),
    Term("gid", S::TID, "", |s| task(s).group().map(u64::from)),
];

/// The values of `perf_mem_data_src`'s fields, by the term that takes them.
const NAMED_VALUES: [(&str, &[(&str, u64)]); 8] = [
    ("mem_op", &[("na", 1), ("load", 2), ("store", 4), ("pfetch", 8), ("exec", 16)]),
    ("mem_snoop", &[("na", 1), ("none", 2), ("hit", 4), ("miss", 8), ("hitm", 16), ("fwd", 32), ("peer", 64)]),
    ("mem_lock", &[("na", 1), ("locked", 2)]),
    (
        "mem_dtlb",
        &[
            ("na", 1),
            ("any_hit", 2),
            ("any_miss", 4),
            ("l1_hit", 8 | 2),
            ("l1_miss", 8 | 4),
            ("l2_hit", 16 | 2),
            ("l2_miss", 16 | 4),
            ("walk", 32),
            ("fault", 64),
        ],
    ),
    (
        "mem_lvl",
        &[
            ("l1", 1),
            ("l2", 2),
            ("l3", 3),
            ("l4", 4),
            ("cxl", 9),
            ("io", 10),
            ("any_cache", 11),
            ("lfb", 12),
            ("ram", 13),
            ("pmem", 14),
        ],
    ),
    ("mem_remote", &[("remote", 1)]),
    ("mem_blk", &[("na", 1), ("by_data", 2), ("by_addr", 4)]),
    ("mem_hops", &[("hops0", 1), ("hops1", 2), ("hops2", 3), ("hops3", 4)]),
];

type Comparison = fn(u64, u64) -> bool;

/// Longer operators come before their prefixes.
const OPERATORS: [(&str, Comparison); 7] = [
    ("==", |a, b| a == b),
    ("!=", |a, b| a != b),
    (">=", |a, b| a >= b),
    ("<=", |a, b| a <= b),
    (">", |a, b| a > b),
    ("<", |a, b| a < b),
    ("&", |a, b| a & b != 0),
];

#[derive(Clone, Debug)]
struct Test {
    field: fn(&Sample<'_>) -> Option<u64>,
    compare: Comparison,
    value: u64,
}

/// Tests such as `period > 1000, cpu == 0 || cpu == 2`: each part between commas must have one that holds.
#[derive(Clone, Debug, Default)]
pub struct FieldFilter(Vec<Vec<Test>>);

impl FieldFilter {
    /// Reads `text` for samples of `attr`.
    pub fn parse(text: &str, attr: &Attr) -> Result<Self, Error> {
        let alternatives = |part: &str| part.split("||").map(|test| Test::parse(test.trim(), attr)).collect();
        let all: Result<_, String> = text.split(',').map(alternatives).collect();
        all.map(Self).map_err(|why| Error::Invalid(format!("in the filter '{text}': {why}")))
    }

    /// Whether `sample` is to be kept.
    pub fn admits(&self, sample: &Sample<'_>) -> bool {
        let holds = |test: &Test| (test.field)(sample).is_some_and(|found| (test.compare)(found, test.value));
        self.0.iter().all(|alternatives| alternatives.iter().any(holds))
    }
}

impl Test {
    fn parse(text: &str, attr: &Attr) -> Result<Self, String> {
        let split = OPERATORS.iter().find_map(|&(sign, compare)| Some((text.split_once(sign)?, compare)));
        let ((name, value), compare) = split.ok_or_else(|| format!("'{text}' compares nothing"))?;
        let (name, value) = (name.trim(), value.trim());
        let term = TERMS.iter().find(|term| term.0 == name);
        let &Term(_, needs, option, field) = term.ok_or_else(|| format!("a sample has no '{name}'"))?;
        if !attr.sample_type.intersects(needs) {
            return Err(format!("'{name}' is not being sampled: add {option}"));
        }
        let mut names = NAMED_VALUES.iter().filter(|(term, _)| *term == name).flat_map(|(_, values)| *values);
        let named = names.find(|(word, _)| *word == value).map(|&(_, number)| number);
        let value = named.or(parse_number(value)).ok_or_else(|| format!("'{value}' is not a value of '{name}'"))?;
        Ok(Self { field, compare, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_join_conditions_and_bars_offer_alternatives() {
        let attr = Attr { sample_type: S::IP | S::DATA_SRC, ..Attr::default() };
        let filter = FieldFilter::parse("mem_op == load || mem_op == store, mem_lvl > l1, ip >= 0x10", &attr).unwrap();
        let admits =
            |op: u64, level: u64, ip| filter.admits(&Sample { data_src: op | level << 33, ip, ..Sample::default() });
        assert!(admits(2, 2, 16) && admits(4, 13, 17));
        assert!(!admits(8, 2, 16) && !admits(2, 1, 16) && !admits(2, 2, 15));
    }

    #[test]
    fn a_field_that_is_not_sampled_names_its_option() {
        let error = FieldFilter::parse("cpu == 1", &Attr::default()).unwrap_err();
        assert!(error.to_string().ends_with("add --sample-cpu"), "{error}");
    }
}

//! Sets of CPUs, in the kernel's list notation (`0-3,8`).

use std::fmt;
use std::str::FromStr;

/// The highest CPU number that a list may name. The kernel's own limit is 8192 CPUs.
const HIGHEST_CPU: u32 = 65_535;

/// A set of CPU numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CpuSet(Vec<u32>);

/// A CPU list that cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{0}' is not a CPU or a range of CPUs: a list looks like 0-3,8")]
pub struct BadCpuList(String);

impl CpuSet {
    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone + '_ {
        self.0.iter().copied()
    }

    /// Whether `cpu` is a member.
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The CPUs that are in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.iter().filter(|&cpu| other.contains(cpu)).collect())
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut cpus: Vec<u32> = cpus.into_iter().collect();
        cpus.sort_unstable();
        cpus.dedup();
        Self(cpus)
    }
}

impl FromStr for CpuSet {
    type Err = BadCpuList;

    fn from_str(list: &str) -> Result<Self, BadCpuList> {
        let mut ranges = Vec::new();
        for part in list.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<u32>(), last.trim().parse::<u32>()) {
                (Ok(first), Ok(last)) if first <= last && last <= HIGHEST_CPU => ranges.push((first, last)),
                _ => return Err(BadCpuList(part.to_owned())),
            }
        }
        ranges.sort_unstable();
        let mut cpus: Vec<u32> = Vec::new();
        for (first, last) in ranges {
            cpus.extend(cpus.last().map_or(first, |&seen| first.max(seen + 1))..=last);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|a, b| a + 1 == *b).enumerate() {
            let comma = if index == 0 { "" } else { "," };
            match run {
                [first, .., last] => write!(out, "{comma}{first}-{last}")?,
                [only] => write!(out, "{comma}{only}")?,
                [] => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_ranges_come_out_sorted_and_joined() {
        let set: CpuSet = "8, 2-4,0,3-5\n".parse().unwrap();
        assert_eq!(set.iter().collect::<Vec<_>>(), [0, 2, 3, 4, 5, 8]);
        assert_eq!(set.to_string(), "0,2-5,8");
    }

    #[test]
    fn the_part_at_fault_is_named() {
        for (list, part) in [("0,3-1", "3-1"), ("x", "x"), ("0-4000000000", "0-4000000000")] {
            assert_eq!(list.parse::<CpuSet>(), Err(BadCpuList(part.to_owned())));
        }
    }
}

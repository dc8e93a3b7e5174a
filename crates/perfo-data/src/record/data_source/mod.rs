//! `perf_mem_data_src`: where in the memory hierarchy an access was served.

mod parts;

use std::fmt;

pub use parts::{MemoryLevel, Operation, Snoop, Translation};

/// A sample's `data_src`. Its methods give each part in perf's words, and `Display` gives all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DataSource(pub u64);

const NOT_AVAILABLE: &str = "N/A";

impl DataSource {
    fn field(self, shift: u32, width: u32) -> usize {
        (self.0 >> shift & ((1 << width) - 1)) as usize
    }

    /// Those of `names` whose bits are set, the first being bit `shift`.
    fn named_bits(self, shift: u32, names: &[&'static str]) -> Vec<&'static str> {
        (shift..).zip(names).filter(|(bit, _)| self.0 >> bit & 1 != 0).map(|(_, name)| *name).collect()
    }

    /// Load, store, prefetch or instruction fetch.
    pub fn operation(self) -> &'static str {
        self.named_bits(0, &[NOT_AVAILABLE, "LOAD", "STORE", "PFETCH", "EXEC"]).first().unwrap_or(&"No")
    }

    /// The level that was asked, and whether it had the data.
    pub fn level(self) -> String {
        const NUMBERED: [&str; 14] = [
            "L1",
            "L2",
            "L3",
            "L4",
            "L2 MHB",
            "Memory-side Cache",
            "Unknown level 7",
            "Uncached",
            "CXL",
            "I/O",
            "Any cache",
            "LFB/MAB",
            "RAM",
            "PMEM",
        ];
        const HOPS: [&str; 4] = ["core, same node ", "node, same socket ", "socket, same board ", "board "];
        // The bits that the kernel used before it numbered the levels.
        const OLD: [&str; 11] = [
            "L1",
            "LFB/MAB",
            "L2",
            "L3",
            "Local RAM",
            "Remote RAM (1 hop)",
            "Remote RAM (2 hops)",
            "Remote Cache (1 hop)",
            "Remote Cache (2 hops)",
            "I/O",
            "Uncached",
        ];
        let outcome = self.named_bits(6, &["hit", "miss"]).first().copied().unwrap_or_default();
        let old = self.named_bits(8, &OLD);
        match NUMBERED.get(self.field(33, 4).wrapping_sub(1)) {
            Some(level) => {
                let remote = if self.field(37, 1) != 0 { "Remote " } else { "" };
                format!("{remote}{}{level} {outcome}", HOPS.get(self.field(43, 3).wrapping_sub(1)).unwrap_or(&""))
            }
            None if old.is_empty() => NOT_AVAILABLE.to_owned(),
            None => format!("{} {outcome}", old.join(" or ")),
        }
    }

    /// What other processors' caches answered.
    pub fn snoop(self) -> String {
        let mut answers = self.named_bits(19, &[NOT_AVAILABLE, "None", "Hit", "Miss", "HitM"]);
        answers.extend(self.named_bits(38, &["Fwd", "Peer"]));
        or_not_available(answers.join(" or "))
    }

    /// Which TLB was asked, and whether it had the translation.
    pub fn tlb(self) -> String {
        let levels = self.named_bits(29, &["L1", "L2", "Walker", "Fault"]);
        or_not_available(levels.join(" or ")) + &self.named_bits(27, &[" hit", " miss"]).concat()
    }

    /// Whether the access was part of a locked instruction.
    pub fn locked(self) -> &'static str {
        self.named_bits(24, &[NOT_AVAILABLE, "Yes"]).first().unwrap_or(&"No")
    }

    /// What kept a load from taking its value from an earlier store. Each cause follows a space.
    pub fn blocked(self) -> String {
        let causes = self.named_bits(41, &[" Data", " Addr"]);
        if causes.is_empty() || self.field(40, 1) != 0 { format!(" {NOT_AVAILABLE}") } else { causes.concat() }
    }
}

fn or_not_available(text: String) -> String {
    if text.is_empty() { NOT_AVAILABLE.to_owned() } else { text }
}

impl fmt::Display for DataSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "|OP {}|LVL {}|SNP {}", self.operation(), self.level(), self.snoop())?;
        write!(out, "|TLB {}|LCK {}|BLK {}", self.tlb(), self.locked(), self.blocked())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_are_those_of_perf() {
        let load = "|OP LOAD|LVL LFB/MAB hit|SNP None|TLB L1 or L2 hit|LCK No|BLK  N/A";
        assert_eq!(DataSource(0x118_6810_0242).to_string(), load);
        assert_eq!(DataSource(0x1026_0000_0040).level(), "Remote node, same socket L3 hit");
        assert_eq!(DataSource(0x380).level(), "L1 or LFB/MAB miss");
    }
}

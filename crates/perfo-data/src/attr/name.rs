//! Names for an event that a recording gives none.

use super::{Attr, AttrFlags};

/// By `config`: the end of the kernel's constant, and perf's name.
const HARDWARE: [(&str, &str); 10] = [
    ("CPU_CYCLES", "cycles"),
    ("INSTRUCTIONS", "instructions"),
    ("CACHE_REFERENCES", "cache-references"),
    ("CACHE_MISSES", "cache-misses"),
    ("BRANCH_INSTRUCTIONS", "branches"),
    ("BRANCH_MISSES", "branch-misses"),
    ("BUS_CYCLES", "bus-cycles"),
    ("STALLED_CYCLES_FRONTEND", "stalled-cycles-frontend"),
    ("STALLED_CYCLES_BACKEND", "stalled-cycles-backend"),
    ("REF_CPU_CYCLES", "ref-cycles"),
];
const SOFTWARE: [(&str, &str); 12] = [
    ("CPU_CLOCK", "cpu-clock"),
    ("TASK_CLOCK", "task-clock"),
    ("PAGE_FAULTS", "page-faults"),
    ("CONTEXT_SWITCHES", "context-switches"),
    ("CPU_MIGRATIONS", "cpu-migrations"),
    ("PAGE_FAULTS_MIN", "minor-faults"),
    ("PAGE_FAULTS_MAJ", "major-faults"),
    ("ALIGNMENT_FAULTS", "alignment-faults"),
    ("EMULATION_FAULTS", "emulation-faults"),
    ("DUMMY", "dummy"),
    ("BPF_OUTPUT", "bpf-output"),
    ("CGROUP_SWITCHES", "cgroup-switches"),
];
const CACHES: [(&str, &str); 7] = [
    ("L1D", "L1-dcache"),
    ("L1I", "L1-icache"),
    ("LL", "LLC"),
    ("DTLB", "dTLB"),
    ("ITLB", "iTLB"),
    ("BPU", "branch"),
    ("NODE", "node"),
];
const CACHE_OPERATIONS: [(&str, [&str; 2]); 3] = [
    ("READ", ["loads", "load-misses"]),
    ("WRITE", ["stores", "store-misses"]),
    ("PREFETCH", ["prefetches", "prefetch-misses"]),
];

impl Attr {
    /// The kernel's constants and perf's name for a generic event. The top half of `config` chooses a hybrid PMU.
    fn generic(&self) -> Option<(String, String)> {
        let index = self.config as u32 as usize;
        let plain = |prefix, table: &[(&str, &str)]| {
            table.get(index).map(|(constant, name)| (format!("PERF_COUNT_{prefix}_{constant}"), (*name).to_owned()))
        };
        match self.kind {
            Self::HARDWARE => plain("HW", &HARDWARE),
            Self::SOFTWARE => plain("SW", &SOFTWARE),
            Self::HW_CACHE => {
                let (cache, operation) = (CACHES.get(index & 255)?, CACHE_OPERATIONS.get(index >> 8 & 255)?);
                let (result, ending) = ["ACCESS", "MISS"].into_iter().zip(operation.1).nth(index >> 16)?;
                let constants = [format!("RESULT_{result}"), format!("OP_{}", operation.0), cache.0.to_owned()];
                let constants = constants.map(|constant| format!("PERF_COUNT_HW_CACHE_{constant}"));
                Some((constants.join(" | "), format!("{}-{ending}", cache.1)))
            }
            _ => None,
        }
    }

    /// The kernel's name for `config`, if this is a generic event.
    pub fn config_constant(&self) -> Option<String> {
        self.generic().map(|(constant, _)| constant)
    }

    /// What the settings alone say it should be called, modifiers included.
    pub fn name(&self) -> String {
        let base = match (self.generic(), self.kind) {
            (Some((_, name)), _) => name,
            (_, Self::TRACEPOINT) => return format!("tracepoint:{}", self.config),
            (_, Self::RAW) => format!("raw {:#x}", self.config),
            (_, Self::BREAKPOINT) => {
                let accesses = [(1, 'r'), (2, 'w'), (4, 'x')].into_iter().filter(|(bit, _)| self.bp_type & bit != 0);
                format!("mem:{:#x}:{}", self.config1, accesses.map(|(_, letter)| letter).collect::<String>())
            }
            _ => format!("{}/config={:#x}/", self.kind, self.config),
        };
        let counted = |sides: &[(AttrFlags, char)]| {
            let kept: String = sides.iter().filter(|(out, _)| !self.flags.contains(*out)).map(|side| side.1).collect();
            if kept.len() == sides.len() { String::new() } else { kept }
        };
        use AttrFlags as F;
        let modifiers = counted(&[(F::EXCLUDE_KERNEL, 'k'), (F::EXCLUDE_USER, 'u'), (F::EXCLUDE_HV, 'h')])
            + &"p".repeat(self.precise_ip.into())
            + &counted(&[(F::EXCLUDE_HOST, 'H'), (F::EXCLUDE_GUEST, 'G')]);
        if modifiers.is_empty() { base } else { format!("{base}:{modifiers}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_follows_from_the_settings() {
        let flags = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV | AttrFlags::EXCLUDE_GUEST;
        assert_eq!(Attr { flags, precise_ip: 2, ..Attr::default() }.name(), "cycles:uppH");
        assert_eq!(Attr { kind: Attr::HW_CACHE, config: 0x10103, ..Attr::default() }.name(), "dTLB-store-misses");
    }
}

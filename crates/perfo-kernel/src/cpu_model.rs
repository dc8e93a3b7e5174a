//! Which processor this is.

use std::fs::File;
use std::io::{BufRead, BufReader};

use crate::sysfs::Sysfs;

/// The make and model of the first CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuModel {
    /// The name for people, such as `AMD EPYC 7763`.
    pub description: Option<String>,
    /// As perf.data holds it: `vendor,family,model,stepping` on x86, the MIDR register on arm64.
    pub cpuid: Option<String>,
    /// As event tables are keyed: `GenuineIntel-6-6A-6` on x86, the MIDR register on arm64.
    /// `PERF_CPUID` overrides it.
    pub table_key: Option<String>,
}

impl CpuModel {
    /// Asks /proc/cpuinfo and, on arm64, `sysfs`.
    pub fn read(sysfs: &Sysfs) -> Self {
        let mut model = Self::from_cpuinfo(&first_cpu());
        if model.cpuid.is_none() {
            model.cpuid = Self::midr(sysfs, 0);
            model.table_key.clone_from(&model.cpuid);
        }
        model.table_key = std::env::var("PERF_CPUID").ok().or(model.table_key);
        model
    }

    /// The register that identifies the Arm core `cpu`.
    pub fn midr(sysfs: &Sysfs, cpu: u32) -> Option<String> {
        sysfs.value(format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"))
    }

    /// How often x86's time stamp counter ticks in a second.
    pub fn tsc_frequency() -> Option<u64> {
        // The kernel derives `bogomips` from its calibration of that counter: two for each megahertz.
        let lines = first_cpu();
        let bogomips: f64 =
            lines.iter().find_map(|line| line.strip_prefix("bogomips")?.split_once(':'))?.1.trim().parse().ok()?;
        cfg!(target_arch = "x86_64").then_some((bogomips * 500_000.0) as u64)
    }

    /// Whether the kernel keeps one of each core's counters to detect lockups.
    pub fn watchdog_holds_a_counter() -> bool {
        std::fs::read("/proc/sys/kernel/nmi_watchdog").is_ok_and(|state| state.starts_with(b"1"))
    }

    fn from_cpuinfo(lines: &[String]) -> Self {
        let field = |name: &str| {
            let mut pairs = lines.iter().filter_map(|line| line.split_once(':'));
            pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
        };
        let number = |name: &str| field(name)?.parse::<u32>().ok();
        let mut found =
            Self { description: field("model name").or(field("cpu")).map(str::to_owned), ..Self::default() };
        if let (Some(vendor), Some(family), Some(model)) = (field("vendor_id"), number("cpu family"), number("model")) {
            let stepping = number("stepping").unwrap_or(0);
            found.cpuid = Some(format!("{vendor},{family},{model},{stepping}"));
            found.table_key = Some(format!("{vendor}-{family}-{model:X}-{stepping:X}"));
        }
        found
    }
}

/// The kernel formats one CPU for each read, so stopping after the first is what keeps this quick.
fn first_cpu() -> Vec<String> {
    let lines = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_x86_model_is_decimal_in_the_header_and_hexadecimal_in_the_table_key() {
        let text = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 106\nmodel name\t: Xeon\nstepping\t: 11";
        let model = CpuModel::from_cpuinfo(&text.lines().map(str::to_owned).collect::<Vec<_>>());
        assert_eq!(model.description.as_deref(), Some("Xeon"));
        assert_eq!(model.cpuid.as_deref(), Some("GenuineIntel,6,106,11"));
        assert_eq!(model.table_key.as_deref(), Some("GenuineIntel-6-6A-B"));
    }
}

//! The text of `kvm stat report` and `kvm stat live`.

use perfo_analysis::system::kvm::{Query, Row, Subject};

use super::figures::percent;
use crate::text::{Append, printable};

/// Appends the table of what guests asked of the host.
pub fn push_table(out: &mut Vec<u8>, rows: &[Row], query: &Query) {
    let pids: Vec<_> = query.pids.iter().map(i32::to_string).collect();
    let machines = if pids.is_empty() { "all VMs".to_owned() } else { format!("pid(s) {}", pids.join(",")) };
    let vcpus = query.vcpu.map_or_else(|| "all VCPUs".to_owned(), |vcpu| format!("VCPU {vcpu}"));
    let title = match query.subject {
        Subject::Exit => "VM-EXIT",
        Subject::Mmio => "MMIO Access",
        Subject::Port => "IO Port Access",
        Subject::Msr => "MSR Access",
    };
    out.text(format!("\n\nAnalyze events for {machines}, {vcpus}:\n\n{title:>40}"));
    out.text("    Samples  Samples%     Time%    Min Time    Max Time         Avg time\n\n");
    let count: u64 = rows.iter().map(|(_, times)| times.count).sum();
    let total = rows.iter().fold(0_u64, |total, (_, times)| total.saturating_add(times.total));
    let micros = |time: u64| time as f64 / 1e3;
    for (name, times) in rows {
        out.text(format!(
            "{:>40} {:10} {:8.2}% {:8.2}% ",
            printable(&**name),
            times.count,
            percent(times.count, count),
            percent(times.total, total)
        ));
        out.text(format!(
            "{:9.2}us {:9.2}us {:9.2}us ",
            micros(times.min),
            micros(times.max),
            micros(times.total) / times.count as f64
        ));
        out.text(format!("( +-{:7.2}% )\n", times.relative_error()));
    }
    out.text(format!("\nTotal Samples:{count}, Total events handled time:{:.2}us.\n\n", micros(total)));
}

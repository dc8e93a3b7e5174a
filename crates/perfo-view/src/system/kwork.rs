//! The text of `kwork`.

use perfo_analysis::system::kwork::usage::{Processor, Usage};
use perfo_analysis::system::kwork::{Class, Run, Work};

use super::figures::{percent, push_callers, seconds};
use crate::text::{Append, printable};

const RULE: usize = 128;

fn label(work: &Work) -> String {
    let name = printable(&work.name);
    let label = match work.class {
        Class::Interrupt => format!("{name}:{}", work.id),
        Class::SoftInterrupt => format!("(s){name}:{}", work.id),
        Class::Queued => format!("(w){name}"),
    };
    format!("{label:<30.29}")
}

fn milliseconds(length: u64) -> f64 {
    length as f64 / 1e6
}

fn push_rule(out: &mut Vec<u8>) -> &mut Vec<u8> {
    out.text(" ").repeated(b'-', RULE).text("\n")
}

/// Appends the table of run times or, if `of_delays`, that of delays.
pub fn push_table(out: &mut Vec<u8>, works: &[Work], of_delays: bool) {
    let (sum, what) = if of_delays { ("Avg delay", "delay") } else { ("Total Runtime", "runtime") };
    out.text(format!("\n  {:<30} | Cpu  | {sum:<13} | Count     | Max {what:<9} | ", "Kwork Name"));
    push_rule(out.text(format!("{:<19} | {:<19} |\n", format!("Max {what} start"), format!("Max {what} end"))));
    for work in works {
        let (all, sum) = if of_delays { (&work.delays, work.delays.mean()) } else { (&work.runs, work.runs.total) };
        if all.count > 0 {
            out.text(format!(
                "  {} | {:04} | {:10.3} ms | {:9} | ",
                label(work),
                work.cpu,
                milliseconds(sum),
                all.count
            ));
            out.text(format!(
                "{:10.3} ms | {:>17} s | {:>17} s |\n",
                milliseconds(all.max),
                seconds(all.max_start),
                seconds(all.max_end())
            ));
        }
    }
    push_rule(out);
}

/// Appends the sums of all runs, which took place within `span`.
pub fn push_summary(out: &mut Vec<u8>, works: &[Work], span: u64) {
    let count: u64 = works.iter().map(|work| work.runs.count).sum();
    let total = works.iter().fold(0_u64, |total, work| total.saturating_add(work.runs.total));
    out.text(format!("  Total count            : {count:9}\n"));
    out.text(format!(
        "  Total runtime   (msec) : {:9.3} ({:.3}% load average)\n",
        milliseconds(total),
        percent(total, span)
    ));
    push_rule(out.text(format!("  Total time span (msec) : {:9.3}\n", milliseconds(span))));
}

/// The headings of the list of runs.
pub const RUN_HEADINGS: &str = concat!(
    " Runtime start      Runtime end        Cpu     Kwork name                      Runtime     Delaytime\n",
    "                                               (TYPE)NAME:NUM                  (msec)      (msec)\n",
    " -----------------  -----------------  ------  ------------------------------  ----------  ----------\n",
);

/// Appends the line of one run, with at most `max_stack` callers.
pub fn push_run(out: &mut Vec<u8>, run: &Run<'_>, max_stack: usize) {
    let delay = run.delay.map(|delay| format!("{:.3}", milliseconds(delay))).unwrap_or_default();
    out.seconds(run.start, 11, false).seconds(run.end, 12, false).text(format!(
        "  [{:04}]  {}",
        run.work.cpu,
        label(run.work)
    ));
    out.text(format!("  {:10.3}  {delay:>10} ", milliseconds(run.end.saturating_sub(run.start))));
    push_callers(out, run.stack.iter().map(|frame| frame.place), max_stack, run.timeline);
    out.text("\n");
}

/// Appends how the processors' time was divided.
pub fn push_usage(out: &mut Vec<u8>, usage: &Usage) {
    const BAR: usize = 30;
    let sum = |part: fn(&Processor) -> u64| usage.processors.values().map(part).fold(0, u64::saturating_add);
    let (total, count) = (sum(|cpu| cpu.total), usage.processors.len());
    out.text(format!("\nTotal  : {:10.3} ms, {count} cpus\n", milliseconds(total)));
    let [idle, hard, soft] = [sum(|cpu| cpu.idle), sum(|cpu| cpu.interrupts), sum(|cpu| cpu.soft_interrupts)]
        .map(|part| percent(part, total));
    out.text(format!("%Cpu(s): {idle:6.2}% id, {hard:6.2}% hi, {soft:6.2}% si\n"));
    for (number, cpu) in &usage.processors {
        let load = percent(
            [cpu.idle, cpu.interrupts, cpu.soft_interrupts].into_iter().fold(cpu.total, u64::saturating_sub),
            cpu.total,
        );
        out.text(format!("%Cpu{number:<4}[{:<BAR$} {load:6.2}%]\n", "|".repeat((load / 100.0 * BAR as f64) as usize)));
    }
    out.text("\n      PID    %CPU           RUNTIME  COMMAND\n  ").repeated(b'-', 52).text("\n");
    for task in &usage.tasks {
        let share = percent(task.runtime, total) * count as f64;
        out.text(format!("{:9}{share:8.2}{:15.3} ms  ", task.tid, milliseconds(task.runtime)))
            .name(&task.name)
            .text("\n");
    }
    out.text("\n");
}

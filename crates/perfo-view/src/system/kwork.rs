//! The text of `kwork`.

use perfo_analysis::system::kwork::usage::{Processor, Usage};
use perfo_analysis::system::kwork::{Class, Run, Work};

use super::figures::{Callers, percent, push_milliseconds};
use crate::text::Append;

const RULE: usize = 128;

/// Appends the name of `work`, in a column of its own.
fn push_label<'o>(out: &'o mut Vec<u8>, work: &Work) -> &'o mut Vec<u8> {
    const WIDTH: usize = 30;
    let start = out.len();
    match work.class {
        Class::Interrupt => out.name(&work.name).text(":").decimal(work.id),
        Class::SoftInterrupt => out.text("(s)").name(&work.name).text(":").decimal(work.id),
        Class::Queued => out.text("(w)").name(&work.name),
    };
    // What is cut is left with one space, and never ends inside a character.
    let end = (start..out.len().min(start + WIDTH)).rfind(|&end| out[end] & 0xc0 != 0x80);
    out.truncate(end.filter(|_| out.len() >= start + WIDTH).unwrap_or(out.len()));
    out.repeated(b' ', start + WIDTH - out.len())
}

/// Appends the number of a processor as `%04d` does.
fn push_cpu(out: &mut Vec<u8>, cpu: i32) -> &mut Vec<u8> {
    let sign = if cpu < 0 { "-" } else { "" };
    out.text(sign).decimal_zeros(cpu.unsigned_abs().into(), 4 - sign.len())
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
            push_cpu(push_label(out.text("  "), work).text(" | "), work.cpu).text(" | ");
            push_milliseconds(out, sum, 10).text(" ms | ").decimal_right(all.count, 9).text(" | ");
            push_milliseconds(out, all.max, 10).text(" ms | ").seconds(all.max_start, 10, false).text(" s | ");
            out.seconds(all.max_end(), 10, false).text(" s |\n");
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
pub fn push_run(out: &mut Vec<u8>, run: &Run<'_>, max_stack: usize, callers: &mut Callers) {
    push_cpu(out.seconds(run.start, 11, false).seconds(run.end, 12, false).text("  ["), run.work.cpu).text("]  ");
    push_milliseconds(push_label(out, run.work).text("  "), run.end.saturating_sub(run.start), 10).text("  ");
    match run.delay {
        Some(delay) => push_milliseconds(out, delay, 10),
        None => out.repeated(b' ', 10),
    };
    callers.push(out.text(" "), run.stack.iter().map(|frame| frame.place), max_stack, run.timeline);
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

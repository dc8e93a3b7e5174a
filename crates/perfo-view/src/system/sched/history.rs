//! The text of `sched timehist`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use perfo_analysis::system::Durations;
use perfo_analysis::system::sched::history::History;
use perfo_analysis::system::sched::{Change, Scheduler, Step, Task};
use perfo_timeline::Timeline;

use crate::system::figures::{Callers, percent};
use crate::text::Append;

const NAME_WIDTH: usize = 30;

/// Which lines and columns the history has.
#[derive(Clone, Debug, Default)]
pub struct HistoryLayout {
    /// The number of columns that mark the processor; 0 for none.
    pub cpu_columns: usize,
    /// A line for each wakeup.
    pub wakeups: bool,
    /// A line for each migration.
    pub migrations: bool,
    /// Who runs next.
    pub next: bool,
    /// The state in which a task left.
    pub state: bool,
    /// Its priority.
    pub priority: bool,
    /// The part of its delay before a migration.
    pub before_migration: bool,
    /// The most callers to show.
    pub max_stack: usize,
}

/// Cut, not rounded, and `width` wide before the point.
#[inline(always)]
fn push_milliseconds(out: &mut Vec<u8>, length: u64, width: usize) -> &mut Vec<u8> {
    out.fixed_point(length / 1000, width + 4, 3).text(" ")
}

#[inline]
fn push_task(out: &mut Vec<u8>, task: &Task) {
    out.name(&task.name);
    if !task.is_idle() {
        out.text("[").decimal(task.tid);
        if task.pid != task.tid && task.pid != -1 {
            out.text("/").decimal(task.pid);
        }
        out.text("]");
    }
}

/// Pads what `push` appends to the width of a name.
#[inline]
fn as_name(out: &mut Vec<u8>, push: impl FnOnce(&mut Vec<u8>)) {
    let end = out.text(" ").len() + NAME_WIDTH;
    push(out);
    out.repeated(b' ', end.saturating_sub(out.len()));
}

impl HistoryLayout {
    /// Appends the three lines of headings.
    pub fn push_header(&self, out: &mut Vec<u8>) {
        let digits: String = (0..self.cpu_columns).map(|cpu| format!("{:x}", cpu % 16)).collect();
        let columns = [
            (self.cpu_columns > 0, digits.as_str(), "", self.cpu_columns, false),
            (true, "task name", "[tid/pid]", NAME_WIDTH, false),
            (self.priority, "prio", "", 8, false),
            (true, "wait time", "(msec)", 9, true),
            (true, "sch delay", "(msec)", 9, true),
            (true, "run time", "(msec)", 9, true),
            (self.before_migration, "pre-mig time", "(msec)", 9, true),
            (self.state, "state", "", 5, false),
        ];
        let mut lines = ["           time    cpu".to_owned(), " ".repeat(22), "--------------- ------".to_owned()];
        for (_, title, unit, width, is_right) in columns.into_iter().filter(|column| column.0) {
            for (line, text) in lines.iter_mut().zip([title, unit, &"-".repeat(width)]) {
                *line += &if is_right { format!("  {text:>width$}") } else { format!("  {text:<width$}") };
            }
        }
        lines.iter().for_each(|line| _ = out.text(line.trim_end()).text("\n"));
    }

    /// Appends the line of `change`, which is what is to be shown of `step`, if it has one.
    #[inline]
    pub fn push(&self, out: &mut Vec<u8>, change: Change, step: &Step<'_>, tasks: &Scheduler, callers: &mut Callers) {
        let start_note = |out: &mut Vec<u8>, mark, task: &Task| {
            self.push_place(out, step.time, step.cpu, mark);
            as_name(out, |out| push_task(out, task));
            out.repeated(b' ', 35);
        };
        match change {
            Change::Switch { run, next, .. } => {
                let task = &tasks[run.task];
                self.push_place(out, run.end, step.cpu, if task.is_idle() { b'i' } else { b's' });
                as_name(out, |out| if task.is_idle() { _ = out.text("<idle>") } else { push_task(out, task) });
                out.text(" ");
                if self.priority {
                    out.text(" ").decimal_left(run.priority, 9);
                }
                let lengths = [run.wait, run.delay, run.length(), run.before_migration];
                for &length in &lengths[..3 + usize::from(self.before_migration)] {
                    push_milliseconds(out, length, 6);
                }
                if self.state {
                    out.right([if task.is_idle() { b'I' } else { run.state }], 6).text(" ");
                }
                if self.next {
                    let next = &tasks[next];
                    as_name(out, |out| {
                        out.text("next: ").name(&next.comm).text("[").decimal(next.tid).text("]");
                    });
                }
                if !step.stack.is_empty() && !task.is_idle() {
                    out.repeated(b' ', if self.wakeups && !self.next { NAME_WIDTH + 4 } else { 2 });
                    callers.push(out, step.stack.iter().map(|frame| frame.place), self.max_stack, step.timeline);
                }
            }
            Change::Wakeup { waker, woken, .. } if self.wakeups => {
                start_note(out, b' ', &tasks[waker]);
                push_task(out.text("awakened: "), &tasks[woken]);
            }
            Change::Migration { mover, moved, from, to } if self.migrations => {
                start_note(out, b'm', &tasks[mover]);
                push_task(out.text("migrated: "), &tasks[moved]);
                out.text(" cpu ").decimal(from).text(" => ").decimal(to);
            }
            _ => return,
        }
        out.push(b'\n');
    }

    #[inline]
    fn push_place(&self, out: &mut Vec<u8>, time: u64, cpu: i32, mark: u8) {
        out.seconds(time, 8, false).text(" [").decimal_zeros(cpu.max(0) as u64, 4).text("] ");
        if self.cpu_columns > 0 {
            let margin = if mark == b'm' { "  " } else { " " };
            out.text(margin)
                .extend((0..self.cpu_columns).map(|column| if column == cpu as usize { mark } else { b' ' }));
            out.text(margin);
        }
    }
}

/// Appends the sums by task and by processor. `processors` is how many the machine had.
pub fn write_summary(
    out: &mut Vec<u8>,
    history: &History,
    tasks: &Scheduler,
    processors: usize,
    layout: &HistoryLayout,
    timeline: &Timeline,
) {
    let (title, count, what) = match history.choice.idle_only {
        true => ("Idle-time", "sched-out", "idle"),
        false => ("Runtime", "sched-in", "run"),
    };
    out.text(format!("\n{title} summary\n{:>30}  parent{count:>11}{:>13}", "comm", format!("{what}-time")));
    out.right(format!("min-{what}"), 11).right(format!("avg-{what}"), 12).right(format!("max-{what}"), 12);
    out.text("  stddev  migrations\n").right("(count)", 49).right("(msec)", 13).right("(msec)", 11);
    out.right("(msec)", 12).right("(msec)", 12).text("       %\n").repeated(b'-', 117).text("\n");

    let mut rows: Vec<_> = history.tasks.iter().enumerate().filter(|(_, sums)| sums.runs.count > 0).collect();
    rows.sort_by_key(|(id, _)| tasks[*id].tid);
    for &(id, sums) in &rows {
        let (mut name, runs) = (Vec::new(), &sums.runs);
        push_task(&mut name, &tasks[id]);
        out.right(name, NAME_WIDTH).decimal_right(tasks[id].parent, 8).decimal_right(runs.count, 11).text(" ");
        for (length, width) in [(runs.total, 8), (runs.min, 6), (runs.mean(), 7), (runs.max, 7)] {
            push_milliseconds(out, length, width);
        }
        out.text(format!("{:>7.2}{:>8}\n", runs.relative_error(), sums.migrations));
    }

    let span = history.span.map_or(0, |(first, last)| last.saturating_sub(first));
    out.text("\nIdle stats:\n");
    for (cpu, idle) in &history.idle {
        push_milliseconds(out.text(format!("    CPU {cpu:2} idle for ")), idle.runs.total, 6);
        out.text(format!(" msec  ({:6.2}%)\n", percent(idle.runs.total, span)));
    }
    if history.idle.values().flat_map(|idle| idle.by_stack.keys()).any(|stack| !stack.is_empty()) {
        push_idle_stacks(out, history, layout.max_stack, timeline);
    }
    let switches: u64 = rows.iter().map(|(_, sums)| sums.runs.count).sum();
    let total = rows.iter().fold(0_u64, |total, (_, sums)| total.saturating_add(sums.runs.total));
    out.text(format!(
        "\n    Total number of unique tasks: {}\nTotal number of context switches: {switches}\n",
        rows.len()
    ));
    push_milliseconds(out.text("           Total run time (msec): "), total, 2).text("\n");
    push_milliseconds(out.text("    Total scheduling time (msec): "), span, 2).text(format!(" (x {processors})\n"));
}

fn push_idle_stacks(out: &mut Vec<u8>, history: &History, max_stack: usize, timeline: &Timeline) {
    out.text("\nIdle stats by callchain:\n");
    let mut callers = Callers::default();
    for (cpu, idle) in &history.idle {
        push_milliseconds(out.text(format!("  CPU {cpu:2}:")), idle.runs.total, 6).text(" msec\n");
        out.text("  Idle time (msec)     Count  Callchains\n  ----------------  --------  ").repeated(b'-', 50);
        // Stacks that differ only in addresses or beyond the limit read the same.
        let mut by_text = BTreeMap::<_, Durations>::new();
        for (stack, runs) in &idle.by_stack {
            let mut text = Vec::new();
            callers.push(&mut text, stack.iter().copied(), max_stack, timeline);
            by_text.entry(text).or_default().merge(runs);
        }
        let mut rows: Vec<_> = by_text.into_iter().collect();
        rows.sort_by_key(|(_, runs)| Reverse(runs.total));
        for (text, runs) in rows {
            push_milliseconds(out.text("\n"), runs.total, 14).decimal_right(runs.count, 9).text(" ").text(text);
        }
        out.text("\n\n");
    }
}

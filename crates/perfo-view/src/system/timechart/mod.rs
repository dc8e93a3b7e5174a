//! The picture of `timechart`: a row for each processor, and one for each task.

mod canvas;

use std::cmp::Reverse;
use std::io::{self, Write};

pub use canvas::time_steps;
use canvas::{Canvas, Class};
use foldhash::HashMap;
use perfo_analysis::system::sched::TaskId;
use perfo_analysis::system::timechart::{Chart, Direction, Life, Power, State, Stretch, Transfer};
use perfo_timeline::Timeline;

use super::figures::{Callers, scaled};

/// Which runs stand out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Highlight {
    /// Those longer than this many nanoseconds.
    LongerThan(u64),
    /// Those of tasks with this in their name.
    Named(String),
}

/// What the picture shows.
#[derive(Clone, Debug, Default)]
pub struct ChartStyle {
    /// Its width in pixels.
    pub width: u32,
    /// The processors, from the top; if empty, in the order of their numbers.
    pub cpu_order: Vec<i32>,
    /// Idle states and frequencies are drawn.
    pub power: bool,
    /// The least number of tasks to draw, the busiest first; besides, all that ran for ten milliseconds. 0 draws none.
    pub tasks: usize,
    /// If not empty, the names or ids of the only tasks to draw.
    pub only: Vec<String>,
    /// Which runs stand out.
    pub highlight: Option<Highlight>,
}

fn length(nanoseconds: u64) -> String {
    let (number, unit) = scaled(nanoseconds, 1);
    format!("{number} {unit}")
}

fn label(life: &Life) -> String {
    format!("{} ({})", life.task.name, life.task.tid)
}

fn runs(life: &Life) -> impl Iterator<Item = (&Stretch, i32)> {
    life.stretches
        .iter()
        .filter_map(|stretch| if let State::Running(cpu) = stretch.state { Some((stretch, cpu)) } else { None })
}

impl ChartStyle {
    /// Writes the picture as an SVG document.
    pub fn draw(&self, chart: &Chart, timeline: &Timeline, out: &mut impl Write) -> io::Result<()> {
        let mut canvas = Canvas::new(self.width, chart.time.clone());
        let mut by_cpu = HashMap::<i32, Vec<_>>::default();
        for life in &chart.lives {
            runs(life).for_each(|(run, cpu)| by_cpu.entry(cpu).or_default().push((life, run)));
        }
        let mut cpus: Vec<_> = chart.power.iter().collect();
        cpus.sort_by_key(|(cpu, _)| self.cpu_order.iter().position(|placed| placed == *cpu));
        for (cpu, power) in cpus {
            canvas.start_row(&format!("CPU {cpu}"));
            let mut runs = by_cpu.remove(cpu).unwrap_or_default();
            runs.sort_by_key(|(_, run)| run.time.start);
            for (life, run) in runs {
                canvas.bar(&run.time, self.class_of_run(life, run), canvas::WHOLE, &life.task.name, || label(life));
            }
            if self.power {
                draw_power(&mut canvas, *cpu, power, chart);
            }
        }

        let (mut rows, mut callers) = (HashMap::default(), Callers::default());
        for (id, life) in self.chosen(chart) {
            rows.insert(id, canvas.start_row(&label(life)));
            for stretch in &life.stretches {
                self.draw_stretch(&mut canvas, life, stretch, &mut callers, timeline);
            }
            draw_transfers(&mut canvas, &life.transfers);
        }
        for wakeup in &chart.wakeups {
            if let Some(&row) = rows.get(&wakeup.woken) {
                canvas.arrow(wakeup.time, wakeup.waker.and_then(|waker| rows.get(&waker).copied()), row);
            }
        }
        canvas.finish(out)
    }

    fn chosen<'c>(&self, chart: &'c Chart) -> Vec<(TaskId, &'c Life)> {
        const WORTH_A_ROW: u64 = 10_000_000;
        let is_named = |life: &Life| {
            self.only
                .iter()
                .any(|given| life.task.name == given || [life.task.tid, life.task.pid].map(Ok).contains(&given.parse()))
        };
        let mut lives: Vec<_> = chart.lives.iter().enumerate().map(|(id, life)| (life.busy, id, life)).collect();
        lives.retain(|(busy, _, life)| *busy > 0 && self.tasks > 0 && (self.only.is_empty() || is_named(life)));
        lives.sort_by_key(|(busy, ..)| Reverse(*busy));
        if self.only.is_empty() {
            lives.truncate(lives.partition_point(|(busy, ..)| *busy >= WORTH_A_ROW).max(self.tasks));
        }
        lives.sort_by_key(|(_, id, life)| (life.task.pid, life.task.tid, *id));
        lives.into_iter().map(|(_, id, life)| (id, life)).collect()
    }

    fn class_of_run(&self, life: &Life, run: &Stretch) -> Class {
        match &self.highlight {
            Some(Highlight::LongerThan(least)) if run.time.end.saturating_sub(run.time.start) > *least => Class::Marked,
            Some(Highlight::Named(part)) if life.task.name.contains(part) => Class::Marked,
            _ => Class::Running,
        }
    }

    fn draw_stretch(
        &self,
        canvas: &mut Canvas,
        life: &Life,
        stretch: &Stretch,
        callers: &mut Callers,
        timeline: &Timeline,
    ) {
        let class = match stretch.state {
            State::Running(_) => self.class_of_run(life, stretch),
            State::Waiting => Class::Waiting,
            State::Blocked => Class::Blocked,
        };
        canvas.bar(&stretch.time, class, canvas::WHOLE, "", || {
            let what = match stretch.state {
                State::Running(cpu) => &format!("ran on CPU {cpu}"),
                State::Waiting => "waited for a CPU",
                State::Blocked => "was blocked",
            };
            let mut stack = Vec::new();
            callers.push(&mut stack, stretch.stack.iter().copied(), usize::MAX, timeline);
            let until = if stack.is_empty() { "" } else { ", until" };
            let length = length(stretch.time.end.saturating_sub(stretch.time.start));
            format!("{what} for {length}{until}{}", String::from_utf8_lossy(&stack))
        });
    }
}

fn draw_transfers(canvas: &mut Canvas, transfers: &[Transfer]) {
    for call in transfers {
        let (class, part, what) = match call.direction {
            Direction::Read => (Class::Disk, canvas::UPPER, "read"),
            Direction::Write => (Class::Disk, canvas::LOWER, "write"),
            Direction::Receive => (Class::Network, canvas::UPPER, "receive"),
            Direction::Send => (Class::Network, canvas::LOWER, "send"),
            Direction::Sync => (Class::Sync, canvas::WHOLE, "sync"),
            Direction::Poll => (Class::Poll, canvas::WHOLE, "poll"),
        };
        let class = if call.result < 0 { Class::Error } else { class };
        canvas.bar(&call.time, class, part, "", || {
            let fd = call.fd.map(|fd| format!(" of fd {fd}")).unwrap_or_default();
            let outcome = match call.direction {
                _ if call.result < 0 => format!(": error {}", call.result.unsigned_abs()),
                Direction::Sync | Direction::Poll => String::new(),
                _ => format!(": {} bytes", call.result),
            };
            format!("{} x {what}{fd}{outcome}", call.calls)
        });
    }
}

fn draw_power(canvas: &mut Canvas, cpu: i32, power: &Power, chart: &Chart) {
    if power.idle.is_empty() && power.frequencies.is_empty() {
        return;
    }
    canvas.start_row(&format!("CPU {cpu} power"));
    let ends = power.frequencies.iter().skip(1).map(|(time, _)| *time).chain([chart.time.end]);
    for (&(start, frequency), end) in power.frequencies.iter().zip(ends) {
        let text = format!("{} MHz", frequency / 1000);
        canvas.bar(&(start..end), Class::Frequency, canvas::UPPER, &text, || text.clone());
    }
    for (time, depth) in &power.idle {
        let title = || format!("in idle state {depth} for {}", length(time.end.saturating_sub(time.start)));
        canvas.bar(time, Class::Idle, canvas::LOWER, &format!("C{depth}"), title);
    }
}

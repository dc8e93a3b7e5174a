//! The text of `sched map`: a column for each processor, and a line for each switch.

use std::collections::HashSet;

use perfo_analysis::system::sched::{Change, Scheduler, Step, Task, TaskId};
use perfo_analysis::system::slot;

use crate::text::Append;

const BLUE_TEXT: &str = "\x1b[34m";
const RED_GROUND: &str = "\x1b[41m";

/// What the map shows. A set that is left empty chooses everything, or highlights nothing.
#[derive(Clone, Debug, Default)]
pub struct MapStyle {
    /// Processors get a column when they first switch.
    pub compact: bool,
    /// The processors whose switches have a line.
    pub cpus: HashSet<i32>,
    /// The processors that are highlighted.
    pub color_cpus: HashSet<i32>,
    /// The threads that are highlighted.
    pub color_tids: HashSet<i32>,
    /// The tasks whose switches have a line.
    pub names: Vec<String>,
    /// A part of a name is enough.
    pub fuzzy: bool,
}

/// What stands for a task in a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Label {
    Idle,
    NotChosen,
    /// The number of tasks that got such a label before it.
    Numbered(usize),
}

impl Label {
    /// Appends at least two characters.
    #[inline]
    fn push(self, out: &mut Vec<u8>) -> &mut Vec<u8> {
        match self {
            Self::Idle => out.text(". "),
            Self::NotChosen => out.text("- "),
            Self::Numbered(number) => out.text([b'A' + (number % 26) as u8]).decimal(number / 26),
        }
    }
}

#[derive(Debug)]
struct Column {
    cpu: i32,
    /// None until the processor has switched.
    label: Option<Label>,
    color: Option<&'static str>,
}

/// The state of the map.
#[derive(Debug, Default)]
pub struct Map {
    style: MapStyle,
    columns: Vec<Column>,
    /// By processor.
    column_of: Vec<Option<usize>>,
    /// Each task's label, and the name by which a line last explained it. The idle threads share the first entry.
    labels: Vec<(Option<Label>, String)>,
    labels_given: usize,
}

impl Map {
    /// A map with no lines yet.
    pub fn new(style: MapStyle) -> Self {
        Self { style, ..Self::default() }
    }

    fn is_chosen(&self, task: &Task) -> bool {
        let fits = |name: &String| if self.style.fuzzy { task.name.contains(name) } else { task.name == name };
        self.style.names.is_empty() || self.style.names.iter().any(fits)
    }

    fn ground_of(&self, cpu: i32) -> Option<&'static str> {
        self.style.color_cpus.contains(&cpu).then_some(RED_GROUND)
    }

    /// The column of a processor, and whether it is new.
    fn column(&mut self, cpu: usize) -> (usize, bool) {
        if let Some(column) = *slot(&mut self.column_of, cpu) {
            return (column, false);
        }
        for new in if self.style.compact { cpu } else { self.columns.len() }..=cpu {
            self.column_of[new] = Some(self.columns.len());
            self.columns.push(Column { cpu: new as i32, label: None, color: self.ground_of(new as i32) });
        }
        (self.columns.len() - 1, true)
    }

    /// The label of a chosen task, and whether its line, if it `has_line`, is to explain that.
    fn label(&mut self, id: TaskId, task: &Task, has_line: bool) -> (Label, bool) {
        let (label, explained) = slot(&mut self.labels, if task.is_idle() { 0 } else { id + 1 });
        let label = *label.get_or_insert_with(|| {
            self.labels_given += usize::from(!task.is_idle());
            if task.is_idle() { Label::Idle } else { Label::Numbered(self.labels_given - 1) }
        });
        let is_new = has_line && task.name != *explained;
        if is_new {
            *explained = task.name.to_string();
        }
        (label, is_new)
    }

    /// Appends the line of `step`, if it has one.
    #[inline]
    pub fn push(&mut self, out: &mut Vec<u8>, step: &Step<'_>, tasks: &Scheduler) {
        let (Change::Switch { run, next: id, .. }, Ok(cpu)) = (step.change, usize::try_from(step.cpu)) else { return };
        let (next, (column, is_new_column)) = (&tasks[id], self.column(cpu));
        let (is_chosen, was_chosen) = (self.is_chosen(next), self.is_chosen(&tasks[run.task]));
        let has_line = (is_chosen || was_chosen) && (self.style.cpus.is_empty() || self.style.cpus.contains(&step.cpu));
        let (label, is_new_label) = match is_chosen {
            true => self.label(id, next, has_line),
            false => (if next.is_idle() && !was_chosen { Label::Idle } else { Label::NotChosen }, false),
        };
        let color = self.style.color_tids.contains(&next.tid).then_some(BLUE_TEXT).or_else(|| self.ground_of(step.cpu));
        self.columns[column] = Column { cpu: step.cpu, label: Some(label), color };
        if !has_line {
            return;
        }

        out.text("  ");
        self.columns.iter().for_each(|column| column.push(out, column.cpu == step.cpu));
        out.text("  ").seconds(step.time, 5, false).text(" secs ");
        if is_new_label {
            label.push(out).text(" => ").name(&next.name).text(":").decimal(next.tid);
        }
        if is_new_column && self.style.compact {
            out.text(" (CPU ").decimal(step.cpu).text(")");
        }
        out.push(b'\n');
    }
}

impl Column {
    #[inline]
    fn push(&self, out: &mut Vec<u8>, has_switched: bool) {
        if let Some(color) = self.color {
            out.text(color);
        }
        out.push(if has_switched { b'*' } else { b' ' });
        match self.label {
            Some(label) => label.push(out).text(" "),
            None => out.text("   "),
        };
        if self.color.is_some() {
            out.text("\x1b[m");
        }
    }
}

//! The text of `sched map`: a column for each processor, and a line for each switch.

use std::collections::{BTreeMap, HashMap, HashSet};

use perfo_analysis::system::sched::{Change, Scheduler, Step, Task, TaskId};

use crate::text::Append;

/// More than any kernel supports.
const MOST_PROCESSORS: i32 = 8192;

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

/// The state of the map.
#[derive(Debug, Default)]
pub struct Map {
    style: MapStyle,
    /// Each column's processor, and the label and highlight of who has it.
    columns: Vec<(i32, Vec<u8>, bool)>,
    column_of: BTreeMap<i32, usize>,
    /// Each task's label, and the name by which it was last explained. Idle threads share one entry.
    labels: HashMap<Option<TaskId>, (Vec<u8>, String)>,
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

    /// The label of a task, and whether it has to be explained.
    fn label(&mut self, id: TaskId, task: &Task) -> (Vec<u8>, bool) {
        let (label, explained) = self.labels.entry((!task.is_idle()).then_some(id)).or_default();
        if label.is_empty() && task.is_idle() {
            label.text(".");
        } else if label.is_empty() {
            label.text([b'A' + (self.labels_given % 26) as u8]).decimal(self.labels_given / 26);
            self.labels_given += 1;
        }
        let is_new = task.name != *explained;
        if is_new {
            *explained = task.name.to_string();
        }
        (label.clone(), is_new)
    }

    /// Appends the line of `step`, if it has one.
    pub fn push(&mut self, out: &mut Vec<u8>, step: &Step<'_>, tasks: &Scheduler) {
        let Change::Switch { run, next: id, .. } = step.change else { return };
        if !(0..MOST_PROCESSORS).contains(&step.cpu) {
            return;
        }
        let is_new_cpu = !self.column_of.contains_key(&step.cpu);
        if is_new_cpu {
            for cpu in if self.style.compact { step.cpu } else { self.columns.len() as i32 }..=step.cpu {
                self.column_of.insert(cpu, self.columns.len());
                self.columns.push((cpu, Vec::new(), false));
            }
        }
        let (next, is_cpu_shown) = (&tasks[id], self.style.cpus.is_empty() || self.style.cpus.contains(&step.cpu));
        let (label, is_new) = match (self.is_chosen(next), next.is_idle()) {
            (true, true) if !is_cpu_shown => (b".".to_vec(), false),
            (true, _) => self.label(id, next),
            (false, is_idle) => (vec![if is_idle && !self.is_chosen(&tasks[run.task]) { b'.' } else { b'-' }], false),
        };
        self.columns[self.column_of[&step.cpu]] = (step.cpu, label.clone(), self.style.color_tids.contains(&next.tid));
        if !is_cpu_shown {
            // Its explanation has not been seen.
            self.labels.entry(Some(id)).and_modify(|(_, explained)| {
                if is_new {
                    explained.clear()
                }
            });
            return;
        }
        if !self.is_chosen(next) && !self.is_chosen(&tasks[run.task]) {
            return;
        }

        out.text("  ");
        for (cpu, label, is_marked) in &self.columns {
            let color = if *is_marked {
                "\x1b[34m"
            } else if self.style.color_cpus.contains(cpu) {
                "\x1b[41m"
            } else {
                ""
            };
            out.text(color).text(if *cpu == step.cpu { "*" } else { " " }).left(label, 2).text(" ");
            out.text(if color.is_empty() { "" } else { "\x1b[m" });
        }
        out.text("  ").seconds(step.time, 5, false).text(" secs ");
        if is_new {
            out.left(label, 2).text(" => ").name(&next.name).text(":").decimal(next.tid);
        }
        if is_new_cpu && self.style.compact {
            out.text(" (CPU ").decimal(step.cpu).text(")");
        }
        out.push(b'\n');
    }
}

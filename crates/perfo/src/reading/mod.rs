//! What the commands that read a recording have in common: finding it, opening it, and saying what was wrong with it.

mod describing;
mod guests;
mod input;
mod pool;
mod profile;
mod selection;
mod symbols;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

pub(crate) use describing::{HeaderArgs, dump, dump_files, dump_unordered};
pub(crate) use guests::GuestArgs;
pub(crate) use input::InputArgs;
use perfo_binary::Library;
use perfo_data::{Damage, Reader};
use perfo_timeline::{Options, Session};
use perfo_tracepoint::TracingData;
use pool::join_pool;
pub(crate) use profile::ProfileArgs;
pub(crate) use selection::{SelectionArgs, StackArgs, SwitchArgs, by_time_and_cpu, lines_of, names};
pub(crate) use symbols::{SourceArgs, SymbolArgs, debuginfod};

use crate::terminal::{Notes, Progress};

/// A recording that is open.
pub(crate) struct Input {
    /// What messages call it.
    pub(crate) name: String,
    pub(crate) session: Session,
    /// When it was last written; for a pipe, when it was opened.
    pub(crate) recorded_at: SystemTime,
    notes: Notes,
    progress: Arc<Mutex<Option<Progress>>>,
}

impl Input {
    /// For a recording that the user did not name; others go through [`InputArgs`].
    pub(crate) fn new(name: String, reader: Reader, notes: &Notes, mut options: Options) -> Self {
        join_pool();
        let progress = Arc::new(Mutex::new(Some(notes.progress("reading"))));
        let shared = Arc::clone(&progress);
        options.progress = Some(Arc::new(move |done, total| {
            if let Ok(Some(bar)) = shared.try_lock().as_deref() {
                bar.set(done, total);
            }
        }));
        let recorded_at = reader.modified().unwrap_or_else(SystemTime::now);
        Self { name, session: Session::open(reader, options), recorded_at, notes: notes.clone(), progress }
    }

    /// Clears the progress bar, and tells the user what could not be read.
    pub(crate) fn warn_of_damage(&self) {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (summary, name) = (self.session.summary(), &self.name);
        warn_of_damage(name, &summary.damage, &self.notes);
        if let Err(error) = TracingData::of(self.session.header()) {
            self.notes.warn(format_args!("{name}: the fields of its tracepoints cannot be read: {error}"));
        }
        if summary.malformed > 0 {
            self.notes.warn(format_args!("{name}: skipped {} damaged records", summary.malformed));
        }
    }

    /// Likewise, and tells of samples that were lost: all that matters to a result that names no code.
    pub(crate) fn warn_of_losses(&self) {
        self.warn_of_damage();
        let (summary, name) = (self.session.summary(), &self.name);
        let lost = summary.lost_records.max(summary.lost_samples);
        if lost.saturating_mul(100) >= summary.samples.max(1) {
            let share = 100.0 * lost as f64 / (lost as f64 + summary.samples as f64);
            self.notes.warn(format_args!(
                "{name}: {share:.1}% of the samples were lost; record with a larger -m or a lower rate"
            ));
        }
    }

    /// Likewise, and says what else keeps a profile from being complete.
    pub(crate) fn conclude(&self) {
        self.warn_of_losses();
        let (summary, name) = (self.session.summary(), &self.name);
        if let Some(problem) = perfo_stacks::vmlinux_problem(self.session.timeline()) {
            self.notes.warn(format_args!("--vmlinux is not used: {problem}"));
        }
        warn_of_jit_faults(&summary, &self.notes);
        for shortfall in perfo_stacks::shortfalls(self.session.timeline()) {
            self.notes.note(shortfall);
        }
        self.warn_of_edited_sources();
        if summary.has_hardware_trace {
            self.notes.note(format_args!("{name}: its hardware trace is not decoded; showing its ordinary samples"));
        }
    }

    /// For a command that reads source after it has concluded.
    pub(crate) fn warn_of_edited_sources(&self) {
        warn_of_edited_sources(self.session.timeline().library(), &self.notes);
    }
}

pub(crate) fn warn_of_damage(name: &str, damage: &[Damage], notes: &Notes) {
    damage.iter().for_each(|damage| notes.warn(format_args!("{name}: {damage}")));
}

pub(crate) fn warn_of_jit_faults(summary: &perfo_timeline::Summary, notes: &Notes) {
    summary.jit_faults.iter().for_each(|fault| notes.warn(format_args!("{fault}; {}", fault.remedy())));
}

pub(crate) fn warn_of_edited_sources(library: &Library, notes: &Notes) {
    const MOST_NAMED: usize = 5;
    let edited = library.edited_sources();
    let named: Vec<_> = edited.iter().take(MOST_NAMED).map(|path| path.to_string_lossy()).collect();
    let others =
        if edited.len() > MOST_NAMED { format!(" and {} more", edited.len() - MOST_NAMED) } else { String::new() };
    if !edited.is_empty() {
        notes.warn(format_args!(
            "source that was edited after the build is left out: {}{others}; build again, or add --edited-source",
            named.join(", ")
        ));
    }
}

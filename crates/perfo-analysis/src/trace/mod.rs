//! `trace`: joins the entries and exits of system calls into calls, and keeps totals.

mod files;
mod roles;
mod summary;

use std::collections::HashSet;
use std::sync::Arc;

pub use files::Files;
use foldhash::HashMap;
use perfo_data::{Event, Record};
use perfo_timeline::{ModuleKind, NameId, RecordView, SampleView, Thread};
use perfo_tracepoint::TracingData;
use perfo_tracepoint::syscalls::{Arguments, Syscall, Table, errno_of};
use roles::Role;
pub use roles::{captured_strings, is_major_fault};
pub use summary::{CallTotals, Totals};

/// Which system calls are wanted.
#[derive(Clone, Debug, Default)]
pub enum Selection {
    /// All of them.
    #[default]
    All,
    /// Those with these names.
    Only(HashSet<String>),
    /// All but those.
    Except(HashSet<String>),
}

impl Selection {
    /// Whether `call` is wanted.
    pub fn includes(&self, call: &Syscall) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&*call.name),
            Self::Except(names) => !names.contains(&*call.name),
        }
    }
}

/// What to show.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The system calls.
    pub selection: Selection,
    /// Only calls that took at least this many nanoseconds.
    pub least_duration: u64,
    /// Only calls that failed.
    pub failures_only: bool,
    /// Shows a call that is still running when something else happens, and again when it returns.
    pub shows_unfinished: bool,
    /// By event: how many of its samples get a line of their own. System calls need none.
    pub event_lines: Vec<u64>,
    /// Keeps one total in place of one for each thread.
    pub one_total: bool,
}

/// How a call went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With this result.
    Returned(i64),
    /// It ends the thread.
    NeverReturns,
    /// It is still running.
    Unfinished,
}

/// What a line is about.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// A system call. It has no arguments if an earlier line showed them, or its entry was not seen.
    Call(&'a Syscall, Option<&'a Arguments>, Outcome),
    /// The sample, which is a page fault.
    Fault {
        /// It needed I/O.
        major: bool,
    },
    /// The sample, which is of any other event.
    Event,
}

/// One line of a trace.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// What happened.
    pub subject: Subject<'a>,
    /// To whom. For an unfinished call this is not the sample's thread.
    pub thread: Thread,
    /// On which processor.
    pub cpu: i32,
    /// When it began, if that is known.
    pub time: Option<u64>,
    /// How long it took, if it has ended.
    pub duration: Option<u64>,
    /// The open files.
    pub files: &'a Files,
}

/// A call that has been entered.
struct Running {
    syscall: Arc<Syscall>,
    thread: Thread,
    time: u64,
    cpu: i32,
    is_shown: bool,
}

#[derive(Default)]
struct ThreadState {
    running: Option<Running>,
    /// Of the running call. Its strings may come just before its entry.
    arguments: Arguments,
    /// Whether it runs a 32-bit program on a 64-bit kernel; unknown again after an exec.
    is_narrow: Option<bool>,
}

/// Turns samples, taken in time order, into [`Line`]s.
pub struct Tracer {
    settings: Settings,
    roles: Vec<Role>,
    table: Table,
    narrow_table: Option<Table>,
    threads: HashMap<i32, ThreadState>,
    /// By the thread's id and birth.
    totals: HashMap<(i32, u64), Totals>,
    /// The thread that last entered a call that no line has shown yet.
    latest: Option<i32>,
    /// What descriptors are open on.
    pub files: Files,
}

impl Tracer {
    /// Prepares for samples of `events`, recorded on the architecture of `table`.
    pub fn new(events: &[Event], formats: Option<&TracingData>, table: Table, settings: Settings) -> Self {
        Self {
            settings,
            roles: events.iter().map(|event| Role::of(event, formats, &table)).collect(),
            narrow_table: table.narrow(),
            table,
            threads: HashMap::default(),
            totals: HashMap::default(),
            latest: None,
            files: Files::default(),
        }
    }

    /// Whether there are entries to and exits from system calls among the events.
    pub fn sees_calls(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Role::Enter { .. }))
            && self.roles.iter().any(|role| matches!(role, Role::Exit { .. }))
    }

    /// Whether some event other than a system call is still to get a line.
    pub fn awaits_events(&self) -> bool {
        self.settings.event_lines.iter().any(|&left| left > 0)
    }

    /// The totals, those with the fewest events first.
    pub fn totals(&self) -> Vec<&Totals> {
        let mut totals: Vec<_> = self.totals.iter().collect();
        totals.sort_by_key(|(key, totals)| (totals.events, **key));
        totals.into_iter().map(|(_, totals)| totals).collect()
    }

    /// Takes in a record that is not a sample.
    pub fn record(&mut self, view: &RecordView<'_, '_>) {
        match Record::parse(&view.record) {
            Ok(Record::Fork { task, synthesized: false }) if task.pid != task.parent_pid => {
                self.files.fork(task.parent_pid, task.pid);
            }
            Ok(Record::Exit(task)) => {
                self.threads.remove(&task.tid);
                if task.pid == task.tid {
                    self.files.forget(task.pid);
                }
            }
            // An exit could now be taken for that of an earlier entry, and a descriptor for an earlier file.
            Ok(Record::Lost { .. }) => (self.threads, self.files) = Default::default(),
            _ => {}
        }
    }

    /// Takes in a sample, and gives `show` the lines that it completes.
    pub fn sample<'r, 't>(
        &mut self,
        view: &mut SampleView<'r, 't>,
        mut show: impl FnMut(&Line, &mut SampleView<'r, 't>),
    ) {
        let (raw, id) = (view.sample.raw, view.sample.id);
        let mut subject = Subject::Event;
        match self.roles.get(view.event).unwrap_or(&Role::Other) {
            Role::Enter { number, arguments } => {
                let mut values = [0; 6];
                values.iter_mut().zip(arguments.elements(raw)).for_each(|(slot, value)| *slot = value);
                if let Some(number) = number.i64(raw) {
                    self.enter(number, values, view, &mut show);
                }
            }
            Role::Exit { number, result } => {
                if let Some((number, result)) = number.i64(raw).zip(result.i64(raw)) {
                    self.exit(number, result, view, &mut show);
                }
            }
            Role::Strings(fields) => {
                let strings = fields.iter().filter_map(|(position, field)| Some((*position, field.text(raw)?)));
                let strings = strings.map(|(position, text)| (position, text.into()));
                self.threads.entry(id.tid).or_default().arguments.strings = strings.collect();
            }
            Role::Path { text, address } => {
                if let Some(ThreadState { running: Some(running), arguments, .. }) = self.threads.get_mut(&id.tid) {
                    // The kernel takes a call's two paths in either order, so only the address tells them apart.
                    let is_source = |position: &usize| match address {
                        Some(address) => address.u64(raw) == Some(arguments.values[*position]),
                        None => running.syscall.paths().count() == 1,
                    };
                    let position = running.syscall.paths().filter(is_source).find(|at| arguments.string(*at).is_none());
                    arguments.strings.extend(position.zip(text.text(raw).map(Box::from)));
                }
            }
            Role::Runtime(field) => {
                let runtime = field.u64(raw).unwrap_or(0);
                let totals = self.count(view);
                totals.runtime = totals.runtime.saturating_add(runtime);
            }
            &Role::Fault { major } => {
                let totals = self.count(view);
                *if major { &mut totals.major_faults } else { &mut totals.minor_faults } += 1;
                subject = Subject::Fault { major };
            }
            Role::Other => {}
        }
        if let Some(left @ 1..) = self.settings.event_lines.get_mut(view.event) {
            *left -= 1;
            if matches!(subject, Subject::Event) {
                self.show_unfinished(view, &mut show);
            }
            let (thread, files) = (view.task.thread, &self.files);
            show(&Line { subject, thread, cpu: id.cpu, time: Some(id.time), duration: None, files }, view);
        }
    }

    fn count(&mut self, view: &SampleView<'_, '_>) -> &mut Totals {
        let Thread { tid, birth, name, .. } = view.task.thread;
        let thread: Option<(i32, NameId)> = (!self.settings.one_total).then_some((tid, name));
        let totals = self.totals.entry(thread.map_or((0, 0), |_| (tid, birth))).or_default();
        totals.thread = thread;
        totals.events += 1;
        totals
    }

    fn lookup(&mut self, number: i64, view: &SampleView<'_, '_>) -> Arc<Syscall> {
        let thread = self.threads.entry(view.sample.id.tid).or_default();
        let is_narrow = *thread.is_narrow.get_or_insert_with(|| runs_narrow_program(view));
        let table = self.narrow_table.as_ref().filter(|_| is_narrow).unwrap_or(&self.table);
        table.get(number).cloned().unwrap_or_else(|| Arc::new(Syscall::unknown(number)))
    }

    fn show_unfinished<V>(&mut self, view: &mut V, show: &mut impl FnMut(&Line, &mut V)) {
        let state =
            self.latest.take().filter(|_| self.settings.shows_unfinished).and_then(|tid| self.threads.get_mut(&tid));
        if let Some(ThreadState { running: Some(running @ Running { is_shown: false, .. }), arguments, .. }) = state {
            running.is_shown = true;
            let subject = Subject::Call(&running.syscall, Some(arguments), Outcome::Unfinished);
            let Running { thread, cpu, time, .. } = *running;
            show(&Line { subject, thread, cpu, time: Some(time), duration: None, files: &self.files }, view);
        }
    }

    fn enter<'r, 't>(
        &mut self,
        number: i64,
        values: [u64; 6],
        view: &mut SampleView<'r, 't>,
        show: &mut impl FnMut(&Line, &mut SampleView<'r, 't>),
    ) {
        let (syscall, id, thread) = (self.lookup(number, view), view.sample.id, view.task.thread);
        let is_wanted = self.settings.selection.includes(&syscall);
        if is_wanted {
            self.count(view);
            self.show_unfinished(view, show);
        }
        let state = self.threads.entry(id.tid).or_default();
        state.arguments.values = values;
        if !matches!(&*syscall.name, "exit" | "exit_group") {
            state.running = Some(Running { syscall, thread, time: id.time, cpu: id.cpu, is_shown: false });
            self.latest = is_wanted.then_some(id.tid).or(self.latest.filter(|tid| *tid != id.tid));
        } else if is_wanted && self.settings.least_duration == 0 && !self.settings.failures_only {
            let subject = Subject::Call(&syscall, Some(&state.arguments), Outcome::NeverReturns);
            show(&Line { subject, thread, cpu: id.cpu, time: Some(id.time), duration: None, files: &self.files }, view);
        }
    }

    fn exit<'r, 't>(
        &mut self,
        number: i64,
        result: i64,
        view: &mut SampleView<'r, 't>,
        show: &mut impl FnMut(&Line, &mut SampleView<'r, 't>),
    ) {
        let (id, thread) = (view.sample.id, view.task.thread);
        let state = self.threads.entry(id.tid).or_default();
        // A return from a signal handler restores the registers, the call's number among them, and an exec
        // that changes the word size renumbers the call.
        let is_same = |call: &Syscall| call.number == number || number < 0 || call.name.starts_with("execve");
        let running = state.running.take().filter(|running| is_same(&running.syscall));
        let syscall = match &running {
            Some(running) => Arc::clone(&running.syscall),
            None if number < 0 => return,
            None => self.lookup(number, view),
        };
        let time = running.as_ref().map(|running| running.time);
        let duration = time.map(|time| id.time.saturating_sub(time));
        let failed = errno_of(result).is_some();
        let is_wanted = self.settings.selection.includes(&syscall);
        if is_wanted {
            let is_narrow = self.table.get(syscall.number).is_some_and(|wide| !Arc::ptr_eq(wide, &syscall));
            self.count(view).add_call(&syscall, is_narrow, duration, result);
        }

        let state = self.threads.entry(id.tid).or_default();
        if is_wanted
            && duration.unwrap_or(0) >= self.settings.least_duration
            && (failed || !self.settings.failures_only)
        {
            let arguments = running.as_ref().filter(|running| !running.is_shown).map(|_| &state.arguments);
            let subject = Subject::Call(&syscall, arguments, Outcome::Returned(result));
            show(&Line { subject, thread, cpu: id.cpu, time, duration, files: &self.files }, view);
        }
        if running.is_some() && !failed {
            self.files.apply(id.pid, &syscall, &state.arguments, result as i32);
        }
        if syscall.name.starts_with("execve") {
            state.is_narrow = None;
        }
        state.arguments.strings.clear();
    }
}

/// A 64-bit program has its vDSO far above the first 4 GB.
fn runs_narrow_program(view: &SampleView<'_, '_>) -> bool {
    let is_vdso = |module| matches!(view.timeline.module(module).kind, ModuleKind::Vdso);
    view.task.maps.to_vec().iter().any(|mapping| mapping.end <= 1 << 32 && is_vdso(mapping.module))
}

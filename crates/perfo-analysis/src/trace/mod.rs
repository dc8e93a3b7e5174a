//! `trace`: joins the entries and exits of system calls into calls, and keeps totals.

mod calls;
mod files;
mod roles;
mod summary;
mod totalling;

use std::collections::HashSet;

use calls::{Call, CallId, Calls};
pub use files::Files;
use perfo_data::{Event, Record, SampleId};
use perfo_timeline::{ModuleKind, NameId, RecordView, SampleView};
use perfo_tracepoint::TracingData;
use perfo_tracepoint::syscalls::{Arguments, Syscall, Table, errno_of};
use roles::Role;
pub use roles::{captured_strings, is_major_fault};
use summary::Summary;
pub use summary::{CallTotals, Grouping, Owner, Totals};
use totalling::{EarlyExit, Seam};

use crate::HashMap;

/// Which system calls are wanted.
#[derive(Clone, Debug, Default)]
pub enum SyscallFilter {
    /// All of them.
    #[default]
    All,
    /// Those with these names.
    Only(HashSet<String>),
    /// All but those.
    Except(HashSet<String>),
}

impl SyscallFilter {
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
    pub selection: SyscallFilter,
    /// Only calls that took at least this many nanoseconds.
    pub least_duration: u64,
    /// Only calls that failed.
    pub failures_only: bool,
    /// Shows a call that is still running when something else happens, and again when it returns.
    pub shows_unfinished: bool,
    /// By event: how many of its samples get a line of their own. System calls need none.
    pub event_lines: Vec<u64>,
    /// Who has totals of their own.
    pub grouping: Grouping,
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

/// The thread that a line is about.
#[derive(Clone, Copy, Debug)]
pub struct Who {
    /// Its process.
    pub pid: i32,
    /// Its own id.
    pub tid: i32,
    /// Its name.
    pub name: NameId,
}

impl Who {
    #[inline]
    fn of(view: &SampleView<'_>) -> Self {
        let thread = &view.task.thread;
        Self { pid: thread.pid, tid: thread.tid, name: thread.name }
    }
}

/// One line of a trace.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// What happened.
    pub subject: Subject<'a>,
    /// To whom. For an unfinished call this is not the sample's thread.
    pub thread: Who,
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
#[derive(Clone, Copy)]
struct Running {
    call: CallId,
    thread: Who,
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
    /// It has entered or left a call, so `running` is known.
    is_followed: bool,
}

impl ThreadState {
    #[inline]
    fn is_narrow(&mut self, view: &SampleView<'_>) -> bool {
        *self.is_narrow.get_or_insert_with(|| runs_narrow_program(view))
    }

    /// The call that returns with `number`, and its entry if that was seen.
    #[inline]
    fn leave(
        &mut self,
        number: i64,
        calls: &mut Calls,
        is_narrow: impl FnOnce(&mut Self) -> bool,
    ) -> Option<(CallId, Option<Running>)> {
        // A return from a signal handler restores the registers, the call's number among them, and an exec
        // that changes the word size renumbers the call.
        let is_same = |call: &Call| call.syscall.number == number || number < 0 || call.is_exec;
        match self.running.take().filter(|running| is_same(&calls[running.call])) {
            Some(running) => Some((running.call, Some(running))),
            None => (number >= 0).then(|| (calls.find(number, is_narrow(self)), None)),
        }
    }

    /// Takes in a path that the kernel looked up for `syscall`, with the `address` that it came from if that is known.
    fn add_path(&mut self, syscall: &Syscall, path: &[u8], address: Option<u64>) {
        // The kernel takes a call's two paths in either order, so only the address tells them apart.
        let is_source = |position: &usize| match address {
            Some(address) => self.arguments.values.get(*position) == Some(&address),
            None => syscall.paths().count() == 1,
        };
        let position = syscall.paths().filter(is_source).find(|at| self.arguments.string(*at).is_none());
        self.arguments.strings.extend(position.map(|position| (position, path.into())));
    }
}

/// Turns samples, taken in time order, into [`Line`]s.
pub struct Tracer {
    settings: Settings,
    roles: Vec<Role>,
    calls: Calls,
    threads: HashMap<i32, ThreadState>,
    summary: Summary,
    /// The thread that last entered a call that no line has shown yet.
    latest: Option<i32>,
    /// If it sees only slices of the recording.
    seam: Option<Seam>,
    /// What descriptors are open on.
    pub files: Files,
}

impl Tracer {
    /// Prepares for samples of `events`, recorded on the architecture of `table`.
    pub fn new(events: &[Event], formats: Option<&TracingData>, table: Table, settings: Settings) -> Self {
        let roles = events.iter().map(|event| Role::of(event, formats, &table)).collect();
        Self::with(roles, Calls::new(table, settings.selection.clone()), settings)
    }

    fn with(roles: Vec<Role>, calls: Calls, settings: Settings) -> Self {
        Self {
            roles,
            calls,
            seam: None,
            summary: Summary::new(settings.grouping),
            settings,
            threads: HashMap::default(),
            latest: None,
            files: Files::default(),
        }
    }

    /// Whether there are entries to and exits from system calls among the events.
    pub fn sees_calls(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Role::Enter { .. }))
            && self.roles.iter().any(|role| matches!(role, Role::Exit { .. }))
    }

    /// Whether the scheduler's accounts of run time are among the events.
    pub fn sees_runtime(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Role::Runtime(_)))
    }

    /// Whether some event other than a system call is still to get a line.
    pub fn awaits_events(&self) -> bool {
        self.settings.event_lines.iter().any(|&left| left > 0)
    }

    /// The totals, those with the fewest events first.
    pub fn totals(&self) -> Vec<&Totals> {
        self.summary.in_order()
    }

    /// Takes in a record that is not a sample.
    pub fn record(&mut self, view: &RecordView<'_>) {
        match Record::parse(&view.record) {
            Ok(Record::Fork { task, synthesized: false }) if task.pid != task.parent_pid => {
                self.files.fork(task.parent_pid, task.pid);
            }
            Ok(Record::Exit(task)) => {
                match self.seam {
                    Some(_) => self.threads.insert(task.tid, ThreadState { is_followed: true, ..Default::default() }),
                    None => self.threads.remove(&task.tid),
                };
                if task.pid == task.tid {
                    self.files.forget(task.pid);
                }
            }
            // An exit could now be taken for that of an earlier entry, and a descriptor for an earlier file.
            Ok(Record::Lost { .. }) => {
                self.threads.clear();
                self.files = Files::default();
                self.seam.iter_mut().for_each(|seam| seam.is_torn = true);
            }
            _ => {}
        }
    }

    /// Takes in a sample, and gives `show` the lines that it completes.
    #[inline]
    pub fn sample(&mut self, view: &SampleView<'_>, mut show: impl FnMut(&Line)) {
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
                if let Some((state, path)) = self.threads.get_mut(&id.tid).zip(text.text(raw))
                    && let Some(running) = state.running
                {
                    let address = address.as_ref().and_then(|address| address.u64(raw));
                    state.add_path(&self.calls[running.call].syscall, path, address);
                }
            }
            Role::Runtime(field) => {
                let runtime = field.u64(raw).unwrap_or(0);
                let totals = self.summary.count(view);
                totals.runtime = totals.runtime.saturating_add(runtime);
            }
            &Role::Fault { major } => {
                let totals = self.summary.count(view);
                *if major { &mut totals.major_faults } else { &mut totals.minor_faults } += 1;
                subject = Subject::Fault { major };
            }
            Role::Other => {}
        }
        if let Some(left @ 1..) = self.settings.event_lines.get_mut(view.event) {
            *left -= 1;
            if matches!(subject, Subject::Event) {
                self.show_unfinished(&mut show);
            }
            let (thread, files) = (Who::of(view), &self.files);
            show(&Line { subject, thread, cpu: id.cpu, time: Some(id.time), duration: None, files });
        }
    }

    fn show_unfinished(&mut self, show: &mut impl FnMut(&Line)) {
        let state = self.latest.take().and_then(|tid| self.threads.get_mut(&tid));
        if let Some(ThreadState { running: Some(running @ Running { is_shown: false, .. }), arguments, .. }) = state {
            running.is_shown = true;
            let Running { call, thread, cpu, time, .. } = *running;
            let subject = Subject::Call(&self.calls[call].syscall, Some(arguments), Outcome::Unfinished);
            show(&Line { subject, thread, cpu, time: Some(time), duration: None, files: &self.files });
        }
    }

    #[inline]
    fn enter(&mut self, number: i64, values: [u64; 6], view: &SampleView<'_>, show: &mut impl FnMut(&Line)) {
        let (SampleId { tid, time, cpu, .. }, thread) = (view.sample.id, Who::of(view));
        let mut state = self.threads.entry(tid).or_default();
        let call = self.calls.find(number, state.is_narrow(view));
        let Call { is_wanted, ends_thread, .. } = self.calls[call];
        if is_wanted {
            self.summary.count(view);
            if self.latest.is_some() {
                self.show_unfinished(show);
                state = self.threads.entry(tid).or_default();
            }
        }
        state.arguments.values = values;
        state.is_followed = true;
        if !ends_thread {
            state.running = Some(Running { call, thread, time, cpu, is_shown: false });
            let is_to_show = is_wanted && self.settings.shows_unfinished;
            self.latest = is_to_show.then_some(tid).or(self.latest.filter(|latest| *latest != tid));
        } else if is_wanted && self.settings.least_duration == 0 && !self.settings.failures_only {
            let subject = Subject::Call(&self.calls[call].syscall, Some(&state.arguments), Outcome::NeverReturns);
            show(&Line { subject, thread, cpu, time: Some(time), duration: None, files: &self.files });
        }
    }

    #[inline]
    fn exit(&mut self, number: i64, result: i64, view: &SampleView<'_>, show: &mut impl FnMut(&Line)) {
        let SampleId { pid, tid, time: end, cpu, .. } = view.sample.id;
        let state = self.threads.entry(tid).or_default();
        self.latest = self.latest.filter(|latest| *latest != tid);
        if !std::mem::replace(&mut state.is_followed, true)
            && let Some(seam) = self.seam.as_mut().filter(|seam| !seam.is_torn)
        {
            let is_narrow = runs_narrow_program(view);
            let stamp = self.summary.stamp(view);
            return seam.early_exits.push(EarlyExit { tid, number, result, time: end, is_narrow, stamp });
        }
        let Some((id, running)) = state.leave(number, &mut self.calls, |state| state.is_narrow(view)) else { return };
        let (call, time) = (&self.calls[id], running.map(|running| running.time));
        let (duration, failed) = (time.map(|time| end.saturating_sub(time)), errno_of(result).is_some());
        if call.is_wanted {
            self.summary.count(view).add_call(id, &call.syscall, duration, result);
            if duration.unwrap_or(0) >= self.settings.least_duration && (failed || !self.settings.failures_only) {
                let arguments = running.filter(|running| !running.is_shown).map(|_| &state.arguments);
                let subject = Subject::Call(&call.syscall, arguments, Outcome::Returned(result));
                show(&Line { subject, thread: Who::of(view), cpu, time, duration, files: &self.files });
            }
        }
        if call.changes_files && running.is_some() && !failed {
            self.files.apply(pid, &call.syscall, &state.arguments, result as i32);
        }
        if call.is_exec {
            state.is_narrow = None;
        }
        state.arguments.strings.clear();
    }
}

/// A 64-bit program has its vDSO far above the first 4 GB.
fn runs_narrow_program(view: &SampleView<'_>) -> bool {
    let is_vdso = |module| matches!(view.timeline.module(module).kind, ModuleKind::Vdso);
    view.task.maps.below(1 << 32).any(|mapping| is_vdso(mapping.module))
}

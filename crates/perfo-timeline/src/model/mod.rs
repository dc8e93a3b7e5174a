//! Which task had which name and which maps, at any moment.

mod generated;
mod guests;
mod history;
mod kernel;
mod maps;
mod module;
mod process;
mod schedule;
mod task;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use history::History;
pub use history::Moment;
use kernel::Kernel;
pub use maps::{Mapping, Maps};
use module::Modules;
pub use module::{FrameKind, Module, ModuleId, ModuleKind, Place};
use perfo_binary::{Library, Symbol};
use perfo_data::{BuildIdEntry, Comm, CpuMode, Mmap, Record, RecordKind, TaskChange};
use process::Space;
use schedule::Schedule;
pub use task::{NameId, Task, Thread};

use crate::Reservoir;

/// The place of the control group namespace among a task's namespaces.
const CGROUP_NAMESPACE: usize = 6;
/// Freeing the maps of this many processes is worth another thread.
const MANY_SPACES: usize = 1000;

/// The history of tasks and maps. Feed it side-band records in time order, then ask about any moment.
pub struct Timeline {
    /// Where some of the samples so far were taken, by which their names are judged.
    pub leaves: Reservoir<Place>,
    /// Likewise for stacks that were unwound: the module in which each ends and, if that is too early, why.
    pub stack_ends: Reservoir<(ModuleId, Option<&'static str>)>,
    births: u64,
    threads: HashMap<i32, History<Thread>>,
    spaces: HashMap<i32, History<Space>>,
    host: Kernel,
    /// By the host process that runs them; 0 for the guest of a recording that does not tell them apart.
    guests: HashMap<i32, Kernel>,
    modules: Modules,
    schedule: Schedule,
    names: Vec<Box<str>>,
    name_ids: HashMap<Box<str>, u32>,
    cgroups: HashMap<u64, String>,
    running: Option<History<i64>>,
    processors: u32,
    follows_maps: bool,
    /// Only readers do: the recorder has no use for names, and must stay small.
    follows_jitdumps: bool,
    shuffle: foldhash::quality::RandomState,
}

impl Timeline {
    /// An empty history, whose modules get their symbols from `library`.
    pub fn new(library: Arc<Library>) -> Self {
        let mut timeline = Self {
            leaves: Reservoir::default(),
            stack_ends: Reservoir::default(),
            births: 0,
            threads: HashMap::default(),
            spaces: HashMap::default(),
            host: Kernel::default(),
            guests: HashMap::default(),
            modules: Modules::new(library),
            schedule: Schedule::default(),
            names: Vec::new(),
            name_ids: HashMap::default(),
            cgroups: HashMap::default(),
            running: None,
            processors: u32::MAX,
            follows_maps: true,
            follows_jitdumps: false,
            shuffle: Default::default(),
        };
        timeline.intern_name(b"swapper");
        timeline.map_known_guests();
        timeline
    }

    /// Also follows context switches, so that [`running_threads`](Self::running_threads) can answer.
    pub(crate) fn count_running_threads(&mut self, processors: u32) {
        self.processors = processors;
        self.running = Some(History::default());
    }

    pub(crate) fn follow_maps(&mut self, follows: bool) {
        self.follows_maps = follows;
        self.follows_jitdumps = follows;
    }

    /// Whether [`apply`](Self::apply) has a use for records of this kind.
    #[inline]
    pub fn wants(&self, kind: RecordKind) -> bool {
        use RecordKind as K;
        match kind {
            K::COMM | K::FORK | K::EXIT | K::CGROUP | K::NAMESPACES => true,
            K::MMAP | K::MMAP2 | K::KSYMBOL | K::BUILD_ID => self.follows_maps,
            K::SWITCH | K::SWITCH_CPU_WIDE => self.running.is_some(),
            _ => false,
        }
    }

    /// Takes in what `record`, written in `mode`, says happened at `moment`.
    pub fn apply(&mut self, moment: Moment, mode: CpuMode, record: &Record<'_>) {
        self.advance(moment);
        match record {
            Record::Mmap(mmap) => self.map(moment, mode, mmap),
            Record::CatalogMap(map) => self.map_catalog(moment, map),
            Record::Comm(comm) => self.rename(moment, comm),
            // perf did not mark the forks that it made up until 4.20, but it never gave them a time.
            Record::Fork { task, synthesized } => self.fork(moment, task, *synthesized || task.time == 0),
            Record::Exit(task) => {
                self.change_thread(moment, task.pid, task.tid, |thread| thread.exited = Some(moment));
                // A thread that ends is never switched out.
                self.change_running(moment, -1);
            }
            Record::Switch(switch) => self.change_running(moment, if switch.out { -1 } else { 1 }),
            Record::Ksymbol(code) => self.host.generate(moment, code, &mut self.modules, &self.shuffle),
            Record::Cgroup { id, path } => drop(self.cgroups.insert(*id, String::from_utf8_lossy(path).into_owned())),
            Record::Namespaces { pid, tid, links } => {
                let link = links.get(2 * CGROUP_NAMESPACE).zip(links.get(2 * CGROUP_NAMESPACE + 1));
                self.change_thread(moment, *pid, *tid, |thread| thread.cgroup_namespace = link.unwrap_or_default());
            }
            Record::BuildId(entry) => self.add_build_id(entry),
            _ => {}
        }
    }

    /// Gives a build-id to the modules of one path, past and future, that have none of their own.
    pub fn add_build_id(&mut self, entry: &BuildIdEntry) {
        self.modules.add_build_id(entry);
    }

    fn map(&mut self, moment: Moment, mode: CpuMode, mmap: &Mmap<'_>) {
        match mode {
            CpuMode::Kernel => self.host.map(moment, mmap, &mut self.modules, &self.shuffle),
            CpuMode::GuestKernel => self.map_guest(moment, mmap),
            _ if mmap.is_executable() && perfo_binary::is_jitdump_path(mmap.path) => self.follow_jitdump(moment, mmap),
            _ => {
                let history = self.spaces.entry(mmap.pid).or_default();
                let changed =
                    history.latest().unwrap_or(&Space::default()).with(mmap, &mut self.modules, &self.shuffle);
                if let Some(space) = changed {
                    history.push(moment, space);
                }
            }
        }
    }

    fn rename(&mut self, moment: Moment, comm: &Comm<'_>) {
        let name = self.intern_name(comm.name);
        // A thread that execs takes over the id of its leader, who has just exited.
        self.change_thread(moment, comm.pid, comm.tid, |thread| (thread.name, thread.exited) = (name, None));
        if comm.exec {
            let history = self.spaces.entry(comm.pid).or_default();
            history.push(moment, history.latest().map(Space::after_exec).unwrap_or_default());
        }
    }

    fn fork(&mut self, moment: Moment, task: &TaskChange, synthesized: bool) {
        // Each file of a rotation describes the running tasks again.
        let is_running = |known: &Thread| known.pid == task.pid && known.exited.is_none();
        if synthesized && self.latest_thread(task.tid).is_some_and(is_running) {
            return;
        }
        self.births += 1;
        let mut child =
            Thread { parent_tid: task.parent_tid, birth: self.births, ..Thread::unknown(task.pid, task.tid) };
        // If the ids disagree, an exit was lost and the thread on record is not the parent.
        if let Some(parent) = self.latest_thread(task.parent_tid).filter(|parent| parent.pid == task.parent_pid) {
            child.cgroup_namespace = parent.cgroup_namespace;
            if let NameId::Known(_) = parent.name {
                child.name = parent.name;
            }
        }
        self.threads.entry(task.tid).or_default().push(moment, child);
        if task.pid == task.tid && task.pid != task.parent_pid {
            // A process that was already running has long had maps of its own, and they follow.
            let inherited = self.spaces.get(&task.parent_pid).and_then(History::latest).filter(|_| !synthesized);
            let space = inherited.cloned().unwrap_or_default();
            self.spaces.entry(task.pid).or_default().push(moment, space);
        }
    }

    fn latest_thread(&self, tid: i32) -> Option<&Thread> {
        self.threads.get(&tid)?.latest()
    }

    fn change_thread(&mut self, moment: Moment, pid: i32, tid: i32, change: impl FnOnce(&mut Thread)) {
        let history = self.threads.entry(tid).or_default();
        let mut thread = history.latest().copied().unwrap_or_else(|| Thread::unknown(pid, tid));
        thread.pid = pid;
        change(&mut thread);
        history.push(moment, thread);
    }

    fn change_running(&mut self, moment: Moment, change: i64) {
        if let Some(running) = &mut self.running {
            running.push(moment, running.latest().unwrap_or(&1) + change);
        }
    }

    fn intern_name(&mut self, name: &[u8]) -> NameId {
        NameId::Known(*self.name_ids.entry(String::from_utf8_lossy(name).into()).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() as u32 - 1
        }))
    }

    /// Forgets what no moment from `moment` on can refer to, so that a live session stays small.
    pub fn forget_before(&mut self, moment: Moment) {
        let mut ended = HashSet::default();
        self.threads.retain(|_, history| {
            history.forget_before(moment);
            let gone = history.latest().filter(|thread| thread.exited.is_some_and(|exited| exited < moment));
            ended.extend(gone.map(|thread| thread.pid));
            gone.is_none()
        });
        self.threads.values().flat_map(History::values).for_each(|alive| _ = ended.remove(&alive.pid));
        let gone: Vec<_> = ended.iter().filter_map(|pid| self.spaces.remove(pid)).collect();
        if gone.len() >= MANY_SPACES {
            rayon::spawn(move || drop(gone));
        }
        self.spaces.values_mut().for_each(|history| history.forget_before(moment));
        self.host.maps.forget_before(moment);
        if let Some(running) = &mut self.running {
            running.forget_before(moment);
        }
    }

    /// Frees the files, symbols and debug information of all binaries but those that are needed. They load again if used.
    pub fn release_binaries(&mut self, is_needed: impl Fn(&perfo_binary::Binary) -> bool) {
        self.modules.release_binaries(|_, binary| !is_needed(binary));
    }

    /// Likewise for those that no process has mapped since the last call.
    pub(crate) fn release_idle_binaries(&mut self) {
        let spaces = self.spaces.values().flat_map(History::values);
        let mut busy: HashSet<_> = spaces.flat_map(|space| space.maps.to_vec()).map(|map| map.module).collect();
        busy.extend(self.modules.lately_mapped.drain());
        self.modules.release_binaries(|module, _| !module.is_kernel() && !busy.contains(&module.id));
    }
}

impl Timeline {
    /// Thread `tid` of process `pid` at `moment`. One that the recording never describes has no name.
    pub fn task(&self, pid: i32, tid: i32, moment: Moment) -> Task<'_> {
        let (thread, mut unchanged) = self.thread(pid, tid, moment);
        let pid = if pid == -1 { thread.pid } else { pid };
        let space = self.spaces.get(&pid).and_then(|history| history.at(moment, &mut unchanged));
        Task {
            thread,
            maps: space.map_or(Maps::EMPTY, |space| &space.maps),
            before_exec: space.map_or(Maps::EMPTY, |space| &space.before_exec),
            kernel: self.host.maps.at(moment, &mut unchanged).unwrap_or(Maps::EMPTY),
            unchanged,
        }
    }

    /// The thread of that [`task`](Self::task) alone, and the moments for which it is the same.
    #[inline]
    pub fn thread(&self, pid: i32, tid: i32, moment: Moment) -> (Thread, Range<Moment>) {
        let mut unchanged = Moment::START..Moment::END;
        let known = self.threads.get(&tid).and_then(|history| history.at(moment, &mut unchanged));
        (known.copied().unwrap_or_else(|| Thread::unknown(pid, tid)), unchanged)
    }

    /// The kernel's text, if it has a symbol for `address`. Recorders end its mapping before the code that runs at boot,
    /// which is at the root of the idle task's stacks.
    #[cold]
    pub(crate) fn kernel_text_naming(&self, address: u64) -> Option<&Mapping> {
        let has_symbol =
            |text: &&Mapping| self.symbol(Place { module: text.module, offset: address, is_return: false }).is_some();
        self.host.text.as_ref().filter(|text| address >= text.end).filter(has_symbol)
    }

    /// The maps of the kernel of the guest that host process `pid` runs.
    pub fn guest_kernel(&self, pid: i32) -> &Maps {
        let guest = self.guests.get(&pid).or_else(|| self.guests.get(&0));
        guest.and_then(|guest| guest.maps.latest()).unwrap_or(Maps::EMPTY)
    }

    /// The text of a name. An unnamed thread is a colon and its id.
    pub fn name(&self, name: NameId) -> Cow<'_, str> {
        match name {
            NameId::Known(index) => self.names.get(index as usize).map_or("", |name| name).into(),
            NameId::Unknown(tid) => format!(":{tid}").into(),
        }
    }

    /// The name of `thread` or, if it had none yet, the first that it got.
    #[inline]
    pub fn first_name(&self, thread: &Thread) -> NameId {
        let is_known = |name: &NameId| matches!(name, NameId::Known(_));
        let first = || self.names_of(thread.tid, thread.birth).find(is_known);
        Some(thread.name).filter(is_known).or_else(first).unwrap_or(thread.name)
    }

    /// The name that the thread with this id and [`birth`](Thread::birth) ended with.
    pub fn last_name(&self, tid: i32, birth: u64) -> NameId {
        self.names_of(tid, birth).next_back().unwrap_or(Thread::unknown(tid, tid).name)
    }

    fn names_of(&self, tid: i32, birth: u64) -> impl DoubleEndedIterator<Item = NameId> {
        let versions = self.threads.get(&tid).into_iter().flat_map(move |all| all.with_key(birth, |it| it.birth));
        versions.map(|version| version.name)
    }

    /// Every thread that the recording describes, as it was last, in no order.
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.values().filter_map(History::latest)
    }

    /// How many of the recorded threads were on a processor at `moment`; at least one.
    pub fn running_threads(&self, moment: Moment) -> u64 {
        let running = self.running.as_ref().and_then(|running| running.at(moment, &mut (Moment::START..Moment::END)));
        running.map_or(1, |&count| count.min(self.processors.into()).max(1) as u64)
    }

    /// The path of a control group.
    pub fn cgroup(&self, id: u64) -> Option<&str> {
        self.cgroups.get(&id).map(String::as_str)
    }

    /// Every module, in the order of their numbers.
    pub fn modules(&self) -> &[Module] {
        self.modules.all()
    }

    /// One module of this timeline.
    #[inline]
    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules.all()[id.0 as usize]
    }

    /// The symbol that holds `place`.
    pub fn symbol(&self, place: Place) -> Option<Symbol<'_>> {
        self.module(place.module).symbol(place)
    }

    /// The greatest [`Module::generation`].
    #[inline]
    pub fn generation(&self) -> u64 {
        self.modules.generation
    }

    /// Where modules get their symbols.
    pub fn library(&self) -> &Arc<Library> {
        self.modules.library()
    }
}

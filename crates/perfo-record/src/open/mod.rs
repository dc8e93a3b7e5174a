//! Opens events on every processor and thread of a target.

mod fallback;
mod refusal;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perfo_data::AttrFlags;
use perfo_events::{EventSpec, PmuClass};
use perfo_kernel::cgroup::Cgroups;
use perfo_kernel::event::{EventFd, Scope};
use perfo_kernel::process::Task;
use perfo_kernel::sysfs::Sysfs;
use perfo_kernel::{CpuSet, limits};
pub use refusal::Refusal;

use crate::error::During;
use crate::{Error, Target};

/// The software event that counts nothing.
pub(crate) const DUMMY: u64 = 9;
/// For how long to start again when threads are born while their process is being attached to.
const ATTACH_PATIENCE: Duration = Duration::from_millis(500);

/// When an event begins to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// At [`EventSet::set_enabled`].
    #[default]
    WhenEnabled,
    /// When its task next executes a program.
    AtExec,
    /// As soon as it is open.
    AtOnce,
}

/// An event to open.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The event, with its attribute complete but for `DISABLED` and `ENABLE_ON_EXEC`.
    pub spec: EventSpec,
    /// When it begins. A group goes by its leader.
    pub start: Start,
    /// `-G`: only the tasks of this control group.
    pub cgroup: Option<String>,
    /// A tracepoint's filter, in the kernel's syntax.
    pub filter: Option<String>,
    /// It carries side-band records, so it is on every processor whatever `-C` says, and is never switched off.
    pub tracking: bool,
    /// The kernel finds its PMU only by the processor, so it has a counter on each even where it follows a task.
    pub needs_processor: bool,
}

/// What to do about an event that this machine does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnUnsupported {
    /// Give up.
    Fail,
    /// Go on, and leave the reason in [`OpenEvent::refusal`].
    Skip,
}

/// An event in one place.
#[derive(Clone, Debug)]
pub struct Counter {
    /// Its processor; none if it follows its task.
    pub cpu: Option<u32>,
    /// Its thread; none if it takes all.
    pub task: Option<Task>,
    /// Its descriptor.
    pub fd: Arc<EventFd>,
}

/// A request, and what became of it.
#[derive(Debug)]
pub struct OpenEvent {
    /// As it was opened: a fallback may have changed its name and attribute.
    pub request: Request,
    /// The index of its group's leader: its own, if it leads or stands alone.
    pub leader: usize,
    /// By processor, then by thread. Empty for a tool event, and for one that was refused.
    pub counters: Vec<Counter>,
    /// Why it was skipped.
    pub refusal: Option<Refusal>,
}

/// Open events, in the order in which they were requested.
#[derive(Debug)]
pub struct EventSet {
    /// One for each request.
    pub events: Vec<OpenEvent>,
    /// The threads that were found; none if the target is system-wide.
    pub tasks: Vec<Task>,
    /// The target's processors; none if counters follow their tasks.
    pub cpus: Option<CpuSet>,
}

impl EventSet {
    /// Opens `groups`, each of which has its leader first, with the nearest settings that the kernel allows.
    pub fn open(groups: &[Vec<Request>], target: &Target, unsupported: OnUnsupported) -> Result<Self, Error> {
        limits::raise_file_limit();
        let online = Sysfs::from_env().online_cpus();
        let cpus = target.processors(&online)?;
        let mut groups = groups.to_vec();
        for group in &mut groups {
            let changed = group.iter_mut().map(|request| fallback::choose_pmu_by_processor(&mut request.spec));
            if changed.fold(false, |any, changed| any | changed) {
                // Members go where their leader is, which may be a software event.
                let cpus = group.iter().find_map(|request| request.spec.cpus.clone());
                group.iter_mut().for_each(|request| request.needs_processor = true);
                group[0].spec.cpus = cpus;
            }
        }
        let cgroups = open_cgroups(&groups, target)?;
        let (began, mut tasks) = (Instant::now(), target.tasks()?);
        loop {
            let opener = Opener { target, tasks: &tasks, cpus: &cpus, online: &online, cgroups: &cgroups, unsupported };
            let mut events = Vec::new();
            for group in &groups {
                opener.open_group(group, false, &mut events)?;
            }
            // A thread born meanwhile may or may not have inherited counters, and nothing says which.
            let latest = if target.pids.is_empty() { Vec::new() } else { target.tasks().unwrap_or_default() };
            if latest.iter().all(|task| tasks.binary_search(task).is_ok()) || began.elapsed() > ATTACH_PATIENCE {
                return Ok(Self { events, tasks, cpus });
            }
            tasks = latest;
        }
    }

    /// Starts or stops every group, or only the events called `name`. Says whether there were any.
    pub fn set_enabled(&self, enabled: bool, name: Option<&str>) -> Result<bool, Error> {
        let chosen = |(index, event): &(usize, &OpenEvent)| match name {
            Some(name) => event.request.spec.name == name,
            None => event.leader == *index && !event.request.tracking,
        };
        let mut found = false;
        for (_, event) in self.events.iter().enumerate().filter(chosen) {
            found = true;
            for Counter { fd, .. } in &event.counters {
                let result = if enabled { fd.enable() } else { fd.disable() };
                result.during(format_args!("switch the event {}", event.request.spec.name))?;
            }
        }
        Ok(found)
    }

    /// Stops even the events that only follow tasks.
    pub(crate) fn silence(&self) {
        self.events.iter().flat_map(|event| &event.counters).for_each(|counter| _ = counter.fd.disable());
    }
}

fn open_cgroups<'a>(groups: &'a [Vec<Request>], target: &Target) -> Result<HashMap<&'a str, File>, Error> {
    let mut names = groups.iter().flatten().filter_map(|request| request.cgroup.as_deref()).peekable();
    if names.peek().is_none() {
        return Ok(HashMap::new());
    }
    if !target.is_system_wide() {
        return Err(Error::Invalid("a cgroup is measured per CPU: give -a or -C, and no -p, -t or -u".into()));
    }
    let hierarchy = Cgroups::find()?;
    names.map(|name| Ok((name, hierarchy.open(name)?))).collect()
}

struct Opener<'a> {
    target: &'a Target,
    tasks: &'a [Task],
    cpus: &'a Option<CpuSet>,
    online: &'a CpuSet,
    cgroups: &'a HashMap<&'a str, File>,
    unsupported: OnUnsupported,
}

type Place = (Option<u32>, Option<Task>);

impl Opener<'_> {
    /// In a weak group that `is_split`, only the members that cannot count on their own join the leader.
    fn open_group(&self, group: &[Request], is_split: bool, events: &mut Vec<OpenEvent>) -> Result<(), Error> {
        let first = events.len();
        let mut leader: Option<usize> = None;
        for request in group {
            let mut request = request.clone();
            let stands_alone = is_split && leader.is_some() && !request.spec.needs_leader();
            let opened = self
                .open_event(&mut request, leader.filter(|_| !stands_alone).map(|leader| &events[leader].counters[..]));
            let (counters, refusal) = match opened {
                Ok(counters) => (counters, None),
                Err(_) if !is_split && leader.is_some() && group.iter().any(|member| member.spec.modifiers.weak) => {
                    events.truncate(first);
                    return self.open_group(group, true, events);
                }
                Err(cause) if cause.is_unsupported() && self.unsupported == OnUnsupported::Skip => {
                    (Vec::new(), Some(cause))
                }
                Err(cause) => return Err(Error::Refused { event: request.spec.name, cause }),
            };
            let own = events.len();
            let leader = if counters.is_empty() || stands_alone { own } else { *leader.get_or_insert(own) };
            events.push(OpenEvent { request, leader, counters, refusal });
        }
        Ok(())
    }

    fn open_event(&self, request: &mut Request, leader: Option<&[Counter]>) -> Result<Vec<Counter>, Refusal> {
        if request.spec.tool().is_some() {
            return Ok(Vec::new());
        }
        let (attr, leads) = (&mut request.spec.attr, leader.is_none());
        attr.flags.set(AttrFlags::DISABLED, leads && request.start != Start::AtOnce);
        attr.flags.set(AttrFlags::ENABLE_ON_EXEC, leads && request.start == Start::AtExec);
        if request.spec.modifiers.most_precise {
            attr.precise_ip = 3;
        }
        let places: BTreeMap<Place, Option<&EventFd>> = match leader {
            Some(leader) => leader.iter().map(|counter| ((counter.cpu, counter.task), Some(&*counter.fd))).collect(),
            None => self.places(request).into_iter().map(|place| (place, None)).collect(),
        };
        let counters = loop {
            match self.open_counters(request, &places) {
                Ok(counters) => break counters,
                Err((_, error)) if fallback::relax(&mut request.spec, &error) => {}
                Err((task, error)) => return Err(Refusal::explain(&request.spec, task, !leads, error)),
            }
        };
        if let Some(filter) = &request.filter {
            let applied = counters.iter().try_for_each(|counter| counter.fd.set_filter(filter));
            applied.map_err(|_| Refusal::Filter(filter.clone()))?;
        }
        Ok(counters)
    }

    fn places(&self, request: &Request) -> Vec<Place> {
        let cpus = match (self.cpus, &request.spec.cpus) {
            (Some(_), _) if request.tracking => Some(self.online.clone()),
            (Some(chosen), Some(possible)) => Some(chosen.intersection(possible)),
            (None, Some(possible)) if request.needs_processor => Some(possible.intersection(self.online)),
            // A core PMU's own event stops by itself while its task is on another kind of core.
            (None, Some(possible)) if request.spec.class != PmuClass::Core || request.spec.terms.chooses_cpus => {
                Some(possible.clone())
            }
            (chosen, _) => chosen.clone(),
        };
        let cpus: Vec<_> = cpus.map_or(vec![None], |cpus| cpus.iter().map(Some).collect());
        let tasks = if self.tasks.is_empty() { vec![None] } else { self.tasks.iter().copied().map(Some).collect() };
        cpus.iter().flat_map(|&cpu| tasks.iter().map(move |&task| (cpu, task))).collect()
    }

    fn open_counters(
        &self,
        request: &Request,
        places: &BTreeMap<Place, Option<&EventFd>>,
    ) -> Result<Vec<Counter>, (Option<Task>, io::Error)> {
        let cgroup = request.cgroup.as_deref().and_then(|name| self.cgroups.get(name));
        let (mut counters, mut passed_over) = (Vec::with_capacity(places.len()), None);
        for (&(cpu, task), &leader) in places {
            let scope = match (task, cpu.unwrap_or(0), cgroup) {
                (Some(task), ..) => Scope::Thread { tid: task.tid, cpu },
                (None, cpu, Some(cgroup)) => Scope::Cgroup(cgroup.as_fd(), cpu),
                (None, cpu, None) => Scope::Cpu(cpu),
            };
            match EventFd::open(&request.spec.attr, scope, leader) {
                Ok(fd) => counters.push(Counter { cpu, task, fd: Arc::new(fd) }),
                Err(error) if self.may_pass_over(task, &error) => passed_over = Some((task, error)),
                Err(error) => return Err((task, error)),
            }
        }
        passed_over.filter(|_| counters.is_empty()).map_or(Ok(counters), Err)
    }

    /// Threads end at any moment, and some of a user's processes, such as key agents, let nobody look.
    fn may_pass_over(&self, task: Option<Task>, error: &io::Error) -> bool {
        let closed = self.target.uid.is_some() && error.kind() == io::ErrorKind::PermissionDenied;
        task.is_some_and(|task| closed || !task.is_alive())
    }
}

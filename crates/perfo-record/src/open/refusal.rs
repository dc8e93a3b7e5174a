//! The one cause of a refused open, and its remedy.

use std::io;

use perfo_data::{Attr, AttrFlags, SampleType};
use perfo_events::{EventSpec, PmuClass};
use perfo_kernel::event::{EventFd, Scope};
use perfo_kernel::limits;
use perfo_kernel::process::Task;
use rustix::io::Errno;

use super::fallback::probe;

/// Why the kernel would not open an event.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Refusal {
    #[error("this kernel was built without perf events (CONFIG_PERF_EVENTS)")]
    NoPerfEvents,
    #[error(
        "a seccomp filter forbids perf_event_open, as most containers' do. \
         Start the container with --cap-add PERFMON (older Docker: --cap-add SYS_ADMIN), or measure from the host"
    )]
    Seccomp,
    #[error(
        "{what} needs kernel.perf_event_paranoid at {needed} or less, and it is {level}. \
         Run as root or with CAP_PERFMON, or: sudo sysctl kernel.perf_event_paranoid={needed}"
    )]
    Paranoid { what: &'static str, level: i32, needed: i32 },
    #[error("{0} needs root or CAP_PERFMON, whatever kernel.perf_event_paranoid is")]
    Privileged(&'static str),
    #[error("process {pid} belongs to another user (uid {owner}). Run as that user, as root, or with CAP_PERFMON")]
    OtherUser { pid: u32, owner: u32 },
    #[error("process {0} has changed its privileges or forbids inspection. Run as root or with CAP_PERFMON")]
    Protected(u32),
    #[error("a security policy forbids it: look at the kernel's log for SELinux, AppArmor or lockdown")]
    SecurityPolicy,
    #[error("it needs more open files than the hard limit allows. Raise 'ulimit -Hn', or measure fewer threads")]
    TooManyFiles,
    #[error("thread {0} has ended")]
    Ended(u32),
    #[error("the kernel rejects the filter '{0}'")]
    Filter(String),
    #[error("another program has this counter to itself")]
    Busy,
    #[error("this machine does not have it (a virtual machine often has no hardware counters)")]
    Absent,
    #[error("it does not fit in its group. Split the group, or make it weak with :W")]
    Group,
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("{0}")]
    Other(io::Error),
}

impl Refusal {
    /// Whether the fault lies with this event on this machine, so that other events may still work.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Absent | Self::Group | Self::Unsupported(_))
    }

    pub(super) fn explain(spec: &EventSpec, task: Option<Task>, in_group: bool, error: io::Error) -> Self {
        match (Errno::from_io_error(&error), task) {
            (Some(Errno::PERM | Errno::ACCESS | Errno::NOSYS), _) => Self::denied(&spec.attr, task),
            (Some(Errno::MFILE | Errno::NFILE), _) => Self::TooManyFiles,
            (Some(Errno::SRCH), Some(task)) => Self::Ended(task.tid),
            (Some(Errno::BUSY), _) => Self::Busy,
            (Some(Errno::NOENT | Errno::NODEV | Errno::NXIO), _) => Self::Absent,
            (Some(Errno::NOSPC), _) if spec.attr.kind == Attr::BREAKPOINT => {
                Self::Unsupported("the processor has no breakpoint register left")
            }
            (Some(Errno::OVERFLOW), _) => Self::Unsupported("its stacks are deeper than kernel.perf_event_max_stack"),
            (Some(Errno::INVAL | Errno::OPNOTSUPP | Errno::TOOBIG | Errno::NOSPC), _) => {
                Self::unsupported(spec, task, in_group)
            }
            _ => Self::Other(error),
        }
    }

    /// Goes through the kernel's checks in the order in which a user would have to pass them.
    fn denied(attr: &Attr, task: Option<Task>) -> Self {
        // Only a filter can refuse an attribute that is invalid with anything but EINVAL.
        let invalid = probe(|probe| probe.sample_type = SampleType::from_bits_retain(u64::MAX));
        let reaches_kernel = invalid.is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput);
        let Some(level) = limits::paranoid_level() else { return Self::NoPerfEvents };
        if !reaches_kernel && limits::has_seccomp_filter() && (level <= 2 || limits::may_monitor()) {
            return Self::Seccomp;
        }
        if limits::may_monitor() {
            return Self::SecurityPolicy;
        }
        let owner = task.and_then(|task| Some((task.pid, task.owner()?)));
        if let Some((pid, owner)) = owner.filter(|&(_, owner)| owner != limits::user_id()) {
            return Self::OtherUser { pid, owner };
        }
        if attr.flags.contains(AttrFlags::NAMESPACES) {
            return Self::Privileged("recording namespaces");
        }
        let in_kernel = !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
        let demands = [
            (attr.kind == Attr::TRACEPOINT && attr.sample_type.contains(SampleType::RAW), "recording a tracepoint", -1),
            (task.is_none(), "measuring whole CPUs", 0),
            (in_kernel, "measuring the kernel", 1),
            (attr.sample_type.contains(SampleType::PHYS_ADDR), "recording physical addresses", 1),
            (true, "measuring your own programs", 2),
        ];
        match (demands.into_iter().find(|&(applies, _, needed)| applies && level > needed), task) {
            (Some((_, what, needed)), _) => Self::Paranoid { what, level, needed },
            _ if attr.kind > Attr::BREAKPOINT => Self::Privileged("this PMU"),
            (None, Some(task)) if probe(|_| ()).is_ok() => Self::Protected(task.pid),
            _ => Self::SecurityPolicy,
        }
    }

    /// Takes settings away one by one, and blames the one without which the event opens.
    fn unsupported(spec: &EventSpec, task: Option<Task>, in_group: bool) -> Self {
        if spec.class == PmuClass::Uncore && task.is_some() {
            return Self::Unsupported("it counts for a whole socket, not for a task: add -a");
        }
        let cpu = spec.cpus.as_ref().and_then(|cpus| cpus.iter().next()).unwrap_or(0);
        let scope = task.map_or(Scope::Cpu(cpu), |task| Scope::Thread { tid: task.tid, cpu: None });
        let mut attr = spec.attr.clone();
        if in_group && EventFd::open(&attr, scope, None).is_ok() {
            return Self::Group;
        }
        for (remove, message) in SUSPECTS {
            remove(&mut attr);
            if EventFd::open(&attr, scope, None).is_ok() {
                return Self::Unsupported(message);
            }
        }
        Self::Unsupported("the kernel does not accept it with these settings")
    }
}

type Removal = fn(&mut Attr);

const SUSPECTS: [(Removal, &str); 8] = [
    (
        |attr| attr.sample_type -= SampleType::BRANCH_STACK,
        "this event or processor cannot record branch stacks (-b, -j, --call-graph lbr) with this filter",
    ),
    (|attr| attr.precise_ip = 0, "this processor cannot sample it so precisely: use fewer 'p' modifiers"),
    (|attr| attr.flags -= AttrFlags::DEFER_CALLCHAIN | AttrFlags::DEFER_OUTPUT, "this kernel cannot defer callchains"),
    (|attr| attr.flags -= AttrFlags::USE_CLOCKID, "it cannot be stamped with that clock"),
    (
        |attr| attr.sample_type -= SampleType::REGS_INTR | SampleType::REGS_USER | SampleType::STACK_USER,
        "it cannot sample those registers",
    ),
    (
        |attr| {
            attr.sample_type -= SampleType::CGROUP | SampleType::DATA_PAGE_SIZE | SampleType::CODE_PAGE_SIZE;
            attr.flags -= AttrFlags::CGROUP;
        },
        "this kernel cannot record cgroups or page sizes",
    ),
    (
        |attr| {
            (attr.sample_period, attr.sample_type, attr.flags) = (0, SampleType::empty(), attr.flags - AttrFlags::FREQ)
        },
        "it can be counted with 'stat', but not sampled at this rate",
    ),
    (
        |attr| attr.flags -= AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV,
        "it cannot tell user space from the kernel: leave out the modifiers",
    ),
];

//! What a recorder has to tell its user on the way.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::EventListing;

/// News from a recorder that does not stop it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Notice {
    /// A perf map or jitdump could not be put in the recording.
    JitNotKept {
        /// The file.
        path: PathBuf,
        /// Why.
        cause: String,
    },
    NoHardwareCounters,
    SlowInterrupts(u64),
    RateLimitFell {
        before: u64,
        now: u64,
    },
    /// Why the recording has ended before its workload.
    Abandoned(String),
    FrequencyLowered {
        wanted: u64,
        allowed: u64,
    },
    KernelHidden,
    ChildrenNotFollowed {
        event: String,
    },
    MapsCut {
        pid: u32,
    },
    NotKept {
        path: PathBuf,
        others: usize,
        cache: PathBuf,
        cause: String,
    },
    Lost {
        lost: u64,
        kept: u64,
        ring_bytes: usize,
        is_limited: bool,
    },
    Throttled,
    WaitsHidden,
    BusyChildren {
        own: Duration,
        others: Duration,
    },
    StacksCut(String),
    RuntimeUnread {
        runtime: &'static str,
        why: String,
    },
    RuntimeHidden {
        runtime: &'static str,
        pid: u32,
    },
    RuntimeLate {
        runtime: &'static str,
        percent: u64,
    },
    RuntimeCaveat(&'static str),
    Switched {
        enabled: bool,
        name: Option<String>,
    },
    NoSuchEvent(String),
    UnknownOrder(String),
    /// The controlling program wants the events listed, which is for the caller to do.
    ListEvents(EventListing),
    Dumped(PathBuf),
    SizeLimit(u64),
}

impl Notice {
    /// What came of an order to switch all events, or those called `name`, of which some were `found` or none.
    pub fn of_switch(found: bool, enabled: bool, name: Option<String>) -> Self {
        match name {
            Some(name) if !found => Self::NoSuchEvent(name),
            name => Self::Switched { enabled, name },
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoHardwareCounters => write!(out, "no hardware cycle counter here; sampling the CPU clock instead"),
            Self::SlowInterrupts(limit) => write!(
                out,
                "kernel.perf_event_max_sample_rate is only {limit}, and copying stacks at the cycle counter's \
                 interrupts could lower it for the whole machine; sampling the CPU clock instead"
            ),
            Self::RateLimitFell { before, now } => write!(
                out,
                "the kernel has lowered the machine's highest sampling rate from {before} to {now} Hz, because samples \
                 took long. To undo that: sudo sysctl kernel.perf_event_max_sample_rate={before}"
            ),
            Self::Abandoned(why) => write!(out, "{why}; the command goes on unrecorded"),
            Self::FrequencyLowered { wanted, allowed } => {
                write!(out, "sampling at {allowed} Hz, not {wanted}: that is kernel.perf_event_max_sample_rate")
            }
            Self::KernelHidden => write!(
                out,
                "kernel.kptr_restrict hides the kernel's addresses, so its samples will have no names. \
                 Run as root, or: sudo sysctl kernel.kptr_restrict=0"
            ),
            Self::ChildrenNotFollowed { event } => {
                write!(out, "{event} does not follow new threads: with :S, that takes Linux 6.12")
            }
            Self::MapsCut { pid } => {
                write!(
                    out,
                    "the maps of process {pid} took too long to read, and some are missing; raise --proc-map-timeout"
                )
            }
            Self::JitNotKept { path, cause } => write!(out, "{} is not kept in the recording: {cause}", path.display()),
            Self::NotKept { path, others, cache, cause } => {
                let others = if *others > 0 { format!(" and {others} more") } else { String::new() };
                write!(out, "cannot keep {}{others} in {}: {cause}", path.display(), cache.display())
            }
            Self::Lost { lost, kept, ring_bytes, is_limited } => {
                let (share, larger) = (100.0 * *lost as f64 / (lost + kept) as f64, (ring_bytes * 4) >> 10);
                let limit = if *is_limited { " (raise 'ulimit -l' first)" } else { "" };
                write!(
                    out,
                    "{lost} records ({share:.2}%) were lost. Sample less often (-F, -c), or try -m {larger}K{limit}"
                )
            }
            Self::Throttled => write!(
                out,
                "the kernel paused sampling because it came too fast, so there are fewer samples, and they weigh more; \
                 sample less often"
            ),
            Self::WaitsHidden => write!(
                out,
                "some waits have no stack, since their threads may not be inspected. Start the program under \
                 the recorder, or: sudo sysctl kernel.perf_event_paranoid=1"
            ),
            Self::BusyChildren { own, others } => write!(
                out,
                "the process ran for {:.2} s, and its children, which were not recorded, for {:.2} s; add --subprocesses",
                own.as_secs_f64(),
                others.as_secs_f64()
            ),
            Self::StacksCut(why) => write!(out, "{why}"),
            Self::RuntimeUnread { runtime, why } => write!(out, "{runtime} shows only its native frames: {why}"),
            Self::RuntimeHidden { runtime, pid } => write!(
                out,
                "{runtime} shows only its native frames: the memory of process {pid} may not be read. Run as root, or as \
                 its user with kernel.yama.ptrace_scope=0"
            ),
            Self::RuntimeLate { runtime, percent } => write!(
                out,
                "{percent}% of the stacks lack their innermost {runtime} frames, which had changed before they could be \
                 read. Sample less often, or run as root"
            ),
            Self::RuntimeCaveat(caveat) => write!(out, "{caveat}"),
            Self::Switched { enabled, name } => {
                let state = if *enabled { "enabled" } else { "disabled" };
                match name {
                    Some(name) => write!(out, "Event {name} {state}"),
                    None => write!(out, "Events {state}"),
                }
            }
            Self::NoSuchEvent(name) => write!(out, "no event is called {name}"),
            Self::UnknownOrder(line) => write!(out, "'{line}' is not a control command"),
            Self::ListEvents(_) => Ok(()),
            Self::Dumped(path) => write!(out, "Dump {}", path.display()),
            Self::SizeLimit(bytes) => write!(out, "size limit reached ({} KB), stopping session", bytes >> 10),
        }
    }
}

//! The options that every command which measures has: what to watch, when, and which events.

use std::ffi::OsString;

use anyhow::Result;
use perfo_data::Attr;
use perfo_events::Catalog;
use perfo_kernel::{CpuSet, process};
use perfo_record::{Delay, SelectedEvent, Target};

use crate::options::{self, Given};

/// What to watch.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What to watch")]
pub(crate) struct TargetOptions {
    /// Everything on every CPU; the default if nothing else is named
    #[arg(short, long)]
    pub(crate) all_cpus: bool,
    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    pub(crate) cpu: Option<CpuSet>,
    /// These running processes
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    pub(crate) pid: Vec<u32>,
    /// With -p, also the children that they have already, until the last has ended
    #[arg(long, requires = "pid")]
    pub(crate) subprocesses: bool,
    /// These running threads
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',')]
    pub(crate) tid: Vec<u32>,
    /// The running processes of this user, and all that they start
    #[arg(short, long, value_name = "USER", value_parser = user)]
    pub(crate) uid: Option<u32>,
}

fn user(name: &str) -> Result<u32, &'static str> {
    process::find_user(name).ok_or("there is no such user")
}

impl TargetOptions {
    pub(crate) fn target(&self) -> Target {
        let Self { all_cpus, cpu, pid, subprocesses, tid, uid } = self.clone();
        Target { all_cpus, cpus: cpu, pids: pid, subprocesses, tids: tid, uid, ..Target::default() }
    }
}

/// When events are on.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "When")]
pub(crate) struct ControlOptions {
    /// Wait this many milliseconds; -1 to start disabled; or measure in ranges such as 10-20,30-40
    #[arg(short = 'D', long, value_name = "MS", default_value = "0", hide_default_value = true)]
    pub(crate) delay: Delay,
    /// Take enable, disable, snapshot, stop, ping and evlist from fd:N[,ACK] or fifo:PATH[,ACK]
    #[arg(long, value_name = "CHANNEL")]
    pub(crate) control: Option<String>,
}

/// The groups of events that the options with the ids `event`, `filter`, `exclude_perf` and `cgroup` choose.
pub(crate) fn selections(given: &[Given], catalog: &Catalog) -> Result<Vec<Vec<SelectedEvent>>> {
    let mut groups: Vec<Vec<SelectedEvent>> = Vec::new();
    // Where the groups of the latest -e begin, and how many events -G has dealt with.
    let (mut latest, mut confined) = (0, 0);
    for Given { id, value } in given {
        let value = value.as_ref().map(|value: &OsString| value.to_string_lossy()).unwrap_or_default();
        match id.as_str() {
            "event" => {
                latest = groups.len();
                let parsed = catalog.parse(&value).map_err(options::usage)?;
                groups.extend(parsed.into_iter().map(SelectedEvent::of_group));
            }
            "filter" | "exclude_perf" | "cgroup" if groups.is_empty() => {
                return Err(options::usage(format!(
                    "--{} must come after the -e that it is for",
                    id.replace('_', "-")
                )));
            }
            "filter" => groups[latest..].iter_mut().flatten().for_each(|event| event.filters.push(value.to_string())),
            "exclude_perf" => {
                for event in groups[latest..].iter_mut().flatten() {
                    let field = if event.spec.attr.kind == Attr::TRACEPOINT { "common_pid" } else { "pid" };
                    event.filters.push(format!("{field} != {}", std::process::id()));
                }
            }
            "cgroup" => {
                let mut events: Vec<_> = groups.iter_mut().flatten().skip(confined).collect();
                let mut names: Vec<&str> = value.split(',').collect();
                if let [only] = names[..] {
                    names.resize(events.len().max(1), only);
                }
                if names.len() > events.len() {
                    return Err(options::usage("-G names more cgroups than there are events before it"));
                }
                confined += names.len();
                for (event, name) in events.iter_mut().zip(names) {
                    event.cgroup = (!name.is_empty()).then(|| name.to_owned());
                }
            }
            _ => {}
        }
    }
    Ok(groups)
}

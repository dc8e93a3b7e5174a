//! Sorts the words of `-e` into system calls and other events.

use std::collections::HashSet;

use anyhow::Result;
use perfo_analysis::trace::SyscallFilter;
use perfo_events::glob_matches;
use perfo_tracepoint::syscalls::{Syscall, Table};

use super::Args;
use crate::Context;
use crate::commands::bpf::split_events;
use crate::options::{self, Given};

/// What the options ask to be traced.
pub(super) struct Choice {
    /// None if no system calls are.
    pub(super) calls: Option<SyscallFilter>,
    /// The options for other events, as `record` takes them.
    pub(super) events: Vec<Given>,
    /// The control group of whatever has none of its own.
    pub(super) cgroup: Option<String>,
}

fn is_named(call: &Syscall, word: &str) -> bool {
    match word {
        "file" => call.paths().next().is_some() || call.takes_descriptor(),
        "string" => call.takes_string(),
        _ => glob_matches(word, &call.name),
    }
}

impl Choice {
    pub(super) fn new(context: &Context, args: &Args, given: &[Given], table: &Table) -> Result<Self> {
        let configured = context.config.string("trace.add_events").filter(|_| args.input.is_empty());
        let configured = configured.map(|list| Given { id: "event".into(), value: Some(list.into()) });
        let narrow = table.narrow();
        let (mut wanted, mut unwanted) = (HashSet::new(), HashSet::new());
        let (mut events, mut cgroup, mut latest_has_events) = (Vec::new(), None, false);
        for option in configured.iter().chain(given) {
            let value = option.value.as_deref().unwrap_or_default().to_string_lossy();
            match option.id.as_str() {
                "event" => {
                    let names = if value.starts_with('!') { &mut unwanted } else { &mut wanted };
                    let mut others = split_events(value.trim_start_matches('!'));
                    others.retain(|word| {
                        let all = table.iter().chain(narrow.iter().flat_map(Table::iter));
                        let calls: Vec<_> = all.filter(|call| is_named(call, word)).collect();
                        names.extend(calls.iter().map(|call| call.name.to_string()));
                        calls.is_empty()
                    });
                    latest_has_events = !others.is_empty();
                    if latest_has_events && value.starts_with('!') {
                        return Err(options::usage(format!("! leaves out system calls, and '{}' is none", others[0])));
                    }
                    events.extend(
                        latest_has_events
                            .then(|| Given { id: option.id.clone(), value: Some(others.join(",").into()) }),
                    );
                }
                "filter" if !latest_has_events => {
                    return Err(options::usage(
                        "--filter is for events; for a system call's arguments, use -e syscalls:sys_enter_NAME",
                    ));
                }
                "cgroup" if events.is_empty() => cgroup = Some(value.into_owned()),
                "filter" | "cgroup" => events.push(option.clone()),
                _ => {}
            }
        }
        let has_others =
            events.len() > usize::from(configured.is_some()) || (args.pf.is_some() && args.input.is_empty());
        let calls = match (wanted.is_empty(), unwanted.is_empty()) {
            (false, _) => Some(SyscallFilter::Only(&wanted - &unwanted)),
            (true, false) => Some(SyscallFilter::Except(unwanted)),
            (true, true) => {
                (!has_others || args.has_summary() || args.syscalls.is_some()).then_some(SyscallFilter::All)
            }
        };
        Ok(Self { calls: calls.filter(|_| args.syscalls != Some(false)), events, cgroup })
    }

    /// The other events, as they were written.
    pub(super) fn event_names(&self) -> Vec<&str> {
        let lists = self
            .events
            .iter()
            .filter(|option| option.id == "event")
            .filter_map(|option| option.value.as_ref()?.to_str());
        lists.flat_map(split_events).collect()
    }
}

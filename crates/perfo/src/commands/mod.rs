//! The subcommands. Each module has a clap `Args`, whose doc comment is its summary, and a `run`.

mod annotate;
mod archive;
mod bench;
mod bpf;
mod buildid_cache;
mod buildid_list;
mod c2c;
mod check;
mod completions;
mod config;
mod daemon;
mod data;
mod diff;
mod doctor;
mod evlist;
mod flamegraph;
mod ftrace;
pub(crate) mod help;
mod inject;
mod iostat;
mod jvm_agent;
mod kallsyms;
mod kmem;
mod kvm;
mod kwork;
mod list;
mod lock;
mod mem;
mod memory_record;
mod preset;
mod probe;
pub(crate) mod record;
pub(crate) mod report;
mod sched;
pub(crate) mod script;
mod stat;
mod test;
mod timechart;
mod top;
mod trace;
mod version;

use std::ffi::OsString;
use std::process::ExitCode;

use crate::Context;
use crate::options::{self, Unknown};

/// One subcommand. Its option definitions are built only when it runs or is described.
pub(crate) struct Command {
    pub(crate) name: &'static str,
    pub(crate) definition: fn() -> clap::Command,
    pub(crate) run: fn(&Context, &[OsString]) -> anyhow::Result<ExitCode>,
}

macro_rules! table {
    ($($name:literal => $module:ident,)*) => {
        &[$(Command { name: $name, definition: <$module::Args as clap::CommandFactory>::command, run: $module::run }),*]
    };
}

pub(crate) const COMMANDS: &[Command] = table! {
    "annotate" => annotate,
    "archive" => archive,
    "bench" => bench,
    "buildid-cache" => buildid_cache,
    "buildid-list" => buildid_list,
    "c2c" => c2c,
    "check" => check,
    "completions" => completions,
    "config" => config,
    "daemon" => daemon,
    "data" => data,
    "diff" => diff,
    "doctor" => doctor,
    "evlist" => evlist,
    "flamegraph" => flamegraph,
    "ftrace" => ftrace,
    "help" => help,
    "inject" => inject,
    "iostat" => iostat,
    "jvm-agent" => jvm_agent,
    "kallsyms" => kallsyms,
    "kmem" => kmem,
    "kvm" => kvm,
    "kwork" => kwork,
    "list" => list,
    "lock" => lock,
    "mem" => mem,
    "probe" => probe,
    "record" => record,
    "report" => report,
    "sched" => sched,
    "script" => script,
    "stat" => stat,
    "test" => test,
    "timechart" => timechart,
    "top" => top,
    "trace" => trace,
    "version" => version,
};

pub(crate) fn find(name: &str) -> Result<&'static Command, Unknown> {
    let names = COMMANDS.iter().map(|command| command.name);
    COMMANDS.iter().find(|command| command.name == name).ok_or_else(|| options::unknown("command", name, names))
}

#[cfg(test)]
mod tests;

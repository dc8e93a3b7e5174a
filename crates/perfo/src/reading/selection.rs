//! The options that choose samples, and shape their stacks.

use std::fs;
use std::path::Path;

use anyhow::Context as _;
use perfo_data::{Header, SampleType};
use perfo_kernel::CpuSet;
use perfo_stacks::{Leaf, SampleFilter, StackOptions, Switch, TimeRanges};
use perfo_timeline::Session;

use crate::options;

/// Which samples count. perf's letters for these differ between commands, so each adds its own with `mut_arg`.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct SelectionArgs {
    /// Only threads with these names; file://PATH reads one name per line
    #[arg(long, value_name = "NAME,...")]
    comms: Option<String>,

    /// Only these programs and libraries; file://PATH reads one name per line
    #[arg(long, value_name = "NAME,...")]
    dsos: Option<String>,

    /// Only these functions, or addresses with 0x; file://PATH reads one name per line
    #[arg(long, value_name = "NAME,...")]
    symbols: Option<String>,

    /// With an address for --symbols, also this many bytes from there
    #[arg(long, value_name = "BYTES", requires = "symbols")]
    addr_range: Option<u64>,

    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<i32>,

    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<i32>,

    /// Only these processors, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    pub(crate) cpu: Option<CpuSet>,

    /// Only these times: START,STOP in seconds or times of day, or shares such as 10%/2 or 0%-10%
    #[arg(long, value_name = "RANGES")]
    pub(crate) time: Option<String>,

    #[command(flatten)]
    switch: SwitchArgs,
}

impl SelectionArgs {
    pub(crate) fn filter(&self, session: &mut Session) -> anyhow::Result<SampleFilter> {
        let has_cpus = session.header().events.iter().any(|event| event.attr.sample_type.contains(SampleType::CPU));
        anyhow::ensure!(
            has_cpus || self.cpu.is_none(),
            "the samples do not say on which CPU they ran; record with --sample-cpu"
        );
        Ok(SampleFilter {
            switch: self.switch.switch(session.header())?,
            pids: self.pid.iter().copied().collect(),
            tids: self.tid.iter().copied().collect(),
            comms: names(self.comms.as_deref())?,
            modules: names(self.dsos.as_deref())?,
            symbols: names(self.symbols.as_deref())?,
            address_range: self.addr_range.unwrap_or(0),
            ..by_time_and_cpu(session, self.time.as_deref(), self.cpu.as_ref())?
        })
    }
}

/// The choice of `--time` and of a list of processors.
pub(crate) fn by_time_and_cpu(
    session: &mut Session,
    time: Option<&str>,
    cpus: Option<&CpuSet>,
) -> anyhow::Result<SampleFilter> {
    let whole = if time.is_some_and(|text| text.contains(['%', ':'])) { session.sample_times()? } else { None };
    let times = time
        .map(|text| TimeRanges::parse(text, whole, session.header().features.clock_reference.as_ref()))
        .transpose()
        .map_err(options::usage)?;
    let cpus = cpus.iter().flat_map(|cpus| cpus.iter()).map(u32::cast_signed).collect();
    Ok(SampleFilter { times, cpus, ..SampleFilter::default() })
}

/// How stacks are built.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct StackArgs {
    /// Use at most this many frames of a stack [default: all]
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,

    /// Leave out the callers of these functions
    #[arg(long, value_name = "NAME,...")]
    stop_bt: Option<String>,

    /// Extend stacks that overflowed the branch records with what earlier samples saw; may guess wrong
    #[arg(long)]
    stitch_lbr: bool,

    /// Start each stack at its sample's own instruction [default: on, but not in perf's formats]
    #[arg(long)]
    exact_leaf: Option<bool>,
}

impl StackArgs {
    /// `usual` is what the command makes of leaves.
    pub(crate) fn options(&self, header: &Header, usual: Leaf) -> anyhow::Result<StackOptions> {
        let can_stitch = !self.stitch_lbr || perfo_stacks::can_stitch(header);
        anyhow::ensure!(can_stitch, "--stitch-lbr needs a recording made with --call-graph lbr");
        Ok(StackOptions {
            leaf: match (self.exact_leaf, usual) {
                (Some(true), _) => Leaf::Exact,
                (Some(false), Leaf::Exact) => Leaf::IfEmpty,
                _ => usual,
            },
            stitch: self.stitch_lbr,
            max_depth: self.max_stack,
            stop_at: names(self.stop_bt.as_deref())?,
            ..StackOptions::default()
        })
    }
}

/// Events that start and stop the counting of others.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct SwitchArgs {
    /// Only samples after this event
    #[arg(long, value_name = "EVENT")]
    switch_on: Option<String>,

    /// No samples after this event
    #[arg(long, value_name = "EVENT")]
    switch_off: Option<String>,

    /// Count the on and off events too
    #[arg(long)]
    show_on_off_events: bool,
}

impl SwitchArgs {
    pub(crate) fn switch(&self, header: &Header) -> anyhow::Result<Switch> {
        let event = |name: &Option<String>| {
            let names = header.events.iter().map(|event| &event.name);
            let find = |name: &String| {
                names.clone().position(|known| known == name).ok_or_else(|| options::unknown("event", name, names))
            };
            name.as_ref().map(find).transpose()
        };
        Ok(Switch {
            on: event(&self.switch_on)?,
            off: event(&self.switch_off)?,
            show: self.show_on_off_events,
            is_filtered: false,
        })
    }
}

/// The names in a list, where `file://PATH` stands for the lines of a file.
pub(crate) fn names<C: FromIterator<String>>(list: Option<&str>) -> anyhow::Result<C> {
    let mut names = Vec::new();
    for item in split_outside_brackets(list.unwrap_or_default()) {
        match item.strip_prefix("file://") {
            Some(path) => {
                let lines = lines_of(Path::new(path))?;
                // Choosing nothing would choose everything.
                anyhow::ensure!(!lines.is_empty(), "{path}: it lists no names");
                names.extend(lines);
            }
            None => names.push(item.trim().to_owned()),
        }
    }
    Ok(names.into_iter().filter(|name| !name.is_empty()).collect())
}

/// The lines of a list that someone typed, without the blanks around them and without empty ones.
pub(crate) fn lines_of(path: &Path) -> anyhow::Result<Vec<String>> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    Ok(lines.filter(|line| !line.is_empty()).map(str::to_owned).collect())
}

/// The commas inside `map<int, int>::at(int, int)` belong to the name.
fn split_outside_brackets(list: &str) -> Vec<&str> {
    let nesting = |letter| i32::from(matches!(letter, '<' | '(')) - i32::from(matches!(letter, '>' | ')'));
    let is_balanced = list.chars().map(nesting).sum::<i32>() == 0;
    let mut depth = 0;
    list.split(|letter| {
        depth += nesting(letter);
        letter == ',' && (depth <= 0 || !is_balanced)
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_names_may_come_from_any_editor_but_not_be_empty() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            fs::write(&file, text).unwrap();
            names::<Vec<_>>(Some(&format!("f<a, b>(c, d),file://{}", file.path().display())))
        };
        for text in ["x\ny z\n", "\u{feff}x \r\n\r\ny z", "x\ry z\r"] {
            assert_eq!(read(text).unwrap(), ["f<a, b>(c, d)", "x", "y z"]);
        }
        assert!(read("\n").unwrap_err().to_string().ends_with("it lists no names"));
    }
}

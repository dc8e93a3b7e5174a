//! The options that choose samples.

use std::fs;
use std::path::Path;

use anyhow::Context as _;
use perfo_kernel::CpuSet;
use perfo_timeline::{PlaceFilter, SampleFilter, Session, Switch, TimeRanges};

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

    /// Only these functions; file://PATH reads one name per line
    #[arg(long, value_name = "NAME,...")]
    symbols: Option<String>,

    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<i32>,

    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<i32>,

    /// Only these processors, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    cpu: Option<CpuSet>,

    /// Only these times: START,STOP in seconds, or shares such as 10%/2 or 0%-10%
    #[arg(long, value_name = "RANGES")]
    pub(crate) time: Option<String>,
}

impl SelectionArgs {
    /// The choice by time, processor and thread.
    pub(crate) fn samples(&self, session: &mut Session) -> anyhow::Result<SampleFilter> {
        let has_cpus =
            session.header().events.iter().any(|event| event.attr.sample_type.contains(perfo_data::SampleType::CPU));
        anyhow::ensure!(
            has_cpus || self.cpu.is_none(),
            "the samples do not say on which CPU they ran; record with --sample-cpu"
        );
        let times = match &self.time {
            Some(text) => {
                let whole = if text.contains('%') { session.sample_times()? } else { None };
                Some(TimeRanges::parse(text, whole).map_err(options::usage)?)
            }
            None => None,
        };
        Ok(SampleFilter {
            times,
            cpus: self.cpu.iter().flat_map(CpuSet::iter).map(u32::cast_signed).collect(),
            pids: self.pid.iter().copied().collect(),
            tids: self.tid.iter().copied().collect(),
            comms: names(self.comms.as_deref())?,
        })
    }

    /// The choice by binary and function.
    pub(crate) fn places(&self) -> anyhow::Result<PlaceFilter> {
        Ok(PlaceFilter { modules: names(self.dsos.as_deref())?, symbols: names(self.symbols.as_deref())? })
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
    pub(crate) fn switch(&self, header: &perfo_data::Header) -> anyhow::Result<Switch> {
        let event = |name: &Option<String>| {
            let names = header.events.iter().map(|event| &event.name);
            let find = |name: &String| {
                names.clone().position(|known| known == name).ok_or_else(|| options::unknown("event", name, names))
            };
            name.as_ref().map(find).transpose()
        };
        Ok(Switch { on: event(&self.switch_on)?, off: event(&self.switch_off)?, show: self.show_on_off_events })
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

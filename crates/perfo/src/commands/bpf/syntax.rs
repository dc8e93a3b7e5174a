//! How BPF events are written: `prog.c/map:NAME.value[0,2...4]=7,map:NAME.event=EVENT/`, and sections' names.

use std::ops::RangeInclusive;

use anyhow::{Context as _, Result, bail};
use perfo_data::text::parse_number;

/// The file and the terms of the BPF event that `list` starts with, and that event's length.
pub(super) fn leading_program(list: &str) -> Option<(&str, &str, usize)> {
    let first = list.split(',').next()?;
    let ends =
        [".c", ".o", ".bpf"].into_iter().flat_map(|suffix| first.match_indices(suffix)).map(|(at, it)| at + it.len());
    ends.into_iter().find_map(|end| match list.split_at(end) {
        (path, rest) if rest.is_empty() || rest.starts_with(',') => Some((path, "", end)),
        (path, rest) => {
            let (terms, _) = rest.strip_prefix('/')?.split_once('/')?;
            (terms.is_empty() || terms.starts_with("map:")).then_some((path, terms, end + terms.len() + 2))
        }
    })
}

/// The events of a list, which commas between slashes or braces do not divide.
pub(crate) fn split_events(mut list: &str) -> Vec<&str> {
    let mut events = Vec::new();
    while !list.is_empty() {
        // A breakpoint's length follows a slash that is never closed.
        let (has_terms, mut in_terms, mut in_group) = (!list.starts_with("mem:"), false, false);
        let is_end = |letter| {
            in_terms ^= letter == '/' && has_terms;
            in_group = (in_group || letter == '{') && letter != '}';
            letter == ',' && !in_terms && !in_group
        };
        let end = leading_program(list).map(|(.., end)| end).or_else(|| list.find(is_end)).unwrap_or(list.len());
        events.push(list[..end].trim());
        list = list[end..].strip_prefix(',').unwrap_or(&list[end..]);
    }
    events
}

/// What goes into some slots of a map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Term {
    pub(super) map: String,
    /// None for all.
    pub(super) slots: Option<Vec<RangeInclusive<u32>>>,
    pub(super) content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Value(u64),
    /// The event with this name.
    Event(String),
}

pub(super) fn terms(text: &str) -> Result<Vec<Term>> {
    let parse = |term: &str| {
        let (target, value) = term.trim_end_matches(',').split_once('=')?;
        let (target, slots) =
            target.strip_suffix(']').map_or(Some((target, "all")), |target| target.split_once('['))?;
        let range = |text: &str| {
            let (first, last) = text.split_once("...").unwrap_or((text, text));
            Some(parse_number(first)?.try_into().ok()?..=parse_number(last)?.try_into().ok()?)
                .filter(|range| !range.is_empty())
        };
        let slots = if slots == "all" { None } else { Some(slots.split(',').map(range).collect::<Option<_>>()?) };
        match target.rsplit_once('.')? {
            (map, "value") => Some(Term { map: map.into(), slots, content: Content::Value(parse_number(value)?) }),
            (map, "event") => Some(Term { map: map.into(), slots, content: Content::Event(value.into()) }),
            _ => None,
        }
    };
    let forms = "terms are map:NAME.value[SLOTS]=NUMBER and map:NAME.event[SLOTS]=EVENT, with slots such as 0,2...4";
    text.split("map:")
        .skip(1)
        .map(|term| parse(term).with_context(|| format!("cannot read 'map:{term}': {forms}")))
        .collect()
}

/// Where a program is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Hook {
    /// `GROUP:NAME`
    Tracepoint(String),
    /// With `spec` as `probe` takes it.
    Probe { spec: String, program: Option<String>, module: Option<String>, skip_inlined: bool },
}

impl Hook {
    /// Reads the name of the section of `function`, in perf's form or libbpf's.
    pub(super) fn parse(function: &str, section: &str) -> Result<Self> {
        let probe = |program: Option<&str>, place: &str, kind: &str| {
            let spec = format!("{function}={place}{}", if kind.contains("ret") { "%return" } else { "" });
            // libbpf probes the function itself, whose arguments are where the calling convention has them.
            Self::Probe { spec, program: program.map(str::to_owned), module: None, skip_inlined: true }
        };
        match section.split_once('/') {
            Some(("tracepoint" | "tp", name)) => return Ok(Self::Tracepoint(name.replace('/', ":"))),
            Some((kind @ ("kprobe" | "kretprobe"), place)) => return Ok(probe(None, place, kind)),
            Some((kind @ ("uprobe" | "uretprobe"), place)) => {
                let (path, place) =
                    place.split_once(':').with_context(|| format!("'{section}' names no FILE:FUNCTION"))?;
                return Ok(probe(Some(path), place, kind));
            }
            None if section.contains(':') && !section.contains('=') => return Ok(Self::Tracepoint(section.into())),
            _ if !section.contains('=') => bail!("the section '{section}' does not say where {function} is to run"),
            _ => {}
        }
        let (mut program, mut module, mut skip_inlined, mut rest) = (None, None, false, section);
        while let Some((setting, after)) = rest.split_once([';', '\n']) {
            match setting.trim().split_once('=') {
                Some(("exec", path)) => program = Some(path.to_owned()),
                Some(("module", name)) => module = Some(name.to_owned()),
                Some(("inlines", value)) => skip_inlined = ["no", "false", "off", "0"].contains(&value),
                // Probes that an earlier run left behind are always replaced.
                Some(("force", _)) => {}
                _ => break,
            }
            rest = after;
        }
        Ok(Self::Probe { spec: rest.trim().to_owned(), program, module, skip_inlined })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_terms_and_groups_keep_their_commas_and_slashes() {
        let events =
            ["cs/a=1,b=2/", "../a.c/x.o/map:m.value[1,2]=3,map:c.event=e/", "mem:0x10/8", "{a,b}:u", "./y.c", "read"];
        assert_eq!(split_events(&events.join(",")), events);
        let (path, text, _) = leading_program(events[1]).unwrap();
        let value = Term { map: "m".into(), slots: Some(vec![1..=1, 2..=2]), content: Content::Value(3) };
        let event = Term { map: "c".into(), slots: None, content: Content::Event("e".into()) };
        assert_eq!((path, terms(text).unwrap()), ("../a.c/x.o", vec![value, event]));
        assert!(terms("map:m.value[3...1]=0").is_err());
    }
}

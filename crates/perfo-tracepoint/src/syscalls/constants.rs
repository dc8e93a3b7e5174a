//! Sets of named values, read from `constants.txt`.

use std::collections::HashMap;
use std::sync::Arc;

use crate::text::push_hex;

/// The names for the values of one kind of argument.
#[derive(Debug)]
pub(super) struct Constants {
    pub(super) name: &'static str,
    prefix: &'static str,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    name: &'static str,
    value: u32,
    mask: u32,
}

impl Constants {
    /// Every set, with the values that it has on `arch`.
    pub(super) fn load(arch: &str) -> HashMap<&'static str, Arc<Self>> {
        let mut sets: Vec<Vec<&str>> = Vec::new();
        for line in include_str!("constants.txt").lines().filter(|line| !line.starts_with('#')) {
            match sets.last_mut().filter(|_| line.starts_with(' ')) {
                Some(words) => words.extend(line.split_whitespace()),
                None => sets.push(line.split_whitespace().collect()),
            }
        }
        sets.iter().filter_map(|words| Self::parse(words, arch)).map(|set| (set.name, Arc::new(set))).collect()
    }

    fn parse(words: &[&'static str], arch: &str) -> Option<Self> {
        let ([name, prefix, kind], words) = words.split_first_chunk()?;
        let (name, arches) = name.split_once('@').unwrap_or((name, arch));
        arches.split(',').find(|candidate| *candidate == arch)?;
        let (is_flags, mut entries, mut value) = (*kind == "flags", Vec::new(), 0);
        for word in words {
            let mut parts = word.split(['=', '/']);
            let name = parts.next()?;
            let mut number = || u32::from_str_radix(parts.next()?, 16).ok();
            value = number().unwrap_or_else(|| if is_flags { value << 1 } else { value + 1 });
            entries.push(Entry { name, value, mask: number().unwrap_or(if is_flags { value } else { u32::MAX }) });
        }
        Some(Self { name, prefix: prefix.trim_matches('-'), entries })
    }

    /// Whether `value` as a whole has a name.
    pub(super) fn has(&self, value: u32) -> bool {
        self.entries.iter().any(|entry| entry.value == value)
    }

    /// Appends the names in `value`, and then any bits that have none.
    pub(super) fn print(&self, value: u32, with_prefix: bool, out: &mut Vec<u8>) {
        // The rights that `access` asks about are spelled as one word.
        let separator: &[u8] = if self.name == "access" { b"" } else { b"|" };
        let (start, mut taken) = (out.len(), 0);
        for entry in &self.entries {
            if taken & entry.mask == 0 && value & entry.mask == entry.value {
                taken |= entry.mask;
                if out.len() > start {
                    out.extend_from_slice(separator);
                }
                out.extend_from_slice(if with_prefix { self.prefix.as_bytes() } else { b"" });
                out.extend_from_slice(entry.name.as_bytes());
            }
        }
        if value & !taken != 0 || out.len() == start {
            out.extend((out.len() > start).then_some(b'|'));
            push_hex(out, (value & !taken).into());
        }
    }
}

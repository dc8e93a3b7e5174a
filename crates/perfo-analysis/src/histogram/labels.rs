//! The values of one key, spelt and put in order once, so that rows are grouped and sorted by small numbers.

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;
use perfo_timeline::Timeline;
use rayon::prelude::*;

use super::columns::keys::{IPC, Source, largest_first};
use super::number::distinct;
use super::profile::Dictionary;
use super::{Function, Key, Label, LabelText, Query, Value};
use crate::annotation::Throughput;

/// The labels of one key.
pub(super) struct Labels {
    /// Its values stand in the spots, not in the contexts.
    pub(super) is_of_code: bool,
    /// Each distinct value, in the order of the labels.
    pub(super) entries: Vec<(Label, Value)>,
    /// For each context or spot, the index of its entry.
    indexes: Vec<u32>,
}

/// All that a value's label depends on.
pub(super) struct Speller<'a> {
    pub(super) query: &'a Query,
    pub(super) dictionary: &'a Dictionary,
    pub(super) timeline: &'a Timeline,
    pub(super) throughputs: HashMap<(u32, u64), Throughput>,
}

impl Labels {
    /// Spells `values`: what each context, or each spot, has for `key`.
    pub(super) fn new(key: &Key, values: impl Iterator<Item = Value>, speller: &Speller<'_>) -> Self {
        let (values, mut indexes) = distinct(values);
        let spell = |(index, &value): (usize, &Value)| (speller.spell(key, value), value, index);
        let mut spelt: Vec<_> = values.par_iter().enumerate().with_min_len(2048).map(spell).collect();
        // Addresses are in order already, and this sort makes use of that.
        spelt.par_sort_by(|left, right| {
            left.0.cmp(&right.0).then_with(|| speller.origin(left.1).cmp(&speller.origin(right.1)))
        });
        let mut places = vec![0; spelt.len()];
        spelt.iter().zip(0..).for_each(|((_, _, index), place)| places[*index] = place);
        indexes.iter_mut().for_each(|index| *index = places[*index as usize]);
        let entries = spelt.into_iter().map(|(label, value, _)| (label, value)).collect();
        Self { is_of_code: key.code_facet().is_some(), entries, indexes }
    }

    /// The index of the entry of a cell or a caller.
    #[inline]
    pub(super) fn index(&self, context: u32, spot: u32) -> u32 {
        self.indexes[if self.is_of_code { spot } else { context } as usize]
    }
}

impl Speller<'_> {
    fn spell(&self, key: &Key, value: Value) -> Label {
        let Self { query, dictionary, timeline, .. } = self;
        match value {
            _ if key.name == IPC => Label::text(self.throughput(value).unwrap_or_else(|| "-      -".into())),
            Value::None => Label::default(),
            Value::Number(number) => match key.source {
                Source::Number(_, spell) => spell(number, query),
                _ => largest_first(number, query),
            },
            Value::Text(text) => Label::text(&*dictionary.texts[text]),
            Value::Name(name) => Label::text(timeline.name(name)),
            Value::Thread(tid, birth) => {
                let name = timeline.name(timeline.last_name(tid, birth));
                Label::ranked(tid.cast_unsigned().wrapping_add(1).into(), format_compact!("{tid:7}:{name}"))
            }
            Value::Module(module) => {
                let module = timeline.module(module);
                Label::text(if query.full_module_path { &*module.long_name } else { &*module.short_name })
            }
            Value::Function(mode, function) => match &dictionary.functions[function.0] {
                Function { name, inlined: true, .. } => Label::text(format_compact!("{name} (inlined)")),
                Function { name, .. } => Label::sorted_as_text(LabelText::Shared(name.clone())),
            }
            .at_level(mode),
            Value::Within(mode, function, offset) => {
                Label::text(format_compact!("{}+{offset:#x}", dictionary.functions[function.0].name)).at_level(mode)
            }
            Value::CacheLine(level, _, line) => {
                Label::ranked(line, format_compact!("[{}] {line:#018x}", char::from(level)))
            }
            Value::Address(mode, address) => Label::ranked(address, sixteen_digits(address)).at_level(mode),
        }
    }

    fn throughput(&self, value: Value) -> Option<CompactString> {
        let Value::Function(_, id) = value else { return None };
        let Function { module, start, .. } = self.dictionary.functions[id.0];
        let Throughput { ipc, coverage } =
            self.throughputs.get(&(self.timeline.module(module).binary()?.id(), start))?;
        Some(format_compact!("{ipc:<5.2} [{coverage:5.1}%]"))
    }

    /// Values that read the same, such as two static functions of one name, still need an order that is not luck.
    fn origin(&self, value: Value) -> (u32, u64, Option<Value>) {
        match value {
            Value::Function(_, id) | Value::Within(_, id, _) => {
                let function = &self.dictionary.functions[id.0];
                (function.module.0, function.start, None)
            }
            other => (0, 0, Some(other)),
        }
    }
}

/// As C's `%#.16x`, which gives zero no prefix. A profile of stripped code has very many of these.
fn sixteen_digits(address: u64) -> CompactString {
    let text: [u8; 18] = std::array::from_fn(|place| match place.checked_sub(2) {
        Some(digit) => b"0123456789abcdef"[(address >> (60 - 4 * digit)) as usize & 15],
        None => b"0x"[place],
    });
    CompactString::new(str::from_utf8(&text[if address == 0 { 2 } else { 0 }..]).unwrap_or_default())
}

//! The values of one key, spelt and put in order once, so that rows are grouped and sorted by small numbers.

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;
use perfo_timeline::{FrameKind, ModuleId, ModuleKind, Timeline};
use rayon::prelude::*;

use super::columns::keys::{IPC, Source, largest_first};
use super::dictionary::Dictionary;
use super::groups::CHUNK;
use super::number::{distinct, sort};
use super::{Function, Key, Label, LabelText, Query, Value};
use crate::annotation::Throughput;

/// The labels of one key.
pub(super) struct Labels {
    /// Its values stand in the spots, not in the contexts.
    pub(super) is_of_code: bool,
    /// Each distinct value and its label, in the order of the labels.
    values: Vec<Value>,
    labels: Vec<Label>,
    /// For each context or spot, the place of its label in that order.
    pub(super) indexes: Vec<u32>,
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
    pub(super) fn new(key: &Key, count: usize, value: impl Fn(usize) -> Value + Sync, speller: &Speller<'_>) -> Self {
        let (mut values, mut indexes) = distinct(count, value);
        if let Some(merged) = speller.with_generated_code_merged(&values) {
            let (fewer, places) = distinct(merged.len(), |index| merged[index]);
            indexes.iter_mut().for_each(|index| *index = places[*index as usize]);
            values = fewer;
        }
        let order = speller.order(key, &values);
        let mut places = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&(_, index), place)| places[index as usize] = place);
        indexes.par_iter_mut().with_min_len(CHUNK).for_each(|index| *index = places[*index as usize]);
        let values: Vec<_> = order.par_iter().with_min_len(CHUNK).map(|&(_, index)| values[index as usize]).collect();
        let labels = values.par_iter().with_min_len(CHUNK).map(|&value| speller.spell(key, value)).collect();
        Self { is_of_code: key.code_facet().is_some(), values, labels, indexes }
    }

    /// How many distinct values there are.
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    #[inline]
    pub(super) fn label(&self, index: u32) -> &Label {
        &self.labels[index as usize]
    }

    pub(super) fn value(&self, index: u32) -> Value {
        self.values[index as usize]
    }

    /// The place in the order of the label of a cell or a caller.
    #[inline]
    pub(super) fn index(&self, context: u32, spot: u32) -> u32 {
        self.indexes[if self.is_of_code { spot } else { context } as usize]
    }
}

impl Speller<'_> {
    /// The rank and index of each of `values`, in the order of their labels.
    fn order(&self, key: &Key, values: &[Value]) -> Vec<(u64, u32)> {
        let rank = |value| match value {
            Value::Address(_, address) if key.name != IPC => address,
            _ => self.spell(key, value).rank,
        };
        let ranked = values.par_iter().enumerate().with_min_len(CHUNK);
        let mut order: Vec<_> = ranked.map(|(index, &value)| (rank(value), index as u32)).collect();
        sort(&mut order);
        let whole = |&(_, index): &(u64, u32)| {
            let value = values[index as usize];
            (self.spell(key, value), self.origin(value))
        };
        order.par_chunk_by_mut(|left, right| left.0 == right.0).for_each(|tied| match tied.len() {
            ..CHUNK => tied.sort_by_cached_key(whole),
            _ => tied.par_sort_by_cached_key(whole),
        });
        order
    }

    /// Processes that run the same script are to share its rows, as those that run the same program do.
    fn with_generated_code_merged(&self, values: &[Value]) -> Option<Vec<Value>> {
        let is_generated = |value: &Value| match *value {
            Value::Module(id) if self.query.merge_generated => self.timeline.module(id).frame_kind == FrameKind::Jit,
            Value::Module(id) if !self.query.full_module_path => match self.timeline.module(id).kind {
                ModuleKind::Jit { pid } => self.timeline.library().has_perf_map(pid.cast_unsigned()),
                _ => self.timeline.module(id).is_described_code(),
            },
            other => other == Value::Generated,
        };
        let mut generated = values.iter().filter(|value| is_generated(value));
        generated.nth(usize::from(!self.query.merge_generated))?;
        Some(values.iter().map(|value| if is_generated(value) { Value::Generated } else { *value }).collect())
    }

    fn spell(&self, key: &Key, value: Value) -> Label {
        let Self { query, dictionary, timeline, .. } = self;
        match value {
            _ if key.name == IPC => Label::text(self.throughput(value).unwrap_or_else(|| "-      -".into())),
            Value::None => Label::default(),
            Value::Number(number) => match key.source {
                Source::Number(_, spell) => spell(number),
                _ => largest_first(number),
            },
            Value::Time(time) => {
                let (unit, digits) = if query.nanoseconds { (1, 9) } else { (1000, 6) };
                Label::ranked(
                    time,
                    format_compact!("{}.{:0digits$}", time / 1_000_000_000, time % 1_000_000_000 / unit),
                )
            }
            Value::Generated => Label::text("[JIT]"),
            Value::Text(text) => Label::text(String::from_utf8_lossy(&dictionary.texts[text])),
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
    fn origin(&self, value: Value) -> (Option<(ModuleId, u64)>, Option<Value>) {
        match value {
            Value::Function(_, id) | Value::Within(_, id, _) => (self.dictionary.functions[id.0].origin(), None),
            other => (None, Some(other)),
        }
    }
}

/// As C's `%#.16x`, which gives zero no prefix. A histogram of stripped code has very many of these.
fn sixteen_digits(address: u64) -> CompactString {
    let text: [u8; 18] = std::array::from_fn(|place| match place.checked_sub(2) {
        Some(digit) => b"0123456789abcdef"[(address >> (60 - 4 * digit)) as usize & 15],
        None => b"0x"[place],
    });
    CompactString::new(str::from_utf8(&text[if address == 0 { 2 } else { 0 }..]).unwrap_or_default())
}

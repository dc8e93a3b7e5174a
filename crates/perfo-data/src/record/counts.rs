//! Counter values, as samples, `READ` records and `read(2)` on an event all lay them out.

use crate::{Cursor, ReadFormat, TooShort, Words};

/// The value of one counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// The running total.
    pub value: u64,
    /// The counter's id; 0 if not recorded.
    pub id: u64,
    /// Samples lost so far; 0 if not recorded.
    pub lost: u64,
}

/// The values of one counter or of its whole group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts<'a> {
    /// Nanoseconds for which it was enabled; 0 if not recorded.
    pub time_enabled: u64,
    /// Nanoseconds for which it was on the hardware; 0 if not recorded.
    pub time_running: u64,
    format: ReadFormat,
    /// A lone counter's value stands before the times, apart from its id.
    lone_value: Option<u64>,
    words: Words<'a>,
}

impl<'a> Counts<'a> {
    /// Reads values that were written in `format`.
    pub fn read(fields: &mut Cursor<'a>, format: ReadFormat) -> Result<Self, TooShort> {
        let first = fields.u64()?;
        let mut optional = |flag| if format.contains(flag) { fields.u64() } else { Ok(0) };
        let time_enabled = optional(ReadFormat::TOTAL_TIME_ENABLED)?;
        let time_running = optional(ReadFormat::TOTAL_TIME_RUNNING)?;
        let extras = extra_words(format) as u64;
        let (lone_value, words) = if format.contains(ReadFormat::GROUP) {
            (None, first.checked_mul(1 + extras).ok_or(TooShort)?)
        } else {
            (Some(first), extras)
        };
        Ok(Self { time_enabled, time_running, format, lone_value, words: fields.words(words)? })
    }

    /// Each counter, the leader first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Count> + use<'a> {
        let Self { format, lone_value, words, .. } = *self;
        let stride = 1 + extra_words(format);
        let members = if lone_value.is_some() { 1 } else { words.len() / stride };
        (0..members).map(move |member| {
            let mut own = (member * stride..).map(|index| words.get(index).unwrap_or(0));
            let mut next_if = |present| if present { own.next().unwrap_or(0) } else { 0 };
            Count {
                value: lone_value.unwrap_or_else(|| next_if(true)),
                id: next_if(format.contains(ReadFormat::ID)),
                lost: next_if(format.contains(ReadFormat::LOST)),
            }
        })
    }
}

fn extra_words(format: ReadFormat) -> usize {
    (format & (ReadFormat::ID | ReadFormat::LOST)).bits().count_ones() as usize
}

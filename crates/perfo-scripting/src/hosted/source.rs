//! The events of a recording, and the handlers that a script has for them.

use perfo_data::{Attr, Header};
use perfo_timeline::SampleView;
use perfo_tracepoint::{Field, FieldValue, Format, Printer, TracingData};

use super::{Language, Offer};

/// What is known in advance of one event.
pub(super) struct Source {
    pub(super) name: String,
    pub(super) attr_bytes: Vec<u8>,
    pub(super) tracepoint: Option<Tracepoint>,
}

impl Source {
    /// The events of a recording, for a script in `language` that defines `offer`.
    pub(super) fn all(header: &Header, language: Language, offer: &Offer) -> Vec<Self> {
        let formats = TracingData::of(header).ok().flatten();
        let tracepoint = |attr: &Attr| {
            let formats = formats.as_ref()?;
            let format = formats.format_of(attr)?;
            let handler = language.handler(format);
            let common = ["common_flags", "common_preempt_count", "common_lock_depth", "common_pid"];
            Some(Tracepoint {
                format: format.clone(),
                printer: formats.printer(format),
                parameters: offer.parameters(&handler),
                handler,
                common: common.map(|name| format.field(name).cloned()),
            })
        };
        let source = |event: &perfo_data::Event| Self {
            name: event.name.clone(),
            attr_bytes: event.attr.to_bytes(Attr::LATEST_SIZE),
            tracepoint: tracepoint(&event.attr),
        };
        header.events.iter().map(source).collect()
    }
}

pub(super) struct Tracepoint {
    pub(super) format: Format,
    pub(super) printer: Printer,
    pub(super) handler: String,
    /// How many parameters the handler has, if the script defines it.
    pub(super) parameters: Option<usize>,
    /// The common flags, preemption count, lock depth and pid.
    common: [Option<Field>; 4],
}

impl Tracepoint {
    /// What a handler's `context` stands for: the common flags, preemption count and lock depth, a byte each.
    pub(super) fn context(&self, raw: &[u8]) -> u64 {
        let byte = |field: &Option<Field>| field.as_ref().and_then(|field| field.u64(raw)).unwrap_or(0) & 255;
        self.common[..3].iter().rev().fold(0, |packed, field| packed << 8 | byte(field))
    }

    pub(super) fn pid(&self, view: &SampleView<'_>) -> i64 {
        self.common[3].as_ref().and_then(|field| field.i64(view.sample.raw)).unwrap_or(view.sample.id.tid.into())
    }
}

/// A field as perf gives it to scripts, which have come to rely on only 64-bit numbers having a sign.
pub(super) fn script_value<'a>(field: &Field, raw: &'a [u8]) -> FieldValue<'a> {
    match field.value(raw) {
        Some(FieldValue::Signed(value)) if field.size() < 8 => {
            FieldValue::Unsigned(value.cast_unsigned() & ((1 << (8 * field.size())) - 1))
        }
        value => value.unwrap_or(FieldValue::Unsigned(0)),
    }
}

//! The tracepoints of interrupts and work queues.

use compact_str::CompactString;
use perfo_timeline::Item;
use perfo_tracepoint::Field;

use super::Class;
use crate::system::tracepoints::is_loss;
use crate::system::{Error, Tracepoints};

#[derive(Clone)]
pub(super) enum Phase {
    Asked,
    Start { name: CompactString, function: u64 },
    End,
    Loss,
}

pub(super) struct Event {
    pub(super) class: Class,
    pub(super) id: u64,
    pub(super) phase: Phase,
}

struct Fields {
    class: Class,
    phase: Phase,
    id: Field,
    name: Option<Field>,
    function: Option<Field>,
}

pub(super) struct Decoder(Vec<Option<Fields>>);

impl Class {
    /// The tracepoints that ask for such work, if any does, and that start and end it.
    pub fn tracepoints(self) -> &'static [&'static str] {
        match self {
            Self::Interrupt => &["irq:irq_handler_entry", "irq:irq_handler_exit"],
            Self::SoftInterrupt => &["irq:softirq_raise", "irq:softirq_entry", "irq:softirq_exit"],
            Self::Queued => &[
                "workqueue:workqueue_activate_work",
                "workqueue:workqueue_execute_start",
                "workqueue:workqueue_execute_end",
            ],
        }
    }
}

impl Decoder {
    pub(super) fn new(tracepoints: &Tracepoints, classes: &[Class]) -> Result<Self, Error> {
        let table = tracepoints.table(|name, point| {
            let from_end =
                |class: &Class| Some((*class, class.tracepoints().iter().rev().position(|known| *known == name)?));
            let Some((class, from_end)) = classes.iter().find_map(from_end) else { return Ok(None) };
            let phase = [Phase::End, Phase::Start { name: CompactString::default(), function: 0 }, Phase::Asked]
                [from_end]
                .clone();
            let id = point.field(match class {
                Class::Interrupt => "irq",
                Class::SoftInterrupt => "vec",
                Class::Queued => "work",
            })?;
            Ok(Some(Fields { class, phase, id, name: point.optional("name"), function: point.optional("function") }))
        })?;
        Ok(Self(table))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(super) fn decode(&self, item: &Item<'_, '_, '_>) -> Option<Event> {
        let Item::Sample(view) = item else {
            return is_loss(item).then_some(Event { class: Class::Interrupt, id: 0, phase: Phase::Loss });
        };
        let (raw, fields) = (view.sample.raw, self.0.get(view.event)?.as_ref()?);
        let mut phase = fields.phase.clone();
        if let Phase::Start { name, function } = &mut phase {
            *name = CompactString::from_utf8_lossy(
                fields.name.as_ref().and_then(|name| name.text(raw)).unwrap_or_default(),
            );
            *function = fields.function.as_ref().and_then(|function| function.u64(raw)).unwrap_or(0);
        }
        Some(Event { class: fields.class, id: fields.id.u64(raw)?, phase })
    }
}

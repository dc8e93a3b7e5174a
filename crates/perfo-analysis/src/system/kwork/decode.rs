//! The tracepoints of interrupts and work queues.

use compact_str::CompactString;
use perfo_timeline::Item;
use perfo_tracepoint::Field;

use super::Class;
use crate::system::tracepoints::is_loss;
use crate::system::{Error, Tracepoints};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Asked,
    Start,
    End,
    Loss,
}

pub(super) struct Event {
    pub(super) class: Class,
    pub(super) phase: Phase,
    pub(super) id: u64,
    /// At the start of an interrupt's handler, its device.
    pub(super) device: CompactString,
    /// At the start of an item, the address of its function.
    pub(super) function: u64,
}

struct Fields {
    class: Class,
    phase: Phase,
    id: Field,
    device: Option<Field>,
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
            let phase = [Phase::End, Phase::Start, Phase::Asked][from_end];
            let id = point.field(match class {
                Class::Interrupt => "irq",
                Class::SoftInterrupt => "vec",
                Class::Queued => "work",
            })?;
            let at_start = |name| point.optional(name).filter(|_| phase == Phase::Start);
            Ok(Some(Fields { class, phase, id, device: at_start("name"), function: at_start("function") }))
        })?;
        Ok(Self(table))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    #[inline(always)]
    pub(super) fn decode(&self, item: Item<'_>) -> Option<Event> {
        let Item::Sample(view) = item else {
            let (class, device) = (Class::Interrupt, CompactString::default());
            return is_loss(item).then_some(Event { class, phase: Phase::Loss, id: 0, device, function: 0 });
        };
        let (raw, Fields { class, phase, id, device, function }) = (view.sample.raw, self.0.get(view.event)?.as_ref()?);
        let device = device.as_ref().and_then(|device| device.text(raw)).map(CompactString::from_utf8_lossy);
        let function = function.as_ref().and_then(|function| function.u64(raw)).unwrap_or(0);
        Some(Event { class: *class, phase: *phase, id: id.u64(raw)?, device: device.unwrap_or_default(), function })
    }
}

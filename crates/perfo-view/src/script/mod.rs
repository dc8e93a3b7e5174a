//! `script`: every sample as text or JSON, in time order.
//!
//! Slices of time are formatted in parallel. The little that a line takes from the lines before it is a `Carry`.
//! A slice starts from the latest one known, and is formatted again in the rare case that this proves wrong.

mod branches;
mod counters;
mod fields;
mod frames;
mod instructions;
mod json;
mod line;
mod settings;
mod source;
mod worker;

use std::io::{self, Write};

use counters::BranchCounters;
use fields::Fields;
pub use fields::{FieldChoice, FieldError};
use frames::Look;
use jiff::tz::TimeZone;
use perfo_data::{Header, Layout, SampleType};
use perfo_stacks::{Lookups, Sink};
use perfo_tracepoint::{Format, Printer, TracingData};
pub use settings::{Settings, TimeOrigin};
use worker::Carry;
pub use worker::Worker;

use crate::text::{Append, printable};

/// Why the output stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording cannot be read.
    #[error(transparent)]
    Read(#[from] perfo_timeline::Error),
    /// The output cannot be written.
    #[error("cannot write the output")]
    Write(#[from] io::Error),
}

/// How the samples of one event are printed.
struct EventStyle {
    fields: Fields,
    name: String,
    /// The name as a column.
    label: Vec<u8>,
    shows_stack: bool,
    tracepoint: Option<(Format, Printer)>,
}

/// Prints one recording.
pub struct Script {
    settings: Settings,
    events: Vec<EventStyle>,
    layout: Layout,
    register_names: &'static [&'static str],
    branch_counters: Option<BranchCounters>,
    /// What turns a sample's time into nanoseconds since 1970, and the local time zone.
    wall_clock: Option<(u64, TimeZone)>,
}

impl Script {
    /// Checks `settings` against the recording that `header` describes.
    pub fn new(settings: Settings, header: &Header) -> Result<Self, FieldError> {
        let features = &header.features;
        let fields = settings.fields.resolve(header, settings.stacks)?;
        if let Some(field) = fields.iter().find_map(|fields| fields.only_as_text()).filter(|_| settings.json) {
            return Err(FieldError::OnlyAsText(field));
        }
        let formats = TracingData::of(header).ok().flatten();
        let width = header.events.iter().map(|event| printable(&event.name).len()).max().unwrap_or(0);
        let wants_wall_clock = fields.iter().any(|fields| fields.contains(Fields::TOD));
        let events = header.events.iter().zip(fields).map(|(event, fields)| {
            let has_stack = event.attr.sample_type.contains(SampleType::CALLCHAIN);
            EventStyle {
                fields,
                name: event.name.clone(),
                label: Vec::new().right(&*printable(&event.name), width).text(": ").clone(),
                shows_stack: settings.stacks && has_stack && fields.contains(Fields::IP),
                tracepoint: formats
                    .as_ref()
                    .and_then(|all| all.format_of(&event.attr).map(|it| (it.clone(), all.printer(it)))),
            }
        });
        let reference = features.clock_reference.as_ref().filter(|_| wants_wall_clock);
        Ok(Self {
            events: events.collect(),
            branch_counters: BranchCounters::of(header),
            settings,
            layout: Layout::new(&header.events),
            register_names: perfo_data::register_names(features.arch.as_deref().unwrap_or_default()),
            wall_clock: reference.map(|it| (it.wall_clock.wrapping_sub(it.clock), TimeZone::system())),
        })
    }

    /// What writes everything to one output or, given one for each event, each event to its own.
    pub fn writer<'s, W>(&'s self, outputs: &'s mut [W]) -> Writer<'s, W> {
        Writer { script: self, totals: vec![0; outputs.len()], outputs, carry: Carry::default() }
    }
}

/// Takes the lines of a [`Script`] to its outputs.
pub struct Writer<'s, W> {
    script: &'s Script,
    outputs: &'s mut [W],
    /// How many samples have gone to each.
    pub totals: Vec<u64>,
    carry: Carry,
}

impl<'s, W: Write + Send> Sink for Writer<'s, W> {
    type Part = Worker<'s>;
    type Error = Error;

    fn part(&self) -> Worker<'s> {
        Worker::new(self.script, self.outputs.len())
    }

    fn commit(&mut self, worker: &mut Worker<'s>) -> Result<(), Error> {
        worker.deliver(self.outputs, &mut self.totals)?;
        if !self.is_serial() {
            self.carry.clone_from(&worker.carry);
            worker.assumed.clone_from(&self.carry);
        }
        Ok(())
    }

    fn lookups(&self) -> Lookups {
        let Script { events, settings, .. } = self.script;
        let fields = |shows_stack| {
            let shown = events.iter().filter(|it| it.shows_stack == shows_stack && it.fields.contains(Fields::IP));
            shown.map(|event| event.fields).reduce(Fields::union)
        };
        let detail = |look: Option<Look>| look.map(|look| look.detail(settings)).unwrap_or_default();
        Lookups { leaves: detail(fields(false).map(Look::single)), stacks: detail(fields(true).map(Look::in_stack)) }
    }

    fn is_serial(&self) -> bool {
        self.script.settings.origin == TimeOrigin::PreviousLine
    }

    fn rewind(&self, worker: &mut Worker<'s>) -> bool {
        let is_wrong = worker.assumed != self.carry;
        if is_wrong {
            worker.restart(&self.carry);
        }
        is_wrong
    }
}

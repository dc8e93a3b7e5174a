//! `script`: every sample as text or JSON, in time order.
//!
//! Slices of time are formatted in parallel. The little that a line takes from the lines before it is a `Carry`.
//! A slice starts from the latest one known, and is formatted again in the rare case that this proves wrong.

mod branches;
mod counters;
mod dlfilter;
mod fields;
mod frames;
mod gate;
mod instructions;
mod json;
mod line;
mod settings;
mod source;
mod worker;

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use counters::BranchCounters;
pub use dlfilter::{Filter, FilterError};
use fields::Fields;
pub use fields::{FieldChoice, FieldError};
pub(crate) use frames::source_line;
pub use gate::Gate;
pub(crate) use gate::Keeper;
pub(crate) use instructions::Code;
use jiff::tz::TimeZone;
pub(crate) use line::addr_has_symbol;
use perfo_data::{Header, Layout, SampleType};
use perfo_timeline::{Item, Session, Slice, Stitcher};
use perfo_tracepoint::{Format, Printer, TracingData};
pub use settings::{Settings, TimeOrigin};
pub(crate) use source::Sources;
use worker::{Carry, Worker};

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
    /// A filter failed.
    #[error(transparent)]
    Filter(#[from] FilterError),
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

    /// Writes everything to one output or, given one for each event, each event to its own.
    /// Returns how many samples went to each.
    pub fn write<W: Write + Send>(&self, session: &mut Session, outputs: &mut [W]) -> Result<Vec<u64>, Error> {
        let latest = Mutex::new(Carry { is_on: self.settings.gate.switch.on.is_none(), ..Carry::default() });
        let latest = || latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (count, mut totals) = (outputs.len(), vec![0; outputs.len()]);
        let mut stitcher = Stitcher::new(session.header()).filter(|_| self.settings.stitch);
        let is_serial = stitcher.is_some() || self.settings.origin == TimeOrigin::PreviousLine;
        let format = |worker: &mut Worker<'_>, slice: &mut Slice<'_>| {
            worker.assumed.clone_from(&latest());
            worker.format(slice);
        };
        let prepare = |worker: &mut Worker<'_>, slice: &mut Slice<'_>| {
            if !is_serial {
                format(worker, slice);
            }
        };
        let commit = |worker: &mut Worker<'_>, slice: &mut Slice<'_>| {
            if is_serial || worker.assumed != *latest() {
                worker.stitcher = stitcher.take();
                format(worker, slice);
                stitcher = worker.stitcher.take();
            }
            latest().clone_from(&worker.carry);
            Ok::<_, Error>(worker.deliver(outputs, &mut totals)?)
        };
        session.stream(|| Worker::new(self, count), prepare, commit)?;
        Ok(totals)
    }

    /// As [`Self::write`], for the samples that `filter` keeps. It sees them in order, and may print between them.
    pub fn write_filtered<W: Write + Send>(
        &self,
        session: &mut Session,
        outputs: &mut [W],
        filter: &mut Filter,
    ) -> Result<Vec<u64>, Error> {
        let (mut worker, mut totals) = (Worker::new(self, outputs.len()), vec![0; outputs.len()]);
        worker.stitcher = Stitcher::new(session.header()).filter(|_| self.settings.stitch);
        worker.carry.is_on = self.settings.gate.switch.on.is_none();
        filter.start()?;
        session.for_each(|mut item| {
            let mut is_shown = worker.admits(&item);
            if let Item::Sample(view) = &mut item {
                is_shown = filter.admits(view, &self.events[view.event].name, is_shown)?;
            }
            worker.append(item, is_shown);
            Ok::<_, Error>(worker.deliver(outputs, &mut totals)?)
        })?;
        worker.conclude_reading();
        worker.deliver(outputs, &mut totals)?;
        filter.stop()?;
        Ok(totals)
    }
}

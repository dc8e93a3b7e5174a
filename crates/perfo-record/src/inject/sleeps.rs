//! `inject -s`: joins where a thread went to sleep with how long the scheduler says that it slept.

use foldhash::HashMap;
use perfo_data::write::{Encoder, NewSample};
use perfo_data::{Attr, Header, SampleId};
use perfo_timeline::SampleView;
use perfo_tracepoint::{Field, TracingData};

use crate::Error;

pub(super) struct Sleeps {
    /// The index and settings of `sched_switch`.
    switch: (usize, Attr),
    /// For each `sched_stat` event, the field that names the thread.
    statistics: HashMap<usize, Field>,
    /// The latest switch of each thread.
    switches: HashMap<i32, (SampleId, NewSample)>,
}

impl Sleeps {
    pub(super) fn new(header: &Header) -> Result<Self, Error> {
        let formats = TracingData::of(header).map_err(|error| Error::Invalid(error.to_string()))?;
        let (mut switch, mut statistics) = (None, HashMap::default());
        for (index, event) in header.events.iter().enumerate() {
            let Some(format) = formats.as_ref().and_then(|formats| formats.format_of(&event.attr)) else { continue };
            if format.name == "sched_switch" {
                switch = Some((index, event.attr.clone()));
            } else if format.name.starts_with("sched_stat_") {
                statistics.extend(format.field("pid").map(|field| (index, field.clone())));
            }
        }
        let lacking =
            || Error::Invalid("-s needs a recording of sched:sched_switch and a sched:sched_stat_ event".into());
        let switch = switch.filter(|_| !statistics.is_empty()).ok_or_else(lacking)?;
        Ok(Self { switch, statistics, switches: HashMap::default() })
    }

    /// Keeps a switch for later, and replaces a statistic with its thread's switch. False for any other sample.
    pub(super) fn takes(&mut self, view: &SampleView<'_>, out: &mut Vec<u8>) -> bool {
        let sample = view.sample;
        if view.event == self.switch.0 {
            let (id, kept) = self.switches.entry(sample.id.tid).or_default();
            (*id, kept.misc, kept.ip) = (sample.id, sample.misc, sample.ip);
            kept.callchain.clear();
            kept.callchain.extend(sample.callchain.iter());
            sample.raw.clone_into(&mut kept.raw);
            return true;
        }
        let Some(field) = self.statistics.get(&view.event) else { return false };
        if let Some((id, switch)) = field.i64(sample.raw).and_then(|tid| self.switches.get_mut(&(tid as i32))) {
            switch.period = sample.period;
            let mut encoder = Encoder::new(out, &self.switch.1);
            encoder.id = SampleId { time: sample.id.time, ..*id };
            encoder.sample(switch);
        }
        true
    }
}

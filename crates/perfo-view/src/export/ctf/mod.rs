//! The Common Trace Format 1.8, with the event and field names that perf gives it.

mod classes;
mod stream;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use classes::Classes;
use perfo_data::{Header, SampleId};
use perfo_stacks::{Choice, Part, Sink, Step};
use stream::Stream;

use super::{Error, Export, wall_clock_offset};

/// A trace that is being written: its metadata, and a stream for each processor.
pub struct Ctf<'a> {
    folder: &'a Path,
    empty: Events,
    metadata: String,
    streams: BTreeMap<u32, Stream>,
    count: u64,
}

/// The events of one slice.
#[derive(Clone)]
pub struct Events {
    classes: Arc<Classes>,
    side_band: bool,
    /// The class of each, and where its fields end.
    events: Vec<(u32, SampleId, usize)>,
    fields: Vec<u8>,
    samples: u64,
}

impl<'a> Ctf<'a> {
    /// With `side_band`, names, forks, exits and mappings are events too.
    pub fn new(header: &Header, folder: &'a Path, side_band: bool, time_of_day: bool) -> Result<Self, Error> {
        let offset = if time_of_day { Some(wall_clock_offset(header).ok_or(Error::NoWallClock)?) } else { None };
        let classes = Arc::new(Classes::new(header)?);
        let metadata = preamble(header, offset) + &classes.declarations(side_band);
        let empty = Events { classes, side_band, events: Vec::new(), fields: Vec::new(), samples: 0 };
        Ok(Self { folder, empty, metadata, streams: BTreeMap::new(), count: 0 })
    }
}

impl Part for Events {
    fn step(&mut self, step: Step<'_>) {
        let (class, id) = match step {
            Step::Sample(view, Choice::Kept, _) => {
                self.samples += 1;
                (Some(self.classes.encode_sample(view, &mut self.fields)), view.sample.id)
            }
            Step::Record(view, Choice::Kept, _) if self.side_band => {
                (self.classes.encode_side_band(&view.record, &mut self.fields), view.id)
            }
            _ => return,
        };
        self.events.extend(class.map(|class| (class, id, self.fields.len())));
    }
}

impl Sink for Ctf<'_> {
    type Part = Events;
    type Error = Error;

    fn part(&self) -> Events {
        self.empty.clone()
    }

    fn commit(&mut self, part: &mut Events) -> Result<(), Error> {
        let mut start = 0;
        for (class, id, end) in part.events.drain(..) {
            let cpu = u32::try_from(id.cpu).ok().filter(|&cpu| cpu < Stream::MOST).unwrap_or(0);
            let stream = self.streams.entry(cpu).or_insert_with(|| Stream::new(self.folder, cpu));
            stream.add(class, id.time, &part.fields[std::mem::replace(&mut start, end)..end])?;
        }
        part.fields.clear();
        self.count += std::mem::take(&mut part.samples);
        Ok(())
    }
}

impl Export for Ctf<'_> {
    fn finish(mut self) -> Result<u64, Error> {
        self.streams.values_mut().try_for_each(Stream::flush)?;
        fs::write(self.folder.join("metadata"), self.metadata)?;
        Ok(self.count)
    }
}

fn preamble(header: &Header, wall_clock_offset: Option<i64>) -> String {
    let features = &header.features;
    let [host, release, version, machine] =
        [&features.hostname, &features.os_release, &features.version, &features.arch]
            .map(|text| quoted(text.as_deref().unwrap_or_default()));
    let offset = wall_clock_offset.unwrap_or(0);
    let (seconds, nanoseconds) = (offset.div_euclid(1_000_000_000), offset.rem_euclid(1_000_000_000));
    let is_absolute = wall_clock_offset.is_some();
    format!(
        r#"/* CTF 1.8 */

typealias integer {{ size = 32; align = 8; }} := u32;
typealias integer {{ size = 64; align = 8; }} := u64;

trace {{
    major = 1;
    minor = 8;
    byte_order = le;
    packet.header := struct {{ u32 magic; u32 stream_id; }};
}};

env {{
    host = {host};
    sysname = "Linux";
    release = {release};
    version = {version};
    machine = {machine};
    domain = "kernel";
    tracer_name = "perf";
}};

clock {{
    name = perf_clock;
    freq = 1000000000;
    offset_s = {seconds};
    offset = {nanoseconds};
    absolute = {is_absolute};
}};

typealias integer {{ size = 64; align = 8; map = clock.perf_clock.value; }} := time;

stream {{
    id = 0;
    packet.context := struct {{ time timestamp_begin; time timestamp_end; u64 content_size; u64 packet_size; u32 cpu_id; }};
    event.header := struct {{ u32 id; time timestamp; }};
}};
"#
    )
}

/// A string literal of the metadata language.
fn quoted(text: &str) -> String {
    format!("\"{}\"", crate::text::printable(text).replace('\\', r"\\").replace('"', "\\\""))
}

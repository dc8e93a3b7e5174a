//! The Common Trace Format 1.8, with the event and field names that perf gives it.

mod classes;
mod stream;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;

use classes::Classes;
use perfo_data::Header;
use perfo_timeline::{Item, Session};
use stream::Stream;

use super::{Error, Selection, wall_clock_offset};

/// How a recording becomes a trace.
pub struct Ctf<'a> {
    /// Which samples.
    pub selection: &'a Selection,
    /// Names, forks, exits and mappings are events too.
    pub side_band: bool,
    /// The clock shows the time of day.
    pub time_of_day: bool,
}

impl Ctf<'_> {
    /// Writes the metadata and a stream for each processor into `folder`. Returns the number of samples.
    pub fn write(&self, session: &mut Session, folder: &Path) -> Result<u64, Error> {
        let header = session.header();
        let offset = if self.time_of_day { Some(wall_clock_offset(header).ok_or(Error::NoWallClock)?) } else { None };
        let classes = Classes::new(header)?;
        let (mut streams, mut fields, mut count) = (BTreeMap::new(), Vec::new(), 0);
        session.for_each(|item| {
            fields.clear();
            let (class, id) = match item {
                Item::Sample(view) if self.selection.admits(view) => {
                    count += 1;
                    (Some(classes.encode_sample(view, &mut fields)), view.sample.id)
                }
                Item::Other(view) if self.side_band && self.selection.samples.admits_time_and_cpu(&view.id) => {
                    (classes.encode_side_band(&view.record, &mut fields), view.id)
                }
                _ => return Ok(()),
            };
            let Some(class) = class else { return Ok(()) };
            let cpu = u32::try_from(id.cpu).ok().filter(|&cpu| cpu < Stream::MOST).unwrap_or(0);
            let stream = match streams.entry(cpu) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Stream::new(folder, cpu)),
            };
            Ok::<_, Error>(stream.add(class, id.time, &fields)?)
        })?;
        streams.values_mut().try_for_each(Stream::flush)?;
        fs::write(folder.join("metadata"), preamble(session.header(), offset) + &classes.declarations(self.side_band))?;
        Ok(count)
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

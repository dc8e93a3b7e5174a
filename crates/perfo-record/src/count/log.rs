//! Writes counts to a recording, for `stat record`.

use std::io;
use std::time::Duration;

use perfo_data::counting::StatRecord;
use perfo_data::write::Writer;
use perfo_data::{Event, Features, Place};

use super::{Counting, Totals};

/// A recording of counts that is being written. An event's one id is its index plus one.
pub struct CountLog {
    writer: Writer,
    places: Vec<Vec<Place>>,
}

impl CountLog {
    /// The most threads that fit in the one record that lists them.
    const MOST_THREADS: usize = 2729;

    /// The events as the header of the recording lists them.
    pub fn events(counting: &Counting) -> Vec<Event> {
        let specs = counting.set.events.iter().map(|event| &event.request.spec);
        specs
            .zip(1..)
            .map(|(spec, id)| Event { attr: spec.attr.clone(), ids: vec![id], name: spec.name.clone() })
            .collect()
    }

    /// Describes `counting`, whose threads have these ids and names, to a `writer` that was made with its events.
    pub fn start(
        mut writer: Writer,
        counting: &Counting,
        threads: &[(i64, Vec<u8>)],
        settings: Vec<(u64, u64)>,
    ) -> io::Result<Self> {
        if threads.len() > Self::MOST_THREADS {
            return Err(io::Error::other(format!(
                "the format holds the counts of {} threads at most",
                Self::MOST_THREADS
            )));
        }
        let all_cpus: Option<Vec<u32>> = counting.set.cpus.as_ref().map(|cpus| cpus.iter().collect());
        let mut records = Vec::new();
        for ((event, places), id) in counting.set.events.iter().zip(&counting.places).zip(1..) {
            let measure = &event.request.spec.measure;
            if !measure.unit.is_empty() || measure.scale != 1.0 {
                records.extend([
                    StatRecord::Unit { id, unit: measure.unit.clone() },
                    StatRecord::Scale { id, scale: measure.scale },
                ]);
            }
            let mut cpus: Option<Vec<u32>> = places.iter().map(|place| place.cpu).collect();
            cpus.iter_mut().for_each(Vec::dedup);
            records.extend((cpus != all_cpus && !places.is_empty()).then_some(StatRecord::OwnCpus { id, cpus }));
        }
        let threads = if threads.is_empty() { vec![(-1, Vec::new())] } else { threads.to_vec() };
        records.extend([StatRecord::Threads(threads), StatRecord::Cpus(all_cpus), StatRecord::Settings(settings)]);
        write(&mut writer, records)?;
        Ok(Self { writer, places: counting.places.clone() })
    }

    /// Adds the totals at `time`.
    pub fn round(&mut self, totals: &Totals, time: Duration, is_final: bool) -> io::Result<()> {
        let readings = self.places.iter().zip(&totals.values).zip(1..).flat_map(|((places, values), id)| {
            let reading = move |(place, &totals): (&Place, _)| StatRecord::Reading {
                id,
                cpu: place.cpu,
                thread: place.thread.unwrap_or(0),
                totals,
            };
            places.iter().zip(values).map(reading)
        });
        write(&mut self.writer, readings.chain([StatRecord::Round { is_final, time: time.as_nanos() as u64 }]))
    }

    /// Ends the recording.
    pub fn finish(self, features: &Features) -> io::Result<()> {
        self.writer.finish(features).map(drop)
    }
}

fn write(writer: &mut Writer, records: impl IntoIterator<Item = StatRecord>) -> io::Result<()> {
    let mut bytes = Vec::new();
    records.into_iter().for_each(|record| record.encode(&mut bytes));
    writer.write(&bytes)?;
    writer.flush()
}

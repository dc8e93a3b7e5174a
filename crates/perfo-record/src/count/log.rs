//! Writes counts to a recording, for `stat record`.

use std::io;
use std::path::Path;
use std::time::Duration;

use perfo_data::counting::StatRecord;
use perfo_data::write::Writer;
use perfo_data::{Event, Features, Place, SampleType};

use super::{Counting, Totals};
use crate::error::During;
use crate::{Error, Staged, describe_machine};

const ACTION: &str = "write the recording";

/// A recording of counts that is being written. An event's one id is its index plus one.
pub struct CountLog {
    writer: Writer,
    places: Vec<Vec<Place>>,
    features: Features,
    /// The file, until it takes its name.
    staged: Option<Staged>,
}

impl CountLog {
    /// The most threads that fit in the one record that lists them.
    const MOST_THREADS: usize = 2729;

    /// Starts one at `path`, or `-`, for `counting`, whose threads have these ids and names.
    pub fn start(
        path: &Path,
        counting: &Counting,
        threads: &[(i64, Vec<u8>)],
        settings: Vec<(u64, u64)>,
    ) -> Result<Self, Error> {
        let specs = counting.set.events.iter().map(|event| &event.request.spec).zip(1..);
        let mut events: Vec<_> =
            specs.map(|(spec, id)| Event { attr: spec.attr.clone(), ids: vec![id], name: spec.name.clone() }).collect();
        if path == "-" {
            // perf's `script` takes the events of a pipe for sampled ones if they have any sample fields.
            events.iter_mut().for_each(|event| event.attr.sample_type = SampleType::empty());
        }
        let command_line = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let features = Features { stat: true, command_line, event_descs: events.clone(), ..describe_machine() };
        let open = || {
            let (staged, mut writer) = match (path != "-").then(|| Staged::file(path)).transpose()? {
                None => (None, Writer::pipe(io::stdout(), &events, &features)?),
                Some((staged, file)) if staged.is_stream => (Some(staged), Writer::pipe(file, &events, &features)?),
                Some((staged, file)) => (Some(staged), Writer::file(file, &events, &features)?),
            };
            write(&mut writer, Self::description(counting, threads, settings)?)?;
            Ok(Self { writer, places: counting.places.clone(), features, staged })
        };
        open().during(format_args!("write {}", path.display()))
    }

    fn description(
        counting: &Counting,
        threads: &[(i64, Vec<u8>)],
        settings: Vec<(u64, u64)>,
    ) -> io::Result<Vec<StatRecord>> {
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
        Ok(records)
    }

    /// Moves an earlier recording aside. Call it once the workload runs.
    pub(super) fn commit(&mut self) -> Result<(), Error> {
        self.staged.take().map_or(Ok(()), Staged::commit).during(ACTION)
    }

    /// Adds the totals at `time`.
    pub(super) fn round(&mut self, totals: &Totals, time: Duration, is_final: bool) -> Result<(), Error> {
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
            .during(ACTION)
    }

    /// Ends the recording.
    pub(super) fn finish(self) -> Result<(), Error> {
        self.writer.finish(&self.features).map(drop).during(ACTION)
    }
}

fn write(writer: &mut Writer, records: impl IntoIterator<Item = StatRecord>) -> io::Result<()> {
    let mut bytes = Vec::new();
    records.into_iter().for_each(|record| record.encode(&mut bytes));
    writer.write(&bytes)?;
    writer.flush()
}

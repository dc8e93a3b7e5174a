//! The recording that `stat record` writes.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use perfo_analysis::stat::{Machine, Options};
use perfo_data::counting::StatRecord;
use perfo_data::write::Writer;
use perfo_data::{Features, SampleType};
use perfo_record::{CountLog, Counting, Staged, Totals};

const FAILURE: &str = "cannot write the recording";

pub(super) struct Recording {
    log: CountLog,
    features: Features,
    /// The file, until it takes its name.
    staged: Option<Staged>,
}

impl Recording {
    pub(super) fn start(
        path: &Path,
        counting: &Counting,
        machine: &Machine,
        summing: Options,
        interval: Option<u32>,
    ) -> Result<Self> {
        let mut events = CountLog::events(counting);
        if path == "-" {
            // perf's `script` takes the events of a pipe for sampled ones if they have any sample fields.
            events.iter_mut().for_each(|event| event.attr.sample_type = SampleType::empty());
        }
        let command_line = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let features =
            Features { stat: true, command_line, event_descs: events.clone(), ..perfo_record::describe_machine() };
        let (aggregation, cache_level) = summing.aggregation.stored();
        let mut settings = vec![
            (StatRecord::AGGREGATION, aggregation),
            (StatRecord::INTERVAL, interval.unwrap_or(0).into()),
            (StatRecord::SCALE, (!summing.unscaled).into()),
        ];
        // Older perf complains of this setting, but without it the higher aggregations have other numbers.
        settings.extend((aggregation >= 4).then_some((StatRecord::CACHE_LEVEL, cache_level)));
        let open = || -> io::Result<_> {
            let (staged, writer) = match (path != "-").then(|| Staged::file(path)).transpose()? {
                None => (None, Writer::pipe(io::stdout(), &events, &features)?),
                Some((staged, file)) if staged.is_stream => (Some(staged), Writer::pipe(file, &events, &features)?),
                Some((staged, file)) => (Some(staged), Writer::file(file, &events, &features)?),
            };
            Ok((staged, CountLog::start(writer, counting, &machine.threads, settings)?))
        };
        let (staged, log) = open().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { log, features, staged })
    }

    /// Moves an earlier recording aside. Call it once the workload runs.
    pub(super) fn commit(&mut self) -> Result<()> {
        self.staged.take().map_or(Ok(()), Staged::commit).context(FAILURE)
    }

    pub(super) fn interval(&mut self, totals: &Totals, time: Duration) -> Result<()> {
        self.log.round(totals, time, false).context(FAILURE)
    }

    /// Ends it, with the result of a run that had no intervals.
    pub(super) fn finish(mut self, whole: Option<(&Totals, Duration)>) -> Result<()> {
        let written = whole.map_or(Ok(()), |(totals, elapsed)| self.log.round(totals, elapsed, true));
        written.and_then(|()| self.log.finish(&self.features)).context(FAILURE)
    }
}

//! `report --samples`: single samples of a function, each among those taken around it.
//!
//! The recording is read again when the user asks, so that the fold keeps nothing for each sample.

use anyhow::Result;
use perfo_analysis::histogram::Function;
use perfo_binary::Search;
use perfo_data::SampleId;
use perfo_timeline::{Item, Options, SampleFilter, Session};
use perfo_view::browser::kit::Screen;
use perfo_view::script::{Gate, Script, Settings};
use perfo_view::text::Append;

use crate::reading::InputArgs;

/// Finds samples in one recording.
pub(super) struct Sampler {
    pub(super) file: InputArgs,
    pub(super) search: Search,
    pub(super) filter: SampleFilter,
    /// How many to offer.
    pub(super) count: usize,
    /// How many nanoseconds to show before and after one.
    pub(super) context: u64,
}

impl Sampler {
    /// Lets the user choose a sample of `function`, and shows it.
    pub(super) fn browse(&self, function: &Function, screen: &mut Screen) {
        // The profile is still good if the file has gone since.
        self.choose(function, screen).unwrap_or_else(|error| screen.say(format_args!("{error:#}")));
    }

    fn choose(&self, function: &Function, screen: &mut Screen) -> Result<()> {
        let samples = self.spread_over(function)?;
        let label = |id: &SampleId| format!("{}  thread {}", seconds(id.time), id.tid);
        if samples.is_empty() {
            screen.say("This function has no samples of its own");
        } else if let Some(chosen) = screen.menu("Samples", &samples.iter().map(label).collect::<Vec<_>>())? {
            screen.read(&label(&samples[chosen]), &self.around(samples[chosen].time)?)?;
        }
        Ok(())
    }

    fn session(&self) -> Result<Session> {
        let options = Options { search: self.search.clone(), forget_the_past: true, ..Options::default() };
        Ok(Session::open(self.file.reader()?, options))
    }

    fn spread_over(&self, function: &Function) -> Result<Vec<SampleId>> {
        let mut all = Vec::new();
        self.session()?.for_each(|item| {
            if let Item::Sample(view) = item
                && self.filter.admits_time_and_cpu(&view.sample.id)
                && self.filter.admits_thread(&view.task.thread, view.timeline)
                && view
                    .timeline
                    .symbol(view.leaf().place)
                    .is_some_and(|it| it.start == function.start && *it.name() == *function.name)
            {
                all.push(view.sample.id);
            }
            anyhow::Ok(())
        })?;
        let count = self.count.min(all.len());
        Ok((0..count).map(|index| all[index * all.len() / count]).collect())
    }

    fn around(&self, time: u64) -> Result<Vec<String>> {
        let range = time.saturating_sub(self.context)..=time.saturating_add(self.context);
        let samples = SampleFilter { times: Some(range.into()), ..SampleFilter::default() };
        let mut settings =
            Settings { gate: Gate { samples, ..Gate::default() }, nanoseconds: true, ..Settings::default() };
        settings.fields.apply("comm,tid,time,ip,sym,symoff")?;
        let (mut session, mut text) = (self.session()?, [Vec::new()]);
        Script::new(settings, session.header())?.write(&mut session, &mut text)?;
        Ok(String::from_utf8_lossy(&text[0])
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect())
    }
}

fn seconds(time: u64) -> String {
    String::from_utf8_lossy(Vec::new().seconds(time, 0, true)).into_owned()
}

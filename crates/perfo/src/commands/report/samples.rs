//! `report --samples`: single samples of a function, each among those taken around it.
//!
//! The recording is read again when the user asks, so that the fold keeps nothing for each sample.

use anyhow::Result;
use perfo_analysis::histogram::Function;
use perfo_binary::Search;
use perfo_data::SampleId;
use perfo_stacks::{Choice, Pipeline, SampleFilter, Step};
use perfo_timeline::{Options, Session};
use perfo_view::browser::kit::Screen;
use perfo_view::script::{Script, Settings};
use perfo_view::text::Append;

use crate::Context;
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
    pub(super) fn browse(&self, context: &Context, function: &Function, screen: &mut Screen) {
        // The profile is still good if the file has gone since.
        self.choose(context, function, screen).unwrap_or_else(|error| screen.say(format_args!("{error:#}")));
    }

    fn choose(&self, context: &Context, function: &Function, screen: &mut Screen) -> Result<()> {
        let samples = self.spread_over(context, function)?;
        let label = |id: &SampleId| format!("{}  thread {}", seconds(id.time), id.tid);
        if samples.is_empty() {
            screen.say("This function has no samples of its own");
        } else if let Some(chosen) = screen.menu("Samples", &samples.iter().map(label).collect::<Vec<_>>())? {
            screen.read(&label(&samples[chosen]), &self.around(context, samples[chosen].time)?)?;
        }
        Ok(())
    }

    fn session(&self, context: &Context) -> Result<Session> {
        let options = Options { search: self.search.clone(), forget_the_past: true, ..Options::default() };
        Ok(Session::open(self.file.reader(context)?, options))
    }

    fn spread_over(&self, context: &Context, function: &Function) -> Result<Vec<SampleId>> {
        let mut all = Vec::new();
        let pipeline = Pipeline { filter: self.filter.clone(), ..Pipeline::default() };
        pipeline.for_each(&mut self.session(context)?, |step| {
            if let Step::Sample(view, Choice::Kept, _) = step
                && let place = view.leaf().place
                && let (Some(symbol), _) = view.timeline.module(place.module).function_around(place)
                && (function.is_generated || symbol.start == function.start)
                && *symbol.name() == *function.name
            {
                all.push(view.sample.id);
            }
            anyhow::Ok(())
        })?;
        let count = self.count.min(all.len());
        Ok((0..count).map(|index| all[index * all.len() / count]).collect())
    }

    fn around(&self, context: &Context, time: u64) -> Result<Vec<String>> {
        let range = time.saturating_sub(self.context)..=time.saturating_add(self.context);
        let filter = SampleFilter { times: Some(range.into()), ..SampleFilter::default() };
        let mut settings = Settings { nanoseconds: true, ..Settings::default() };
        settings.fields.apply("comm,tid,time,ip,sym,symoff")?;
        let mut session = self.session(context)?;
        let script = Script::new(settings, session.header())?;
        let mut text = [Vec::new()];
        Pipeline { filter, ..Pipeline::default() }.stream(&mut session, &mut script.writer(&mut text))?;
        Ok(String::from_utf8_lossy(&text[0])
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect())
    }
}

fn seconds(time: u64) -> String {
    String::from_utf8_lossy(Vec::new().seconds(time, 0, true)).into_owned()
}

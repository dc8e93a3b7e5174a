//! Functions in the code browser, from the hottest on.

use anyhow::Result;
use perfo_binary::disassembly;
use perfo_view::annotation::Style;
use perfo_view::browser::kit::Screen;
use perfo_view::browser::{CodeBrowser, CodeExit, Material};

use super::{Job, Presenter};
use crate::{Context, browsing};

impl Presenter<'_> {
    /// Browses the jobs, and gives the reason for each that could not be opened.
    pub(super) fn browse(&self, context: &Context, jobs: &[Job<'_>]) -> Result<Vec<Option<disassembly::Error>>> {
        let (mut failures, mut style): (Vec<_>, Style) = (jobs.iter().map(|_| None).collect(), self.style.clone());
        let session = |screen: &mut Screen| {
            let (mut wanted, mut step, mut shown) = (Some(0), 1, None);
            loop {
                // Past either end, the function that was open opens again.
                let Some(index) = wanted.filter(|&index| index < jobs.len()).or(shown) else { return Ok(()) };
                if shown == Some(index) {
                    screen.say("There are no more functions that way");
                }
                let (section, hits) = jobs[index];
                let material = Material {
                    hits: self.hits,
                    binaries: self.binaries,
                    annotator: self.annotator,
                    events: &section.table.arrangement().events,
                    summary: &section.summary(self.header),
                    is_stale: None,
                };
                match CodeBrowser::open(&hits.function, &material, &style, screen) {
                    Ok(mut browser) => match browser.run(screen, &material, &mut style)? {
                        CodeExit::Neighbour(by) => (step, shown) = (by, Some(index)),
                        CodeExit::Left | CodeExit::Stale => return Ok(()),
                    },
                    Err(error) => {
                        screen.say(format_args!("Skipped {}: {error}", hits.function.name()));
                        failures[index] = Some(error);
                        shown = shown.filter(|&shown| shown != index);
                    }
                }
                wanted = index.checked_add_signed(step);
            }
        };
        browsing::with_screen(context, session)?;
        Ok(failures)
    }
}

//! The progress bar.

use std::sync::Once;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);

/// Shows how far a job has come, from any thread. Dropping it clears the bar.
pub(crate) struct Progress {
    bar: Option<ProgressBar>,
    shown: Once,
}

impl Progress {
    pub(super) fn new(job: &'static str, wanted: bool) -> Self {
        Self { bar: wanted.then(|| ProgressBar::hidden().with_message(job)), shown: Once::new() }
    }

    pub(super) fn bar(&self) -> Option<ProgressBar> {
        self.bar.clone()
    }

    /// Reports that `done` of `total` bytes are finished. A pipe has no total.
    pub(crate) fn set(&self, done: u64, total: Option<u64>) {
        let Some(bar) = self.bar.as_ref().filter(|bar| bar.elapsed() >= PATIENCE && !bar.is_finished()) else { return };
        self.shown.call_once(|| {
            let template = if total.is_some() { "{msg} {bar:40} {percent}%" } else { "{msg} {bytes}" };
            bar.set_style(ProgressStyle::with_template(template).expect("both templates are valid"));
            bar.set_draw_target(ProgressDrawTarget::stderr());
        });
        bar.update(|state| {
            state.set_len(total.unwrap_or(done));
            state.set_pos(done);
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}

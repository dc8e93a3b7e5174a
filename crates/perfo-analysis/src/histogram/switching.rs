//! A [`Switch`] for samples that are visited in no order.

use perfo_timeline::{Error, Moment, SampleView, Session, Switch};

/// When a switch was on, in the latest batch of a session.
pub struct Switching {
    switch: Switch,
    was_on: bool,
    /// The samples of the on and off events, in time order.
    signals: Vec<Signal>,
}

#[derive(Clone, Copy)]
struct Signal {
    moment: Moment,
    event: usize,
    is_admitted: bool,
    leaves_on: bool,
}

impl Switching {
    /// Before the first batch.
    pub fn new(switch: Switch) -> Self {
        Self { switch, was_on: switch.on.is_none(), signals: Vec::new() }
    }

    /// Goes on to the session's current batch.
    pub fn follow(&mut self, session: &mut Session) -> Result<(), Error> {
        let switch = self.switch;
        if switch.on.or(switch.off).is_none() {
            return Ok(());
        }
        let mut found = [Vec::new()];
        session.fold_batch(&mut found, |found, view| {
            found.extend([switch.on, switch.off].contains(&Some(view.event)).then_some((view.moment, view.event)));
        })?;
        let [mut found] = found;
        found.sort_unstable();
        self.was_on = self.signals.last().map_or(self.was_on, |last| last.leaves_on);
        let mut is_on = self.was_on;
        let signal = |(moment, event)| {
            let is_admitted = switch.admits(event, &mut is_on);
            Signal { moment, event, is_admitted, leaves_on: is_on }
        };
        self.signals = found.into_iter().map(signal).collect();
        Ok(())
    }

    /// Whether a sample of that batch counts.
    #[inline]
    pub fn admits(&self, view: &SampleView<'_, '_>) -> bool {
        match self.signals.binary_search_by_key(&(view.moment, view.event), |signal| (signal.moment, signal.event)) {
            Ok(own) => self.signals[own].is_admitted,
            Err(later) => self.signals[..later].last().map_or(self.was_on, |latest| latest.leaves_on),
        }
    }
}

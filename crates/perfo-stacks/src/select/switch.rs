//! Events that start and stop the counting of others.

use perfo_timeline::{Moment, SampleView};

/// Those events, by their index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Switch {
    /// Nothing counts before it.
    pub on: Option<usize>,
    /// Nothing counts after it, until `on` comes again.
    pub off: Option<usize>,
    /// The two count themselves.
    pub show: bool,
    /// Only those of their samples that the filter keeps have an effect, as in `script` and not in `report`.
    pub is_filtered: bool,
}

/// When a switch was on in one batch of a session, so that its samples can be visited in any order.
pub(crate) struct Switching {
    was_on: bool,
    /// The samples of the on and off events, in time order.
    signals: Vec<Signal>,
}

struct Signal {
    sample: (Moment, usize),
    is_admitted: bool,
    leaves_on: bool,
}

impl Switching {
    pub(crate) fn new(switch: Switch) -> Self {
        Self { was_on: switch.on.is_none(), signals: Vec::new() }
    }

    /// Goes on to the next batch, given the moment and event of each of its samples of those two events.
    pub(crate) fn follow(&mut self, switch: Switch, mut samples: Vec<(Moment, usize)>) {
        samples.sort_unstable();
        self.was_on = self.signals.last().map_or(self.was_on, |last| last.leaves_on);
        let mut is_on = self.was_on;
        let signal = |sample @ (_, event)| {
            let flips = Some(event) == if is_on { switch.off } else { switch.on };
            is_on ^= flips;
            Signal { sample, is_admitted: if flips { switch.show } else { is_on }, leaves_on: is_on }
        };
        self.signals = samples.into_iter().map(signal).collect();
    }

    /// Whether a sample of that batch counts.
    #[inline]
    pub(crate) fn admits(&self, view: &SampleView<'_>) -> bool {
        match self.signals.binary_search_by_key(&(view.moment, view.event), |signal| signal.sample) {
            Ok(own) => self.signals[own].is_admitted,
            Err(later) => self.signals[..later].last().map_or(self.was_on, |latest| latest.leaves_on),
        }
    }
}

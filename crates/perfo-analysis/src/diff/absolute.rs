//! Changes in absolute time or counts, and whether sampling alone explains them.

use crate::Weight;

/// A histogram has many rows, so a change must be this many standard deviations before it is believed.
const DEVIATIONS: f64 = 3.0;

/// A quantity that was estimated by sampling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    /// The estimate.
    pub value: u64,
    variance: f64,
}

impl Amount {
    /// The number of samples that land in a function is a Poisson count, and each stands for one mean period.
    /// Where every event is a sample, nothing is estimated.
    fn new(weight: Weight) -> Self {
        let is_exact = weight.period == weight.samples;
        let variance = if is_exact { 0.0 } else { (weight.period as f64).powi(2) / weight.samples.max(1) as f64 };
        Self { value: weight.period, variance }
    }
}

/// A quantity in the baseline and in another recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// In the baseline.
    pub before: Amount,
    /// In the other.
    pub after: Amount,
}

impl Change {
    pub(super) fn new(before: Weight, after: Weight) -> Self {
        Self { before: Amount::new(before), after: Amount::new(after) }
    }

    /// How much it grew.
    pub fn difference(&self) -> f64 {
        self.after.value as f64 - self.before.value as f64
    }

    /// The same as a percentage of what it was, unless that was nothing.
    pub fn percent(&self) -> Option<f64> {
        (self.before.value > 0).then(|| 100.0 * self.difference() / self.before.value as f64)
    }

    /// Whether two recordings of the same work could differ this much.
    pub fn is_noise(&self) -> bool {
        self.difference().abs() <= DEVIATIONS * (self.before.variance + self.after.variance).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(before: u64, after: u64, period: u64) -> Change {
        let weight = |samples| Weight { samples, period: samples * period };
        Change::new(weight(before), weight(after))
    }

    #[test]
    fn the_same_percentage_is_noise_in_few_samples_and_real_in_many() {
        assert!(change(100, 120, 1000).is_noise());
        assert!(!change(10_000, 12_000, 1000).is_noise());
        assert_eq!(change(100, 120, 1000).percent(), Some(20.0));
    }

    #[test]
    fn exact_counts_have_no_noise() {
        assert!(!change(100, 101, 1).is_noise());
    }
}

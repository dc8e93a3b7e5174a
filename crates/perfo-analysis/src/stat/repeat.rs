//! Averages over repeated runs.

use std::collections::HashMap;

use super::layout::Cell;
use super::{Bucket, Layout, Tally};

/// A running mean and its uncertainty, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    count: f64,
    /// The mean so far.
    pub value: f64,
    squares: f64,
}

impl Mean {
    /// Takes in one more measurement.
    pub fn add(&mut self, measurement: f64) {
        let step = measurement - self.value;
        self.count += 1.0;
        self.value += step / self.count;
        self.squares += step * (measurement - self.value);
    }

    /// The standard error of the mean.
    pub fn error(&self) -> f64 {
        if self.count < 2.0 { 0.0 } else { (self.squares / (self.count - 1.0) / self.count).sqrt() }
    }

    /// The standard error as a share of the mean.
    pub fn spread(&self) -> f64 {
        if self.value == 0.0 { 0.0 } else { self.error() / self.value }
    }
}

/// The tallies of several runs of the same events.
#[derive(Debug, Default)]
pub struct Repeats {
    /// The count, its extrapolation, and the times enabled and running.
    cells: HashMap<(usize, Bucket), [Mean; 4]>,
    seconds: Mean,
}

impl Repeats {
    /// Takes in one run.
    pub fn add(&mut self, layout: &Layout, tally: &Tally) {
        self.seconds.add(tally.seconds);
        for (slot, cell) in layout.slots.iter().zip(&tally.cells) {
            let [count, extrapolated, enabled, running] =
                self.cells.entry((slot.series, slot.bucket.clone())).or_default();
            // A run in which the event never got a counter says nothing about the count.
            if cell.running > 0.0 || cell.enabled == 0.0 {
                count.add(cell.count);
                extrapolated.add(cell.extrapolated);
            }
            enabled.add(cell.enabled);
            running.add(cell.running);
        }
    }

    /// The mean of each cell of `layout`, which is that of any of the runs.
    pub fn mean(&self, layout: &Layout) -> Tally {
        let cell = |means: &[Mean; 4]| {
            let [count, extrapolated, enabled, running] = means.map(|mean| mean.value);
            Cell { count, extrapolated, enabled, running, spread: Some(means[0].spread()) }
        };
        let slots = layout.slots.iter().map(|slot| self.cells.get(&(slot.series, slot.bucket.clone())));
        Tally { cells: slots.map(|means| means.map(cell).unwrap_or_default()).collect(), seconds: self.seconds.value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_is_that_of_the_mean() {
        let mut mean = Mean::default();
        [2.0, 4.0, 4.0, 6.0].into_iter().for_each(|value| mean.add(value));
        assert_eq!(mean.value, 4.0);
        assert!((mean.error() - (8.0_f64 / 3.0 / 4.0).sqrt()).abs() < 1e-12);
    }
}

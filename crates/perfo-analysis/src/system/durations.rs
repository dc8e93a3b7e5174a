//! Statistics of how long something took.

use std::ops::Range;

/// A running summary of durations in nanoseconds, or of any other costs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Durations {
    /// How many there were.
    pub count: u64,
    /// Their sum.
    pub total: u64,
    /// The shortest; 0 if there is none.
    pub min: u64,
    /// The longest.
    pub max: u64,
    /// When the first of the longest began.
    pub max_start: u64,
    squares: u128,
}

impl Durations {
    /// Counts the time from one moment to another.
    #[inline]
    pub fn add(&mut self, span: Range<u64>) {
        self.add_length(span.start, span.end.saturating_sub(span.start));
    }

    /// Counts something that began at `start` and cost `length`.
    #[inline]
    pub fn add_length(&mut self, start: u64, length: u64) {
        let squares = u128::from(length) * u128::from(length);
        self.merge(&Self { count: 1, total: length, min: length, max: length, max_start: start, squares });
    }

    /// Counts all that `other` has counted.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        if self.count == 0 || other.max > self.max {
            (self.max, self.max_start) = (other.max, other.max_start);
        }
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.squares = self.squares.saturating_add(other.squares);
    }

    /// When the first of the longest ended.
    pub fn max_end(&self) -> u64 {
        self.max_start.saturating_add(self.max)
    }

    /// The average, rounded down.
    pub fn mean(&self) -> u64 {
        self.total.checked_div(self.count).unwrap_or(0)
    }

    /// The standard error of the average, as a percentage of it.
    pub fn relative_error(&self) -> f64 {
        if self.count < 2 || self.total == 0 {
            return 0.0;
        }
        let (count, mean) = (self.count as f64, self.total as f64 / self.count as f64);
        let variance = (self.squares as f64 - count * mean * mean).max(0.0) / (count - 1.0);
        100.0 * (variance / count).sqrt() / mean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_values_give_the_textbook_figures() {
        let mut both = Durations::default();
        both.add(100..130);
        both.add(200..210);
        assert_eq!((both.min, both.mean(), both.max, both.max_end()), (10, 20, 30, 130));
        assert!((both.relative_error() - 50.0).abs() < 1e-9);
    }
}

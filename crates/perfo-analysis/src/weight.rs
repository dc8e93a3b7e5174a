//! The sum of samples.

/// What some samples amount to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// The sum of their periods.
    pub period: u64,
    /// Their number.
    pub samples: u64,
}

impl std::ops::AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        *self = Self { period: self.period.saturating_add(more.period), samples: self.samples + more.samples };
    }
}

impl std::iter::Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut sum = Self::default();
        weights.for_each(|weight| sum += weight);
        sum
    }
}

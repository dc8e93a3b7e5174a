//! The argument of `--time`.

use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use perfo_data::features::ClockReference;

use super::time_of_day::WallClock;

/// Why a filter cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    /// `--time` has no known form.
    #[error(
        "`{0}` is not a time range: give START,STOP in seconds or as in 16:15,16:16:30, or shares such as 10%/2 or 0%-10%"
    )]
    Time(String),
    /// Shares of a recording whose length is not known in advance.
    #[error("shares of time need the times of the first and last sample, which this recording does not state")]
    NoSampleTimes,
    /// Times of day, for a recording that does not relate its clock to them.
    #[error("the recording does not say at what time of day it was made; give seconds, or record with -k monotonic")]
    NoWallClock,
    /// Times of day at which nothing was recorded.
    #[error("{range} lies outside the recording, which is from {from} to {to}")]
    Outside {
        /// As it was given.
        range: String,
        /// When the recording began.
        from: String,
        /// When it ended.
        to: String,
    },
}

/// Stretches of a recording's time, in nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeRanges(Vec<RangeInclusive<u64>>);

impl From<RangeInclusive<u64>> for TimeRanges {
    fn from(range: RangeInclusive<u64>) -> Self {
        Self(vec![range])
    }
}

impl TimeRanges {
    /// Reads `START,STOP` in seconds, either of which may be left out, with spaces between several; or shares
    /// of `whole`, the times of the first and last sample: `10%/2` and `0%-10%`, with commas between several. With a
    /// `reference`, times of day in this machine's zone can stand for the seconds.
    pub fn parse(
        text: &str,
        whole: Option<RangeInclusive<u64>>,
        reference: Option<&ClockReference>,
    ) -> Result<Self, FilterError> {
        let ranges: Option<Vec<_>> = if text.contains(':') {
            let clock =
                WallClock { reference: reference.ok_or(FilterError::NoWallClock)?, zone: TimeZone::system(), whole };
            let ranges = text.replace(" to ", ",").replace(", ", ",").replace(" - ", ",");
            Some(ranges.split_whitespace().map(|range| clock.range(range)).collect::<Result<_, _>>()?)
        } else if text.contains('%') {
            let whole = whole.ok_or(FilterError::NoSampleTimes)?;
            text.split(',').map(|share| of_share(share.trim(), &whole)).collect()
        } else {
            text.split_whitespace().map(of_seconds).collect()
        };
        ranges.filter(|ranges| !ranges.is_empty()).map(Self).ok_or_else(|| FilterError::Time(text.to_owned()))
    }

    /// Each stretch.
    pub fn ranges(&self) -> &[RangeInclusive<u64>] {
        &self.0
    }

    /// Whether `time` lies in one of them.
    #[inline]
    pub fn contains(&self, time: u64) -> bool {
        self.0.iter().any(|range| range.contains(&time))
    }
}

fn of_seconds(text: &str) -> Option<RangeInclusive<u64>> {
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let stop = Some(nanoseconds(stop)?).filter(|&stop| stop != 0).unwrap_or(u64::MAX);
    Some(nanoseconds(start)?..=stop).filter(|range| !range.is_empty())
}

fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    (fraction.len() <= 9).then(|| format!("0{whole}{fraction:0<9}").parse().ok())?
}

fn of_share(text: &str, whole: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
    let share = |text: &str| Some(text.trim().strip_suffix('%')?.parse::<f64>().ok()? / 100.0);
    let (from, to) = match text.split_once('-') {
        Some((from, to)) => (share(from)?, share(to)?),
        None => {
            let (size, number) = text.split_once('/').unwrap_or((text, "1"));
            let (size, number) = (share(size)?, f64::from(number.parse::<u32>().ok()?));
            (size * (number - 1.0), size * number)
        }
    };
    let length = whole.end().checked_sub(*whole.start())?;
    let at = |share: f64| whole.start() + ((share * length as f64).round() as u64).min(length);
    // Neighbouring shares must not both get the sample on their border.
    let end = if at(to) == *whole.end() || at(to) == at(from) { at(to) } else { at(to).saturating_sub(1) };
    (0.0 <= from && from <= to && to <= 1.0 + 1e-9).then(|| at(from)..=end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<Vec<RangeInclusive<u64>>> {
        TimeRanges::parse(text, Some(1000..=2000), None).ok().map(|ranges| ranges.0)
    }

    #[test]
    fn seconds_keep_every_digit() {
        assert_eq!(parse("1.5,2.000000001 7,"), Some(vec![1_500_000_000..=2_000_000_001, 7_000_000_000..=u64::MAX]));
        assert_eq!(parse(",3"), Some(vec![0..=3_000_000_000]));
    }

    #[test]
    fn shares_tile_the_recording() {
        assert_eq!(parse("10%/2,20%-100%"), Some(vec![1100..=1199, 1200..=2000]));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "2,1", "soon", "10%/0", "10%/11", "50%-20%", "1.0123456789,"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}

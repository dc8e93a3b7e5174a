//! Times of day in `--time`, such as `16:15,16:16`.

use std::ops::RangeInclusive;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use perfo_data::features::ClockReference;

use super::FilterError;

/// Ties the times of a recording to a clock on the wall.
pub(super) struct WallClock<'a> {
    pub(super) reference: &'a ClockReference,
    pub(super) zone: TimeZone,
    /// The times of its first and last sample, if they are known.
    pub(super) whole: Option<RangeInclusive<u64>>,
}

impl WallClock<'_> {
    /// `START,STOP`, either of which may be left out. A time without a date is that of the first day that has samples then.
    pub(super) fn range(&self, text: &str) -> Result<RangeInclusive<u64>, FilterError> {
        let malformed = || FilterError::Time(text.to_owned());
        let has_date = text.contains('T');
        let (start, stop) = text.split_once(|it| it == ',' || (it == '-' && !has_date)).unwrap_or((text, ""));
        let whole = self.whole.clone().unwrap_or(self.reference.clock..=u64::MAX);
        let first_day = self.zoned(*whole.start()).ok_or_else(malformed)?.date();
        let (is_open, mut open_range) = ([start, stop].map(str::is_empty), None);
        for day in [first_day.yesterday(), Ok(first_day), first_day.tomorrow()].into_iter().flatten() {
            // A single digit will do for the hour.
            let moment = |text: &str| {
                let text = if text.find(':') == Some(1) { format!("0{text}") } else { text.to_owned() };
                text.parse::<DateTime>()
                    .or_else(|_| text.parse::<Time>().map(|time| day.to_datetime(time)))
                    .map_err(|_| malformed())
            };
            let [start, mut stop] = [start, stop].map(|text| (!text.is_empty()).then(|| moment(text)).transpose());
            // It may go past midnight.
            if let (Ok(Some(start)), Ok(Some(stop))) = (&start, &mut stop)
                && *stop < *start
                && !has_date
            {
                *stop = stop.tomorrow().map_err(|_| malformed())?;
            }
            let range =
                start?.map_or(Some(0), |it| self.time(it)).zip(stop?.map_or(Some(u64::MAX), |it| self.time(it)));
            let (start, stop) = range.filter(|(start, stop)| start <= stop).ok_or_else(malformed)?;
            // With one end open, that is the day on which the other lies among the samples, or else the first.
            let (low, high) = (if is_open[0] { stop } else { start }, if is_open[1] { start } else { stop });
            let meets = |low, high| low <= *whole.end() && high >= *whole.start();
            if meets(low, high) {
                return Ok(start..=stop);
            }
            open_range = open_range.or((day == first_day && meets(start, stop)).then_some(start..=stop));
        }
        if let Some(range) = open_range {
            return Ok(range);
        }
        let [from, to] = [whole.start(), whole.end()].map(|&time| {
            self.zoned(time).filter(|_| time < u64::MAX).map_or("now".into(), |it| it.strftime("%F %T %Z").to_string())
        });
        Err(FilterError::Outside { range: text.to_owned(), from, to })
    }

    fn offset(&self) -> i128 {
        i128::from(self.reference.wall_clock) - i128::from(self.reference.clock)
    }

    fn zoned(&self, time: u64) -> Option<Zoned> {
        Some(Timestamp::from_nanosecond(i128::from(time) + self.offset()).ok()?.to_zoned(self.zone.clone()))
    }

    fn time(&self, moment: DateTime) -> Option<u64> {
        let nanoseconds = self.zone.to_timestamp(moment).ok()?.as_nanosecond() - self.offset();
        Some(nanoseconds.clamp(0, u64::MAX.into()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: u64 = 60_000_000_000;

    /// In minutes since 23:00 on the first of January 1970, of a recording from 23:30 to 00:30.
    fn minutes(text: &str) -> Result<(u64, u64), String> {
        let reference = &ClockReference { version: 1, clockid: 1, wall_clock: 23 * 60 * MINUTE, clock: 0 };
        let clock = WallClock { reference, zone: TimeZone::UTC, whole: Some(30 * MINUTE..=90 * MINUTE) };
        clock.range(text).map(|it| (it.start() / MINUTE, it.end() / MINUTE)).map_err(|error| error.to_string())
    }

    #[test]
    fn each_time_falls_on_the_day_that_has_samples() {
        assert_eq!(minutes("23:40,23:41:00.5"), Ok((40, 41)));
        assert_eq!(minutes("23:50-0:10"), Ok((50, 70)));
        assert_eq!(minutes("00:10,00:20"), Ok((70, 80)));
        assert_eq!(minutes(",00:20"), Ok((0, 80)));
        assert_eq!(minutes("00:20,").map(|it| it.0), Ok(80));
        assert_eq!(minutes("1970-01-02T00:10,1970-01-02T00:20"), Ok((70, 80)));
    }

    #[test]
    fn a_range_without_samples_is_told_where_they_are() {
        assert!(
            minutes("12:00,12:01").unwrap_err().ends_with("from 1970-01-01 23:30:00 UTC to 1970-01-02 00:30:00 UTC")
        );
        assert!(minutes("25:00,26:00").unwrap_err().contains("not a time range"));
    }
}

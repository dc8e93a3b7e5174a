//! `-D`: when events are on, counted from the start.

use std::str::FromStr;
use std::time::Duration;

/// When events are switched on and off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Delay {
    /// On from the start.
    #[default]
    None,
    /// Off at the start, then on at the first of these times, off at the second, and so on.
    Switches(Vec<Duration>),
}

/// Text that is not a delay.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected milliseconds, -1 to start disabled, or rising ranges such as 10-20,30-40")]
pub struct BadDelay;

impl Delay {
    /// Whether events are off when the measurement starts.
    pub fn starts_disabled(&self) -> bool {
        *self != Self::None
    }
}

impl FromStr for Delay {
    type Err = BadDelay;

    fn from_str(text: &str) -> Result<Self, BadDelay> {
        let time = |text: &str| text.trim().parse::<u32>().map(|ms| Duration::from_millis(ms.into())).or(Err(BadDelay));
        match text.trim().parse::<i32>() {
            Ok(0) => return Ok(Self::None),
            Ok(..0) => return Ok(Self::Switches(Vec::new())),
            Ok(_) => return Ok(Self::Switches(vec![time(text)?])),
            Err(_) => {}
        }
        let mut switches = Vec::new();
        for range in text.split(',') {
            let (on, off) = range.split_once('-').ok_or(BadDelay)?;
            switches.extend([time(on)?, time(off)?]);
        }
        if switches.is_sorted_by(|a, b| a < b) { Ok(Self::Switches(switches)) } else { Err(BadDelay) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_ranges_become_switch_times() {
        let switches = |times: &[u64]| Ok(Delay::Switches(times.iter().map(|&ms| Duration::from_millis(ms)).collect()));
        assert_eq!("0".parse(), Ok(Delay::None));
        assert_eq!("-1".parse(), switches(&[]));
        assert_eq!("15".parse(), switches(&[15]));
        assert_eq!("0-20,30-40".parse(), switches(&[0, 20, 30, 40]));
        for bad in ["", "soon", "20-10", "10-30,20-40", "10-20,30"] {
            assert_eq!(bad.parse::<Delay>(), Err(BadDelay), "{bad}");
        }
    }
}

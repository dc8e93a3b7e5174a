//! The colours of shares.

use crate::text::Append;

/// How much attention a share deserves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Heat {
    /// Half a percent or less.
    Cold,
    Warm,
    /// Five percent or more.
    Hot,
}

impl Heat {
    #[inline]
    pub(crate) fn of(percent: f64) -> Self {
        match percent.abs() {
            5.0.. => Self::Hot,
            share if share > 0.5 => Self::Warm,
            _ => Self::Cold,
        }
    }

    /// The terminal's code for its colour.
    #[inline]
    pub(crate) fn color(self) -> Option<&'static str> {
        match self {
            Self::Cold => None,
            Self::Warm => Some("\x1b[32m"),
            Self::Hot => Some("\x1b[31m"),
        }
    }
}

/// Appends `text`, in the colour with this code if there is one.
#[inline]
pub(crate) fn colored(color: Option<&str>, out: &mut Vec<u8>, text: impl FnOnce(&mut Vec<u8>)) {
    let Some(color) = color else { return text(out) };
    text(out.text(color));
    out.text("\x1b[m");
}

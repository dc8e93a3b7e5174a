//! Errors that point at the character at fault.

use std::fmt;

/// An event list that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The list as it was typed.
    pub text: String,
    /// The byte of `text` at which the fault starts.
    pub at: usize,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const BEFORE: usize = 40;
        const WIDTH: usize = 76;
        let column = self.text.get(..self.at).map_or(0, |before| before.chars().count());
        let skipped = column.saturating_sub(BEFORE);
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let shown: String = self.text.chars().skip(skipped).take(WIDTH).map(printable).collect();
        let cut = if skipped > 0 { "..." } else { "" };
        let indent = cut.len() + column - skipped;
        write!(out, "event syntax error: {}\n  {cut}{shown}\n  {:indent$}^", self.message, "")
    }
}

impl std::error::Error for Error {}

/// An [`Error`] before the text is attached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) at: usize,
    pub(crate) message: String,
}

impl Fault {
    pub(crate) fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }

    pub(crate) fn within(self, text: &str) -> Error {
        Error { text: text.to_owned(), at: self.at, message: self.message }
    }
}

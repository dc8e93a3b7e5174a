//! What the raw bytes of a tracepoint sample mean.
//!
//! A recording's [`TracingData`] holds a [`Format`] for each tracepoint. Look a [`Field`] up once and read it from
//! every sample, or compile the format's `print fmt` into a [`Printer`] for the kernel's own one-line description.

mod bitmap;
pub mod bpf_output;
mod ctype;
mod field;
mod format;
mod print;
pub mod syscalls;
pub mod text;
mod tracing_data;

pub use ctype::Abi;
pub use field::{Field, FieldValue};
pub use format::Format;
pub use print::{CompileError, KernelSymbols, NoSymbols, Printer, ValueNames};
pub use tracing_data::TracingData;

/// Why tracepoint descriptions cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The section is cut short or is something else.
    #[error("the recording's tracepoint descriptions are damaged")]
    DamagedSection,
    /// A format lacks a part, or has a line that is not understood.
    #[error("a tracepoint format is malformed: {0}")]
    BadFormat(String),
}

impl From<perfo_data::TooShort> for Error {
    fn from(_: perfo_data::TooShort) -> Self {
        Self::DamagedSection
    }
}

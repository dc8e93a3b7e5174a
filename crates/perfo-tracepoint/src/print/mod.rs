//! `print fmt`: the C arguments with which the kernel prints a tracepoint, compiled once and run on each record.
//!
//! `lexer` and `parser` read the C; `value` gives each piece its C type and folds constants; `helpers` knows the
//! kernel's macros; `template` joins the results to the format string. What they leave is a tree of `program` nodes.

mod address;
mod helpers;
mod lexer;
mod parser;
mod program;
mod tables;
mod template;
mod value;

use std::sync::Arc;

use perfo_data::text::Append;

use crate::text::escape_controls;
use crate::tracing_data::KernelStrings;
use crate::{Field, Format};
use program::Record;
pub use tables::ValueNames;
use template::Template;

/// Why a `print fmt` cannot be evaluated outside the kernel.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// It is not the C that formats are written in.
    #[error("unexpected {0}")]
    Syntax(String),
    /// It uses a function, variable, type or constant that only the kernel knows.
    #[error("only the kernel knows `{0}`")]
    Unknown(String),
    /// An argument is missing, or does not suit its use.
    #[error("expected {0}")]
    Expected(&'static str),
    /// It is nested deeper, or is longer, than any that a kernel writes.
    #[error("an expression is too complex")]
    TooComplex,
}

type Result<T> = std::result::Result<T, CompileError>;

/// Names the kernel's functions, for `%ps` and `%pS`.
pub trait KernelSymbols {
    /// Appends the name of the symbol that holds `address`, and returns the offset into it. If there is none, appends
    /// nothing.
    fn push_name(&mut self, address: u64, out: &mut Vec<u8>) -> Option<u64>;
}

impl<F: FnMut(u64, &mut Vec<u8>) -> Option<u64>> KernelSymbols for F {
    fn push_name(&mut self, address: u64, out: &mut Vec<u8>) -> Option<u64> {
        self(address, out)
    }
}

/// Leaves every address a number.
#[derive(Clone, Copy, Debug)]
pub struct NoSymbols;

impl KernelSymbols for NoSymbols {
    fn push_name(&mut self, _: u64, _: &mut Vec<u8>) -> Option<u64> {
        None
    }
}

/// Prints the records of one tracepoint. Threads can share it.
#[derive(Debug, Clone)]
pub struct Printer {
    template: Result<Template>,
    fields: Vec<Field>,
    /// A record shorter than this lacks some field.
    full_size: usize,
    strings: Arc<KernelStrings>,
}

impl Printer {
    pub(crate) fn new(format: &Format, strings: Arc<KernelStrings>) -> Self {
        let fields = format.fields().to_vec();
        let full_size = fields.iter().map(|field| field.offset().saturating_add(field.size())).max().unwrap_or(0);
        Self { template: Template::compile(format), fields, full_size, strings }
    }

    /// Why records are printed as raw fields, if they are.
    pub fn fallback_reason(&self) -> Option<&CompileError> {
        self.template.as_ref().err()
    }

    /// Appends the description of the record whose raw bytes are `raw`.
    pub fn print(&self, raw: &[u8], symbols: &mut dyn KernelSymbols, out: &mut Vec<u8>) {
        match &self.template {
            Ok(template) if raw.len() >= self.full_size => {
                line(raw, out, |end, out| template.print(&Record { raw, strings: &self.strings }, symbols, end, out));
            }
            _ => {
                out.extend_from_slice(b"[FAILED TO PARSE]");
                self.print_fields(raw, out);
            }
        }
    }

    /// Appends ` name=value` for each field, whatever the `print fmt` says.
    pub fn print_fields(&self, raw: &[u8], out: &mut Vec<u8>) {
        line(raw, out, |end, out| {
            for field in &self.fields {
                if out.len() <= end {
                    field.print(raw, out.text(" ").text(field.name()).text("="));
                }
            }
        });
    }
}

/// Appends what `print` does, made printable. It is told the length of `out` at which the line will be cut.
#[inline]
fn line(raw: &[u8], out: &mut Vec<u8>, print: impl FnOnce(usize, &mut Vec<u8>)) {
    // The kernel's own lines end at 8 KB, and a byte in a list or a dump takes a few letters.
    let (start, longest) = (out.len(), (16 << 10) + 16 * raw.len());
    print(start + longest, out);
    if out.len() > start + longest {
        out.truncate(start + longest);
        out.text("...");
    }
    escape_controls(out, start);
}

//! Functions as code with costs beside it.

mod compact;
mod plain;

use std::io::{self, Write};

pub(crate) use compact::{Compact, Row};
use perfo_analysis::Weight;
use perfo_analysis::annotation::{Costs, Line, Listing};
use perfo_binary::disassembly::Instruction;

use crate::text::Append;

/// What the figures beside instructions are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    /// Shares.
    #[default]
    Percent,
    /// Numbers of samples.
    Samples,
    /// Sums of periods.
    Period,
}

/// What a share is taken of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PercentType {
    /// Of the whole profile, not of the function.
    pub global: bool,
    /// Of the number of samples, not of their periods.
    pub hits: bool,
}

/// How annotated code is to look.
#[derive(Clone, Debug, PartialEq)]
pub struct Style {
    /// The figures.
    pub measure: Measure,
    /// What shares are of.
    pub percent: PercentType,
    /// Source lines stand between the instructions.
    pub source: bool,
    /// Source lines have their numbers.
    pub line_numbers: bool,
    /// Hot instructions name their source line, and a summary by line comes first.
    pub hot_lines: bool,
    /// Binaries and source files have their whole path.
    pub full_paths: bool,
    /// Instructions have their encoding.
    pub raw_bytes: bool,
    /// Operands are simplified to names and offsets.
    pub simplified: bool,
    /// Instructions have the address in the binary, not the offset in the function.
    pub full_addresses: bool,
    /// Which instructions show their offset: 1 for the targets of jumps, 2 for calls too, 3 for all.
    pub offset_level: u8,
    /// Targets show how many jumps lead to them.
    pub jump_counts: bool,
    /// The selected jump has an arrow to its target.
    pub jump_arrows: bool,
    /// Blocks show their least and most cycles.
    pub cycle_ranges: bool,
    /// Text is coloured.
    pub color: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self {
            measure: Measure::Percent,
            percent: PercentType::default(),
            source: true,
            line_numbers: false,
            hot_lines: false,
            full_paths: false,
            raw_bytes: false,
            simplified: true,
            full_addresses: false,
            offset_level: 1,
            jump_counts: false,
            jump_arrows: true,
            cycle_ranges: false,
            color: false,
        }
    }
}

/// A function, its costs, and how they are to look.
#[derive(Clone, Copy)]
pub struct Annotated<'a> {
    /// The code.
    pub listing: &'a Listing,
    /// The costs.
    pub costs: &'a Costs,
    /// The look.
    pub style: &'a Style,
}

/// The two forms of text.
#[derive(Clone, Copy, Debug)]
pub enum Form<'a> {
    /// As objdump prints code, for the event or group of this name.
    Plain(&'a str),
    /// As the browser shows it, below this line about the samples.
    Compact(&'a str),
}

impl Annotated<'_> {
    /// Appends the function as text.
    pub fn write(&self, form: Form<'_>, out: &mut Vec<u8>) {
        if self.style.hot_lines {
            self.write_hot_lines(out);
        }
        match form {
            Form::Plain(event) => self.write_plain(event, out),
            Form::Compact(heading) => Compact::new(*self).write(heading, out),
        }
    }

    /// Appends at most `most` lines: the instructions that reach `percent`, each with those around it.
    pub fn write_hot_spots(&self, percent: f64, most: usize, out: &mut Vec<u8>) {
        const AROUND: usize = 2;
        let is_hot =
            |line: &Line| matches!(line, Line::Instruction(index) if self.shares(*index).any(|share| share >= percent));
        let (lines, layout) = (&self.listing.lines, Compact::new(*self));
        let is_near =
            |&at: &usize| lines[at.saturating_sub(AROUND)..].iter().take(AROUND.min(at) + 1 + AROUND).any(is_hot);
        out.name(self.listing.function.name()).text("  ").name(&self.listing.function.owner.long_name).text("\n");
        (0..lines.len()).filter(is_near).take(most).for_each(|at| layout.push_row(&layout.row(&lines[at]), out));
    }

    /// The share of each event at the instruction with this index.
    pub(crate) fn shares(&self, index: usize) -> impl Iterator<Item = f64> {
        let PercentType { global, hits } = self.style.percent;
        let wholes = if global { &self.costs.overall } else { &self.costs.in_function };
        let amount = move |weight: &Weight| if hits { weight.samples } else { weight.period };
        let pairs = self.costs.at(index).iter().zip(wholes);
        pairs.map(move |(part, whole)| 100.0 * amount(part) as f64 / amount(whole).max(1) as f64)
    }

    /// Appends the figure for `weight`, whose share is `percent`, one letter narrower than its column.
    fn push_figure(&self, weight: Weight, percent: f64, out: &mut Vec<u8>) {
        let width = self.style.measure.width() - 1;
        match self.style.measure {
            Measure::Percent if weight.samples == 0 => _ = out.right("0.00", width),
            Measure::Percent => _ = write!(out, "{percent:width$.2}"),
            Measure::Samples => _ = out.decimal_right(weight.samples, width),
            Measure::Period => _ = out.decimal_right(weight.period, width),
        }
    }

    /// Appends an instruction as objdump does, from its encoding to the name of its target.
    fn push_in_full(&self, instruction: &Instruction, out: &mut Vec<u8>) {
        if self.style.raw_bytes {
            let start = out.len();
            self.listing
                .code
                .bytes_of(instruction)
                .iter()
                .for_each(|&byte| _ = out.hex_zeros(byte.into(), 2).text(" "));
            out.repeated(b' ', (start + "00 ".len() * 8).saturating_sub(out.len()));
        }
        out.name(&instruction.text);
        if let Some(reference) = instruction.reference.as_ref().filter(|reference| reference.is_relative) {
            out.text("        # ").hex(reference.address);
        }
        if let Some(target) = self.listing.target(instruction) {
            out.text(" <").name(target.name).text(">");
        }
    }

    /// Such as `main.c:12`.
    pub(crate) fn position(&self, file: &str, line: u32) -> String {
        format!("{}:{line}", if self.style.full_paths { file } else { file.rsplit('/').next().unwrap_or(file) })
    }
}

impl Measure {
    /// What stands above the figures.
    pub(crate) fn header(self) -> &'static str {
        match self {
            Self::Percent => "Percent",
            Self::Samples => "Samples",
            Self::Period => "Period",
        }
    }

    /// The width of one event's column.
    pub(crate) fn width(self) -> usize {
        if self == Self::Period { 12 } else { 8 }
    }
}

impl std::fmt::Display for PercentType {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (scope, base) = (if self.global { "global" } else { "local" }, if self.hits { "hits" } else { "period" });
        write!(formatter, "{scope} {base}")
    }
}

/// Writes what `format` makes of each of `count` functions, in order, working on several at once.
pub fn write_each(out: &mut dyn Write, count: usize, format: impl Fn(usize, &mut Vec<u8>) + Sync) -> io::Result<()> {
    // Few enough at a time that their text, megabytes each with C++ names, does not add up.
    let step = 4 * rayon::current_num_threads();
    let each = |first: usize| {
        crate::report::write_in_parallel(out, step.min(count - first), |index, text| format(first + index, text))
    };
    (0..count).step_by(step).try_for_each(each)
}

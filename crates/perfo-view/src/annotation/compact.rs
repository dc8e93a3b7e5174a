//! Annotated code with jumps as labels and operands as names: the layout of the browser and of `--stdio2`.

use std::io::Write;

use perfo_analysis::annotation::{Line, SourceLine};
use perfo_binary::disassembly::{Flow, Instruction};

use super::Annotated;
use crate::heat::{Heat, colored};
use crate::text::{Append, printable};

const TAB_WIDTH: usize = 4;

/// The parts of one line, each as wide as its column.
#[derive(Default)]
pub(crate) struct Row {
    /// For each event, its figure and its share.
    pub(crate) figures: Vec<(String, f64)>,
    /// Instructions per cycle and cycles, if blocks were timed.
    pub(crate) timing: String,
    /// The offset of an instruction, or the number of a source line.
    pub(crate) label: String,
    /// Which way an instruction leads.
    pub(crate) mark: Option<char>,
    pub(crate) text: String,
    /// Where it comes from, if that is to be said.
    pub(crate) remark: String,
}

/// The columns for one function.
pub(crate) struct Compact<'a> {
    annotated: Annotated<'a>,
    mnemonic_width: usize,
    label_width: usize,
    count_width: usize,
}

impl<'a> Compact<'a> {
    pub(crate) fn new(annotated: Annotated<'a>) -> Self {
        let Annotated { listing, style, .. } = annotated;
        let instructions = &listing.code.instructions;
        let most_jumps = (0..instructions.len()).map(|index| listing.jumps_to(index)).max().unwrap_or(0);
        let mut compact = Self {
            annotated,
            mnemonic_width: instructions.iter().map(|it| it.mnemonic().len()).max().unwrap_or(0),
            label_width: 0,
            count_width: if style.jump_counts { most_jumps.to_string().len() + 1 } else { 0 },
        };
        compact.label_width = instructions.last().map_or(0, |last| format!("{:x}", compact.label_of(last)).len());
        let number = |line: &Line| if let Line::Source(line) = line { line.number } else { 0 };
        let largest = listing.lines.iter().filter(|_| style.line_numbers && style.source).map(number).max();
        compact.label_width = compact.label_width.max(largest.map_or(0, |largest| largest.to_string().len()));
        compact
    }

    /// What stands above the timings; empty if there are none.
    pub(crate) fn timing_header(&self) -> &'static str {
        match (self.annotated.costs.throughput, self.annotated.style.cycle_ranges) {
            (None, _) => "",
            (Some(_), false) => " IPC Cycle  ",
            (Some(_), true) => " IPC     Cycle(min/max)  ",
        }
    }

    pub(crate) fn row(&self, line: &Line) -> Row {
        let Annotated { listing, costs, style } = self.annotated;
        let blank = (" ".repeat(style.measure.width()), 0.0);
        let mut row = Row {
            figures: vec![blank; costs.overall.len()],
            timing: " ".repeat(self.timing_header().len()),
            ..Row::default()
        };
        let width = self.count_width + self.label_width;
        let index = match line {
            Line::Instruction(index) => *index,
            Line::Source(source) => {
                let number = if style.line_numbers { source.number.to_string() } else { String::new() };
                row.label = format!("{number:>width$} ");
                self.describe_source(source, &mut row);
                return row;
            }
        };

        let instruction = &listing.code.instructions[index];
        if costs.at(index).iter().any(|weight| weight.samples > 0) {
            let figure =
                |(&weight, percent)| (text(|out| self.annotated.push_figure(weight, percent, out)) + " ", percent);
            row.figures = costs.at(index).iter().zip(self.annotated.shares(index)).map(figure).collect();
        }
        if let Some(block) = costs.block_ending_at(index) {
            let mut cycles = block.timing.mean().to_string();
            if style.cycle_ranges {
                cycles = format!("{cycles}({}/{})", block.timing.least, block.timing.most);
            }
            row.timing = format!("{:4.2} {cycles:>1$}  ", block.ipc(), row.timing.len() - 7);
        }
        let jumps = listing.jumps_to(index);
        let is_labelled = jumps > 0
            || !style.simplified
            || style.full_addresses
            || style.offset_level >= if instruction.flow == Flow::Call { 2 } else { 3 };
        row.label = if is_labelled {
            let count = if style.jump_counts && jumps > 0 { format!("{jumps} ") } else { String::new() };
            format!("{count:>0$}{2:1$x}:", self.count_width, self.label_width, self.label_of(instruction))
        } else {
            " ".repeat(width + 1)
        };
        row.mark = Some(match (instruction.flow, listing.jump_within(instruction)) {
            (Flow::Next, _) => ' ',
            (Flow::Return, _) => '←',
            (_, Some(target)) if target > index => '↓',
            (_, Some(_)) => '↑',
            (Flow::Jump | Flow::Call, None) => '→',
        });
        row.text = text(|out| self.push_code(instruction, out));
        row
    }

    fn describe_source(&self, source: &SourceLine, row: &mut Row) {
        let position = || printable(&self.annotated.position(&source.file, source.number)).into_owned();
        row.text = match &source.text {
            Some(text) => printable(&text.trim_end().replace('\t', &" ".repeat(TAB_WIDTH))).into_owned(),
            None => position(),
        };
        if let Some(function) = source.inlined.as_ref().filter(|_| !source.is_context) {
            let place = if source.text.is_some() { position() + ", " } else { String::new() };
            row.remark = format!("{place}inlined {}", printable(&**function));
        }
    }

    fn label_of(&self, instruction: &Instruction) -> u64 {
        let Annotated { listing, style, .. } = self.annotated;
        match (style.full_addresses, style.simplified) {
            (true, _) if listing.function.owner.is_kernel => listing.offset_of(instruction),
            (false, true) => instruction.address - listing.code.address,
            _ => instruction.address,
        }
    }

    fn push_code(&self, instruction: &Instruction, out: &mut Vec<u8>) {
        let Annotated { listing, style, .. } = self.annotated;
        let operands = instruction.operands_start();
        if style.raw_bytes || !style.simplified || operands == instruction.text.len() {
            return self.annotated.push_in_full(instruction, out);
        }
        out.name(instruction.mnemonic()).repeated(b' ', self.mnemonic_width - instruction.mnemonic().len() + 1);
        let Some((reference, target)) = instruction.reference.as_ref().zip(listing.target(instruction)) else {
            out.name(&instruction.text[operands..]);
            if let Some(reference) = instruction.reference.as_ref().filter(|reference| reference.is_relative) {
                out.text("        # ").hex(reference.address);
            }
            return;
        };
        out.name(instruction.text.get(operands..reference.span.start).unwrap_or_default());
        match listing.jump_within(instruction) {
            Some(index) => _ = out.hex(self.label_of(&listing.code.instructions[index])),
            None => _ = out.name(target.name),
        }
        out.name(&instruction.text[reference.span.end..]);
    }

    pub(super) fn write(&self, heading: &str, out: &mut Vec<u8>) {
        let Annotated { listing, style, .. } = self.annotated;
        _ = writeln!(out, "{}, [percent: {}]", printable(heading), style.percent);
        out.name(listing.function.name()).text("() ").name(&listing.function.owner.long_name).text("\n");
        let lines = listing.lines.iter().filter(|line| style.source || matches!(line, Line::Instruction(_)));
        for (number, line) in lines.enumerate() {
            let mut row = self.row(line);
            // The headings take no line of their own, and give way to figures.
            if number == 0 && row.figures.iter().all(|(figure, _)| figure.trim().is_empty()) {
                row.figures.iter_mut().take(1).for_each(|(figure, _)| {
                    *figure = format!("{:1$}", style.measure.header(), figure.len());
                });
            }
            if number == 0 && row.timing.trim().is_empty() {
                row.timing = self.timing_header().to_owned();
            }
            self.push_row(&row, out);
        }
    }

    pub(super) fn push_row(&self, row: &Row, out: &mut Vec<u8>) {
        for (figure, percent) in &row.figures {
            colored(Heat::of(*percent).color().filter(|_| self.annotated.style.color), out, |out| _ = out.text(figure));
        }
        out.text(" ").text(&row.timing).text(&row.label).text(" ");
        if let Some(mark) = row.mark {
            out.text(mark.encode_utf8(&mut [0; 4])).text(" ");
        }
        out.text(&row.text).text(if row.remark.is_empty() { "" } else { "    // " }).text(&row.remark).text("\n");
    }
}

/// What `append` writes, which is valid UTF-8 because names are made printable.
fn text(append: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut bytes = Vec::new();
    append(&mut bytes);
    String::from_utf8(bytes).unwrap_or_default()
}

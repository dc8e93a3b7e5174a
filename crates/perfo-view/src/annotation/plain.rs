//! Annotated code in objdump's layout, and the summary by source line.

use std::collections::BTreeMap;
use std::io::Write;

use perfo_analysis::annotation::{Line, SourceLine};

use super::Annotated;
use crate::heat::{self, Heat};
use crate::text::{Append, printable};

const ADDRESS_COLOR: &str = "\x1b[35m";
const CODE_COLOR: &str = "\x1b[34m";

impl Annotated<'_> {
    pub(super) fn write_plain(&self, event: &str, out: &mut Vec<u8>) {
        let Self { listing, costs, style } = *self;
        let (owner, code) = (&listing.function.owner, &listing.code);
        let width = style.measure.width() * costs.overall.len();
        let samples = costs.in_function.first().map_or(0, |weight| weight.samples);
        let start = out.len();
        out.text(" ").left(style.measure.header(), width).text("|\tSource code & Disassembly of ");
        out.name(if style.full_paths { &owner.long_name } else { &owner.short_name }).text(" for ").name(event);
        _ = writeln!(out, " ({samples} samples, percent: {})", style.percent);
        out.repeated(b'-', out.len() - start + 3).text("\n");

        // perf numbers these by the lines of objdump's output, and scripts look for them.
        let section = owner.binary.section_at(code.address).filter(|_| !code.from_memory).unwrap_or(".text");
        let function = format!(" 5    {:016x} <{}>:", code.address, listing.function.name());
        for line in ["", "", "", &format!(" 3    Disassembly of section {section}:"), "", &function] {
            out.repeated(b' ', width).text(" :").name(line).text("\n");
        }

        let mut hot_line = None;
        for line in &listing.lines {
            match line {
                Line::Source(SourceLine { number, text: Some(text), .. }) if style.source => {
                    out.repeated(b' ', width).text(" :");
                    if !text.trim().is_empty() {
                        out.text(" ").decimal_left(*number, 4).text(" ").name(text.trim().replace('\t', " "));
                    }
                    out.text("\n");
                }
                Line::Source(_) => {}
                Line::Instruction(index) => {
                    self.push_instruction(*index, out);
                    let hottest = self.shares(*index).fold(0.0, f64::max);
                    if let Some((file, line)) = listing.position(*index).filter(|_| self.names_line(hottest))
                        && hot_line.replace((file, line)) != Some((file, line))
                    {
                        self.colored(Heat::of(hottest).color(), out, |out| {
                            out.text(" // ").name(self.position(file, line));
                        });
                    }
                    out.text("\n");
                }
            }
        }
    }

    fn names_line(&self, percent: f64) -> bool {
        self.style.hot_lines && Heat::of(percent) != Heat::Cold
    }

    fn push_instruction(&self, index: usize, out: &mut Vec<u8>) {
        let instruction = &self.listing.code.instructions[index];
        for (&weight, percent) in self.costs.at(index).iter().zip(self.shares(index)) {
            self.colored(Heat::of(percent).color(), out, |out| self.push_figure(weight, percent, out.text(" ")));
        }
        self.colored(Some(ADDRESS_COLOR), out.text(" : "), |out| _ = out.text("  ").hex(instruction.address).text(":"));
        self.colored(Some(CODE_COLOR), out, |out| self.push_in_full(instruction, out.text("   ")));
    }

    fn colored(&self, color: Option<&str>, out: &mut Vec<u8>, text: impl FnOnce(&mut Vec<u8>)) {
        heat::colored(color.filter(|_| self.style.color), out, text);
    }

    pub(super) fn write_hot_lines(&self, out: &mut Vec<u8>) {
        let mut lines: BTreeMap<_, Vec<f64>> = BTreeMap::new();
        for index in (0..self.listing.code.instructions.len()).filter(|&index| self.shares(index).any(|it| it > 0.0)) {
            let Some(position) = self.listing.position(index) else { continue };
            let sums = lines.entry(position).or_insert_with(|| vec![0.0; self.costs.overall.len()]);
            sums.iter_mut().zip(self.shares(index)).for_each(|(sum, share)| *sum += share);
        }
        let mut lines: Vec<_> =
            lines.into_iter().filter(|(_, sums)| sums.iter().any(|&it| self.names_line(it))).collect();
        lines.sort_by(|(_, left), (_, right)| right.partial_cmp(left).unwrap_or(std::cmp::Ordering::Equal));

        let path = printable(&self.listing.function.owner.long_name);
        _ = writeln!(out, "\nSorted summary for file {path}\n{}\n", "-".repeat(46));
        if lines.is_empty() {
            out.text(match self.listing.function.owner.binary.has_source_lines() {
                true => " No source line has more than 0.5%\n",
                false => " It has no debug information; build it with -g, or install its debug package\n",
            });
        }
        for ((file, line), sums) in lines {
            for percent in sums {
                self.colored(Heat::of(percent).color(), out, |out| _ = write!(out, " {percent:7.2}"));
            }
            out.text(" ").name(self.position(file, line)).text("\n");
        }
    }
}

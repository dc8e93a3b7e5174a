//! Machine code: the instruction that was sampled, and those that ran between recorded branches.

use std::io::Write;

use perfo_data::Branch;
use perfo_timeline::SampleView;

use super::Worker;
use super::fields::Fields as F;
use super::frames::Look;
use crate::text::Append;

impl Worker<'_> {
    pub(super) fn instructions(&mut self, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) {
        let found = self.code.at(view.leaf().place, view.timeline);
        if fields.contains(F::INSNLEN) {
            out.text(" ilen: ").decimal(found.map_or(0, |(instruction, _)| instruction.size));
        }
        if let Some((instruction, bytes)) = found {
            if fields.contains(F::INSN) {
                encoding(bytes, out.text(" "));
            }
            if fields.contains(F::DISASM) {
                out.text("\t\t").name(&instruction.text);
            }
        }
        if fields.intersects(F::BLOCKS) && !view.sample.branches.is_empty() {
            self.path_to_sample(view, fields, out);
        }
    }

    /// Appends the oldest branch, each block that ran since, and the sampled instruction.
    fn path_to_sample(&mut self, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) {
        let most =
            self.script.settings.max_blocks.filter(|&most| most > 0).map_or(usize::MAX, |most| most.saturating_add(1));
        let (mut start, mut cycles) = (None, 0);
        out.push(b'\n');
        for branch in view.sample.branches.iter().take(most).rev().filter(|branch| branch.from != 0) {
            let count = self.block(start.unwrap_or(branch.from), branch.from, view, fields, out);
            cycles += u64::from(branch.cycles);
            if let Some(counters) = self.script.branch_counters.filter(|_| fields.contains(F::BRCNTR)) {
                counters.write(branch.counters, out);
            }
            outcome(&branch, cycles, count.filter(|_| start.is_some()), out);
            start = Some(branch.to);
        }
        self.block(start.unwrap_or(view.sample.ip), view.sample.ip, view, fields, out);
        out.push(b'\n');
    }

    /// Appends the instructions from `start` to `end` inclusive, leaving the last line open. Returns their number.
    fn block(&mut self, start: u64, end: u64, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) -> Option<usize> {
        let frame = view.locate_anywhere(start);
        if fields.contains(F::SYM) {
            let name = self.frames.single(&frame, Look::single(F::SYM | F::SYMOFF), view.timeline);
            out.text("\t").text(name.trim_ascii_start()).text(":\n");
        }
        let Some(code) = self.code.between(frame.place, view.locate_anywhere(end).place, view.timeline) else {
            _ = write!(out, "\t{start:016x}\t... to {end:016x}: the code is not available");
            return None;
        };
        for (index, instruction) in code.instructions.iter().enumerate() {
            let address = start.wrapping_add(instruction.address.wrapping_sub(code.address));
            out.text(if index == 0 { "\t" } else { "\n\t" }).hex_zeros(address, 16).text("\t");
            if fields.contains(F::BRSTACKDISASM) {
                out.name(&instruction.text);
            } else {
                encoding(code.bytes_of(instruction), out);
            }
            if fields.contains(F::BRSTACKINSNLEN) {
                out.text("\tilen: ").decimal(instruction.size);
            }
        }
        Some(code.instructions.len())
    }
}

fn encoding(bytes: &[u8], out: &mut Vec<u8>) {
    out.text("insn:");
    bytes.iter().for_each(|&byte| _ = out.text(" ").hex_zeros(byte.into(), 2));
}

fn outcome(branch: &Branch, total_cycles: u64, instructions: Option<usize>, out: &mut Vec<u8>) {
    let flags = [
        (branch.predicted, " PRED"),
        (branch.mispredicted, " MISPRED"),
        (branch.in_transaction, " INTX"),
        (branch.abort, " ABORT"),
    ];
    out.text("\t#").extend(flags.into_iter().filter(|(set, _)| *set).flat_map(|(_, word)| word.bytes()));
    if branch.cycles > 0 {
        _ = write!(out, " {} cycles [{total_cycles}]", branch.cycles);
        if let Some(count) = instructions {
            _ = write!(out, " {:.2} IPC", count as f64 / f64::from(branch.cycles));
        }
    }
    out.push(b'\n');
}

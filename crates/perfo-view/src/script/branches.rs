//! Branch stacks as text.

use perfo_data::Branch;
use perfo_timeline::SampleView;

use super::Worker;
use super::fields::Fields as F;
use super::frames::Look;
use crate::text::Append;

impl Worker<'_> {
    /// Appends the branches in the first of the three forms that `fields` has.
    pub(super) fn branch_stack(&mut self, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) {
        let by_name = !fields.contains(F::BRSTACK) && fields.contains(F::BRSTACKSYM);
        let binary = fields & (F::DSO | F::DSOFF);
        let look = Look::single(if by_name { binary | F::SYM | F::SYMOFF } else { binary });
        for branch in view.sample.branches.iter() {
            for (before, address) in [(if by_name { "" } else { " " }, branch.from), ("/", branch.to)] {
                out.text(before);
                if fields.contains(F::BRSTACK) {
                    out.text("0x").hex(address);
                } else if !by_name {
                    out.text("0x").hex(offset_in_binary(view, address));
                }
                if !look.fields().is_empty() {
                    let text = self.frames.single(&view.locate_anywhere(address), look, view.timeline);
                    out.text(if by_name { text.trim_ascii_start() } else { text });
                }
            }
            flags(&branch, out);
        }
    }
}

fn offset_in_binary(view: &SampleView<'_>, address: u64) -> u64 {
    let frame = view.locate_anywhere(address);
    let kernel = view.maps(frame.mode).find(address).filter(|map| view.timeline.module(map.module).is_kernel());
    kernel.map_or(frame.place.offset, |map| address - map.start)
}

#[inline]
fn flags(branch: &Branch, out: &mut Vec<u8>) {
    out.text(match (branch.predicted, branch.mispredicted, branch.not_taken) {
        (true, ..) => "/P",
        (_, true, _) => "/M",
        (.., true) => "/",
        _ => "/-",
    });
    out.text(if branch.not_taken { "N" } else { "" });
    out.text(if branch.in_transaction { "/X" } else { "/-" }).text(if branch.abort { "/A/" } else { "/-/" });
    out.decimal(branch.cycles).text("/").text(if branch.kind == 0 { "" } else { branch.kind_name() });
    out.text("/").text(branch.speculation_name().unwrap_or("-")).text(" ");
}

//! One ring, with the records that have been taken from it ahead of its lane.

use std::io;
use std::sync::Arc;

use perfo_data::write::trim_stack;
use perfo_data::{Endian, Layout, RawRecord, RecordKind, Sample};
use perfo_kernel::ring::Ring;

pub(super) struct Tap {
    ring: Ring,
    /// Present if samples copy the stack, most of whose room is usually empty.
    stacks: Option<Arc<Layout>>,
    /// What a sentry has seen.
    pub(super) seen: Vec<u8>,
}

impl Tap {
    pub(super) fn new(ring: Ring, stacks: Option<Arc<Layout>>) -> Self {
        Self { ring, stacks, seen: Vec::new() }
    }

    /// Appends all that it has.
    pub(super) fn drain(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        out.append(&mut self.seen);
        self.drain_ring(out)
    }

    pub(super) fn drain_ring(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.ring.drain(|bytes| {
            let trimmed = self.stacks.as_deref().and_then(|layout| {
                let record = RawRecord::frame(bytes, Endian::NATIVE).ok().filter(|it| it.kind == RecordKind::SAMPLE)?;
                let (_, attr) = layout.event_of(&record).filter(|(_, attr)| attr.sample_stack_user > 0)?;
                Sample::parse(&record, attr).ok().map(|sample| trim_stack(out, &record, &sample, usize::MAX))
            });
            if trimmed.is_none() {
                out.extend_from_slice(bytes);
            }
        })
    }
}

//! A stretch of a recording's time, put in order by one thread.

use std::ops::Range;

use perfo_data::{RawRecord, RecordKind};

use super::options::Error;
use super::piece::{Member, Piece};
use super::worker::Batch;
use crate::{Item, Moment, Timeline};

/// The records of one stretch of time, in order.
pub struct Slice<'s> {
    batch: &'s Batch<'s>,
    entries: Vec<Entry<'s>>,
    /// By the positions of entries, for a recording whose samples read groups.
    members: Vec<(u64, Member)>,
}

struct Entry<'s> {
    moment: Moment,
    record: &'s [u8],
}

impl<'s> Slice<'s> {
    /// Tasks and maps, complete at least to the end of the slice.
    pub fn timeline(&self) -> &'s Timeline {
        self.batch.timeline
    }

    /// The moment up to which the timeline is complete. What it says of later ones may still change.
    pub fn horizon(&self) -> Moment {
        self.batch.horizon
    }

    /// Visits each record in turn. It may be called again.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(Item<'_>)) {
        let mut resolver = self.batch.resolver();
        for &Entry { moment, record } in &self.entries {
            let Ok(record) = RawRecord::frame(record, self.batch.format.endian) else { continue };
            if record.kind != RecordKind::SAMPLE {
                visit(Item::Other(&resolver.other(record, moment)));
                continue;
            }
            let later = &self.members[self.members.partition_point(|&(position, _)| position < moment.position)..];
            let mut members = later.iter().take_while(|(position, _)| *position == moment.position).map(|it| it.1);
            let mut member = members.next();
            loop {
                resolver.with_sample(&record, moment, member, |sample| visit(Item::Sample(sample)));
                member = members.next();
                if member.is_none() {
                    break;
                }
            }
        }
    }

    /// Of the records in `span` that `pieces` have. These come by position, and each may need one of `buffers`.
    pub(super) fn load(
        batch: &'s Batch<'s>,
        pieces: &[&'s Piece],
        span: &Range<Moment>,
        buffers: &'s mut Vec<Vec<u8>>,
        expected: usize,
    ) -> Result<Self, Error> {
        let mut entries = Vec::with_capacity(expected);
        let mut members: Vec<(u64, Member)> = Vec::new();
        buffers.resize_with(pieces.len(), Vec::new);
        for (piece, buffer) in pieces.iter().zip(buffers) {
            piece.walk(buffer, batch.format, span, |record, moment, member| {
                if member.is_none() || members.last().is_none_or(|(position, _)| *position != moment.position) {
                    entries.push(Entry { moment, record: record.as_bytes() });
                }
                members.extend(member.map(|member| (moment.position, member)));
            })?;
        }
        // A stable sort needs only the time, and it merges the sorted runs that rings leave.
        entries.sort_by_key(|entry| entry.moment.time);
        Ok(Self { batch, entries, members })
    }
}

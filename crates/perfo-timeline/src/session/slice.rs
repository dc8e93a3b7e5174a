//! A stretch of a recording's time, put in order by one thread.

use std::ops::Range;

use perfo_data::{RawRecord, RecordKind};

use super::options::Error;
use super::piece::Piece;
use super::worker::{Batch, Sorted, Worker, load};
use crate::{Item, Moment, Timeline};

/// The records of one stretch of time, in order.
pub struct Slice<'s> {
    pub(super) batch: &'s Batch<'s>,
    pub(super) worker: &'s mut Worker,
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
        let Worker { buffer, entries, members } = &*self.worker;
        let mut resolver = self.batch.resolver();
        for entry in entries.iter() {
            let Ok(record) = RawRecord::frame(&buffer[entry.offset as usize..], self.batch.format.endian) else {
                continue;
            };
            if record.kind == RecordKind::SAMPLE {
                let member = members.get(entry.member as usize).copied();
                resolver.with_sample(&record, entry.moment, member, |sample| visit(Item::Sample(sample)));
            } else {
                visit(Item::Other(&resolver.other(record, entry.moment)));
            }
        }
    }

    pub(super) fn load(&mut self, pieces: &[&Piece], span: &Range<Moment>) -> Result<(), Error> {
        let Worker { buffer, entries, members } = &mut *self.worker;
        entries.clear();
        members.clear();
        let mut start = 0;
        for piece in pieces {
            let count = entries.len();
            if u32::try_from(start + piece.bytes.len()).is_err() {
                return Err(perfo_data::Error::Damaged("over 4 GB of its records are out of order at once").into());
            }
            piece.walk(load(piece, buffer, start)?, self.batch.format, span, |_, entry| {
                let member = entry.member.map_or(u32::MAX, |member| {
                    members.push(member);
                    members.len() as u32 - 1
                });
                entries.push(Sorted { moment: entry.moment, offset: (start + entry.offset) as u32, member });
            });
            start += if entries.len() > count { piece.bytes.len() } else { 0 };
        }
        // Pieces come by position, so a stable sort needs only the time; and it merges the sorted runs that rings leave.
        entries.sort_by_key(|entry| entry.moment.time);
        Ok(())
    }
}

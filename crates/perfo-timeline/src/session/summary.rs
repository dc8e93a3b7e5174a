//! What a session has seen.

use std::ops::RangeInclusive;

use perfo_data::Damage;

/// What a session has seen so far, apart from the records themselves.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The number of sample records.
    pub samples: u64,
    /// The times of the earliest and the latest sample.
    pub sample_times: Option<RangeInclusive<u64>>,
    /// Records of any kind that the kernel dropped because a ring was full.
    pub lost_records: u64,
    /// Samples that were reported lost. Newer recorders count the samples among `lost_records` again here.
    pub lost_samples: u64,
    /// Records that were skipped because they are too short or belong to no event.
    pub malformed: u64,
    /// There is a hardware trace, which is not decoded.
    pub has_hardware_trace: bool,
    /// Faults that cost part of the file.
    pub damage: Vec<Damage>,
    /// What was wrong with the perf maps and jitdumps that have been read.
    pub jit_faults: Vec<perfo_binary::Problem>,
}

impl Summary {
    #[inline]
    pub(super) fn note_samples(&mut self, count: u64, times: RangeInclusive<u64>) {
        self.samples += count;
        let (first, last) = self.sample_times.take().unwrap_or(times.clone()).into_inner();
        self.sample_times = Some(first.min(*times.start())..=last.max(*times.end()));
    }
}

//! The memory of a recorded process, as runtimes read it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use perfo_kernel::memory::read_ranges;
use perfo_kernel::process::Task;
use perfo_runtime::Source;

pub(super) struct ProcessMemory {
    pub(super) pid: u32,
    /// The ends of the stretches of anonymous code, by their starts.
    generated: RwLock<BTreeMap<u64, u64>>,
    remapped: RwLock<Vec<Range<u64>>>,
    /// The latest read was not permitted.
    pub(super) is_refused: AtomicBool,
}

impl ProcessMemory {
    pub(super) fn new(pid: u32) -> Self {
        Self { pid, generated: RwLock::default(), remapped: RwLock::default(), is_refused: AtomicBool::new(false) }
    }

    pub(super) fn forked(&self, pid: u32) -> Self {
        Self {
            generated: self.generated.read().unwrap_or_else(PoisonError::into_inner).clone().into(),
            ..Self::new(pid)
        }
    }

    pub(super) fn remapped(&self, addresses: Range<u64>) {
        let mut remapped = self.remapped.write().unwrap_or_else(PoisonError::into_inner);
        remapped.retain(|old| old.end <= addresses.start || addresses.end <= old.start);
        remapped.push(addresses);
    }

    /// Code has been mapped at `addresses`: anonymous memory, or a file.
    pub(super) fn mapped(&self, addresses: Range<u64>, is_anonymous: bool) {
        let mut generated = self.generated.write().unwrap_or_else(PoisonError::into_inner);
        let mut whole = addresses.clone();
        while let Some((&start, &end)) =
            generated.range(..=whole.end).next_back().filter(|(_, end)| **end >= whole.start)
        {
            generated.remove(&start);
            whole = whole.start.min(start)..whole.end.max(end);
        }
        let parts = if is_anonymous { [whole, 0..0] } else { [whole.start..addresses.start, addresses.end..whole.end] };
        generated.extend(parts.into_iter().filter(|part| !part.is_empty()).map(|part| (part.start, part.end)));
    }
}

impl Source for ProcessMemory {
    fn read(&self, tid: u32, ranges: &[Range<u64>], out: &mut [u8]) -> usize {
        // The thread may have ended since its sample, and the first thread may end before the others.
        let read = read_ranges(tid, ranges, out).or_else(|error| match error.raw_os_error() {
            Some(code) if code == rustix::io::Errno::SRCH.raw_os_error() => read_ranges(self.pid, ranges, out),
            _ => Err(error),
        });
        match &read {
            Ok(_) => self.is_refused.store(false, Ordering::Relaxed),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.is_refused.store(true, Ordering::Relaxed)
            }
            Err(_) => {}
        }
        read.unwrap_or(0)
    }

    fn generated_around(&self, address: u64) -> Option<Range<u64>> {
        let generated = self.generated.read().unwrap_or_else(PoisonError::into_inner);
        generated.range(..=address).next_back().map(|(&start, &end)| start..end).filter(|it| it.contains(&address))
    }

    fn is_remapped(&self, address: u64) -> bool {
        self.remapped.read().unwrap_or_else(PoisonError::into_inner).iter().any(|it| it.contains(&address))
    }

    fn own_tid(&self, tid: u32) -> Option<u32> {
        Task { pid: self.pid, tid }.own_id()
    }
}

//! Several recordings that were made one after another, read as one.

use foldhash::{HashMap, HashSet};

use super::Reader;
use crate::features::{ClockReference, SampleTimes};
use crate::{Attr, AttrFlags, Event, Features, SampleType};

/// The files of a rotation overlap a little, since rings are not in step.
const MOST_OVERLAP: u64 = 100_000_000;
/// Clocks that agree within this give the same times of day.
const MOST_DRIFT: u64 = 1_000_000_000;

/// Why two recordings cannot be read as one. Each is given by its index.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Mismatch {
    /// The earlier and the later.
    pub parts: [usize; 2],
    cause: &'static str,
}

impl Reader {
    /// Reads `parts` in the order of their times. None if there are none.
    pub fn in_series(parts: Vec<Self>) -> Result<Option<Self>, Mismatch> {
        let mut parts: Vec<_> = parts.into_iter().enumerate().collect();
        // One that was not finished states no times, and is the last of its rotation.
        parts.sort_by_key(|(_, part)| (part.sample_times().map_or(u64::MAX, |times| times.first), part.modified));
        let mut parts = parts.into_iter();
        let Some((mut before, mut whole)) = parts.next() else { return Ok(None) };
        for (index, part) in parts {
            if let Some(cause) = whole.objection_to(&part) {
                return Err(Mismatch { parts: [before, index], cause });
            }
            whole.append(part);
            before = index;
        }
        Ok(Some(whole))
    }

    fn sample_times(&self) -> Option<&SampleTimes> {
        self.header().features.sample_times.as_ref().filter(|times| times.last > 0)
    }

    fn objection_to(&self, next: &Self) -> Option<&'static str> {
        let (ours, theirs) = (self.header(), next.header());
        let machine = |features: &Features| (features.hostname.clone(), features.arch.clone());
        let times = self.sample_times().zip(next.sample_times());
        if self.size.is_none() || next.size.is_none() {
            Some("a pipe can only be read alone")
        } else if ours.endian != theirs.endian || machine(&ours.features) != machine(&theirs.features) {
            Some("they come from different machines")
        } else if !ours.events.iter().map(shape).eq(theirs.events.iter().map(shape)) {
            Some("they were recorded with different events or options")
        } else {
            let overlaps = times
                .is_some_and(|(ours, theirs)| theirs.first.saturating_add(MOST_OVERLAP) < ours.last || ours == theirs);
            overlaps.then_some("they overlap in time, so the same work could count twice")
        }
    }

    fn append(&mut self, mut next: Self) {
        let times = match (self.sample_times(), next.sample_times()) {
            (Some(ours), Some(theirs)) => Some(SampleTimes { first: ours.first, last: ours.last.max(theirs.last) }),
            // A part without samples changes nothing.
            (ours, None) if next.header().features.sample_times.is_some() => ours.cloned(),
            _ => None,
        };
        let (ours, theirs) = (&mut self.description.header, &mut next.description.header);
        for (event, other) in ours.events.iter_mut().zip(&theirs.events) {
            let known: HashSet<_> = event.ids.iter().copied().collect();
            event.ids.extend(other.ids.iter().filter(|id| !known.contains(id)));
        }
        merge(&mut ours.features, std::mem::take(&mut theirs.features));
        ours.features.sample_times = times;
        self.description.forget_ids();
        self.size = self.size.zip(next.size).map(|(ours, theirs)| ours + theirs);
        self.modified = self.modified.max(next.modified);
        self.has_rounds &= next.has_rounds;
        self.damage.append(&mut next.damage);
        _ = next.verdict.whole().map_err(|damage| self.verdict.0.set(damage));
        self.later.push_back((next.ahead, next.sources));
    }
}

/// All that decides how the records of an event are read, and what one of its samples stands for.
fn shape(Event { attr, name, .. }: &Event) -> impl PartialEq {
    let flags = attr.flags & (AttrFlags::SAMPLE_ID_ALL | AttrFlags::USE_CLOCKID | AttrFlags::EXCLUDE_CALLCHAIN_USER);
    let period = if attr.sample_type.contains(SampleType::PERIOD) { 0 } else { attr.sample_period };
    (name, Attr { flags, sample_period: period, wakeup: 0, sample_stack_user: 0, ..attr.clone() })
}

fn merge(ours: &mut Features, theirs: Features) {
    // The table goes by path, so it cannot speak of a path that held several builds.
    let builds: HashMap<_, _> = ours.build_ids.iter().map(|entry| (entry.path.clone(), entry.build_id)).collect();
    let (known, new): (Vec<_>, Vec<_>) = theirs.build_ids.into_iter().partition(|it| builds.contains_key(&it.path));
    let changed: HashSet<_> = known.iter().filter(|it| builds[&it.path] != it.build_id).map(|it| &it.path).collect();
    ours.build_ids.iter_mut().filter(|entry| changed.contains(&entry.path)).for_each(|entry| entry.build_id = None);
    ours.build_ids.extend(new);
    // A later copy of a file that has grown holds the earlier one.
    ours.jit_files.retain(|old| !theirs.jit_files.iter().any(|new| (new.pid, &new.path) == (old.pid, &old.path)));
    ours.jit_files.extend(theirs.jit_files);
    let start = |reference: &ClockReference| reference.wall_clock.wrapping_sub(reference.clock);
    let other = theirs.clock_reference.as_ref().map(start);
    ours.clock_reference.take_if(|reference| other.is_none_or(|other| other.abs_diff(start(reference)) > MOST_DRIFT));
}

//! Which binaries the recorder may have open.
//!
//! An open file cannot be lost to deletion, but it also keeps its space and its file system from being unmounted. While
//! a process has it mapped, that costs nothing more. So a binary is held only for as long as some process is a
//! *witness* to that, and for the few rounds after in which its last samples are processed.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use perfo_data::BuildId;

use super::mapped::Witness;

/// The earliest witnesses stay, and the last place is the latest one's.
const MOST_WITNESSES: usize = 8;
/// A sample is unwound a round after it comes, and may come a round after the end of its process.
const ROUNDS_OF_GRACE: u8 = 3;
/// Nothing reports an unmapping, so witnesses are also checked in turn: this many binaries, this often.
const PATROL: (usize, Duration) = (64, Duration::from_millis(100));
/// Daemons fork twice.
const MOST_GENERATIONS: usize = 4;
/// Only recent forks matter, and forgetting one costs no more than opening a file again.
const MOST_HEIRS: usize = 1 << 16;

#[derive(Default)]
struct Hold {
    /// None once there is a copy.
    file: Option<Arc<File>>,
    witnesses: Vec<Witness>,
    rounds_without_witness: u8,
}

/// The binaries that are mapped, by their key in the build-id cache.
pub(super) struct Holds {
    holds: HashMap<BuildId, Hold>,
    /// The processes that have ended or become another program in this round.
    suspects: HashSet<u32>,
    /// The latest child of each process, which has inherited its mappings.
    heirs: HashMap<u32, u32>,
    patrols: usize,
    last_patrol: Instant,
}

impl Holds {
    pub(super) fn new() -> Self {
        let (holds, suspects, heirs) = Default::default();
        Self { holds, suspects, heirs, patrols: 0, last_patrol: Instant::now() }
    }

    pub(super) fn contains(&self, key: &BuildId) -> bool {
        self.holds.contains_key(key)
    }

    /// Takes note of a mapping of a binary. If there was no other, `open` may give its file to hold.
    pub(super) fn add(&mut self, key: BuildId, witness: Witness, open: impl FnOnce() -> Option<File>) {
        let hold = self.holds.entry(key).or_insert_with(|| Hold { file: open().map(Arc::new), ..Hold::default() });
        hold.witnesses.truncate(MOST_WITNESSES - 1);
        hold.witnesses.push(witness);
        hold.rounds_without_witness = 0;
    }

    pub(super) fn file(&self, key: &BuildId) -> Option<Arc<File>> {
        self.holds.get(key)?.file.clone()
    }

    /// Closes the file of a binary that has been copied.
    pub(super) fn close(&mut self, key: &BuildId) {
        self.holds.get_mut(key).into_iter().for_each(|hold| hold.file = None);
    }

    pub(super) fn forked(&mut self, parent: u32, child: u32) {
        self.heirs.insert(parent, child);
    }

    pub(super) fn suspect(&mut self, pid: u32) {
        self.suspects.insert(pid);
    }

    /// Whether a binary only waits for rounds to pass.
    pub(super) fn is_letting_go(&self) -> bool {
        self.holds.values().any(|hold| hold.witnesses.is_empty() && hold.file.is_some())
    }

    /// Ends a round. Gives the binaries that are no longer held, and whether it was time for a patrol.
    pub(super) fn release(&mut self) -> (Vec<BuildId>, bool) {
        let is_patrol = self.last_patrol.elapsed() >= PATROL.1;
        if is_patrol {
            self.patrols += 1;
            self.last_patrol = Instant::now();
        }
        let beats = self.holds.len().div_ceil(PATROL.0);
        for (index, hold) in self.holds.values_mut().enumerate() {
            let is_suspect = hold.witnesses.iter().any(|witness| self.suspects.contains(&witness.pid));
            if is_suspect || (is_patrol && (index + self.patrols).is_multiple_of(beats)) {
                let first = hold.witnesses.iter_mut().position(|witness| confirm(witness, &self.heirs));
                hold.witnesses.drain(..first.unwrap_or(hold.witnesses.len()));
            }
            hold.rounds_without_witness += u8::from(hold.witnesses.is_empty());
        }
        self.suspects.clear();
        if self.heirs.len() > MOST_HEIRS {
            self.heirs.clear();
        }
        let released = self.holds.extract_if(|_, hold| hold.rounds_without_witness > ROUNDS_OF_GRACE);
        (released.map(|(key, _)| key).collect(), is_patrol)
    }
}

/// Whether `witness` or a descendant, who then takes its place, still has the mapping.
fn confirm(witness: &mut Witness, heirs: &HashMap<u32, u32>) -> bool {
    let line = std::iter::successors(Some(witness.pid), |pid| heirs.get(pid).copied());
    line.take(MOST_GENERATIONS).any(|pid| {
        witness.pid = pid;
        witness.is_still_mapped()
    })
}

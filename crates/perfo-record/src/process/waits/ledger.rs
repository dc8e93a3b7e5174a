//! Gives the time between a thread's leaving a processor and its return to the stack that it left with.

use std::sync::Arc;

use foldhash::HashMap;
use perfo_data::SampleId;

/// User addresses, innermost first. Empty if they are not known.
pub(super) type Stack = Arc<[u64]>;

/// What happened to a thread.
#[derive(Debug)]
pub(super) enum Happening {
    /// It was sampled on its way off the processor.
    Leaves(Stack),
    /// It was sampled while it ran.
    Runs(Stack),
    Left {
        preempted: bool,
    },
    /// It was found blocked by a look that began at this time.
    Seen(Stack, u64),
    Returned,
    Ended,
}

/// Time that a thread spent off the processors.
#[derive(Debug, PartialEq)]
pub(super) struct Wait {
    /// The thread, and when the time was up.
    pub(super) id: SampleId,
    pub(super) nanoseconds: u64,
    pub(super) stack: Stack,
    pub(super) preempted: bool,
}

struct Absence {
    since: u64,
    /// Its time up to here has been given out.
    paid: u64,
    stack: Option<Stack>,
    preempted: bool,
}

#[derive(Default)]
struct Thread {
    id: SampleId,
    absence: Option<Absence>,
    leaving: Option<Stack>,
    running: Option<Stack>,
    /// The time of waits that ended before anyone looked, and the latest stack that a short one was seen with.
    unseen: u64,
    short: Option<Stack>,
}

#[derive(Default)]
pub(super) struct Ledger {
    threads: HashMap<i32, Thread>,
    /// A wait shorter than this may escape every look. 0 where each is sampled as it begins.
    pub(super) blind_spot: u64,
    pub(super) settled: Vec<Wait>,
}

impl Ledger {
    /// Takes in what happened to the thread `id`, in time order.
    pub(super) fn apply(&mut self, id: SampleId, happening: Happening) {
        let thread = self.threads.entry(id.tid).or_default();
        thread.id = id;
        match happening {
            Happening::Leaves(stack) => thread.leaving = Some(stack),
            Happening::Runs(stack) => thread.running = Some(stack),
            Happening::Left { preempted } => {
                let stack = thread.leaving.take().or_else(|| thread.running.clone().filter(|_| preempted));
                thread.absence = Some(Absence { since: id.time, paid: id.time, stack, preempted });
            }
            Happening::Seen(stack, began) => {
                if let Some(absence) = thread.absence.as_mut().filter(|absence| absence.since <= began) {
                    absence.stack.get_or_insert(stack);
                }
            }
            Happening::Returned => thread.come_back(id.time, self.blind_spot, &mut self.settled),
            Happening::Ended => {
                // Readers forget a thread at the time of its end.
                thread.close(id.time.saturating_sub(1), self.blind_spot, &mut self.settled);
                self.threads.remove(&id.tid);
            }
        }
    }

    /// Settles everything at `time`, when watching stops.
    pub(super) fn close(&mut self, time: u64) {
        self.threads.drain().for_each(|(_, mut thread)| thread.close(time, self.blind_spot, &mut self.settled));
    }

    /// Gives out the time so far of the waits that have gone on for `least` since it was last given out.
    pub(super) fn pay_on_account(&mut self, time: u64, least: u64) {
        for Thread { id, absence, .. } in self.threads.values_mut() {
            if let Some(absence) = absence.as_mut().filter(|absence| time.saturating_sub(absence.paid) >= least) {
                self.settled.push(absence.pay(SampleId { time, ..*id }));
            }
        }
    }
}

impl Absence {
    fn pay(&mut self, id: SampleId) -> Wait {
        let nanoseconds = id.time.saturating_sub(std::mem::replace(&mut self.paid, id.time));
        Wait { id, nanoseconds, stack: self.stack.clone().unwrap_or_default(), preempted: self.preempted }
    }
}

impl Thread {
    /// Looks find a short wait with a chance in proportion to its length. So those that are seen are a fair sample of
    /// the time in short waits, and share out the time of those that are not.
    fn come_back(&mut self, time: u64, blind_spot: u64, settled: &mut Vec<Wait>) {
        let Some(mut absence) = self.absence.take() else { return };
        let mut wait = absence.pay(SampleId { time, ..self.id });
        if !absence.preempted && time.saturating_sub(absence.since) < blind_spot {
            self.unseen += wait.nanoseconds;
            let Some(stack) = absence.stack else { return };
            (wait.nanoseconds, self.short) = (std::mem::take(&mut self.unseen), Some(stack));
        }
        settled.push(wait);
    }

    fn close(&mut self, time: u64, blind_spot: u64, settled: &mut Vec<Wait>) {
        self.come_back(time, blind_spot, settled);
        if self.unseen > 0 {
            let (id, stack) = (SampleId { time, ..self.id }, self.short.take().unwrap_or_default());
            settled.push(Wait { id, nanoseconds: self.unseen, stack, preempted: false });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Happening::*;
    use super::*;

    const LEFT: Happening = Left { preempted: false };

    fn settle(blind_spot: u64, history: Vec<(u64, Happening)>) -> Vec<(u64, Vec<u64>)> {
        let mut ledger = Ledger { blind_spot, ..Ledger::default() };
        history.into_iter().for_each(|(time, what)| ledger.apply(SampleId { time, ..SampleId::default() }, what));
        ledger.close(1000);
        ledger.settled.iter().map(|wait| (wait.nanoseconds, wait.stack.to_vec())).collect()
    }

    #[test]
    fn a_wait_belongs_to_the_stack_that_left_even_if_it_never_ends() {
        let history = vec![(9, Leaves([1].into())), (10, LEFT), (50, Returned), (99, Leaves([2].into())), (100, LEFT)];
        assert_eq!(settle(0, history), [(40, vec![1]), (900, vec![2])]);
    }

    #[test]
    fn short_waits_that_nobody_saw_go_to_a_short_one_and_never_to_a_long_one() {
        let unseen = [(0, LEFT), (3, Returned)];
        let long = [(10, LEFT), (15, Seen([1].into(), 14)), (110, Returned)];
        let short = [(120, LEFT), (122, Seen([2].into(), 121)), (124, Returned)];
        assert_eq!(settle(10, unseen.into_iter().chain(long).chain(short).collect()), [(100, vec![1]), (7, vec![2])]);
    }

    #[test]
    fn a_look_that_began_before_the_wait_is_not_trusted() {
        assert_eq!(settle(10, vec![(20, LEFT), (21, Seen([1].into(), 19)), (80, Returned)]), [(60, vec![])]);
    }
}

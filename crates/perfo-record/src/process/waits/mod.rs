//! Makes samples of the time that threads spend off the processors.
//!
//! Switch records give each wait's length. Where the kernel may be sampled, a sample at each switch gives its stack.
//! Elsewhere, and for threads that were blocked from the start, the recorder looks at the thread while it waits.

mod ledger;
mod look;

use std::io;

use foldhash::HashMap;
use ledger::{Happening, Ledger, Stack, Wait};
use perfo_data::write::{Encoder, NewSample};
use perfo_data::{
    Attr, CpuMode, Event, Ksymbol, Marker, RawRecord, Record, RecordKind, Sample, SampleId, Switch, context,
};
use perfo_kernel::clock;
use perfo_kernel::process::Task;

use super::sorter::Sorter;
use crate::Waiting;
use crate::sampling::{Planned, Purpose};

const SECOND: u64 = 1_000_000_000;
const OUT_OF_LINE_CODE: u16 = 2;

pub(super) struct Waits {
    settings: Waiting,
    /// The event that reports switches, as it was opened. Looks are written as its samples.
    switches: (Attr, u64),
    /// The settings and an id of the event that waits are recorded as.
    recorded: (Attr, u64),
    /// There is no sample at each switch.
    depends_on_looks: bool,
    /// Each thread's latest switch and, if it left blocked and has not been looked at, its process.
    latest: HashMap<i32, (u64, Option<i32>)>,
    looks: Vec<u8>,
    /// None stands for the moment at which watching stops.
    history: Sorter<Option<(SampleId, Happening)>>,
    ledger: Ledger,
    /// When the last two rounds were processed. Up to the earlier, nothing is missing.
    rounds: [u64; 2],
    /// Waits below the threshold, summed by process, thread, stack and kind; and when those were last written.
    sums: HashMap<(i32, i32, Stack, bool), u64>,
    summed_since: u64,
    /// A thread could not be looked at.
    pub(super) was_refused: bool,
}

impl Waits {
    /// None unless `planned`, which became `events`, include those for waits.
    pub(super) fn new(settings: Waiting, planned: &[Planned], events: &[Event]) -> Option<Self> {
        let switches = planned.iter().position(|event| event.purpose == Purpose::Switches)?;
        let recorded = if settings.is_elapsed_time { 0 } else { switches };
        let id = |index: usize| events.get(index)?.ids.first().copied();
        Some(Self {
            settings,
            switches: (events.get(switches)?.attr.clone(), id(switches)?),
            recorded: (planned[recorded].stored.clone(), id(recorded)?),
            depends_on_looks: !planned.iter().any(|event| event.purpose == Purpose::Departures),
            latest: HashMap::default(),
            looks: Vec::new(),
            history: Sorter::default(),
            ledger: Ledger::default(),
            rounds: [0; 2],
            sums: HashMap::default(),
            summed_since: 0,
            was_refused: false,
        })
    }

    /// Whether rounds must come often, for looks to find short waits.
    pub(super) fn depends_on_looks(&self) -> bool {
        self.depends_on_looks
    }

    fn now(&self) -> u64 {
        clock::now(self.switches.0.clockid).unwrap_or_default().as_nanos() as u64
    }

    /// Describes the made-up functions.
    pub(super) fn describe(&self, encoder: &mut Encoder<'_>) {
        for Marker { address: start, name } in Marker::ALL.into_iter().filter(|_| self.settings.is_elapsed_time) {
            encoder.ksymbol(&Ksymbol { start, length: 16, kind: OUT_OF_LINE_CODE, flags: 0, name: name.as_bytes() });
        }
    }

    /// Watching has begun, and those of `tasks` that are blocked will report nothing until they wake.
    pub(super) fn begin(&mut self, tasks: &[Task]) {
        for task in tasks {
            let (pid, tid, time) = (task.pid.cast_signed(), task.tid.cast_signed(), self.now());
            if self.look(pid, tid) {
                let id = SampleId { pid, tid, time, cpu: 0, ..SampleId::default() };
                self.history.push(time, Some((id, Happening::Left { preempted: false })));
            }
        }
    }

    /// Watching has stopped.
    pub(super) fn end(&mut self) {
        self.history.push(self.now(), None);
        self.latest.clear();
    }

    /// Takes note of a switch of the round that has just been collected.
    pub(super) fn observe(&mut self, id: SampleId, switch: Switch) {
        if self.depends_on_looks {
            let latest = self.latest.entry(id.tid).or_default();
            *latest = (*latest).max((id.time, (switch.out && !switch.preempted).then_some(id.pid)));
        }
    }

    /// Looks at the threads that have blocked since the last round, and appends the samples that this gives.
    pub(super) fn add_looks(&mut self, out: &mut Vec<u8>) {
        let blocked: Vec<_> = self.latest.drain().filter_map(|(tid, (_, pid))| Some((pid?, tid))).collect();
        blocked.into_iter().for_each(|(pid, tid)| _ = self.look(pid, tid));
        out.append(&mut self.looks);
    }

    fn look(&mut self, pid: i32, tid: i32) -> bool {
        let (began, found) = (self.now(), look::look_at(tid));
        self.was_refused |= found.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
        let (time, Ok(Some(blocked))) = (self.now(), found) else { return false };
        let mut encoder = Encoder::new(&mut self.looks, &self.switches.0);
        encoder.id = SampleId { pid, tid, time, id: self.switches.1, ..encoder.id };
        encoder.sample(&NewSample {
            misc: CpuMode::User as u16,
            period: time.saturating_sub(began),
            user_registers: blocked.registers.to_vec(),
            user_stack: blocked.stack,
            ..NewSample::default()
        });
        true
    }

    /// Learns from a record of `event`, the one with this index, whose stack has been unwound.
    pub(super) fn take(&mut self, record: &RawRecord<'_>, index: usize, event: &Planned) {
        let is_running = index == 0 && self.settings.is_elapsed_time && self.depends_on_looks;
        let found = match (record.kind, event.purpose) {
            (RecordKind::SAMPLE, Purpose::Recorded | Purpose::Trigger) if !is_running => None,
            (RecordKind::SAMPLE, purpose) => Sample::parse(record, &event.stored).ok().map(|sample| {
                let stack = sample.callchain.iter().skip_while(|&entry| entry != context::USER).skip(1).collect();
                let happening = match purpose {
                    Purpose::Switches => Happening::Seen(stack, sample.id.time.saturating_sub(sample.period)),
                    Purpose::Departures => Happening::Leaves(stack),
                    _ => Happening::Runs(stack),
                };
                (sample.id, happening)
            }),
            (_, purpose) => {
                SampleId::from_trailer(record, &event.stored).ok().and_then(|id| match Record::parse(record) {
                    Ok(Record::Exit(_)) => Some((id, Happening::Ended)),
                    Ok(Record::Switch(Switch { out, preempted, .. })) if purpose == Purpose::Switches => {
                        Some((id, if out { Happening::Left { preempted } } else { Happening::Returned }))
                    }
                    _ => None,
                })
            }
        };
        // Neither the idle task nor the recorder waits for anything of interest.
        if let Some(found) = found.filter(|(id, _)| id.pid > 0 && id.pid.cast_unsigned() != std::process::id()) {
            self.history.push(found.0.time, Some(found));
        }
    }

    /// Appends a sample for each wait that is now certain.
    pub(super) fn settle(&mut self, out: &mut Vec<u8>) {
        let ([horizon, previous], now) = (self.rounds, self.now());
        self.rounds = [previous, now];
        if self.depends_on_looks && previous > 0 {
            // Twice the longest of the recent pauses between looks.
            let remembered = self.ledger.blind_spot - self.ledger.blind_spot / 16;
            self.ledger.blind_spot = remembered.max(2 * now.saturating_sub(previous));
        }
        let mut is_closed = false;
        for (time, entry) in self.history.take_until(horizon) {
            match entry {
                Some((id, happening)) => self.ledger.apply(id, happening),
                None => {
                    self.ledger.close(time);
                    is_closed = true;
                }
            }
        }
        let is_due = is_closed || horizon.saturating_sub(self.summed_since) >= SECOND;
        if is_due && self.settings.is_elapsed_time {
            self.ledger.pay_on_account(horizon, SECOND);
        }
        for wait in std::mem::take(&mut self.ledger.settled) {
            if u128::from(wait.nanoseconds) >= self.settings.threshold.as_nanos() {
                self.write(&wait, out);
            } else {
                *self.sums.entry((wait.id.pid, wait.id.tid, wait.stack, wait.preempted)).or_default() +=
                    wait.nanoseconds;
            }
        }
        if is_due {
            self.summed_since = horizon;
            for ((pid, tid, stack, preempted), nanoseconds) in std::mem::take(&mut self.sums) {
                let id = SampleId { pid, tid, time: horizon, cpu: 0, ..SampleId::default() };
                self.write(&Wait { id, nanoseconds, stack, preempted }, out);
            }
        }
    }

    fn write(&self, wait: &Wait, out: &mut Vec<u8>) {
        // With a sample at each switch, only the kernel's own threads have no stack.
        let is_kernel_thread = wait.stack.is_empty() && !self.depends_on_looks;
        if is_kernel_thread || wait.nanoseconds == 0 || (wait.preempted && !self.settings.is_elapsed_time) {
            return;
        }
        let leaf = self
            .settings
            .is_elapsed_time
            .then_some(if wait.preempted { Marker::PREEMPTED } else { Marker::WAITING }.address);
        let mut callchain: Vec<u64> = leaf.into_iter().flat_map(|leaf| [context::KERNEL, leaf]).collect();
        callchain.extend((!wait.stack.is_empty()).then_some(context::USER).iter().chain(&*wait.stack));
        let mode = if leaf.is_some() { CpuMode::Kernel } else { CpuMode::User };
        let ip = leaf.or(wait.stack.first().copied()).unwrap_or(0);
        let mut encoder = Encoder::new(out, &self.recorded.0);
        encoder.id = SampleId { id: self.recorded.1, stream_id: self.recorded.1, ..wait.id };
        encoder.sample(&NewSample {
            misc: mode as u16,
            ip,
            period: wait.nanoseconds,
            callchain,
            ..NewSample::default()
        });
    }
}

//! Decides when a measurement starts, pauses and ends: by its workload, its tasks, signals, `-D` and `--control`.

mod control;
mod delay;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use control::{Control, EventListing, Order};
pub use delay::{BadDelay, Delay};
use perfo_kernel::event::EventFd;
use perfo_kernel::poll::wait_readable;
use perfo_kernel::signals::{self, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR2, SIGXFSZ, Signals};
use perfo_kernel::workload::{Command, Exit, Workload};

use crate::error::During;
use crate::{Error, EventSet, Target};

/// How often to look whether the tasks that we attached to are still there.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

/// For how long work goes on after a signal to end.
const GRACE: Duration = Duration::from_secs(1);

/// Why a measurement ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The workload has ended.
    Workload,
    /// Every task named with `-p` or `-t` has.
    Target,
    /// We got SIGINT, SIGTERM or SIGHUP.
    Signal(i32),
    /// The controlling program, or the caller, said so.
    Stopped,
}

/// What a wait ended with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wake {
    /// The deadline has passed, or the caller's descriptor is readable.
    Tick,
    /// Something to do: never `Stop` or `Ping`. The next wait acknowledges it.
    Order(Order),
    /// SIGUSR2.
    UserSignal,
    /// It is time to stop, and to call [`Supervisor::finish`].
    End(Ending),
}

/// How a measurement ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// Why.
    pub ending: Ending,
    /// How the workload ended, by itself or because we ended it.
    pub workload: Option<Exit>,
}

impl Outcome {
    /// The signal that killed the workload, if that is what ended the measurement.
    pub fn fatal_signal(&self) -> Option<i32> {
        self.workload.filter(|_| self.ending == Ending::Workload)?.status.signal()
    }

    /// Passes the ending on: ends this process by the signal that ended it or its workload, or else gives the
    /// code to exit with. Call it when all output is written.
    pub fn pass_on(&self) -> u8 {
        let own = if let Ending::Signal(signal) = self.ending { Some(signal) } else { None };
        if let Some(signal) = own.or(self.fatal_signal()) {
            signals::end_by(signal);
            return 128 | signal as u8;
        }
        self.workload.filter(|_| self.ending == Ending::Workload).and_then(|exit| exit.status.code()).unwrap_or(0) as u8
    }
}

/// Watches everything that can change or end one measurement.
#[derive(Debug)]
pub struct Supervisor {
    signals: Signals,
    workload: Option<(Workload, String)>,
    control: Option<Control>,
    /// An order from `control` is being carried out.
    owes_acknowledgement: bool,
    /// When it started, or was made.
    origin: Instant,
    /// The switches of `-D` that are still to come, and whether each enables.
    switches: VecDeque<(Duration, bool)>,
    /// The tasks that we attached to, and when to look at them next.
    attached: Option<(Target, Instant)>,
    /// Events that their later children inherit.
    heirlooms: Vec<Arc<EventFd>>,
    user_signals: usize,
    /// How many signals have told us to end.
    end_signals: usize,
    /// The workload has had its time to answer Ctrl-C.
    has_been_patient: bool,
    ending: Option<Ending>,
}

impl Supervisor {
    /// Takes over this process's signals, and forks the workload, which waits for [`start`](Self::start).
    pub fn new(command: Option<&Command>, delay: &Delay, control: Option<Control>) -> Result<Self, Error> {
        // Catching the last two turns them into errors from `write`.
        let mut caught = vec![SIGINT, SIGTERM, SIGCHLD, SIGUSR2, SIGPIPE, SIGXFSZ];
        caught.extend((!signals::is_ignored(SIGHUP)).then_some(SIGHUP));
        let signals = Signals::catch(&caught).during("catch signals")?;
        Self::with(signals, command, delay, control)
    }

    /// Prepares the next of several runs, without a moment in which a signal or a command could be missed.
    pub fn again(self, command: Option<&Command>, delay: &Delay) -> Result<Self, Error> {
        Self::with(self.signals, command, delay, self.control)
    }

    fn with(
        signals: Signals,
        command: Option<&Command>,
        delay: &Delay,
        control: Option<Control>,
    ) -> Result<Self, Error> {
        let prepare = |command: &Command| {
            let program = command.arguments.first().map(|name| name.display().to_string()).unwrap_or_default();
            Ok::<_, Error>((Workload::prepare(command).during(format_args!("run {program}"))?, program))
        };
        let times = if let Delay::Switches(times) = delay { &times[..] } else { &[] };
        Ok(Self {
            signals,
            workload: command.map(prepare).transpose()?,
            control,
            owes_acknowledgement: false,
            origin: Instant::now(),
            switches: times.iter().copied().zip([true, false].into_iter().cycle()).collect(),
            attached: None,
            heirlooms: Vec::new(),
            user_signals: 0,
            end_signals: 0,
            has_been_patient: false,
            ending: None,
        })
    }

    /// The workload's process, for [`Target::workload`].
    pub fn workload_pid(&self) -> Option<u32> {
        self.workload.as_ref().map(|(workload, _)| workload.pid())
    }

    /// Executes the workload, starts the clock of `-D`, and from now on watches `target`.
    pub fn start(&mut self, target: &Target) -> Result<(), Error> {
        self.origin = Instant::now();
        self.attached = target.attaches().then(|| (target.settled(), self.origin));
        let Some((workload, program)) = &mut self.workload else { return Ok(()) };
        workload.start().during(format_args!("run {program}"))
    }

    /// Takes the target to live while any task has inherited one of `events`, which have rings.
    pub(crate) fn outlast_heirs_of(&mut self, events: &EventSet) {
        self.heirlooms = events.events.iter().flat_map(|event| &event.counters).map(|it| Arc::clone(&it.fd)).collect();
    }

    /// Waits until there is something to do, at the latest until `deadline` or until `also` is readable.
    pub fn wait(&mut self, deadline: Option<Instant>, also: Option<BorrowedFd<'_>>) -> Result<Wake, Error> {
        loop {
            if let Some(wake) = self.due() {
                return Ok(wake);
            }
            let next_switch = self.switches.front().map(|&(time, _)| self.origin + time);
            let until =
                [deadline, next_switch, self.attached.as_ref().map(|&(_, due)| due)].into_iter().flatten().min();
            let control = self.control.as_ref().and_then(Control::descriptor);
            let fds: Vec<_> = [Some(self.signals.as_fd()), control, also].into_iter().flatten().collect();
            let timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
            let mut ready = wait_readable(&fds, timeout).during("wait")?.into_iter();
            let [signalled, commanded, woken] =
                [true, control.is_some(), also.is_some()].map(|polled| polled && ready.next() == Some(true));
            if signalled {
                self.take_signals()?;
            }
            if let Some(control) = self.control.as_mut().filter(|_| commanded) {
                control.receive();
            }
            if woken || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(self.due().unwrap_or(Wake::Tick));
            }
        }
    }

    /// If Ctrl-C has reached the workload too, waits for it to clean up and end by itself, or for another signal to us.
    pub fn await_interrupted_workload(&mut self) -> Result<(), Error> {
        let is_in_group = self.workload.as_ref().is_some_and(|(workload, _)| workload.is_in_our_group());
        if self.signals.saw_interrupt_key() && is_in_group && !std::mem::replace(&mut self.has_been_patient, true) {
            self.await_workload()?;
        }
        Ok(())
    }

    /// Ends the workload with SIGTERM if it still runs, and waits for it, or for another signal to us.
    pub fn finish(&mut self) -> Result<Outcome, Error> {
        self.acknowledge();
        // Ctrl-C reaches the workload too, and its end can be noticed first.
        self.take_signals()?;
        self.await_interrupted_workload()?;
        if let Some((workload, _)) = &self.workload {
            workload.signal(SIGTERM);
        }
        Ok(Outcome { ending: self.ending.unwrap_or(Ending::Stopped), workload: self.await_workload()? })
    }

    /// Says whether work that remains should be dropped: at the next signal to end, or a second from now if one has come.
    pub(crate) fn urgency(&mut self) -> impl FnMut() -> bool {
        let before = self.end_signals;
        let since = Instant::now();
        move || {
            _ = self.take_signals();
            self.end_signals > before || (before > 0 && since.elapsed() >= GRACE)
        }
    }

    /// The signal that has told us to end, if any has.
    pub(crate) fn signal(&self) -> Option<Ending> {
        self.ending.filter(|_| self.end_signals > 0)
    }

    /// Waits for the workload to end by itself, or for a signal to us.
    pub(crate) fn outlast_workload(&mut self) -> Result<(), Error> {
        while self.workload.is_some() && !matches!(self.wait(None, None)?, Wake::End(_)) {}
        Ok(())
    }

    /// None if there is no workload, or if we are told to end before it does.
    fn await_workload(&mut self) -> Result<Option<Exit>, Error> {
        let Some((workload, _)) = &mut self.workload else { return Ok(None) };
        loop {
            if let Some(exit) = workload.try_wait().during("wait for the workload")? {
                return Ok(Some(exit));
            }
            wait_readable(&[self.signals.as_fd()], None).during("wait for the workload")?;
            if self.signals.take().iter().any(|signal| [SIGINT, SIGTERM, SIGHUP].contains(signal)) {
                return Ok(None);
            }
        }
    }

    fn acknowledge(&mut self) {
        if let Some(control) = self.control.as_mut().filter(|_| std::mem::take(&mut self.owes_acknowledgement)) {
            control.acknowledge();
        }
    }

    fn take_signals(&mut self) -> Result<(), Error> {
        for signal in self.signals.take() {
            match signal {
                SIGINT | SIGTERM | SIGHUP => {
                    self.end_signals += 1;
                    if self.end_signals == 1 {
                        self.ending = Some(Ending::Signal(signal));
                    }
                }
                SIGUSR2 => self.user_signals += 1,
                _ => {}
            }
        }
        if let Some((workload, _)) = &mut self.workload
            && workload.try_wait().during("wait for the workload")?.is_some()
        {
            self.ending.get_or_insert(Ending::Workload);
        }
        Ok(())
    }

    fn due(&mut self) -> Option<Wake> {
        self.acknowledge();
        while let Some(order) = self.control.as_mut().filter(|_| self.ending.is_none()).and_then(Control::next_order) {
            self.owes_acknowledgement = true;
            match order {
                Order::Ping => self.acknowledge(),
                Order::Stop => self.ending = Some(Ending::Stopped),
                order => return Some(Wake::Order(order)),
            }
        }
        if self.user_signals > 0 {
            self.user_signals -= 1;
            return Some(Wake::UserSignal);
        }
        let now = Instant::now();
        if let Some((target, due)) = self.attached.as_mut().filter(|(_, due)| now >= *due) {
            *due = now + LIVENESS_INTERVAL;
            let has_ended = target.has_ended() && self.heirlooms.iter().all(|event| event.is_deserted());
            self.ending = self.ending.or(has_ended.then_some(Ending::Target));
        }
        if let Some(ending) = self.ending {
            return Some(Wake::End(ending));
        }
        let (_, enable) = self.switches.pop_front_if(|(time, _)| now >= self.origin + *time)?;
        Some(Wake::Order(Order::Switch { enable, name: None }))
    }
}

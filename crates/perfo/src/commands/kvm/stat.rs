//! `perfo kvm stat`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ArgAction, ValueEnum};
use perfo_analysis::system::kvm::{Handled, KEYS, Order, Query, Subject, TRACEPOINTS, Tally, follow_guests};
use perfo_events::Catalog;
use perfo_record::{Rate, Recorder, Sampling, Settings, Target};
use perfo_timeline::Options;
use perfo_view::system::kvm::push_table;
use perfo_view::text::printable;

use crate::Context;
use crate::commands::preset::{self, Scope, Source};
use crate::commands::record::target_options::selections;
use crate::commands::record::values;
use crate::options::{self, Given};

#[derive(Clone, Copy, ValueEnum)]
enum Event {
    Vmexit,
    Mmio,
    Ioport,
    Msr,
}

#[derive(clap::Args)]
#[command(arg(options::no_effect("stdio")))]
pub(super) struct TableArgs {
    /// What has a row
    #[arg(long, value_name = "KIND", default_value = "vmexit")]
    event: Event,
    /// Only this virtual CPU
    #[arg(long, value_name = "N")]
    vcpu: Option<u64>,
    /// Sort by sample, percent_sample, time, percent_time, max_t, min_t or mean_t
    #[arg(short, long, default_value = "sample")]
    key: String,
    /// Only the guests that these processes run
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<i32>,
}

#[derive(clap::Args)]
#[command(arg(options::no_effect("all-cpus").short('a')), arg(options::no_effect("proc-map-timeout").action(ArgAction::Set)))]
pub(super) struct LiveArgs {
    #[command(flatten)]
    table: TableArgs,
    /// The seconds that each table covers
    #[arg(short, long, value_name = "SECONDS", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    display: u32,
    /// The size of each ring, in pages or with K, M or G
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_bytes)]
    mmap_pages: Option<usize>,
    /// Tell of each event that takes more microseconds than this, halts apart
    #[arg(long, value_name = "US")]
    duration: Option<u64>,
}

impl TableArgs {
    fn query(&self) -> Result<(Query, Vec<Order>)> {
        let subject = match self.event {
            Event::Vmexit => Subject::Exit,
            Event::Mmio => Subject::Mmio,
            Event::Ioport => Subject::Port,
            Event::Msr => Subject::Msr,
        };
        Ok((Query { subject, vcpu: self.vcpu, pids: self.pid.clone() }, preset::chosen("sort key", &self.key, KEYS)?))
    }
}

fn table(tally: Tally, query: &Query, keys: &[Order]) -> Vec<u8> {
    let (mut rows, mut text) = (tally.into_rows(), Vec::new());
    preset::sort_by_keys(&mut rows, keys);
    push_table(&mut text, &rows, query);
    text
}

fn tracepoints() -> Result<Vec<&'static str>> {
    let found = preset::available(TRACEPOINTS)?;
    ensure!(!found.is_empty(), "this kernel has no tracepoints of KVM; is its module loaded?");
    Ok(found)
}

pub(super) fn record(context: &Context, output: &str, words: &[OsString]) -> Result<ExitCode> {
    let mut job = Scope::default().job(context, &tracepoints()?, words)?;
    job.args.output.output.get_or_insert_with(|| output.into());
    job.run(context)
}

pub(super) fn report(context: &Context, source: &Source, args: &TableArgs) -> Result<()> {
    let ((query, keys), mut tally) = (args.query()?, Tally::default());
    let mut input = source.open(context, None)?;
    follow_guests(&mut input.session, &query, |event| {
        tally.add(event);
        anyhow::Ok(())
    })?;
    input.warn_of_losses();
    preset::print(context, &table(tally, &query, &keys))
}

pub(super) fn live(context: &Context, args: &LiveArgs) -> Result<()> {
    let (query, keys) = args.table.query()?;
    let events: Vec<_> =
        tracepoints()?.into_iter().map(|name| Given { id: "event".into(), value: Some(name.into()) }).collect();
    let recorder = Recorder::open(Settings {
        events: selections(&events, &Catalog::new())?,
        sampling: Sampling { rate: Some(Rate::Period(1)), ..Sampling::default() },
        // A process may start new virtual processors at any time, so all are watched and the query chooses.
        target: Target { all_cpus: true, ..Target::default() },
        ring_bytes: args.mmap_pages,
        ..Settings::default()
    })?;
    let (mut session, live) =
        recorder.into_session(Options { threads: 1, forget_the_past: true, ..Options::default() })?;

    let (tally, mut out) = (Mutex::new(Tally::default()), context.stdout()?);
    let locked = || tally.lock().unwrap_or_else(PoisonError::into_inner);
    let count = |event: &Handled<'_>| {
        let micros = event.end.saturating_sub(event.start) / 1000;
        if args.duration.is_some_and(|least| micros > least) && !["hlt", "wfx"].contains(&&*event.name.to_lowercase()) {
            let (vcpu, name) = (event.vcpu.unwrap_or(0), printable(event.name));
            context
                .notes
                .line(format_args!("{} VM {}, vcpu {vcpu}: {name} event took {micros}usec", event.end, event.pid));
        }
        locked().add(event);
        anyhow::Ok(())
    };
    let shown = thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let follower = scope.spawn(|| {
            let (_running, session) = (running, &mut session);
            follow_guests(session, &query, count)
        });
        let mut show = || loop {
            let is_last =
                ended.recv_timeout(Duration::from_secs(args.display.into())) != Err(RecvTimeoutError::Timeout);
            out.write_all(if out.is_terminal() { b"\x1b[H\x1b[2J" } else { b"" })?;
            let text = table(std::mem::take(&mut locked()), &query, &keys);
            out.write_all(&text).and_then(|()| out.flush())?;
            if is_last {
                return anyhow::Ok(());
            }
        };
        let shown = show();
        live.stop();
        follower.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(shown)
    });
    drop(session);
    live.finish()?;
    shown
}

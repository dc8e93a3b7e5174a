//! `top --stdio`: a page of text at each refresh.

mod keys;

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use perfo_analysis::annotation::{Annotator, Costs, Listing};
use perfo_data::{AttrFlags, Header};
use perfo_kernel::terminal::{Takeover, Use};
use perfo_view::annotation::{self, Annotated};
use perfo_view::report::{self, Section, Style};
use perfo_view::text::printable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Args;
use crate::Context;
use crate::commands::report::sections::Grouping;
use crate::terminal::Output;
use perfo_analysis::live::{Feed, Snapshot};

const CLEAR: &str = "\x1b[H\x1b[2J";
/// How often to look for a newer snapshot while no key is pressed.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// The lines of a page that are not rows.
const MARGIN: usize = 6;
struct Display<'a> {
    feed: &'a Feed,
    header: &'a Header,
    out: Output,
    target: String,
    style: Style,
    grouping: Grouping,
    section: usize,
    section_names: Vec<String>,
    annotator: Annotator,
    code_style: annotation::Style,
    /// The name of the function to annotate, and its listing once it has had samples.
    annotated: Option<(String, Option<Listing>)>,
    least_percent: f64,
}

pub(super) fn show(
    context: &Context,
    args: &Args,
    feed: &Feed,
    header: &Header,
    style: Style,
    grouping: Grouping,
) -> Result<()> {
    let figures = (args.histogram.show_nr_samples, args.histogram.show_total_period);
    let mut display = Display {
        feed,
        header,
        out: context.stdout()?,
        target: describe_target(args, header),
        code_style: annotation::Style { color: style.color, ..args.code.style(&context.config, figures, true)? },
        style,
        grouping,
        section: 0,
        section_names: Vec::new(),
        annotator: args.code.annotator(&context.config)?,
        annotated: args.sym_annotate.clone().map(|name| (name, None)),
        least_percent: 5.0,
    };
    // A job in the background would be stopped for touching the terminal.
    let is_in_front = rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group == rustix::process::getpgrp());
    let keys = (io::stdin().is_terminal() && is_in_front).then(|| Takeover::new(Use::Keys)).transpose()?;
    while let Some(snapshot) = feed.next() {
        if snapshot.counts.elapsed.is_zero() {
            continue;
        }
        display.draw(&snapshot)?;
        while keys.is_some() && !feed.shared.controls.is_stale.load(Relaxed) {
            if poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&GLANCE)).unwrap_or(0) > 0 {
                if !display.obey_key()? {
                    return Ok(());
                }
                display.draw(&snapshot)?;
            }
        }
    }
    Ok(())
}

fn describe_target(args: &Args, header: &Header) -> String {
    let (target, list) = (&args.target, |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
    let tasks = match target.uid {
        _ if !target.pid.is_empty() => format!("target_pid: {}", list(&target.pid)),
        _ if !target.tid.is_empty() => format!("target_tid: {}", list(&target.tid)),
        Some(uid) => format!("uid: {uid}"),
        None => "all".to_owned(),
    };
    match (&target.cpu, header.features.cpu_counts.as_ref().filter(|_| target.pid.is_empty() && target.tid.is_empty()))
    {
        (Some(cpus), _) => format!("{tasks}, CPU{}: {cpus}", if cpus.len() > 1 { "s" } else { "" }),
        (None, Some(counts)) => format!("{tasks}, {} CPU{}", counts.online, if counts.online > 1 { "s" } else { "" }),
        (None, None) => tasks,
    }
}

impl Display<'_> {
    fn draw(&mut self, snapshot: &Snapshot) -> Result<()> {
        let sections = self.grouping.sections(&snapshot.histogram, self.header);
        self.section_names = sections.iter().map(Section::name).collect();
        let Some(section) = sections.get(self.section).or(sections.first()) else { return Ok(()) };
        let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_row > 0);
        let (height, width) = size.map_or((25, 80), |size| (size.ws_row.into(), size.ws_col.into()));
        let rows = self.style.most_rows.unwrap_or(usize::saturating_sub(height, MARGIN));

        let mut page = format!("{}\n", if self.out.is_terminal() { CLEAR } else { "" }).into_bytes();
        writeln!(page, "{}\n{}\n", self.heading(snapshot, section), "-".repeat(usize::saturating_sub(width, 1)))?;
        if self.annotated.is_some() {
            self.annotate(snapshot, section, rows, &mut page)?;
        } else {
            report::write_text(&mut page, section, &Style { most_rows: Some(rows), ..self.style.clone() })?;
        }
        self.out.write_all(page.trim_ascii_end())?;
        writeln!(self.out)?;
        Ok(self.out.flush()?)
    }

    fn heading(&self, snapshot: &Snapshot, section: &Section<'_>) -> String {
        let counts = &snapshot.counts;
        let share = |part: u64| 100.0 * part as f64 / counts.samples.max(1) as f64;
        let attr = &self.header.events[section.table.arrangement().events[0]].attr;
        format!(
            "   PerfTop:{:8.0} irqs/sec  kernel:{:4.1}%  exact: {:4.1}% lost: {}/{} drop: 0/0 [{}{} {}],  ({})",
            counts.rate(),
            share(counts.in_kernel),
            share(counts.exact),
            counts.lost,
            counts.lost_in_all,
            attr.sample_period,
            if attr.flags.contains(AttrFlags::FREQ) { "Hz" } else { "" },
            printable(&section.name()),
            self.target,
        )
    }

    fn annotate(&mut self, snapshot: &Snapshot, section: &Section<'_>, rows: usize, page: &mut Vec<u8>) -> Result<()> {
        let (Some((name, listing)), hits) = (&mut self.annotated, snapshot.histogram.hits()) else { return Ok(()) };
        if listing.is_none()
            && let Some(function) = hits.function_named(name, &snapshot.binaries)
        {
            match self.annotator.listing(&function, self.code_style.source) {
                Ok(made) => *listing = Some(made),
                Err(error) => {
                    return Ok(writeln!(page, "{}", printable(&format!("{}: {error}", function.owner.short_name)))?);
                }
            }
        }
        let Some(listing) = listing else { return Ok(writeln!(page, "'{}' has no samples yet", printable(name))?) };
        let events = &section.table.arrangement().events;
        let costs = Costs::new(listing, &hits.of(&listing.function, &snapshot.binaries), events, &hits.totals());
        Annotated { listing, costs: &costs, style: &self.code_style }.write_hot_spots(self.least_percent, rows, page);
        Ok(())
    }
}

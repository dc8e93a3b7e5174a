//! A recording in the histogram browser.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use perfo_analysis::annotation::Binaries;
use perfo_analysis::histogram::{Arrangement, Function, Histogram};
use perfo_analysis::live::LiveControls;
use perfo_data::Header;
use perfo_view::browser::kit::Screen;
use perfo_view::browser::{Exit, HistogramBrowser, Settings, Subject};
use perfo_view::report::Style;

use super::histogram::HistogramArgs;
use super::samples::Sampler;
use super::sections::Grouping;
use crate::commands::annotate::code::CodeArgs;
use crate::reading::Input;
use crate::{Context, browsing};

/// The browser, and how it groups events.
pub(crate) struct Browsing {
    pub(crate) browser: HistogramBrowser,
    grouping: Grouping,
    pub(super) sampler: Option<Sampler>,
    /// None for a live view.
    recorded_at: Option<SystemTime>,
}

impl Browsing {
    pub(crate) fn new(
        context: &Context,
        (histogram, code): (&HistogramArgs, &CodeArgs),
        table: Style,
        grouping: Grouping,
    ) -> Result<Self> {
        let config = &context.config;
        let settings = Settings {
            table,
            code: code.style(config, (histogram.show_nr_samples, histogram.show_total_period), true)?,
            annotator: code.annotator(config)?,
            relative: grouping.arrangement.relative,
            headings: config.bool("ui.show-headers")?.unwrap_or(true),
            sort_member: grouping.arrangement.sort_member,
        };
        Ok(Self { browser: HistogramBrowser::new(settings), grouping, sampler: None, recorded_at: None })
    }

    /// Shows one profile. `live` comes with the text for the status line.
    pub(crate) fn show(
        &mut self,
        context: &Context,
        screen: &mut Screen,
        (profile, header, binaries): (&Histogram, &Header, &Binaries),
        live: Option<(&LiveControls, &str)>,
    ) -> Result<Exit> {
        let sections = |sort_member| {
            let arrangement = Arrangement { sort_member, relative: false, ..self.grouping.arrangement.clone() };
            Grouping { arrangement, ..self.grouping.clone() }.sections(profile, header)
        };
        let (live, status) = live.unzip();
        let about = || [context.notes.said(), describe(header, self.recorded_at)].concat();
        let samples = self
            .sampler
            .as_ref()
            .map(|it| |function: &Function, screen: &mut Screen| it.browse(context, function, screen));
        let samples = samples.as_ref().map(|browse| browse as _);
        let subject = Subject { header, about: &about, binaries, status: status.unwrap_or(""), live, samples };
        Ok(self.browser.run(screen, &subject, sections)?)
    }

    /// Browses a recording until the user quits, or chooses another.
    pub(super) fn recording(
        mut self,
        context: &Context,
        profile: &Histogram,
        input: &Input,
    ) -> Result<Option<PathBuf>> {
        self.recorded_at = Some(input.recorded_at);
        let (header, binaries) = (input.session.header(), Binaries::new(input.session.timeline()));
        browsing::with_screen(context, |screen| {
            while self.show(context, screen, (profile, header, &binaries), None)? == Exit::OtherFile {
                let files = recordings_here();
                let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
                if files.is_empty() {
                    screen.say("There is no recording in this folder");
                } else if let Some(chosen) = screen.menu("Open", &names)? {
                    return Ok(files.into_iter().nth(chosen));
                }
            }
            Ok(None)
        })
    }
}

fn describe(header: &Header, recorded_at: Option<SystemTime>) -> Vec<String> {
    let text = perfo_view::describe::header(header, recorded_at, true);
    text.lines()
        .map(|line| line.trim_start_matches(['#', ' ', '=']).to_owned())
        .filter(|line| !line.is_empty())
        .collect()
}

fn recordings_here() -> Vec<PathBuf> {
    let is_recording = |path: &PathBuf| {
        let mut magic = [0; 8];
        let read = perfo_binary::open_regular(path).and_then(|mut file| file.read_exact(&mut magic));
        read.is_ok() && [b"PERFILE2", b"2ELIFREP"].contains(&&magic)
    };
    let entries = fs::read_dir(".").into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.file_name().into()).filter(is_recording).collect();
    files.sort();
    files
}

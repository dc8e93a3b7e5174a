//! The histogram browser.

mod actions;
mod details;
mod draw;
mod outline;
mod perform;
mod rows;
mod view;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use actions::Action;
use draw::Painter;
pub(super) use outline::call_name;
use perfo_analysis::annotation::{Annotator, Binaries};
use perfo_analysis::histogram::{Column, Function, Order};
use perfo_analysis::live::LiveControls;
use perfo_data::Header;
use rows::{Rows, Zoom};
use view::{Bookmark, View};

use super::kit::{Input, Page, Screen, Theme, fit_name};
use super::{CodeBrowser, CodeExit};
use crate::annotation;
use crate::report::{Section, Style};

/// How the browser starts out. Its keys change much of this.
pub struct Settings {
    /// Columns, limits and call trees.
    pub table: Style,
    /// Annotated code.
    pub code: annotation::Style,
    /// Makes listings.
    pub annotator: Annotator,
    /// Shares are of what filters and zooms leave.
    pub relative: bool,
    /// Columns have their names above them.
    pub headings: bool,
    /// The event of each group that orders the rows.
    pub sort_member: usize,
}

/// A profile to browse.
pub struct Subject<'a> {
    /// The description of its recording.
    pub header: &'a Header,
    /// The same, as lines of text.
    pub about: &'a dyn Fn() -> Vec<String>,
    /// The binaries that it lies in.
    pub binaries: &'a Binaries,
    /// What the status line says when it has nothing else to.
    pub status: &'a str,
    /// Present if newer profiles will follow.
    pub live: Option<&'a LiveControls>,
    /// Shows single samples of a function, if they were asked for.
    pub samples: Option<&'a ShowSamples<'a>>,
}

type ShowSamples<'a> = dyn Fn(&Function, &mut Screen) + 'a;

/// Why the browser stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The user is done.
    Quit,
    /// The user wants to choose another recording.
    OtherFile,
    /// A newer profile is waiting.
    Stale,
}

/// What follows an action.
enum Next {
    Stay,
    /// The rows or their trees have changed.
    NewView,
    /// Their order has.
    NewTables,
    Leave(Exit),
}

/// The state of the browser, which lasts from one profile to the next.
pub struct HistogramBrowser {
    settings: Settings,
    section: usize,
    zooms: Vec<Zoom>,
    is_flipped: bool,
    names_binaries: bool,
    skipped_columns: usize,
    bookmark: Bookmark,
    /// The code that is open in front of the table.
    code: Option<CodeBrowser>,
    /// The name of a function whose code is to open once it has samples.
    awaited: Option<String>,
}

/// The section of a subject that is on the screen.
struct Shown<'a> {
    subject: &'a Subject<'a>,
    section: &'a Section<'a>,
    sections: usize,
    summary: String,
}

impl HistogramBrowser {
    /// Shows nothing yet.
    pub fn new(settings: Settings) -> Self {
        let (section, zooms, is_flipped, names_binaries, skipped_columns, bookmark, code) = Default::default();
        Self { settings, section, zooms, is_flipped, names_binaries, skipped_columns, bookmark, code, awaited: None }
    }

    /// Opens the code of the function with this name in the first profile that has samples of it.
    pub fn annotate_when_sampled(&mut self, name: Option<String>) {
        self.awaited = name;
    }

    /// Shows `subject` and acts on keys. `tables` gives its tables, with absolute shares and ordered by the given
    /// member of each group.
    pub fn run<'p>(
        &mut self,
        screen: &mut Screen,
        subject: &Subject<'_>,
        tables: impl Fn(usize) -> Vec<Section<'p>>,
    ) -> io::Result<Exit> {
        let mut sections = tables(self.settings.sort_member);
        loop {
            self.section %= sections.len().max(1);
            let Some(section) = sections.get(self.section) else { return Ok(Exit::Quit) };
            let shown = Shown { subject, section, sections: sections.len(), summary: section.summary(subject.header) };
            let hits = section.table.histogram().hits();
            if let Some(function) = self.awaited.as_ref().and_then(|name| hits.function_named(name, subject.binaries)) {
                self.awaited = None;
                self.open_listing(&function, screen, &shown);
            }
            let mut view = self.view(&shown);
            let next = self.browse(screen, &mut view, &shown);
            self.bookmark = view.into_bookmark();
            match next? {
                Next::Stay | Next::NewView => {}
                Next::NewTables => sections = tables(self.settings.sort_member),
                Next::Leave(exit) => return Ok(exit),
            }
        }
    }

    fn view<'a>(&mut self, shown: &Shown<'a>) -> View<'a> {
        let table = &shown.section.table;
        let mut style = self.settings.table.clone();
        style.graph = style.graph.filter(|_| shown.section.has_graphs);
        // A column with one value says nothing that the title does not, unless it is the last.
        let is_flat = table.depths() == 1;
        let keys = table.histogram().columns().keys.len();
        let zoomed =
            self.zooms.iter().filter_map(|zoom| if let Zoom::Label(key, _) = zoom { Some(*key) } else { None });
        style.hidden.extend(zoomed.filter(|key| is_flat && key + 1 < keys).map(Column::Key));
        style.hidden.extend(table.histogram().columns().key("ipc_null").map(Column::Key));
        let rows = Rows::new(table, &self.zooms, self.settings.relative, shown.subject.binaries);
        View::new(rows, &style, self.order(shown), std::mem::take(&mut self.bookmark))
    }

    fn order(&self, shown: &Shown<'_>) -> Order {
        let is_usual_caller = shown.section.table.histogram().query().order == Order::Caller;
        if is_usual_caller == self.is_flipped { Order::Callee } else { Order::Caller }
    }

    fn browse(&mut self, screen: &mut Screen, view: &mut View<'_>, shown: &Shown<'_>) -> io::Result<Next> {
        let is_stale = shown.subject.live.map(|live| || live.is_stale.load(Ordering::Relaxed));
        let is_stale = is_stale.as_ref().map(|is_stale| is_stale as &dyn Fn() -> bool);
        loop {
            if self.show_code(screen, view, shown, is_stale)? == CodeExit::Stale {
                return Ok(Next::Leave(Exit::Stale));
            }
            let page = self.page(screen, view, shown);
            let (selected, height) = (page.selected, screen.body_height(page.headings.len()));
            screen.show(page)?;
            let action = match screen.input_unless(is_stale)? {
                None => return Ok(Next::Leave(Exit::Stale)),
                Some(Input::Redraw) => continue,
                Some(Input::Click { line, .. }) if Some(line) == selected => {
                    Ok(Action::Fold { open: None, deep: false })
                }
                Some(input) if view.follow(input, height) => continue,
                Some(input) => self.action(input, view, shown.subject),
            };
            match action.map(|action| self.perform(action, screen, view, shown)) {
                Ok(Ok(Next::Stay)) => {}
                Ok(next) => return next,
                Err(why_not) => screen.say(why_not),
            }
        }
    }

    fn page(&self, screen: &Screen, view: &mut View<'_>, shown: &Shown<'_>) -> Page {
        let painter = self.painter(view, shown, screen.width(), screen.theme);
        let headings: Vec<_> = self.settings.headings.then(|| painter.heading(view)).into_iter().collect();
        let lines = view.window(screen.body_height(headings.len()));
        let row = if lines.is_empty() { 0 } else { view.cursor.row + 1 };
        let event =
            if shown.sections > 1 { format!("[{}/{}] ", self.section + 1, shown.sections) } else { String::new() };
        Page {
            title: event + &shown.summary,
            headings,
            selected: lines.iter().position(|&line| line == view.cursor),
            body: lines.into_iter().map(|line| painter.line(view, line)).collect(),
            status: self.status(view, shown),
            hint: format!("{row}/{}  h: help", view.shown.len()),
        }
    }

    fn painter<'a>(&self, view: &View<'_>, shown: &Shown<'a>, width: usize, theme: Theme) -> Painter<'a> {
        let mut painter = Painter::new(view, self.skipped_columns, width, theme);
        painter.binaries = self.names_binaries.then_some(shown.subject.binaries);
        painter
    }

    /// The modes that are in force, and then the subject's own status or else the selected function's whole name.
    fn status(&self, view: &mut View<'_>, shown: &Shown<'_>) -> String {
        let is_on = |flag: fn(&LiveControls) -> &AtomicBool| {
            shown.subject.live.is_some_and(|it| flag(it).load(Ordering::Relaxed))
        };
        let limit = self.settings.table.percent_limit;
        let modes = [
            (is_on(|live| &live.frozen), "frozen".to_owned()),
            (is_on(|live| &live.zero), "zero".to_owned()),
            (self.settings.relative, "relative".to_owned()),
            (limit > 0.0, format!("≥ {limit}%")),
            (
                self.is_flipped,
                if self.order(shown) == Order::Caller { "callers first" } else { "callees first" }.to_owned(),
            ),
        ];
        let modes = modes.into_iter().filter_map(|(is_on, mode)| is_on.then_some(mode));
        let zooms = self.zooms.iter().map(|zoom| fit_name(&zoom.describe(view.rows.table), 40));
        let modes: String = modes.chain(zooms).map(|mode| format!("[{mode}] ")).collect();
        match actions::functions(view).first().filter(|_| shown.subject.status.is_empty()) {
            Some(function) => modes + &function.name,
            None => modes + shown.subject.status,
        }
    }
}

//! The histogram browser.

mod actions;
mod draw;
mod outline;
mod rows;
mod view;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use actions::Action;
use draw::Painter;
pub(super) use outline::call_name;
use perfo_analysis::annotation::{Annotator, Binaries, Function as Symbol};
use perfo_analysis::histogram::{Call, Column, Function, Order};
use perfo_data::Header;
use rows::{Rows, Zoom};
use view::{Bookmark, Position, View};

use super::flame::{Flame, Stacks};
use super::kit::{Input, Page, Screen, Theme, fit_name, save_numbered};
use super::{CodeBrowser, CodeExit, Material};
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

/// What the keys of a live view ask of whoever gathers its samples.
#[derive(Debug, Default)]
pub struct LiveControls {
    /// Each profile starts from nothing.
    pub zero: AtomicBool,
    /// New samples are dropped.
    pub frozen: AtomicBool,
    /// A newer profile than the one on the screen is waiting, or the end has come.
    pub is_stale: AtomicBool,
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

/// One section of a subject.
struct Place<'a> {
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
            let place = Place { subject, section, sections: sections.len(), summary: section.summary(subject.header) };
            let hits = section.table.profile().hits();
            if let Some(function) = self.awaited.as_ref().and_then(|name| hits.function_named(name, subject.binaries)) {
                self.awaited = None;
                self.open_listing(&function, screen, &place);
            }
            let mut view = self.view(&place);
            let next = self.browse(screen, &mut view, &place);
            self.bookmark = view.into_bookmark();
            match next? {
                Next::Stay | Next::NewView => {}
                Next::NewTables => sections = tables(self.settings.sort_member),
                Next::Leave(exit) => return Ok(exit),
            }
        }
    }

    fn view<'a>(&mut self, place: &Place<'a>) -> View<'a> {
        let table = &place.section.table;
        let mut style = self.settings.table.clone();
        style.graph = style.graph.filter(|_| place.section.has_graphs);
        // A column with one value says nothing that the title does not, unless it is the last.
        let is_flat = table.depths() == 1;
        let keys = table.profile().columns().keys.len();
        let zoomed =
            self.zooms.iter().filter_map(|zoom| if let Zoom::Label(key, _) = zoom { Some(*key) } else { None });
        style.hidden.extend(zoomed.filter(|key| is_flat && key + 1 < keys).map(Column::Key));
        style.hidden.extend(table.profile().columns().key("ipc_null").map(Column::Key));
        let rows = Rows::new(table, &self.zooms, self.settings.relative, place.subject.binaries);
        View::new(rows, &style, self.order(place), std::mem::take(&mut self.bookmark))
    }

    fn order(&self, place: &Place<'_>) -> Order {
        let is_usual_caller = place.section.table.profile().query().order == Order::Caller;
        if is_usual_caller == self.is_flipped { Order::Callee } else { Order::Caller }
    }

    fn browse(&mut self, screen: &mut Screen, view: &mut View<'_>, place: &Place<'_>) -> io::Result<Next> {
        let is_stale = place.subject.live.map(|live| || live.is_stale.load(Ordering::Relaxed));
        let is_stale = is_stale.as_ref().map(|is_stale| is_stale as &dyn Fn() -> bool);
        loop {
            if self.show_code(screen, view, place, is_stale)? == CodeExit::Stale {
                return Ok(Next::Leave(Exit::Stale));
            }
            let page = self.page(screen, view, place);
            let (selected, height) = (page.selected, screen.body_height(page.headings.len()));
            screen.show(page)?;
            let action = match screen.input_unless(is_stale)? {
                None => return Ok(Next::Leave(Exit::Stale)),
                Some(Input::Redraw) => continue,
                Some(Input::Click { line, .. }) if Some(line) == selected => {
                    Ok(Action::Fold { open: None, deep: false })
                }
                Some(input) if view.follow(input, height) => continue,
                Some(input) => self.action(input, view, place.subject),
            };
            match action.map(|action| self.perform(action, screen, view, place)) {
                Ok(Ok(Next::Stay)) => {}
                Ok(next) => return next,
                Err(why_not) => screen.say(why_not),
            }
        }
    }

    fn page(&self, screen: &Screen, view: &mut View<'_>, place: &Place<'_>) -> Page {
        let painter = self.painter(view, place, screen.width(), screen.theme);
        let headings: Vec<_> = self.settings.headings.then(|| painter.heading(view)).into_iter().collect();
        let lines = view.window(screen.body_height(headings.len()));
        let row = if lines.is_empty() { 0 } else { view.cursor.row + 1 };
        let event =
            if place.sections > 1 { format!("[{}/{}] ", self.section + 1, place.sections) } else { String::new() };
        Page {
            title: event + &place.summary,
            headings,
            selected: lines.iter().position(|&line| line == view.cursor),
            body: lines.into_iter().map(|line| painter.line(view, line)).collect(),
            status: self.status(view, place),
            hint: format!("{row}/{}  h: help", view.shown.len()),
        }
    }

    fn painter<'a>(&self, view: &View<'_>, place: &Place<'a>, width: usize, theme: Theme) -> Painter<'a> {
        let mut painter = Painter::new(view, self.skipped_columns, width, theme);
        painter.binaries = self.names_binaries.then_some(place.subject.binaries);
        painter
    }

    /// The modes that are in force, and then the subject's own status or else the selected function's whole name.
    fn status(&self, view: &mut View<'_>, place: &Place<'_>) -> String {
        let is_on = |flag: fn(&LiveControls) -> &AtomicBool| {
            place.subject.live.is_some_and(|it| flag(it).load(Ordering::Relaxed))
        };
        let limit = self.settings.table.percent_limit;
        let modes = [
            (is_on(|live| &live.frozen), "frozen".to_owned()),
            (is_on(|live| &live.zero), "zero".to_owned()),
            (self.settings.relative, "relative".to_owned()),
            (limit > 0.0, format!("≥ {limit}%")),
            (
                self.is_flipped,
                if self.order(place) == Order::Caller { "callers first" } else { "callees first" }.to_owned(),
            ),
        ];
        let modes = modes.into_iter().filter_map(|(is_on, mode)| is_on.then_some(mode));
        let zooms = self.zooms.iter().map(|zoom| fit_name(&zoom.describe(view.rows.table), 40));
        let modes: String = modes.chain(zooms).map(|mode| format!("[{mode}] ")).collect();
        match actions::functions(view).first().filter(|_| place.subject.status.is_empty()) {
            Some(function) => modes + &function.name,
            None => modes + place.subject.status,
        }
    }

    fn perform(
        &mut self,
        action: Action,
        screen: &mut Screen,
        view: &mut View<'_>,
        place: &Place<'_>,
    ) -> io::Result<Next> {
        let live = place.subject.live;
        match action {
            Action::Annotate(function) => self.open_code(&function, screen, place),
            Action::Samples(function) => place.subject.samples.iter().for_each(|show| show(&function, screen)),
            Action::Fold { open, deep } => view.fold(open, deep),
            Action::FoldAll(open) => view.fold_all(open),
            Action::Flame => self.show_flame(screen, view, place)?,
            Action::ToggleHeadings => self.settings.headings ^= true,
            Action::ToggleBinaries => self.names_binaries ^= true,
            Action::ToggleZero => _ = live.map(|live| live.zero.fetch_not(Ordering::Relaxed)),
            Action::ToggleFrozen => _ = live.map(|live| live.frozen.fetch_not(Ordering::Relaxed)),
            Action::Shift(by) => {
                self.skipped_columns =
                    self.skipped_columns.saturating_add_signed(by).min(view.columns.len().saturating_sub(1));
            }
            Action::About => screen.read("Recording", &(place.subject.about)())?,
            Action::Save => {
                screen.say(save_numbered(|number| format!("perf.hist.{number}"), |out| self.save(view, place, out)))
            }
            Action::Help => screen.help(&actions::keys(view, place.subject, place.sections))?,
            Action::Menu => {
                let (texts, mut actions): (Vec<_>, Vec<_>) = self.menu(view, place.subject).into_iter().unzip();
                if let Some(chosen) = screen.menu("Actions", &texts)? {
                    return self.perform(actions.swap_remove(chosen), screen, view, place);
                }
            }
            Action::SortBy(member) => {
                self.settings.sort_member = member;
                return Ok(Next::NewTables);
            }
            Action::OtherFile => return Ok(Next::Leave(Exit::OtherFile)),
            Action::Quit => return Ok(Next::Leave(Exit::Quit)),
            changes_rows => return self.change_rows(changes_rows, screen, place).map(|()| Next::NewView),
        }
        Ok(Next::Stay)
    }

    fn change_rows(&mut self, action: Action, screen: &mut Screen, place: &Place<'_>) -> io::Result<()> {
        match action {
            Action::Zoom(zoom) if self.zooms.contains(&zoom) => self.zooms.retain(|other| *other != zoom),
            Action::Zoom(zoom) => self.zooms.push(zoom),
            Action::ZoomOut => drop(self.zooms.pop()),
            Action::Flip => self.is_flipped ^= true,
            Action::ToggleRelative => self.settings.relative ^= true,
            Action::SwitchEvent(by) => self.section = (self.section + place.sections).saturating_add_signed(by),
            Action::Search => {
                let Some(text) = screen.prompt("Show symbols that contain")? else { return Ok(()) };
                self.zooms.retain(|zoom| !matches!(zoom, Zoom::Search(_)));
                self.zooms.extend((!text.is_empty()).then_some(Zoom::Search(text)));
            }
            Action::Limit => {
                let Some(text) = screen.prompt("Hide what is below (percent)")? else { return Ok(()) };
                match text.trim_end_matches('%').parse().ok().filter(|limit| (0.0..=100.0).contains(limit)) {
                    Some(limit) => {
                        self.settings.table.percent_limit = limit;
                        self.settings.table.graph.iter_mut().for_each(|graph| graph.min_percent = limit);
                    }
                    None => screen.say(format_args!("'{text}' is not a number from 0 to 100")),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn save(&self, view: &mut View<'_>, place: &Place<'_>, out: &mut dyn Write) -> io::Result<()> {
        let painter = self.painter(view, place, usize::MAX / 4, Theme::default());
        let mut next = view.selected().map(|_| Position::default());
        while let Some(line) = next {
            writeln!(out, "{}", painter.line(view, line).to_string().trim_end())?;
            next = view.after(line);
        }
        Ok(())
    }

    fn show_flame(&mut self, screen: &mut Screen, view: &mut View<'_>, place: &Place<'_>) -> io::Result<()> {
        let (table, mut flame) = (view.rows.table, Flame::new());
        // A symbol's row stands for all stacks through it, where the others share the samples out.
        let keys = &table.profile().columns().keys;
        let is_symbol = |zoom: &Zoom| matches!(zoom, Zoom::Label(key, _) if keys[*key].name == "symbol");
        let with_callees = self.zooms.iter().any(is_symbol);
        loop {
            let paths = |order| view.rows.leaves().flat_map(|row| table.paths_in(row, order, with_callees)).collect();
            let stacks =
                Stacks { profile: table.profile(), paths: &paths, total: view.rows.totals[0], title: &place.summary };
            let Some(call) = flame.run(screen, &stacks)? else { return Ok(()) };
            match table.profile().call(call) {
                Call::Named(function, _) => self.open_code(function, screen, place),
                Call::Unnamed(_) => screen.say("This frame names no function"),
            }
            self.show_code(screen, view, place, None)?;
        }
    }

    fn open_code(&mut self, function: &Function, screen: &mut Screen, place: &Place<'_>) {
        if let Some(function) = place.subject.binaries.function(function.module, function.start) {
            self.open_listing(&function, screen, place);
        }
    }

    fn open_listing(&mut self, function: &Symbol, screen: &mut Screen, place: &Place<'_>) {
        let material = place.material(&self.settings.annotator, None);
        match CodeBrowser::open(function, &material, &self.settings.code, screen) {
            Ok(code) => self.code = Some(code),
            Err(error) => screen.say(format_args!("{}: {error}", function.owner.short_name)),
        }
    }

    /// Runs the code browser if it is open, and moves the cursor along when it goes from function to function.
    fn show_code(
        &mut self,
        screen: &mut Screen,
        view: &mut View<'_>,
        place: &Place<'_>,
        is_stale: Option<&dyn Fn() -> bool>,
    ) -> io::Result<CodeExit> {
        while let Some(code) = &mut self.code {
            match code.run(screen, &place.material(&self.settings.annotator, is_stale), &mut self.settings.code)? {
                CodeExit::Stale => return Ok(CodeExit::Stale),
                CodeExit::Left => self.code = None,
                CodeExit::Neighbour(by) => {
                    let before = view.cursor;
                    view.follow(if by < 0 { Input::Up } else { Input::Down }, 1);
                    match actions::functions(view).first() {
                        _ if view.cursor == before => screen.say("There are no more functions that way"),
                        Some(function) => self.open_code(function, screen, place),
                        None => screen.say("The next line names no function; press the key again"),
                    }
                }
            }
        }
        Ok(CodeExit::Left)
    }
}

impl Place<'_> {
    fn material<'m>(&'m self, annotator: &'m Annotator, is_stale: Option<&'m dyn Fn() -> bool>) -> Material<'m> {
        let table = &self.section.table;
        let (hits, events) = (table.profile().hits(), &table.arrangement().events);
        Material { hits, binaries: self.subject.binaries, annotator, events, summary: &self.summary, is_stale }
    }
}

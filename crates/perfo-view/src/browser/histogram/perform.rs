//! What each action does to the browser.

use std::io::{self, Write};
use std::sync::atomic::Ordering;

use super::actions::{self, Action, Change};
use super::rows::Zoom;
use super::view::{Position, View};
use super::{Exit, HistogramBrowser, Next, Shown};
use crate::browser::kit::{Screen, Theme, save_numbered};

impl HistogramBrowser {
    pub(super) fn perform(
        &mut self,
        action: Action,
        screen: &mut Screen,
        view: &mut View<'_>,
        shown: &Shown<'_>,
    ) -> io::Result<Next> {
        let live = shown.subject.live;
        match action {
            Action::Annotate(function) => self.open_code(&function, screen, shown),
            Action::Samples(function) => shown.subject.samples.iter().for_each(|show| show(&function, screen)),
            Action::Fold { open, deep } => view.fold(open, deep),
            Action::FoldAll(open) => view.fold_all(open),
            Action::Flame => self.show_flame(screen, view, shown)?,
            Action::ToggleHeadings => self.settings.headings ^= true,
            Action::ToggleBinaries => self.names_binaries ^= true,
            Action::ToggleZero => _ = live.map(|live| live.zero.fetch_not(Ordering::Relaxed)),
            Action::ToggleFrozen => _ = live.map(|live| live.frozen.fetch_not(Ordering::Relaxed)),
            Action::Shift(by) => {
                self.skipped_columns =
                    self.skipped_columns.saturating_add_signed(by).min(view.columns.len().saturating_sub(1));
            }
            Action::About => screen.read("Recording", &(shown.subject.about)())?,
            Action::Save => {
                screen.say(save_numbered(|number| format!("perf.hist.{number}"), |out| self.save(view, shown, out)))
            }
            Action::Help => screen.help(&actions::keys(view, shown.subject, shown.sections))?,
            Action::Menu => {
                let (texts, mut actions): (Vec<_>, Vec<_>) = self.menu(view, shown.subject).into_iter().unzip();
                if let Some(chosen) = screen.menu("Actions", &texts)? {
                    return self.perform(actions.swap_remove(chosen), screen, view, shown);
                }
            }
            Action::SortBy(member) => {
                self.settings.sort_member = member;
                return Ok(Next::NewTables);
            }
            Action::OtherFile => return Ok(Next::Leave(Exit::OtherFile)),
            Action::Quit => return Ok(Next::Leave(Exit::Quit)),
            Action::Change(change) => return self.change_rows(change, screen, shown).map(|()| Next::NewView),
        }
        Ok(Next::Stay)
    }

    fn change_rows(&mut self, change: Change, screen: &mut Screen, shown: &Shown<'_>) -> io::Result<()> {
        match change {
            Change::Zoom(zoom) if self.zooms.contains(&zoom) => self.zooms.retain(|other| *other != zoom),
            Change::Zoom(zoom) => self.zooms.push(zoom),
            Change::ZoomOut => drop(self.zooms.pop()),
            Change::Flip => self.is_flipped ^= true,
            Change::ToggleRelative => self.settings.relative ^= true,
            Change::SwitchEvent(by) => self.section = (self.section + shown.sections).saturating_add_signed(by),
            Change::Search => {
                let Some(text) = screen.prompt("Show symbols that contain")? else { return Ok(()) };
                self.zooms.retain(|zoom| !matches!(zoom, Zoom::Search(_)));
                self.zooms.extend((!text.is_empty()).then_some(Zoom::Search(text)));
            }
            Change::Limit => {
                let Some(text) = screen.prompt("Hide what is below (percent)")? else { return Ok(()) };
                match text.trim_end_matches('%').parse().ok().filter(|limit| (0.0..=100.0).contains(limit)) {
                    Some(limit) => {
                        self.settings.table.percent_limit = limit;
                        self.settings.table.graph.iter_mut().for_each(|graph| graph.min_percent = limit);
                    }
                    None => screen.say(format_args!("'{text}' is not a number from 0 to 100")),
                }
            }
        }
        Ok(())
    }

    fn save(&self, view: &mut View<'_>, shown: &Shown<'_>, out: &mut dyn Write) -> io::Result<()> {
        let painter = self.painter(view, shown, usize::MAX / 4, Theme::default());
        let mut next = view.selected().map(|_| Position::default());
        while let Some(line) = next {
            writeln!(out, "{}", painter.line(view, line).to_string().trim_end())?;
            next = view.after(line);
        }
        Ok(())
    }
}

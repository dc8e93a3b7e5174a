//! The views that open in front of the table: the flame graph and the code of a function.

use std::io;

use perfo_analysis::annotation::{Annotator, BinarySymbol};
use perfo_analysis::histogram::{Call, Function};

use super::rows::Zoom;
use super::view::View;
use super::{HistogramBrowser, Shown, actions};
use crate::browser::flame::{Flame, Stacks};
use crate::browser::kit::{Input, Screen};
use crate::browser::{CodeBrowser, CodeExit, Material};

impl HistogramBrowser {
    pub(super) fn show_flame(&mut self, screen: &mut Screen, view: &mut View<'_>, shown: &Shown<'_>) -> io::Result<()> {
        let (table, mut flame) = (view.rows.table, Flame::new());
        // A symbol's row stands for all stacks through it, where the others share the samples out.
        let keys = &table.histogram().columns().keys;
        let is_symbol = |zoom: &Zoom| matches!(zoom, Zoom::Label(key, _) if keys[*key].name == "symbol");
        let with_callees = self.zooms.iter().any(is_symbol);
        loop {
            let paths = |order| view.rows.leaves().flat_map(|row| table.paths_in(row, order, with_callees)).collect();
            let stacks =
                Stacks { profile: table.histogram(), paths: &paths, total: view.rows.totals[0], title: &shown.summary };
            let Some(call) = flame.run(screen, &stacks)? else { return Ok(()) };
            match table.histogram().call(call) {
                Call::Named(function, _) => self.open_code(function, screen, shown),
                Call::Unnamed(_) => screen.say("This frame names no function"),
            }
            self.show_code(screen, view, shown, None)?;
        }
    }

    pub(super) fn open_code(&mut self, function: &Function, screen: &mut Screen, shown: &Shown<'_>) {
        let binaries = shown.subject.binaries;
        // A row of generated code stands for all its copies.
        let hits = Some(shown.section.table.histogram().hits()).filter(|_| function.is_generated);
        let hottest = hits.and_then(|hits| hits.function_named(&function.name, binaries));
        if let Some(function) = hottest.or_else(|| binaries.function(function.module, function.start)) {
            self.open_listing(&function, screen, shown);
        }
    }

    pub(super) fn open_listing(&mut self, function: &BinarySymbol, screen: &mut Screen, shown: &Shown<'_>) {
        let material = shown.material(&self.settings.annotator, None);
        match CodeBrowser::open(function, &material, &self.settings.code, screen) {
            Ok(code) => self.code = Some(code),
            Err(error) => screen.say(format_args!("{}: {error}", function.owner.short_name)),
        }
    }

    /// Runs the code browser if it is open, and moves the cursor along when it goes from function to function.
    pub(super) fn show_code(
        &mut self,
        screen: &mut Screen,
        view: &mut View<'_>,
        shown: &Shown<'_>,
        is_stale: Option<&dyn Fn() -> bool>,
    ) -> io::Result<CodeExit> {
        while let Some(code) = &mut self.code {
            match code.run(screen, &shown.material(&self.settings.annotator, is_stale), &mut self.settings.code)? {
                CodeExit::Stale => return Ok(CodeExit::Stale),
                CodeExit::Left => self.code = None,
                CodeExit::Neighbour(by) => {
                    let before = view.cursor;
                    view.follow(if by < 0 { Input::Up } else { Input::Down }, 1);
                    match actions::functions(view).first() {
                        _ if view.cursor == before => screen.say("There are no more functions that way"),
                        Some(function) => self.open_code(function, screen, shown),
                        None => screen.say("The next line names no function; press the key again"),
                    }
                }
            }
        }
        Ok(CodeExit::Left)
    }
}

impl Shown<'_> {
    fn material<'m>(&'m self, annotator: &'m Annotator, is_stale: Option<&'m dyn Fn() -> bool>) -> Material<'m> {
        let table = &self.section.table;
        let (hits, events) = (table.histogram().hits(), &table.arrangement().events);
        Material { hits, binaries: self.subject.binaries, annotator, events, summary: &self.summary, is_stale }
    }
}

//! What can be done in the histogram browser: by a key, and from the menu where it applies.

use perfo_analysis::histogram::{Call, Function, Key};

use super::rows::{Zoom, functions_of, keys_of, module_of};
use super::view::View;
use super::{HistogramBrowser, Subject};
use crate::browser::kit::{Input, fit_name};

/// How long a name in a menu may be.
const NAME_WIDTH: usize = 44;

/// The keys that can be zoomed into, with the letter for each and what the menu calls it.
const ZOOMS: [(char, &[&str], &str); 4] = [
    ('t', &["pid", "tgid", "comm"], "thread"),
    ('d', &["dso", "dso_from", "dso_to"], "binary"),
    ('o', &["symbol", "symbol_from", "symbol_to"], "symbol"),
    ('S', &["socket"], "socket"),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    Annotate(Function),
    Samples(Function),
    Change(Change),
    Fold { open: Option<bool>, deep: bool },
    FoldAll(bool),
    Flame,
    ToggleHeadings,
    ToggleBinaries,
    ToggleZero,
    ToggleFrozen,
    Shift(isize),
    SortBy(usize),
    About,
    Save,
    OtherFile,
    Menu,
    Help,
    Quit,
}

/// An action after which the rows, or their trees, are chosen anew.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    /// Adds the zoom, or takes it away.
    Zoom(Zoom),
    ZoomOut,
    Flip,
    Search,
    Limit,
    ToggleRelative,
    SwitchEvent(isize),
}

impl HistogramBrowser {
    /// What `input` asks for, or why that cannot be done here.
    pub(super) fn action(
        &self,
        input: Input,
        view: &mut View<'_>,
        subject: &Subject<'_>,
    ) -> Result<Action, &'static str> {
        const UNKNOWN: &str = "Press h to see the keys";
        let key = match input {
            Input::Letter(key) => key,
            Input::Escape if self.zooms.is_empty() => return Err("Press q to quit"),
            Input::Left if self.skipped_columns > 0 => return Ok(Action::Shift(-1)),
            Input::Escape | Input::Left | Input::Backspace => return Ok(Action::Change(Change::ZoomOut)),
            Input::Right => return Ok(Action::Shift(1)),
            Input::Tab => return Ok(Action::Change(Change::SwitchEvent(1))),
            Input::BackTab => return Ok(Action::Change(Change::SwitchEvent(-1))),
            Input::Enter => 'm',
            Input::Control('c') => 'q',
            Input::F1 => 'h',
            _ => return Err(UNKNOWN),
        };
        let members = view.rows.totals.len();
        Ok(match key {
            'a' => Action::Annotate(functions(view).into_iter().next().ok_or("This line names no function")?),
            'x' if subject.samples.is_some() => {
                Action::Samples(functions(view).into_iter().next().ok_or("This line names no function")?)
            }
            't' | 'd' | 'o' | 'S' => {
                Action::Change(Change::Zoom(self.zoom_for(key, view).ok_or("This line has no such column")?))
            }
            'k' => Action::Change(Change::Zoom(Zoom::Kernel)),
            '+' | '-' => Action::Fold { open: (key == '-').then_some(false), deep: false },
            'e' | 'c' => Action::Fold { open: (key == 'c').then_some(false), deep: true },
            'E' | 'C' => Action::FoldAll(key == 'E'),
            'R' | 'g' if view.graph.is_none() => {
                return Err("There is no call graph: it needs samples with stacks, and is off with -g none");
            }
            'R' => Action::Change(Change::Flip),
            'g' => Action::Flame,
            '/' => Action::Change(Change::Search),
            'L' => Action::Change(Change::Limit),
            'F' => Action::Change(Change::ToggleRelative),
            'H' => Action::ToggleHeadings,
            'V' => Action::ToggleBinaries,
            'z' if subject.live.is_some() => Action::ToggleZero,
            'f' if subject.live.is_some() => Action::ToggleFrozen,
            's' if subject.live.is_none() => Action::OtherFile,
            'i' => Action::About,
            'P' => Action::Save,
            'm' => Action::Menu,
            'h' | '?' => Action::Help,
            'q' | 'Q' => Action::Quit,
            '0'..='9' => {
                let member = key.to_digit(10).map(|digit| digit as usize).filter(|&member| member < members);
                Action::SortBy(member.ok_or("The group has no event with that number")?)
            }
            _ => return Err(UNKNOWN),
        })
    }

    /// The zoom of this kind that is in force, or else the one into the selected row.
    fn zoom_for(&self, letter: char, view: &View<'_>) -> Option<Zoom> {
        let (table, names) = (view.rows.table, ZOOMS.iter().find(|zoom| zoom.0 == letter)?.1);
        let keys: &[Key] = &table.histogram().columns().keys;
        let is_kind = |key: usize| names.contains(&&*keys[key].name);
        let in_force = self.zooms.iter().find(|zoom| matches!(zoom, Zoom::Label(key, _) if is_kind(*key)));
        in_force.cloned().or_else(|| {
            let row = view.selected()?;
            let key = keys_of(table, row).find(|&key| is_kind(key))?;
            Some(Zoom::Label(key, table.label(row, key).clone()))
        })
    }

    /// What applies to the selected line, each with its text.
    pub(super) fn menu(&self, view: &mut View<'_>, subject: &Subject<'_>) -> Vec<(String, Action)> {
        let mut items = Vec::new();
        let mut add = |key: char, text: String, action| items.push((format!("{key}  {text}"), action));
        for (index, function) in functions(view).into_iter().enumerate() {
            let text = format!("Annotate {}", fit_name(&function.name, NAME_WIDTH));
            add(if index == 0 { 'a' } else { ' ' }, text, Action::Annotate(function));
        }
        if let Some(function) = subject.samples.and(functions(view).into_iter().next()) {
            add('x', "Show single samples".into(), Action::Samples(function));
        }
        let way = |zoom: &Zoom| if self.zooms.contains(zoom) { "out of" } else { "into" };
        for (letter, _, kind) in ZOOMS {
            if let Some(zoom @ Zoom::Label(_, label)) = &self.zoom_for(letter, view) {
                let text = format!("Zoom {} {kind} {}", way(zoom), fit_name(label.text.trim(), NAME_WIDTH));
                add(letter, text, Action::Change(Change::Zoom(zoom.clone())));
            }
        }
        if view.selected().and_then(|row| module_of(view.rows.table, row)).is_some() {
            add('k', format!("Zoom {} the kernel", way(&Zoom::Kernel)), Action::Change(Change::Zoom(Zoom::Kernel)));
        }
        if view.selected().and_then(|_| view.is_open(view.cursor.row)).is_some() {
            add('+', "Expand or collapse".into(), Action::Fold { open: None, deep: false });
        }
        if view.graph.is_some() {
            add('R', "Flip between callers and callees".into(), Action::Change(Change::Flip));
            add('g', "Show a flame graph".into(), Action::Flame);
        }
        match subject.live {
            Some(_) => add('f', "Freeze or resume".into(), Action::ToggleFrozen),
            None => add('s', "Open another recording in this folder".into(), Action::OtherFile),
        }
        add('q', "Quit".into(), Action::Quit);
        items
    }
}

/// The functions that the selected line names.
pub(super) fn functions(view: &mut View<'_>) -> Vec<Function> {
    let (table, call) = (view.rows.table, view.selected_call());
    let mut functions: Vec<_> = match call.map(|call| table.histogram().call(call)) {
        Some(Call::Named(function, _)) => vec![function.clone()],
        Some(Call::Unnamed(_)) => Vec::new(),
        None => view.selected().into_iter().flat_map(|row| functions_of(table, row)).cloned().collect(),
    };
    functions.dedup();
    functions
}

/// The keys that do something here.
pub(super) fn keys(view: &View<'_>, subject: &Subject<'_>, sections: usize) -> Vec<(&'static str, &'static str)> {
    let is_live = subject.live.is_some();
    let columns = view.rows.table.histogram().columns();
    let [has_threads, has_binaries, has_symbols, has_sockets] =
        ZOOMS.map(|(_, keys, _)| keys.iter().any(|name| columns.key(name).is_some()));
    let has_graphs = view.graph.is_some();
    let folds = has_graphs || view.rows.table.depths() > 1;
    let keys = [
        (true, "Enter, m", "Show what can be done with this line"),
        (has_symbols, "a", "Annotate the function"),
        (has_symbols && subject.samples.is_some(), "x", "Show single samples of the function"),
        (folds, "+  e", "Expand or collapse one level; all below this line"),
        (folds, "E  C", "Expand everything; collapse everything"),
        (has_graphs, "R", "Flip the call trees between callers and callees"),
        (has_graphs, "g", "Show a flame graph"),
        (has_graphs, "V", "Name the binary of each call"),
        (has_threads, "t", "Zoom into this thread"),
        (has_binaries, "d", "Zoom into this binary"),
        (has_binaries || has_symbols, "k", "Zoom into the kernel"),
        (has_symbols, "o", "Zoom into this symbol"),
        (has_sockets, "S", "Zoom into this socket"),
        (true, "/", "Show only the symbols that contain a text"),
        (true, "Esc", "Zoom out"),
        (true, "F", "Take percentages of what is zoomed into, or of all"),
        (true, "L", "Hide what is below a percentage"),
        (sections > 1, "Tab", "Show the next event"),
        (view.rows.totals.len() > 1, "0-9", "Sort by this event of the group"),
        (is_live, "f", "Freeze or resume"),
        (is_live, "z", "Start from zero at each refresh, or let samples fade"),
        (true, "→  ←  H", "Hide the first columns; show them; hide their names"),
        (true, "i", "Describe the recording"),
        (!is_live, "s", "Open another recording in this folder"),
        (true, "P", "Write this view to perf.hist.N"),
        (true, "q", "Quit"),
    ];
    keys.into_iter().filter_map(|(applies, key, effect)| applies.then_some((key, effect))).collect()
}

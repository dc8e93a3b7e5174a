//! The browser for one function's instructions, and for those that it leads to.

mod draw;

use std::io;

use perfo_analysis::annotation::{Annotator, Binaries, BinarySymbol, Costs, Hits, Line, Listing};
use perfo_binary::disassembly::{self, Flow};

use super::kit::{Input, Screen, Scroll, save_numbered};
use crate::annotation::{Annotated, Compact, Form, Measure, Style};

/// The line that names the function, and the one that names the columns.
const HEADINGS: usize = 2;

const KEYS: &[(&str, &str)] = &[
    ("Tab, Shift-Tab", "Go to the next hottest instruction, or the one before"),
    ("H", "Go to the hottest instruction"),
    ("Enter, →", "Follow a jump, call or return"),
    ("Backspace", "Undo the last jump or call that was followed"),
    ("←, Esc, q", "Leave this function"),
    ("<  >", "Open the previous or next function of the profile"),
    ("/  ?  n", "Search down, search up, repeat"),
    ("s", "Source lines"),
    ("k", "Line numbers"),
    ("l", "The file and line of each instruction"),
    ("o", "Raw or simplified instructions"),
    ("O", "Offsets of jump targets, of calls too, or of all"),
    ("f", "Full addresses or offsets"),
    ("j", "Jump arrows"),
    ("J", "The number of jumps to each target"),
    ("t", "Percentages, periods or samples"),
    ("p", "Percentages of the function or of the profile"),
    ("b", "Percentages of periods or of samples"),
    ("c", "The least and most cycles of each block"),
    ("P", "Write the function to NAME.annotation"),
];

/// The samples to show beside the code.
pub struct Material<'a> {
    /// The samples of all events.
    pub hits: &'a Hits,
    /// The binaries that they lie in.
    pub binaries: &'a Binaries,
    /// Makes listings.
    pub annotator: &'a Annotator,
    /// The events to show.
    pub events: &'a [usize],
    /// The line about them.
    pub summary: &'a str,
    /// For a live view, whether newer samples are waiting.
    pub is_stale: Option<&'a dyn Fn() -> bool>,
}

/// Why the code browser stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeExit {
    /// The user left it.
    Left,
    /// The user wants the function that is this many places on in the profile.
    Neighbour(isize),
    /// Newer samples are waiting.
    Stale,
}

/// One function, and the place in it.
struct Visit {
    listing: Listing,
    costs: Costs,
    /// The indexes of the listing's lines that the style shows.
    shown: Vec<usize>,
    scroll: Scroll,
    /// The instructions from which jumps were followed.
    trail: Vec<usize>,
}

/// The functions that are open: one from the profile, and those that calls led to.
pub struct CodeBrowser {
    visit: Visit,
    callers: Vec<Visit>,
    /// The latest text that was searched for, and whether upwards.
    search: (String, bool),
}

impl CodeBrowser {
    /// Opens `function` at its hottest instruction.
    pub fn open(
        function: &BinarySymbol,
        material: &Material<'_>,
        style: &Style,
        screen: &Screen,
    ) -> Result<Self, disassembly::Error> {
        let mut visit = Visit::new(function, material, style)?;
        if let Some(&hottest) = visit.by_heat().first() {
            visit.go_to(hottest, screen.body_height(HEADINGS));
        }
        Ok(Self { visit, callers: Vec::new(), search: (String::new(), false) })
    }

    /// Shows the code and acts on keys. The changes that they make to `style` outlast the browser.
    pub fn run(&mut self, screen: &mut Screen, material: &Material<'_>, style: &mut Style) -> io::Result<CodeExit> {
        self.visit.count(material);
        loop {
            let page = draw::page(&mut self.visit, material.summary, style, screen);
            screen.show(page)?;
            let Some(input) = screen.input_unless(material.is_stale)? else { return Ok(CodeExit::Stale) };
            let (height, visit) = (screen.body_height(HEADINGS), &mut self.visit);
            let is_on_cursor =
                matches!(input, Input::Click { line, .. } if visit.scroll.top + line == visit.scroll.cursor);
            match if is_on_cursor { Input::Enter } else { input } {
                Input::Letter('<') => return Ok(CodeExit::Neighbour(-1)),
                Input::Letter('>') => return Ok(CodeExit::Neighbour(1)),
                Input::Backspace if !visit.trail.is_empty() => {
                    visit.trail.pop().into_iter().for_each(|jump| visit.go_to(jump, height));
                }
                input if (input.leaves() || input == Input::Left) && self.callers.is_empty() => {
                    return Ok(CodeExit::Left);
                }
                input if input.leaves() || matches!(input, Input::Left | Input::Backspace) => {
                    _ = self.leave_function(material, style)
                }
                Input::Enter | Input::Right => self.follow(screen, material, style),
                input @ (Input::Tab | Input::BackTab | Input::Letter('H')) => visit.go_by_heat(input, height),
                Input::Letter(key @ ('/' | '?')) => {
                    if let Some(text) = screen.prompt("Search for")? {
                        self.search = (text, key == '?');
                        self.search_again(screen, style);
                    }
                }
                Input::Letter('n') => self.search_again(screen, style),
                Input::Letter('P') => screen.say(visit.save(material.summary, style)),
                Input::Letter('h') | Input::F1 => screen.help(KEYS)?,
                input if visit.scroll.follow(input, visit.shown.len(), height) => {}
                Input::Letter(key) => {
                    restyle(key, style);
                    visit.choose_lines(style);
                }
                _ => {}
            }
        }
    }

    /// Goes back to the function that called this one. False if there is none.
    fn leave_function(&mut self, material: &Material<'_>, style: &Style) -> bool {
        let Some(caller) = self.callers.pop() else { return false };
        self.visit = caller;
        self.visit.count(material);
        self.visit.choose_lines(style);
        true
    }

    fn follow(&mut self, screen: &mut Screen, material: &Material<'_>, style: &Style) {
        let (height, listing) = (screen.body_height(HEADINGS), &self.visit.listing);
        let Some(index) = self.visit.instruction() else { return };
        let instruction = &listing.code.instructions[index];
        if let Some(target) = listing.jump_within(instruction) {
            self.visit.trail.push(index);
            return self.visit.go_to(target, height);
        }
        match (instruction.flow, listing.target(instruction).and_then(|target| target.symbol)) {
            (Flow::Next, _) => screen.say("Only jumps, calls and returns can be followed"),
            (Flow::Return, _) => {
                if !self.leave_function(material, style) {
                    screen.say("No call was followed to get here");
                }
            }
            (_, None) => screen.say("Its target is not a known function of this binary"),
            (_, Some(function)) => match Visit::new(&function, material, style) {
                Ok(mut callee) => {
                    // A jump can lead into the middle of a function, such as back from its cold part.
                    let address = instruction.reference.as_ref().map(|reference| reference.address);
                    let entry = address.and_then(|address| callee.listing.code.index_of(address));
                    callee.go_to(entry.unwrap_or(0), height);
                    self.callers.push(std::mem::replace(&mut self.visit, callee));
                }
                Err(error) => screen.say(format_args!("{}: {error}", function.owner.short_name)),
            },
        }
    }

    fn search_again(&mut self, screen: &mut Screen, style: &Style) {
        let ((text, upwards), visit) = (&self.search, &mut self.visit);
        if text.is_empty() {
            return screen.say("Press / to search");
        }
        let (layout, count) = (Compact::new(visit.annotated(style)), visit.shown.len());
        let steps = (1..=count).map(|step| (visit.scroll.cursor + if *upwards { count - step } else { step }) % count);
        let mut matching = steps.filter(|&line| {
            let row = layout.row(&visit.listing.lines[visit.shown[line]]);
            row.text.contains(text) || row.label.contains(text)
        });
        match matching.next() {
            Some(line) => visit.scroll.jump_to(line, screen.body_height(HEADINGS)),
            None => screen.say(format_args!("'{text}' is not in this function")),
        }
    }
}

fn restyle(key: char, style: &mut Style) {
    match key {
        's' => style.source ^= true,
        'k' => style.line_numbers ^= true,
        'l' => style.hot_lines ^= true,
        'o' => style.simplified ^= true,
        'O' => style.offset_level = style.offset_level % 3 + 1,
        'f' => style.full_addresses ^= true,
        'j' => style.jump_arrows ^= true,
        'J' => style.jump_counts ^= true,
        'p' => style.percent.global ^= true,
        'b' => style.percent.hits ^= true,
        'c' => style.cycle_ranges ^= true,
        't' => {
            style.measure = match style.measure {
                Measure::Percent => Measure::Period,
                Measure::Period => Measure::Samples,
                Measure::Samples => Measure::Percent,
            }
        }
        _ => {}
    }
}

impl Visit {
    fn new(function: &BinarySymbol, material: &Material<'_>, style: &Style) -> Result<Self, disassembly::Error> {
        let listing = material.annotator.listing(function, true)?;
        let (costs, shown, scroll, trail) = Default::default();
        let mut visit = Self { listing, costs, shown, scroll, trail };
        visit.count(material);
        visit.choose_lines(style);
        Ok(visit)
    }

    fn count(&mut self, material: &Material<'_>) {
        let hits = material.hits.of(&self.listing.function, material.binaries);
        self.costs = Costs::new(&self.listing, &hits, material.events, &material.hits.totals());
    }

    /// Shows or hides the source, and keeps the cursor on its instruction and its line of the screen.
    fn choose_lines(&mut self, style: &Style) {
        let (selected, from_top) = (self.shown.get(self.scroll.cursor).copied(), self.scroll.cursor - self.scroll.top);
        let lines = &self.listing.lines;
        self.shown =
            (0..lines.len()).filter(|&line| style.source || matches!(lines[line], Line::Instruction(_))).collect();
        self.scroll.cursor = self.shown.partition_point(|&line| Some(line) < selected);
        self.scroll.top = self.scroll.cursor.saturating_sub(from_top);
    }

    fn annotated<'a>(&'a self, style: &'a Style) -> Annotated<'a> {
        Annotated { listing: &self.listing, costs: &self.costs, style }
    }

    fn instruction_at(&self, line: usize) -> Option<usize> {
        if let Line::Instruction(index) = self.listing.lines[*self.shown.get(line)?] { Some(index) } else { None }
    }

    /// The instruction at the cursor.
    fn instruction(&self) -> Option<usize> {
        self.instruction_at(self.scroll.cursor)
    }

    fn line_of(&self, instruction: usize) -> usize {
        let mut later = instruction..self.shown.len();
        later.find(|&line| self.instruction_at(line) == Some(instruction)).unwrap_or(0)
    }

    /// Selects an instruction, with the source line that it comes from in view if both fit.
    fn go_to(&mut self, instruction: usize, height: usize) {
        let line = self.line_of(instruction);
        self.scroll.jump_to(line, height);
        let mut above = ((line + 1).saturating_sub(height)..line).rev();
        let source = above.find(|&line| self.instruction_at(line).is_none());
        self.scroll.top = self.scroll.top.min(source.unwrap_or(line));
    }

    /// The instructions that have samples, the hottest first.
    fn by_heat(&self) -> Vec<usize> {
        let has_samples = |&index: &usize| self.costs.at(index).iter().any(|weight| weight.samples > 0);
        let mut hot: Vec<_> = (0..self.listing.code.instructions.len()).filter(has_samples).collect();
        let periods = |index| self.costs.at(index).iter().map(|weight| weight.period);
        hot.sort_by(|&left, &right| periods(right).cmp(periods(left)));
        hot
    }

    fn go_by_heat(&mut self, input: Input, height: usize) {
        let hot = self.by_heat();
        let next = match (input, hot.iter().position(|&index| Some(index) == self.instruction())) {
            (Input::Tab, Some(rank)) => (rank + 1) % hot.len(),
            (Input::BackTab, Some(rank)) => (rank + hot.len() - 1) % hot.len(),
            _ => 0,
        };
        if let Some(&instruction) = hot.get(next) {
            self.go_to(instruction, height);
        }
    }

    fn save(&self, summary: &str, style: &Style) -> String {
        // The name comes from the recording, and must neither leave the folder nor outgrow a file name.
        let short = perfo_stacks::short_name(self.listing.function.name());
        let tame = |letter: char| if letter.is_alphanumeric() || ":@".contains(letter) { letter } else { '_' };
        let stem: String = short.chars().map(tame).take(60).collect();
        let name =
            |number| if number == 0 { format!("{stem}.annotation") } else { format!("{stem}.annotation.{number}") };
        let mut text = Vec::new();
        self.annotated(&Style { color: false, ..style.clone() }).write(Form::Compact(summary), &mut text);
        save_numbered(name, |out| out.write_all(&text))
    }
}

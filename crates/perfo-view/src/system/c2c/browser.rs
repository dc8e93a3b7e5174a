//! `c2c report` in the terminal: the lines, the accesses to one, and the functions that share them.

use std::collections::HashSet;
use std::io;

use perfo_analysis::system::c2c::{Reader, readers};
use perfo_timeline::Place;

use super::{Grid, Report};
use crate::browser::kit::{Input, Line, Page, Screen, Scroll};
use crate::system::figures::percent;
use crate::text::printable;

const SIDEWAYS: usize = 16;
const KEYS: &[(&str, &str)] = &[
    ("Enter, d", "Show the accesses to this line"),
    ("Tab", "Switch between lines and functions"),
    ("e, +", "Open or close this function"),
    ("n", "Say more, or less, of the nodes"),
    ("s", "Show symbols in full, or cut short"),
    ("Left, Right", "Scroll sideways"),
    ("q, Esc", "Go back"),
];

/// Lines of text that scroll both ways.
#[derive(Default)]
struct List {
    scroll: Scroll,
    shift: usize,
}

impl List {
    /// Shows the rows until a key comes that is not about moving in them.
    fn next_key(
        &mut self,
        screen: &mut Screen,
        title: &str,
        headings: &[String],
        rows: &[String],
    ) -> io::Result<Input> {
        loop {
            let height = screen.body_height(headings.len());
            let shifted = |text: &String| Line::raw(text.chars().skip(self.shift).collect::<String>());
            let window = self.scroll.window(rows.len(), height);
            screen.show(Page {
                title: title.to_owned(),
                headings: headings.iter().map(shifted).collect(),
                selected: (!rows.is_empty()).then(|| self.scroll.cursor.saturating_sub(window.start)),
                body: rows[window].iter().map(shifted).collect(),
                hint: "? for help".to_owned(),
                ..Page::default()
            })?;
            let widest = headings.iter().chain(rows.get(self.scroll.cursor)).map(String::len).max().unwrap_or(0);
            match screen.input()? {
                Input::Left => self.shift = self.shift.saturating_sub(SIDEWAYS),
                Input::Right if self.shift + screen.width() < widest => self.shift += SIDEWAYS,
                Input::Right | Input::Redraw => {}
                Input::Letter('?' | 'h') | Input::F1 => screen.help(KEYS)?,
                input if self.scroll.follow(input, rows.len(), height) => {}
                input => return Ok(input),
            }
        }
    }
}

/// A row of the view by function: a reader, one of its writers, or one of that writer's lines.
type Path = (usize, Option<usize>, Option<usize>);

impl Report<'_> {
    /// Lets the user explore the lines until they leave.
    pub fn browse(&mut self, screen: &mut Screen) -> io::Result<()> {
        let (Grid { headings, rows }, mut list) = (self.line_grid(), List::default());
        let title = format!("Shared Data Cache Line Table ({} entries, sorted on {})", rows.len(), self.sorted_on());
        loop {
            match list.next_key(screen, &title, &headings[..2], &rows)? {
                Input::Enter | Input::Letter('d') => self.browse_line(screen, list.scroll.cursor)?,
                Input::Tab if self.query.grouping.code => self.browse_functions(screen)?,
                Input::Tab => screen.say("The view by function needs iaddr in --coalesce"),
                input if input.leaves() => return Ok(()),
                _ => {}
            }
        }
    }

    fn browse_line(&mut self, screen: &mut Screen, index: usize) -> io::Result<()> {
        let (Some(line), mut list) = (self.sharing.lines.get(index), List::default()) else { return Ok(()) };
        loop {
            let Grid { headings, rows } = self.site_grid(std::slice::from_ref(line));
            let with_stacks =
                rows.into_iter().zip(&line.sites).flat_map(|(row, site)| [row].into_iter().chain(self.stacks(site)));
            let rows: Vec<_> = with_stacks.collect();
            match list.next_key(screen, &format!("Cacheline {:#x}", line.address), &headings[..2], &rows)? {
                Input::Letter('n') => self.node_detail = self.node_detail.next(),
                Input::Letter('s') => self.full_symbols ^= true,
                input if input.leaves() => return Ok(()),
                _ => {}
            }
        }
    }

    fn browse_functions(&mut self, screen: &mut Screen) -> io::Result<()> {
        let readers = readers(&self.sharing.lines, self.timeline);
        let title = format!("Shared Data Functions Table ({} entries, sorted on Cycles %)", readers.len());
        let headings = ["Cycles %   Stores  Function / Contending function / Cacheline".to_owned()];
        let (mut list, mut open) = (List::default(), HashSet::new());
        loop {
            let (paths, rows): (Vec<_>, Vec<_>) = self.function_rows(&readers, &open).into_iter().unzip();
            match (list.next_key(screen, &title, &headings, &rows)?, paths.get(list.scroll.cursor)) {
                (Input::Enter | Input::Letter('d'), Some(&(.., Some(line)))) => self.browse_line(screen, line)?,
                (Input::Enter | Input::Letter('e' | '+'), Some(path)) => _ = open.remove(path) || open.insert(*path),
                (input, _) if input == Input::Tab || input.leaves() => return Ok(()),
                _ => {}
            }
        }
    }

    fn function_rows(&self, readers: &[Reader], open: &HashSet<Path>) -> Vec<(Path, String)> {
        let all_cycles = readers.iter().map(|reader| reader.cycles).sum();
        let label = |path: Path, function: Place| {
            let name = self.timeline.symbol(function).map(|symbol| printable(symbol.name()).into_owned());
            format!("{} {}", if open.contains(&path) { '-' } else { '+' }, name.unwrap_or_default())
        };
        let mut rows = Vec::new();
        for (first, reader) in readers.iter().enumerate() {
            let (path, stores) =
                ((first, None, None), reader.writers.iter().map(|writer| writer.stores()).sum::<u64>());
            rows.push((
                path,
                format!("{:7.2}% {stores:8}  {}", percent(reader.cycles, all_cycles), label(path, reader.function)),
            ));
            for (second, writer) in reader.writers.iter().enumerate().filter(|_| open.contains(&path)) {
                let path = (first, Some(second), None);
                rows.push((path, format!("{:17}    {}", writer.stores(), label(path, writer.function))));
                for &(line, stores) in writer.lines.iter().filter(|_| open.contains(&path)) {
                    let text = format!("{stores:17}        {:#x}", self.sharing.lines[line].address);
                    rows.push(((first, Some(second), Some(line)), text));
                }
            }
        }
        rows
    }
}

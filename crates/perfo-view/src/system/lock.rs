//! The text of `lock`.

use perfo_analysis::system::lock::{Field, Row, Subject};
use perfo_timeline::{Place, Timeline};

use super::figures::scaled;
use crate::text::{Append, printable};

/// How a table of locks looks.
pub struct LockTable<'a> {
    /// Its figures.
    pub fields: &'a [Field],
    /// What has a row.
    pub subject: Subject,
    /// Separates the cells, which then are not padded, and whose times are in nanoseconds.
    pub separator: Option<&'a str>,
    /// It has a heading.
    pub heading: bool,
    /// Callers come with their own callers.
    pub stacks: bool,
    /// The means to name them.
    pub timeline: &'a Timeline,
}

/// The heading of a figure, and its width.
fn title(field: Field) -> (&'static str, usize) {
    match field {
        Field::Acquired => ("acquired", 10),
        Field::Contended => ("contended", 10),
        Field::MeanWait => ("avg wait", 12),
        Field::TotalWait => ("total wait", 12),
        Field::MaxWait => ("max wait", 12),
        Field::MinWait => ("min wait", 12),
    }
}

/// A lock's row has its readers and its writers alike.
fn lock_kind(row: &Row) -> &str {
    row.kind.split(':').next().unwrap_or_default()
}

impl LockTable<'_> {
    fn push_titles<'o>(&self, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
        self.fields.iter().map(|&field| title(field)).fold(out, |out, (title, width)| out.right(title, width).text(" "))
    }

    fn push_figures<'o>(&self, out: &'o mut Vec<u8>, row: &Row) -> &'o mut Vec<u8> {
        self.fields.iter().fold(out, |out, &field| match (field, scaled(field.of(row), 2)) {
            (Field::Acquired | Field::Contended, _) => out.decimal_right(field.of(row), 10).text(" "),
            (_, (number, unit)) => out.right(number, 9).text(" ").left(unit, 3),
        })
    }

    fn code(&self, place: Option<&Place>) -> String {
        match place.map(|&place| (place, self.timeline.symbol(place))) {
            Some((place, Some(symbol))) => format!("{}+{:#x}", symbol.name(), place.offset.wrapping_sub(symbol.start)),
            Some((place, None)) => format!("{:#x}", place.offset),
            None => "Unknown".to_owned(),
        }
    }

    /// Appends the table of `lock report`.
    pub fn push_report(&self, out: &mut Vec<u8>, rows: &[Row]) {
        const WIDTH: usize = 20;
        if self.heading {
            self.push_titles(out.right("Name", WIDTH).text(" ")).text("\n\n");
        }
        for row in rows {
            let name =
                if row.name.is_empty() { format!("{:x}", row.address) } else { printable(&row.name).into_owned() };
            let name = if name.chars().count() > WIDTH {
                name.chars().take(WIDTH - 3).chain("...".chars()).collect()
            } else {
                name
            };
            self.push_figures(out.right(name, WIDTH).text(" "), row).text("\n");
        }
    }

    /// Appends the table of `lock contention`.
    pub fn push_contention(&self, out: &mut Vec<u8>, rows: &[Row]) {
        if let Some(separator) = self.separator {
            return self.push_separated(out, rows, separator);
        }
        if self.heading {
            self.push_titles(out).text(match self.subject {
                Subject::Caller => "        type   caller\n\n",
                Subject::Thread => "         pid   comm\n\n",
                Subject::Lock => "           address   symbol\n\n",
                Subject::Cgroup => "  cgroup\n\n",
            });
        }
        for row in rows {
            self.push_figures(out, row).text("  ");
            match self.subject {
                Subject::Caller => out.right(row.kind, 10).text("   ").name(self.code(row.callers.first())),
                Subject::Thread => out.decimal_right(row.tid, 10).text("   ").name(&row.name),
                Subject::Lock => {
                    out.hex_zeros(row.address, 16).text("   ").name(&row.name).text(format!(" ({})", lock_kind(row)))
                }
                Subject::Cgroup => out.name(&row.name),
            };
            for place in row.callers.iter().filter(|_| self.stacks) {
                out.text("\n\t\t\t").hex_prefixed(place.offset).text("  ").name(self.code(Some(place)));
            }
            out.text("\n");
        }
    }

    fn push_separated(&self, out: &mut Vec<u8>, rows: &[Row], separator: &str) {
        let gap = format!("{separator} ");
        if self.heading {
            let own: &[_] = match self.subject {
                Subject::Caller if self.stacks => &["type", "caller", "stacktrace"],
                Subject::Caller => &["type", "caller"],
                Subject::Thread => &["pid", "comm"],
                Subject::Lock => &["address", "symbol", "type"],
                Subject::Cgroup => &["cgroup"],
            };
            let titles: Vec<_> = self.fields.iter().map(|&field| title(field).0).chain(own.iter().copied()).collect();
            out.text("# output: ").text(titles.join(&gap)).text("\n");
        }
        let name = |name: &str| printable(name).replace(separator, "_");
        for row in rows {
            let mut cells: Vec<_> = self.fields.iter().map(|field| field.of(row).to_string()).collect();
            match self.subject {
                Subject::Caller => cells.extend([row.kind.to_owned(), name(&self.code(row.callers.first()))]),
                Subject::Thread => cells.extend([row.tid.to_string(), name(&row.name)]),
                Subject::Lock => {
                    cells.extend([format!("{:x}", row.address), name(&row.name), lock_kind(row).to_owned()])
                }
                Subject::Cgroup => cells.push(name(&row.name)),
            }
            if self.stacks && self.subject == Subject::Caller {
                let frames =
                    row.callers.iter().map(|place| format!("{:#x} {}", place.offset, name(&self.code(Some(place)))));
                cells.push(frames.collect::<Vec<_>>().join(": "));
            }
            out.text(cells.join(&gap)).text("\n");
        }
    }

    /// Appends the list of `lock info`.
    pub fn push_list(&self, out: &mut Vec<u8>, rows: &[Row]) {
        let is_threads = self.subject == Subject::Thread;
        out.text(if out.is_empty() { "" } else { "\n" });
        out.text(if is_threads { " Thread ID: comm\n" } else { "Address of instance: name of class\n" });
        for row in rows {
            if is_threads {
                out.decimal_right(row.tid, 10)
            } else {
                out.text(" ").hex_prefixed(row.address)
            };
            out.text(": ").name(&row.name).text("\n");
        }
    }
}

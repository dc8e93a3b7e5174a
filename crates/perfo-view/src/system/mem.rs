//! The text of `mem report -D`: a line for each access.

use std::io::Write;

use perfo_data::Sample;
use perfo_stacks::{Choice, Code, Descriptions, Part, Sink, Step};

use crate::script::Error;
use crate::text::{Append, printable};

/// Which fields the lines have, and what stands between them.
#[derive(Clone, Debug, Default)]
pub struct AccessList {
    /// What stands between fields; by default a space.
    pub separator: Option<String>,
    /// The physical address.
    pub physical: bool,
    /// The size of the page.
    pub page_sizes: bool,
}

/// Writes the lines.
pub struct AccessWriter<'l, W>(pub &'l AccessList, pub W);

/// The lines that one thread has made.
pub struct AccessLines<'l> {
    list: &'l AccessList,
    text: Vec<u8>,
    /// How the line ends for the code at each place.
    endings: Descriptions<Vec<u8>>,
}

impl<'l, W: Write + Send> Sink for AccessWriter<'l, W> {
    type Part = AccessLines<'l>;
    type Error = Error;

    fn part(&self) -> Self::Part {
        AccessLines { list: self.0, text: Vec::new(), endings: Descriptions::default() }
    }

    fn commit(&mut self, lines: &mut Self::Part) -> Result<(), Error> {
        Ok(self.1.write_all(&lines.text).map(|()| lines.text.clear())?)
    }
}

impl Part for AccessLines<'_> {
    fn step(&mut self, step: Step<'_>) {
        if let Step::Sample(view, Choice::Kept, _) = step {
            let ending = self.endings.of(&view.leaf(), view.timeline, |code| self.list.ending(code));
            self.list.push(view.sample, ending, &mut self.text);
        }
    }
}

impl AccessList {
    /// The line that names the fields.
    pub fn heading(&self) -> String {
        let physical = if self.physical { "PHYS ADDR, " } else { "" };
        let page_size = if self.page_sizes { "DATA PAGE SIZE, " } else { "" };
        format!("# PID, TID, IP, ADDR, {physical}{page_size}LOCAL WEIGHT, DSRC, SYMBOL\n")
    }

    #[inline]
    fn push(&self, sample: &Sample<'_>, ending: &[u8], out: &mut Vec<u8>) {
        let gap = |out: &mut Vec<u8>| match self.separator.as_deref().map(str::as_bytes) {
            None => out.push(b' '),
            Some(separator) => out.extend_from_slice(separator),
        };
        gap(out.decimal(sample.id.pid));
        gap(out.decimal(sample.id.tid));
        gap(out.text("0x").hex(sample.ip));
        gap(out.text("0x").hex(sample.addr));
        if self.physical {
            gap(out.text("0x").hex_zeros(sample.phys_addr, 16));
        }
        if self.page_sizes {
            gap(out.text(perfo_data::text::page_size(sample.data_page_size)));
        }
        gap(out.decimal(sample.weight));
        gap(out.text("0x").hex(sample.data_src));
        out.text(ending);
    }

    fn ending(&self, code: &Code<'_>) -> Vec<u8> {
        let mut name = printable(&format!("{}:{}", code.module.long_name, code.name().unwrap_or("???"))).into_owned();
        if let Some(separator) = self.separator.as_deref().filter(|separator| !separator.is_empty()) {
            name = name.replace(separator, ".");
        }
        (name + "\n").into_bytes()
    }
}

//! The text of `mem report -D`: a line for each access.

use foldhash::HashMap;
use perfo_timeline::{Place, SampleView, Timeline};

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
    /// Samples that have no symbol are left out.
    pub only_named: bool,
}

/// The lines that one thread has made.
#[derive(Debug, Default)]
pub struct AccessLines {
    /// Their text.
    pub text: Vec<u8>,
    /// How the line ends for the code at each place; none if it is left out.
    endings: HashMap<Place, Option<Vec<u8>>>,
}

impl AccessList {
    /// The line that names the fields.
    pub fn heading(&self) -> String {
        let physical = if self.physical { "PHYS ADDR, " } else { "" };
        let page_size = if self.page_sizes { "DATA PAGE SIZE, " } else { "" };
        format!("# PID, TID, IP, ADDR, {physical}{page_size}LOCAL WEIGHT, DSRC, SYMBOL\n")
    }

    /// Appends the line of a sample, if it has one.
    #[inline]
    pub fn push(&self, lines: &mut AccessLines, view: &SampleView<'_, '_>) {
        let (sample, place, out) = (view.sample, view.leaf().place, &mut lines.text);
        let ending = match lines.endings.get(&place) {
            Some(known) => known,
            None => lines.endings.entry(place).or_insert(self.ending(place, view.timeline)),
        };
        let Some(ending) = ending else { return };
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

    fn ending(&self, place: Place, timeline: &Timeline) -> Option<Vec<u8>> {
        let symbol = timeline.symbol(place);
        let function = symbol.as_ref().map(|symbol| symbol.name()).or((!self.only_named).then_some("???"))?;
        let mut name = printable(&format!("{}:{function}", timeline.module(place.module).long_name)).into_owned();
        if let Some(separator) = self.separator.as_deref().filter(|separator| !separator.is_empty()) {
            name = name.replace(separator, ".");
        }
        Some((name + "\n").into_bytes())
    }
}

//! The text of `mem report -D`: a line for each access.

use perfo_timeline::SampleView;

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

impl AccessList {
    /// The line that names the fields.
    pub fn heading(&self) -> String {
        let physical = if self.physical { "PHYS ADDR, " } else { "" };
        let page_size = if self.page_sizes { "DATA PAGE SIZE, " } else { "" };
        format!("# PID, TID, IP, ADDR, {physical}{page_size}LOCAL WEIGHT, DSRC, SYMBOL\n")
    }

    /// Appends the line of a sample, unless it has no symbol and `only_named` is set.
    pub fn push(&self, out: &mut Vec<u8>, view: &SampleView<'_, '_>, only_named: bool) {
        let (sample, place, gap) = (view.sample, view.leaf().place, self.separator.as_deref().unwrap_or(" "));
        let symbol = view.timeline.symbol(place);
        if only_named && symbol.is_none() {
            return;
        }
        out.decimal(sample.id.pid).text(gap).decimal(sample.id.tid).text(gap);
        out.text("0x").hex(sample.ip).text(gap).text("0x").hex(sample.addr).text(gap);
        if self.physical {
            out.text("0x").hex_zeros(sample.phys_addr, 16).text(gap);
        }
        if self.page_sizes {
            out.text(perfo_data::text::page_size(sample.data_page_size)).text(gap);
        }
        out.decimal(sample.weight).text(gap).text("0x").hex(sample.data_src).text(gap);
        let name = format!(
            "{}:{}",
            view.timeline.module(place.module).long_name,
            symbol.as_ref().map_or("???", |symbol| symbol.name())
        );
        match self.separator.as_deref().filter(|separator| !separator.is_empty()) {
            Some(separator) => out.text(printable(&name).replace(separator, ".")),
            None => out.name(name),
        };
        out.push(b'\n');
    }
}

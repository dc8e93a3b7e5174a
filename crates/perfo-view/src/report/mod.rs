//! Histograms as text and as JSON.

mod graph;
mod json;
mod layout;

use std::io::{self, Write};

pub use graph::{GraphShape, GraphStyle, GraphValue, call_text};
pub(crate) use json::insert_label;
pub use json::write_json;
pub(crate) use layout::label_width;
pub(crate) use layout::push_figure;
pub use layout::{Layout, Style};
use perfo_analysis::histogram::{Mode, Row, Table};
use perfo_data::{AttrFlags, Header};

use crate::text::Append;

/// A table and what its heading says.
pub struct Section<'p> {
    /// The rows.
    pub table: Table<'p>,
    /// The names of its events.
    pub events: Vec<String>,
    /// The name of their group, if they are shown as one.
    pub group: Option<String>,
    /// Its first event leads a group, whether or not that is shown.
    pub leads_group: bool,
    /// Its rows have call trees.
    pub has_graphs: bool,
    /// What to add to the first line of the heading.
    pub remark: String,
}

impl Section<'_> {
    /// Such as `2K of event 'cycles'`.
    pub fn title(&self) -> String {
        let (mut count, mut unit) = (self.table.total_samples(), ' ');
        for larger in ['K', 'M', 'G'] {
            if count > 1000 {
                (count, unit) = (count / 1000, larger);
            }
        }
        let names = self.name();
        let plural = if self.leads_group { "s" } else { "" };
        format!("{count}{unit} of event{plural} '{names}'{}", self.remark)
    }

    /// The name of its event, or of its group with the events in it.
    pub fn name(&self) -> String {
        let names = self.events.join(", ");
        self.group.as_ref().map(|group| format!("{group} {{ {names} }}")).unwrap_or(names)
    }

    /// The first line of a screen: how many samples there are, how often they were taken and what they weigh.
    pub fn summary(&self, header: &Header) -> String {
        let first = self.table.arrangement().events.first().and_then(|&event| header.events.get(event));
        let timed = first.filter(|event| event.attr.flags.contains(AttrFlags::FREQ));
        let rate = timed.map(|event| format!(" {} Hz,", event.attr.sample_period)).unwrap_or_default();
        format!("Samples: {},{rate} Event count (approx.): {}", self.title(), self.total_period())
    }

    /// The sum of the periods of all its events.
    pub fn total_period(&self) -> u64 {
        (0..self.events.len()).map(|member| self.table.total_period(member)).fold(0, u64::saturating_add)
    }

    pub(crate) fn heading(&self, out: &mut Vec<u8>) {
        let profile = self.table.histogram();
        out.text("# Samples: ").name(self.title());
        if profile.query().mode == Mode::Memory {
            out.text("\n# Total weight : ").decimal(self.total_period());
            if !profile.columns().sort.is_empty() {
                out.text("\n# Sort order   : ").name(&profile.columns().sort);
            }
        } else {
            out.text("\n# Event count (approx.): ").decimal(self.total_period());
        }
        if let Some((socket, _)) = &profile.query().pipeline.filter.socket {
            out.text("\n# Processor Socket: ").decimal(*socket);
        }
        out.text("\n#\n");
    }
}

/// Writes a section as `report --stdio` does.
pub fn write_text(out: &mut dyn Write, section: &Section<'_>, style: &Style) -> io::Result<()> {
    let table = &section.table;
    let layout = Layout::new(table, style);
    let mut text = Vec::new();
    if !style.quiet {
        section.heading(&mut text);
        layout.heading(&mut text);
    }
    out.write_all(&text)?;

    let mut rows = visible_rows(table, style.percent_limit);
    if style.least_samples > 0 {
        rows.retain(|&row| table.samples(row, table.arrangement().sort_member) >= style.least_samples);
    }
    rows.truncate(style.most_rows.unwrap_or(usize::MAX));
    write_in_parallel(out, rows.len(), |index, text| {
        let row = rows[index];
        layout.row(row, text);
        text.push(b'\n');
        if (row.depth as usize) + 1 < table.depths() {
            if rows.get(index + 1).is_none_or(|next| next.depth <= row.depth) {
                layout.nothing_below(row, text);
            }
        } else if let Some(graph) = style.graph.as_ref().filter(|_| section.has_graphs) {
            graph.write(table, row, style, text);
        }
    })?;
    out.write_all(b"\n\n")
}

/// The rows that reach `percent_limit`, and whose parents do.
pub fn visible_rows(table: &Table<'_>, percent_limit: f64) -> Vec<Row> {
    let mut hidden_below = u32::MAX;
    let is_visible = |row: &Row| {
        if row.depth <= hidden_below && percent_limit > 0.0 {
            hidden_below = if table.share(*row) < percent_limit { row.depth } else { u32::MAX };
        }
        row.depth < hidden_below
    };
    table.rows().iter().copied().filter(is_visible).collect()
}

/// Writes what `format` makes of each of `count` items, in order, holding only part of it at a time.
pub(crate) fn write_in_parallel(
    out: &mut dyn Write,
    count: usize,
    format: impl Fn(usize, &mut Vec<u8>) + Sync,
) -> io::Result<()> {
    // The first rows have the large call trees, so chunks start small.
    let after = |start: usize| (start + 1 + start / 8).min(start + 512).min(count);
    let starts: Vec<_> =
        std::iter::successors(Some(0), |&start| Some(after(start))).take_while(|&start| start < count).collect();
    let window = 16 * rayon::current_num_threads();
    let mut ready: Vec<Vec<u8>> = Vec::new();
    let mut next: Vec<Vec<u8>> = Vec::new();
    // Each window is formatted while the one before it is written.
    for starts in starts.chunks(window).chain([&[][..]]) {
        next.resize_with(starts.len(), Vec::new);
        rayon::in_place_scope(|scope| {
            let format = &format;
            for (&start, text) in starts.iter().zip(&mut next) {
                scope.spawn(move |_| {
                    // Moved, so that threads do not share the cache line of its length.
                    let mut own = std::mem::take(text);
                    own.clear();
                    (start..after(start)).for_each(|index| format(index, &mut own));
                    *text = own;
                });
            }
            ready.iter().try_for_each(|text| out.write_all(text))
        })?;
        std::mem::swap(&mut ready, &mut next);
    }
    Ok(())
}

//! The text of `c2c report`.

mod browser;
mod statistics;
mod tables;

use std::collections::HashMap;

use perfo_analysis::system::c2c::{Contention, Query, Sharing};
use perfo_timeline::Timeline;
use tables::Grid;

use crate::text::Append;

/// How much is said of the nodes from which a line was touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeDetail {
    /// Their numbers.
    #[default]
    Numbers,
    /// Each one's share of the contention and of the stores.
    Shares,
    /// Each one's processors.
    Processors,
}

impl NodeDetail {
    /// The next form, and after the last the first.
    #[must_use]
    pub fn next(self) -> Self {
        match self {
            Self::Numbers => Self::Shares,
            Self::Shares => Self::Processors,
            Self::Processors => Self::Numbers,
        }
    }
}

/// The result of `c2c report`, and how it is to look.
pub struct Report<'a> {
    /// What was found.
    pub sharing: &'a Sharing,
    /// What was looked for.
    pub query: &'a Query,
    /// The means to name code and threads.
    pub timeline: &'a Timeline,
    /// The names of the recorded events.
    pub events: Vec<&'a str>,
    /// The grouping, as the user spelled it.
    pub grouping: &'a str,
    /// The node of each processor.
    pub nodes: HashMap<i32, u32>,
    /// How much is said of nodes.
    pub node_detail: NodeDetail,
    /// Two lines count as one.
    pub double_lines: bool,
    /// Symbols are not cut short.
    pub full_symbols: bool,
    /// Source lines are shown.
    pub source: bool,
}

fn push_title(out: &mut Vec<u8>, title: &str, indent: usize) {
    out.repeated(b'=', 49).text("\n").repeated(b' ', indent).left(title, 49 - indent);
    out.text("\n").repeated(b'=', 49).text("\n");
}

impl Report<'_> {
    /// Appends the sums over the whole recording.
    pub fn push_statistics(&self, out: &mut Vec<u8>) {
        push_title(out, "Trace Event Information", 12);
        statistics::push_all(out, &self.sharing.total);
        push_title(out.text("\n"), "Global Shared Cache Line Event Information", 4);
        statistics::push_shared(out, &self.sharing.shared, self.sharing.shared_lines);
        push_title(out.text("\n"), "c2c details", 17);
        for (index, event) in self.events.iter().enumerate() {
            out.left(if index == 0 { "  Events" } else { "" }, 36).text(": ").name(event).text("\n");
        }
        out.left("  Cachelines sort on", 36).text(": ").text(self.sorted_on()).text("\n");
        out.left("  Cacheline data grouping", 36).text(": offset,").name(self.grouping).text("\n");
    }

    /// What the lines are sorted by.
    pub fn sorted_on(&self) -> &'static str {
        match self.query.contention {
            Contention::Modified => "Total HITMs",
            Contention::LocalModified => "Local HITMs",
            Contention::RemoteModified => "Remote HITMs",
            Contention::Peer => "Peer Snoop",
        }
    }

    /// Appends the table of lines, and then that of the accesses to each.
    pub fn push_tables(&self, out: &mut Vec<u8>) {
        push_title(out.text("\n"), "Shared Data Cache Line Table", 11);
        let lines = self.line_grid();
        lines.push_headings(out);
        lines.rows.iter().for_each(|row| _ = out.text("  ").text(row).text("\n"));

        push_title(out.text("\n"), "Shared Cache Line Distribution Pareto", 6);
        let sites = self.site_grid(&self.sharing.lines);
        sites.push_headings(out);
        let (mut rows, rule) = (sites.rows.iter(), format!("  {}\n", "-".repeat(70)));
        for (index, line) in self.sharing.lines.iter().enumerate() {
            out.text(if index == 0 { "" } else { "\n" })
                .text(&rule)
                .text(self.line_sums(index, line))
                .text("\n")
                .text(&rule);
            for (site, row) in line.sites.iter().zip(&mut rows) {
                out.text("  ").text(row).text("\n");
                self.stacks(site).iter().for_each(|stack| _ = out.text("  ").text(stack).text("\n"));
            }
        }
    }
}

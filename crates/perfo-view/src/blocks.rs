//! Basic blocks and streams of branches, as text.

use std::io::{self, Write};

use perfo_analysis::blocks::{BlockChange, NamedBlock, Stream};
use perfo_analysis::histogram::{BranchNote, Histogram};

use crate::report::{Section, Style, call_text};
use crate::text::{Append, printable};

const RANGE_WIDTH: usize = 70;
const STREAM_WIDTH: usize = 35;

/// A heading, the least width, and whether the text stands to the right.
type Column = (String, usize, bool);

fn write_table(columns: &[Column], rows: &[Vec<String>], style: &Style, out: &mut Vec<u8>) {
    let widest = |index: usize| rows.iter().map(|row| printable(&row[index]).chars().count()).max().unwrap_or(0);
    let widths: Vec<_> =
        columns.iter().enumerate().map(|(index, (name, least, _))| widest(index).max(name.len()).max(*least)).collect();
    let pad = |text: &str, index: usize| match (columns[index].2, widths[index]) {
        _ if style.separator.is_some() => text.to_owned(),
        (true, width) => format!("{text:>width$}"),
        (false, width) => format!("{text:<width$}"),
    };
    if !style.quiet {
        let cells = columns.iter().enumerate().map(|(index, (name, ..))| (pad(name, index), widths[index]));
        style.push_heading(&cells.collect::<Vec<_>>(), out);
    }
    for row in rows {
        for (index, cell) in row.iter().enumerate() {
            out.text(if index > 0 || style.separator.is_none() { style.gap() } else { "" });
            style.push_name(&pad(cell, index), out);
        }
        out.push(b'\n');
    }
}

/// Such as `[sum.c:12 -> sum.c:14]` or, without two different source lines, `[sum+10 -> sum+34]`.
fn range(block: &NamedBlock<'_>) -> String {
    let function = block.function();
    let line = |distance: u64| {
        let frame = function.owner.binary.source_line(function.start.wrapping_add(distance))?;
        Some(format!("{}:{}", frame.file?.rsplit('/').next()?, frame.line))
    };
    let by_offset = || (format!("{}+{}", function.name(), block.start), format!("{}+{}", function.name(), block.end));
    let (start, end) =
        line(block.start).zip(line(block.end)).filter(|(start, end)| start != end).unwrap_or_else(by_offset);
    format!("[{start} -> {end}]")
}

/// Writes the blocks of a section's event as `report --total-cycles` does. All its blocks took `total` cycles.
pub fn write_ranking(
    out: &mut dyn Write,
    section: &Section<'_>,
    (blocks, total): (&[NamedBlock<'_>], u64),
    style: &Style,
) -> io::Result<()> {
    let share = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
    let means = blocks.iter().map(|block| block.timing.mean()).sum();
    let row = |block: &NamedBlock<'_>| {
        let (cycles, mean) = (block.timing.cycles, block.timing.mean());
        let rounded = match cycles {
            0..1000 => cycles.to_string(),
            1000..1_000_000 => format!("{:.1}K", cycles as f64 / 1e3),
            _ => format!("{:.1}M", cycles as f64 / 1e6),
        };
        let (of_all, of_means) = (format!("{:.2}%", share(cycles, total)), format!("{:.2}%", share(mean, means)));
        vec![of_all, rounded, of_means, mean.to_string(), range(block), block.function().owner.short_name.clone()]
    };
    let shown = blocks.iter().filter(|block| share(block.timing.cycles, total) >= style.percent_limit);
    let columns = [
        ("Sampled Cycles%", 0),
        ("Sampled Cycles", 0),
        ("Avg Cycles%", 0),
        ("Avg Cycles", 0),
        ("[Program Block Range]", RANGE_WIDTH),
        ("Shared Object", 20),
    ];
    let mut text = Vec::new();
    if !style.quiet {
        section.heading(&mut text);
    }
    write_table(
        &columns.map(|(name, width)| (name.to_owned(), width, true)),
        &shown.map(row).collect::<Vec<_>>(),
        style,
        &mut text,
    );
    out.write_all(&text)
}

/// The blocks of one event in several recordings.
pub struct CycleChanges<'a> {
    /// The event's name.
    pub name: &'a str,
    /// Its index in the baseline, and the period of all its samples there.
    pub event: (usize, u64),
    /// The rows.
    pub changes: &'a [BlockChange<'a>],
    /// How many recordings there are besides the baseline.
    pub others: usize,
    /// Each change has its standard error, and bars for its first few runs.
    pub with_spread: bool,
}

impl CycleChanges<'_> {
    /// Writes them as `diff -c cycles` does.
    pub fn write(&self, out: &mut dyn Write, style: &Style) -> io::Result<()> {
        let mut columns = vec![("Baseline".to_owned(), 0, true)];
        for other in 1..=self.others {
            let suffix = if self.others > 1 { format!("/{other}") } else { String::new() };
            columns.push((format!("[Program Block Range] Cycles Diff{suffix}"), RANGE_WIDTH, true));
            columns.extend(self.with_spread.then(|| (format!("stddev/Hist{suffix}"), 17, true)));
        }
        columns.extend(["Shared Object", "Symbol"].map(|name| (name.to_owned(), 0, false)));
        let mut text = Vec::new();
        if !style.quiet {
            text.text("# Event '").name(self.name).text("'\n#\n");
        }
        write_table(
            &columns,
            &self.changes.iter().map(|change| self.row(change)).collect::<Vec<_>>(),
            style,
            &mut text,
        );
        out.write_all(&text)
    }

    fn row(&self, change: &BlockChange<'_>) -> Vec<String> {
        let (block, (event, total)) = (&change.baseline, self.event);
        let mut row = vec![format!("{:.2}%", 100.0 * block.hits.total(event).period as f64 / total.max(1) as f64)];
        for other in 0..self.others {
            row.push(change.difference(other).map(|cycles| format!("{} {cycles:4}", range(block))).unwrap_or_default());
            let spread = || Some(format!("±{:5.1}% {:8}", change.relative_error(other)?, bars(change, other)?));
            row.extend(self.with_spread.then(|| spread().unwrap_or_default()));
        }
        let owner = &block.function().owner;
        row.extend([
            owner.short_name.clone(),
            format!("[{}] {}", if owner.is_kernel { 'k' } else { '.' }, block.function().name()),
        ]);
        row
    }
}

/// A bar for the change in each of the first few runs, from the least to the most.
fn bars(change: &BlockChange<'_>, other: usize) -> Option<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let pairs = change.baseline.timing.examples().zip(change.others[other]?.examples());
    let sizes: Vec<usize> = pairs.map(|(before, after)| before.abs_diff(after).into()).collect();
    let (least, most) = (sizes.iter().min()?, sizes.iter().max()?);
    Some(sizes.iter().map(|size| BARS[(size - least) * (BARS.len() - 1) / (most - least).max(1)]).collect())
}

/// Writes the hot streams of two recordings as `diff --stream` does: side by side where both have them.
pub fn write_streams(out: &mut dyn Write, sides: [(&Histogram, Vec<Stream>); 2]) -> io::Result<()> {
    let [old, new] = sides.map(|(profile, streams)| {
        let lines = |stream: Stream| {
            let call = |&call| {
                let mut text = Vec::new();
                call_text(profile, call, &BranchNote::default(), &mut text);
                String::from_utf8(text).unwrap_or_default()
            };
            let heading = [format!("cycles: {}, hits: {:.2}%", stream.cycles, stream.share), "-".repeat(27)];
            heading.into_iter().chain(stream.calls.iter().map(call)).collect::<Vec<_>>()
        };
        streams.into_iter().map(lines).collect::<Vec<_>>()
    });
    let partner = |stream: &[String], others: &[Vec<String>]| others.iter().position(|other| other[2..] == stream[2..]);

    writeln!(out, "[ Matched hot streams ]")?;
    let pairs = old.iter().filter_map(|stream| Some((stream, &new[partner(stream, &new)?])));
    for (number, (before, after)) in (1..).zip(pairs) {
        writeln!(out, "\nhot chain pair {number}:")?;
        for (before, after) in before.iter().zip(after) {
            writeln!(out, "{before:>STREAM_WIDTH$}\t{after:>STREAM_WIDTH$}")?;
        }
    }
    for (side, own, others) in [("old", &old, &new), ("new", &new, &old)] {
        writeln!(out, "\n[ Hot streams in {side} perf data only ]")?;
        for (number, stream) in (1..).zip(own.iter().filter(|stream| partner(stream, others).is_none())) {
            writeln!(out, "\nhot chain {number}:")?;
            stream.iter().try_for_each(|line| writeln!(out, "{line:>STREAM_WIDTH$}"))?;
        }
    }
    Ok(())
}

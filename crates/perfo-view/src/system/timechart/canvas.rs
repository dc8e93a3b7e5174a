//! Rows of bars on a time axis, as SVG.

use std::io::{self, Write};
use std::ops::Range;

use crate::flame::escape;
use crate::text::Append;

const LABELS: f64 = 190.0;
const TOP: f64 = 44.0;
const ROW: f64 = 22.0;
const LETTER: f64 = 6.2;
/// A bar that ends less than this many pixels after the one before it cannot be seen, even when zoomed in.
const FINEST: f64 = 0.05;

/// The top and the height of a bar within its row.
pub(super) type Part = (f64, f64);
pub(super) const WHOLE: Part = (1.0, 20.0);
pub(super) const UPPER: Part = (1.0, 10.0);
pub(super) const LOWER: Part = (11.0, 10.0);

/// A kind of bar.
#[derive(Clone, Copy)]
pub(super) enum Class {
    Running,
    Marked,
    Waiting,
    Blocked,
    Idle,
    Frequency,
    Disk,
    Network,
    Sync,
    Poll,
    Error,
}

/// By [`Class`]: its name in the style sheet and the legend, and its colour.
const COLORS: [(&str, &str); 11] = [
    ("running", "#5b9bd5"),
    ("marked", "#f28e2b"),
    ("waiting", "#edc948"),
    ("blocked", "#e15759"),
    ("idle", "#b8d8be"),
    ("frequency", "#d4b9da"),
    ("disk", "#59a14f"),
    ("network", "#4e79a7"),
    ("sync", "#9c755f"),
    ("poll", "#bab0ac"),
    ("error", "#d62728"),
];

/// How many places a picture that is `width` pixels wide tells apart along its time axis, at most.
pub fn time_steps(width: u32) -> u64 {
    (f64::from(width).max(2.0 * LABELS) / FINEST) as u64
}

pub(super) struct Canvas {
    width: f64,
    time: Range<u64>,
    rows: usize,
    body: Vec<u8>,
    /// For each of [`COLORS`], where its latest bar in this row ends, and whether it has any at all.
    drawn: [(f64, bool); COLORS.len()],
    /// The place and rows of the latest arrow.
    latest_arrow: (i64, Option<usize>, usize),
}

impl Canvas {
    pub(super) fn new(width: u32, time: Range<u64>) -> Self {
        let width = f64::from(width).max(2.0 * LABELS);
        Self { width, time, rows: 0, body: Vec::new(), drawn: Default::default(), latest_arrow: Default::default() }
    }

    fn x(&self, time: u64) -> f64 {
        let share =
            time.saturating_sub(self.time.start) as f64 / self.time.end.saturating_sub(self.time.start).max(1) as f64;
        LABELS + share.min(1.0) * (self.width - LABELS - 10.0)
    }

    fn y(row: usize) -> f64 {
        TOP + row as f64 * ROW
    }

    /// Begins a row below the others, and returns its number.
    pub(super) fn start_row(&mut self, label: &str) -> usize {
        let (y, width) = (Self::y(self.rows), self.width);
        if self.rows.is_multiple_of(2) {
            _ = write!(self.body, r#"<rect class="stripe" y="{y}" width="{width}" height="{ROW}"/>"#);
        }
        _ = writeln!(self.body, r#"<text x="4" y="{}">{}</text>"#, y + 15.0, escape(label));
        self.drawn.iter_mut().for_each(|(end, _)| *end = 0.0);
        self.rows += 1;
        self.rows - 1
    }

    /// Draws a bar in the latest row, with `text` on it if that fits, and `title` for the pointer.
    pub(super) fn bar(
        &mut self,
        time: &Range<u64>,
        class: Class,
        (top, height): Part,
        text: &str,
        title: impl FnOnce() -> String,
    ) {
        let (left, right) = (self.x(time.start), self.x(time.end));
        let ((end, is_used), (class, _)) = (&mut self.drawn[class as usize], COLORS[class as usize]);
        if right - left < FINEST && right < *end {
            return;
        }
        let (width, y) = ((right - left).max(FINEST), Self::y(self.rows.saturating_sub(1)) + top);
        (*end, *is_used) = (left + width, true);
        let body = self.body.text(r#"<rect class=""#).text(class);
        for (name, pixels) in [("x", left), ("y", y), ("width", width), ("height", height)] {
            push_pixels(body.text(r#"" "#).text(name).text(r#"=""#), pixels);
        }
        body.text(r#""><title>"#).text(&*escape(&title())).text("</title></rect>\n");
        if !text.is_empty() && text.len() as f64 * LETTER < width {
            _ = writeln!(
                self.body,
                r#"<text x="{:.2}" y="{}">{}</text>"#,
                left + 2.0,
                y + height / 2.0 + 3.5,
                escape(text)
            );
        }
    }

    /// Marks a wakeup in row `to`, with a line from the waker's row.
    pub(super) fn arrow(&mut self, time: u64, from: Option<usize>, to: usize) {
        let (x, middle) = (self.x(time), |row| Self::y(row) + ROW / 2.0);
        let arrow = ((x / FINEST) as i64, from, to);
        if std::mem::replace(&mut self.latest_arrow, arrow) != arrow {
            push_pixels(self.body.text(r#"<path class="wakeup" d="M"#), x).text(" ");
            self.body
                .decimal(from.map_or(Self::y(to), middle) as u64)
                .text("V")
                .decimal(middle(to) as u64)
                .text("\"/>\n");
        }
    }

    pub(super) fn finish(self, out: &mut impl Write) -> io::Result<()> {
        let (width, height) = (self.width, Self::y(self.rows) + 8.0);
        let mut svg = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" \
             height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n<style>text{{font:10px monospace;pointer-events:none}}\
             .stripe{{fill:#f4f4f4}}.grid{{stroke:#ccc;stroke-width:.5}}.wakeup{{stroke:#2a2;stroke-width:.3;opacity:.6}}"
        )
        .into_bytes();
        COLORS.iter().for_each(|(class, color)| _ = write!(svg, ".{class}{{fill:{color}}}"));
        svg.text("</style>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n");
        let used = COLORS.iter().zip(self.drawn).filter(|(_, (_, is_used))| *is_used);
        for (x, ((class, _), _)) in (4..).step_by(84).zip(used) {
            _ = writeln!(
                svg,
                r#"<rect class="{class}" x="{x}" y="6" width="10" height="10"/><text x="{}" y="15">{class}</text>"#,
                x + 14
            );
        }
        out.write_all(&std::mem::take(&mut svg))?;
        out.write_all(&self.body)?;
        // A round step that leaves at least 80 pixels between marks.
        let least = self.time.end.saturating_sub(self.time.start) as f64 * 80.0 / (width - LABELS);
        let mut steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
        let step = steps.find(|&step| step as f64 >= least).unwrap_or(u64::MAX);
        for offset in (0..=self.time.end.saturating_sub(self.time.start)).step_by(step as usize) {
            let (x, (number, unit)) = (self.x(self.time.start + offset), super::scaled(offset, 1));
            _ = writeln!(
                svg,
                r#"<path class="grid" d="M{x:.2} 38V{height}"/><text x="{x:.2}" y="35">{number} {unit}</text>"#
            );
        }
        out.write_all(svg.text("</svg>\n"))
    }
}

/// Appends a length to two decimals, or to none if it is whole.
fn push_pixels(out: &mut Vec<u8>, pixels: f64) -> &mut Vec<u8> {
    let hundredths = (pixels * 100.0 + 0.5) as u64;
    if hundredths.is_multiple_of(100) { out.decimal(hundredths / 100) } else { out.fixed_point(hundredths, 0, 2) }
}

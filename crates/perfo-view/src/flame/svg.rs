//! The flame graph as a picture, which zooms and searches when a browser opens it.

use std::io::{self, Write};

use perfo_analysis::profile::{Measure, NamedFunction, Profile, Sample, StackId};
use perfo_timeline::FrameKind;

use super::style_of;
use crate::text::printable;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADING: usize = 36;
const ROW: usize = 16;
/// Boxes that are narrower than this many pixels are left out.
const NARROWEST: f64 = 0.1;
/// The width of a letter, which `svg.js` also assumes.
const LETTER: f64 = 6.7;

/// A flame graph with its root at the bottom, and callees in the order of their names.
pub struct Svg<'a> {
    /// What is drawn.
    pub profile: &'a Profile,
    /// What the widths mean.
    pub measure: &'a Measure,
    /// The heading.
    pub title: &'a str,
}

struct Placed {
    stack: StackId,
    /// The weight to its left.
    start: u64,
    depth: usize,
}

impl Svg<'_> {
    /// Writes the document.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { profile, measure, title } = self;
        let total = |samples, with_running: bool| {
            let is_chosen = |sample: &Sample| measure.includes(sample) && (with_running || sample.is_waiting);
            profile.stacks.accumulate(profile.weights(samples, is_chosen))
        };
        let weights = total(&profile.samples, true);
        let waiting = total(&profile.samples, false);
        let baseline = profile.baseline.as_ref().map(|samples| total(samples, true));
        let share = |weights: &[u64], stack: StackId| weights[stack.index()] as f64 / weights[0].max(1) as f64;
        let scale = (WIDTH - 2.0 * MARGIN) / weights[0].max(1) as f64;
        let boxes = self.arrange(&weights, NARROWEST / scale);
        let rows = boxes.iter().map(|placed| placed.depth + 1).max().unwrap_or(0);
        let (height, right) = (HEADING + rows * ROW + MARGIN as usize, WIDTH - MARGIN);

        writeln!(
            out,
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="11">
<style>g, #search {{ cursor: pointer }} g:hover rect {{ stroke: #000; stroke-width: .5 }} .match rect {{ fill: #f66fea }}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="22" font-size="15">{}</text>
<text id="search" x="{right}" y="22" text-anchor="end">Search</text>"##,
            escape(title)
        )?;
        let all = NamedFunction { name: "all".into(), module: "".into(), kind: FrameKind::Thread };
        let unit = if measure.is_time { "ns".into() } else { escape(&measure.name).replace('(', "[") };
        for Placed { stack, start, depth } in boxes {
            let function = self.function(stack).unwrap_or(&all);
            let (weight, now) = (weights[stack.index()], share(&weights, stack));
            let (x, y) = (MARGIN + start as f64 * scale, HEADING + (rows - 1 - depth) * ROW);
            let width = weight as f64 * scale;
            let before = baseline.as_ref().map(|baseline| share(baseline, stack));
            let fill = before.map_or_else(|| kind_colour(function), |before| change_colour(now, before));
            let waited = if before.is_some() { 0 } else { waiting[stack.index()] };

            write!(out, r#"<g data-span="{start} {weight} {depth}"><title>{}"#, escape(&function.name))?;
            write!(out, " ({weight} {unit}, {:.2}%", 100.0 * now)?;
            if let Some(before) = before {
                write!(out, ", {:+.2}%", 100.0 * (now - before))?;
            } else if waited > 0 {
                write!(out, ", {waited} ns waiting")?;
            }
            write!(out, ")</title>")?;
            let mut rectangle = |x: f64, width: f64, fill: &str| {
                write!(out, r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" fill="{fill}"/>"#, ROW - 1)
            };
            rectangle(x, width, &fill)?;
            if waited > 0 {
                rectangle(x + width - waited as f64 * scale, waited as f64 * scale, "#b2bdcd")?;
            }
            let label = escape(&fit(&printable(&*function.name), width));
            writeln!(out, r#"<text x="{:.1}" y="{}">{label}</text></g>"#, x + 3.0, y + 11)?;
        }
        writeln!(out, "<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("svg.js"))
    }

    fn function(&self, stack: StackId) -> Option<&NamedFunction> {
        self.profile.stacks.step(stack).map(|(_, frame)| self.profile.stacks.function_of(frame))
    }

    /// The boxes of at least the weight `least`, each before its callees and those to its right.
    fn arrange(&self, weights: &[u64], least: f64) -> Vec<Placed> {
        let stacks = &self.profile.stacks;
        let is_drawn = |stack: StackId| weights[stack.index()] as f64 >= least;
        let mut steps: Vec<_> = stacks.steps().filter(|&(_, parent, _)| is_drawn(parent)).collect();
        steps.sort_unstable_by_key(|&(_, parent, frame)| (parent.0, stacks.function_of(frame)));

        let (mut boxes, mut pending) = (Vec::new(), vec![Placed { stack: StackId::EMPTY, start: 0, depth: 0 }]);
        while let Some(placed) = pending.pop() {
            let first = steps.partition_point(|(_, parent, _)| parent.0 < placed.stack.0);
            let (mut start, older) = (placed.start, pending.len());
            for &(stack, ..) in steps[first..].iter().take_while(|(_, parent, _)| *parent == placed.stack) {
                pending.extend(is_drawn(stack).then_some(Placed { stack, start, depth: placed.depth + 1 }));
                start = start.saturating_add(weights[stack.index()]);
            }
            pending[older..].reverse();
            boxes.push(placed);
        }
        boxes
    }
}

/// The shade depends on the name, so that neighbours differ and two graphs agree.
fn kind_colour(function: &NamedFunction) -> String {
    let (_, hue, saturation) = style_of(function.kind);
    let shift = function.name.bytes().fold(0, |sum, byte| (sum * 31 + u16::from(byte)) % 13);
    format!("hsl({},{saturation}%,{}%)", hue + shift / 2 - 3, 80 - shift)
}

fn change_colour(now: f64, before: f64) -> String {
    let strength = ((now - before).abs() / now.max(before).max(f64::MIN_POSITIVE)).sqrt();
    let hue = if now > before { 4 } else { 215 };
    format!("hsl({hue},{:.0}%,{:.0}%)", 90.0 * (3.0 * strength).min(1.0), 90.0 - 27.0 * strength)
}

fn fit(name: &str, width: f64) -> String {
    match ((width - 6.0) / LETTER) as usize {
        room if name.chars().nth(room).is_none() => name.to_owned(),
        0..3 => String::new(),
        room => name.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// XML has no way to write control characters or the two non-characters.
pub(crate) fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

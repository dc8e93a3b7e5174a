//! The page for a function.

use std::ops::RangeInclusive;

use super::{HEADINGS, Visit};
use crate::annotation::{Compact, Row, Style};
use crate::browser::kit::{Line, Page, Screen, Span, Theme, cut, fit_name, padded, width_of};

/// The selected jump, by lines of the view.
struct Arrow {
    jump: usize,
    target: usize,
    /// The instruction before the jump, if the two run as one.
    fused: Option<usize>,
}

impl Arrow {
    fn at_cursor(visit: &Visit) -> Option<Self> {
        let (instructions, selected) = (&visit.listing.code.instructions, visit.instruction()?);
        let jump = selected + usize::from(instructions[selected].fuses);
        let target = visit.listing.jump_within(instructions.get(jump)?)?;
        let fused = jump.checked_sub(1).filter(|&before| instructions[before].fuses);
        Some(Self {
            jump: visit.line_of(jump),
            target: visit.line_of(target),
            fused: fused.map(|it| visit.line_of(it)),
        })
    }

    fn span(&self) -> RangeInclusive<usize> {
        self.fused.unwrap_or(self.jump).min(self.target)..=self.jump.max(self.target)
    }

    /// Its three cells on a line.
    fn piece(&self, line: usize) -> Option<String> {
        let span = Some(self.span()).filter(|span| span.contains(&line))?;
        let tip = match line {
            _ if line == self.target => "─→",
            _ if line == self.jump || Some(line) == self.fused => "──",
            _ => return Some("│  ".to_owned()),
        };
        let corner = if line == *span.start() {
            '┌'
        } else if line == *span.end() {
            '└'
        } else {
            '├'
        };
        Some(format!("{corner}{tip}"))
    }
}

pub(super) fn page(visit: &mut Visit, summary: &str, style: &Style, screen: &Screen) -> Page {
    let window = visit.scroll.window(visit.shown.len(), screen.body_height(HEADINGS));
    let (visit, width) = (&*visit, screen.width());
    let (listing, annotated) = (&visit.listing, visit.annotated(style));
    let layout = Compact::new(annotated);
    let arrow = Arrow::at_cursor(visit).filter(|_| style.jump_arrows);
    let position = |index| listing.position(index).map(|(file, line)| annotated.position(file, line));
    let body = window.clone().map(|line| {
        let mut row = layout.row(&listing.lines[visit.shown[line]]);
        if let Some(position) = visit.instruction_at(line).filter(|_| style.hot_lines).and_then(position) {
            row.remark = position;
        }
        draw_row(row, arrow.as_ref().and_then(|arrow| arrow.piece(line)), width, &screen.theme)
    });

    let owner = &listing.function.owner;
    let binary = cut(&fit_name(&owner.long_name, usize::MAX), width / 3);
    let name = fit_name(listing.function.name(), width.saturating_sub(width_of(&binary) + 2));
    let figures = padded(style.measure.header(), style.measure.width() * visit.costs.overall.len(), false);
    let mut about = format!("[{}]", style.percent);
    if let Some(throughput) = visit.costs.throughput {
        about += &format!(" IPC {:.2} over {:.1}% of the instructions", throughput.ipc, throughput.coverage);
    }
    Page {
        title: summary.to_owned(),
        headings: vec![
            format!("{name}  {binary}").into(),
            format!("{figures}│{}{about}", layout.timing_header()).into(),
        ],
        body: body.collect(),
        selected: Some(visit.scroll.cursor - window.start),
        status: visit.instruction().and_then(position).unwrap_or_default(),
        hint: format!("{}/{}  h: help", visit.scroll.cursor + 1, visit.shown.len()),
    }
}

fn draw_row(row: Row, arrow: Option<String>, width: usize, theme: &Theme) -> Line<'static> {
    let hottest = row.figures.iter().map(|(_, percent)| *percent).fold(0.0, f64::max);
    let figures = row.figures.into_iter().map(|(figure, percent)| Span::styled(figure, theme.share(percent)));
    let mut line: Line<'_> = figures.collect();
    line.extend([Span::raw("│"), Span::raw(row.timing), Span::styled(row.label, theme.addr)]);
    line.push_span(match arrow {
        Some(piece) => Span::styled(piece, theme.jump_arrows),
        None => Span::raw(format!(" {} ", row.mark.unwrap_or(' '))),
    });
    let room = width.saturating_sub(line.width());
    line.push_span(match row.mark {
        Some(_) => Span::styled(fit_name(&row.text, room), theme.share(hottest)),
        None => Span::styled(row.text, theme.source),
    });
    let room = width.saturating_sub(line.width() + "  // ".len());
    if !row.remark.is_empty() && room >= 12 {
        line.push_span(Span::styled(format!("  // {}", fit_name(&row.remark, room)), theme.normal.dim()));
    }
    line
}

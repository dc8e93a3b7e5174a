//! The text of `sched stats report`, and of `sched stats diff`, which has a column for each of two recordings.

use perfo_analysis::system::sched::stats::{CpuCounts, Figure, Statistics};

use crate::text::Append;

const WIDTH: usize = 100;
const NAME_WIDTH: usize = 65;
const LEGEND: [(&str, &str); 4] = [
    ("DESC", "The counter; one with a * is derived from others"),
    ("COUNT", "How far it went; the summary has the mean over the CPUs"),
    ("PCT_CHANGE", "Its share of a related counter, or its change between recordings"),
    ("AVG_JIFFIES", "The mean time from one such event to the next"),
];

fn push_rule(out: &mut Vec<u8>) -> &mut Vec<u8> {
    out.repeated(b'-', WIDTH).text("\n")
}

/// Appends the means over the processors of one or two `recordings` and, if `each_cpu`, each one that all of them have.
pub fn push_statistics(out: &mut Vec<u8>, recordings: &[Statistics], each_cpu: bool) {
    push_rule(out.text("Description\n"));
    LEGEND.iter().for_each(|(column, meaning)| _ = out.left(column, 30).text("-> ").text(meaning).text("\n"));
    push_rule(out).text("\n").left("Time elapsed (in jiffies)", NAME_WIDTH).text(": ");
    out.text(joined(recordings, ",", |recording| format!("{:11}", recording.jiffies))).text("\n");

    let means: Vec<_> = recordings.iter().map(Statistics::mean).collect();
    push_cpu(out, "<ALL CPUS SUMMARY>", &recordings.iter().zip(&means).collect::<Vec<_>>());
    for cpu in recordings.first().filter(|_| each_cpu).iter().flat_map(|first| first.cpus.keys()) {
        let columns = recordings.iter().map(|recording| Some((recording, recording.cpus.get(cpu)?)));
        if let Some(columns) = columns.collect::<Option<Vec<_>>>() {
            push_cpu(out, &cpu.to_string(), &columns);
        }
    }
}

fn push_cpu(out: &mut Vec<u8>, cpu: &str, columns: &[(&Statistics, &CpuCounts)]) {
    let [of_cpu, of_domain] = match columns {
        [_] => ["        COUNT   PCT_CHANGE", "        COUNT    AVG_JIFFIES"],
        _ => [
            "       COUNT1      COUNT2   PCT_CHANGE    PCT_CHANGE1 PCT_CHANGE2",
            "       COUNT1      COUNT2   PCT_CHANGE     AVG_JIFFIES1 AVG_JIFFIES2",
        ],
    };
    push_rule(push_rule(out).text("CPU: ").text(cpu).text("\n")).left("DESC", NAME_WIDTH).text(of_cpu).text("\n");
    push_figures(push_rule(out), &columns.iter().map(|(_, counts)| counts.figures()).collect::<Vec<_>>());

    for (level, domain) in columns.iter().take(1).flat_map(|(_, first)| first.domains.iter().enumerate()) {
        let tables = columns.iter().map(|(recording, counts)| Some(recording.figures_of(counts.domains.get(level)?)));
        let Some(tables) = tables.collect::<Option<Vec<_>>>() else { break };
        out.text("CPU: ").text(cpu).text(" | DOMAIN: ").name(&domain.name);
        if !domain.cpus.is_empty() {
            out.text(" | DOMAIN_CPUS: ").name(&domain.cpus);
        }
        push_figures(push_rule(out.text("\n")).left("DESC", NAME_WIDTH).text(of_domain).text("\n"), &tables);
    }
}

/// Appends `tables`, which have the same lines, side by side.
fn push_figures(out: &mut Vec<u8>, tables: &[Vec<Figure>]) {
    for (line, figure) in tables.iter().take(1).flat_map(|first| first.iter().enumerate()) {
        let name = match figure {
            Figure::Title(title) => {
                out.text(format!("{:-^WIDTH$}\n", format!(" <{title}> ")));
                continue;
            }
            Figure::Count(name, _) | Figure::Share(name, ..) | Figure::Rate(name, ..) | Figure::Mean(name, _) => name,
        };
        let cells: Vec<_> = tables.iter().filter_map(|table| table.get(line)).map(Cell::of).collect();
        out.left(name, NAME_WIDTH).text(": ").text(joined(&cells, ",", |cell| format!("{:>11}", cell.text)));
        if let [before, after] = &cells[..] {
            let change = if before.value == 0.0 { 0.0 } else { 100.0 * (after.value - before.value) / before.value };
            out.text(format!("  | {change:8.2}% |"));
        }
        match figure {
            Figure::Share(..) => {
                out.text("  ( ").text(joined(&cells, ",  ", |it| format!("{:8.2}%", it.aside))).text(" )")
            }
            Figure::Rate(..) => {
                out.text("  $ ").text(joined(&cells, ", ", |it| format!("{:11.2}", it.aside))).text(" $")
            }
            _ => out,
        }
        .text("\n");
    }
    push_rule(out);
}

#[derive(Default)]
struct Cell {
    text: String,
    value: f64,
    /// The share or the rate.
    aside: f64,
}

impl Cell {
    fn of(figure: &Figure) -> Self {
        let counted = |count: u64, aside| Self { text: count.to_string(), value: count as f64, aside };
        match *figure {
            Figure::Title(_) => Self::default(),
            Figure::Count(_, count) => counted(count, 0.0),
            Figure::Share(_, count, aside) | Figure::Rate(_, count, aside) => counted(count, aside),
            Figure::Mean(_, value) => Self { text: format!("{value:.2}"), value, aside: 0.0 },
        }
    }
}

fn joined<T>(items: &[T], gap: &str, text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(gap)
}

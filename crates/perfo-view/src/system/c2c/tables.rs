//! The two tables of `c2c report`: the lines, and the accesses to each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use perfo_analysis::system::c2c::{Contention, Count as C, Line, Physical, Site};
use perfo_data::CpuMode;
use rayon::prelude::*;

use super::{NodeDetail, Report};
use crate::system::figures::{Callers, percent};
use crate::text::{Append, printable};
use perfo_stacks::{Code, Detail, Source};

const SYMBOL_WIDTH: usize = 30;
/// Stacks with a smaller percentage of a site's accesses are not shown.
const LEAST_STACK: f64 = 0.5;

struct Column {
    /// What stands above the title; a dash if the banner of the column before spans this one too.
    banner: &'static str,
    title: &'static str,
    width: usize,
    is_left: bool,
    cells: Vec<String>,
}

impl Column {
    fn new<T: Sync>(
        banner: &'static str,
        title: &'static str,
        least: usize,
        rows: &[T],
        cell: impl Fn(&T) -> String + Sync,
    ) -> Self {
        let cells: Vec<_> = rows.par_iter().with_min_len(256).map(&cell).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).fold(least.max(title.len()), usize::max);
        Self { banner, title, width, is_left: false, cells }
    }

    fn left(self) -> Self {
        Self { is_left: true, ..self }
    }
}

/// A table as lines of text.
pub(super) struct Grid {
    /// Banners over groups of columns, the columns' titles, and a row of dots.
    pub(super) headings: [String; 3],
    /// A line for each row.
    pub(super) rows: Vec<String>,
}

impl Grid {
    fn new(columns: &[Column]) -> Self {
        let line = |text: &dyn Fn(&Column) -> String| {
            columns.iter().map(text).collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        let mut banners = Vec::new();
        for group in columns.chunk_by(|_, next| next.banner == "-") {
            let width = group.iter().map(|column| column.width + 2).sum::<usize>() - 2;
            banners.push(match group {
                [only] => format!("{:>width$}", only.banner),
                // As in perf, an odd dash goes after a pair of columns and before more.
                [first, _] => format!("{:-^width$}", format!(" {} ", first.banner)),
                _ => format!(
                    "{:->width$}",
                    format!(" {} {}", group[0].banner, "-".repeat(width.saturating_sub(group[0].banner.len() + 2) / 2))
                ),
            });
        }
        let row = |row: usize| {
            line(&|Column { width, cells, is_left, .. }| {
                if *is_left { format!("{:<width$}", cells[row]) } else { format!("{:>width$}", cells[row]) }
            })
        };
        let titles = line(&|Column { title, width, .. }| format!("{title:>width$}"));
        let rows = (0..columns.first().map_or(0, |first| first.cells.len()))
            .into_par_iter()
            .with_min_len(256)
            .map(row)
            .collect();
        Self { headings: [banners.join("  "), titles, line(&|column| ".".repeat(column.width))], rows }
    }

    pub(super) fn push_headings(&self, out: &mut Vec<u8>) {
        out.text("#\n");
        self.headings.iter().for_each(|heading| _ = out.text("# ").text(heading).text("\n"));
        out.text("#\n");
    }
}

/// `0-2,5`
fn ranges(numbers: impl Iterator<Item = u64>) -> String {
    let numbers: Vec<_> = numbers.collect();
    let range = |run: &[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| b.wrapping_sub(*a) == 1).map(range).collect::<Vec<_>>().join(",")
}

fn home_nodes(physical: &Physical) -> String {
    if physical.nodes.is_empty() { "N/A".to_owned() } else { ranges(physical.nodes.iter().copied()) }
}

impl Report<'_> {
    /// The remote and the local kind of contention.
    fn kinds(&self) -> [C; 2] {
        if self.is_peer() { [C::RemotePeer, C::LocalPeer] } else { [C::RemoteModified, C::LocalModified] }
    }

    fn is_peer(&self) -> bool {
        self.query.contention == Contention::Peer
    }

    /// The table of lines.
    pub(super) fn line_grid(&self) -> Grid {
        let lines: Vec<_> = self.sharing.lines.iter().enumerate().collect();
        let column = |banner, title, width, cell: &(dyn Fn(&Line) -> String + Sync)| {
            Column::new(banner, title, width, &lines, |(_, line)| cell(line))
        };
        let sum = |banner, title, width, parts: &[C]| {
            column(banner, title, width, &|line| line.counts.sum(parts).to_string())
        };
        let (contention, [remote, local]) = (self.query.contention, self.kinds());
        let (banner, title) = match contention {
            Contention::Modified => ("Tot", "Hitm"),
            Contention::LocalModified => ("Lcl", "Hitm"),
            Contention::RemoteModified => ("Rmt", "Hitm"),
            Contention::Peer => ("Peer", "Snoop"),
        };
        let titles =
            if self.is_peer() { ["Load Peer", "Local", "Remote"] } else { ["Load Hitm", "LclHitm", "RmtHitm"] };
        let all = self.sharing.total.contention(contention);
        let name = if self.double_lines { "Double-Cacheline" } else { "Cacheline" };
        Grid::new(&[
            Column::new("", "Index", 5, &lines, |(index, _)| index.to_string()),
            column(name, "Address", 18, &|line| format!("{:#x}", line.address)),
            column("-", "Node", 4, &|line| home_nodes(&line.physical)),
            column("-", "PA cnt", 6, &|line| line.physical.changes.to_string()),
            column(banner, title, 7, &|line| format!("{:.2}%", percent(line.counts.contention(contention), all))),
            sum(titles[0], "Total", 7, &[local, remote]),
            sum("-", titles[1], 7, &[local]),
            sum("-", titles[2], 7, &[remote]),
            column("Total", "records", 7, &|line| line.counts.served().to_string()),
            column("Total", "Loads", 7, &|line| line.counts.served_loads().to_string()),
            sum("Total", "Stores", 7, &[C::Stores]),
            sum("Stores", "L1Hit", 7, &[C::StoreHits]),
            sum("-", "L1Miss", 7, &[C::StoreMisses]),
            sum("-", "N/A", 7, &[C::StoresWithoutLevel]),
            sum("Core Load Hit", "FB", 7, &[C::FillBuffer]),
            sum("-", "L1", 7, &[C::L1]),
            sum("-", "L2", 7, &[C::L2]),
            sum("LLC Load Hit", "LclHit", 8, &[C::LastLevel]),
            sum("-", "LclHitm", 7, &[C::LocalModified]),
            sum("RMT Load Hit", "RmtHit", 8, &[C::RemoteCache]),
            sum("-", "RmtHitm", 7, &[C::RemoteModified]),
            sum("Load Dram", "Lcl", 8, &[C::LocalMemory]),
            sum("-", "Rmt", 8, &[C::RemoteMemory]),
        ])
    }

    /// The row that stands above the accesses to a line.
    pub(super) fn line_sums(&self, index: usize, line: &Line) -> String {
        let counts = self.kinds().into_iter().chain([C::StoreHits, C::StoreMisses, C::StoresWithoutLevel]);
        let counts: String = counts.map(|count| format!("{:9}", line.counts[count])).collect();
        format!("{index:7}{counts}{:#20x}", line.address)
    }

    /// The table of the accesses to `lines`: a row for each site of each.
    pub(super) fn site_grid(&self, lines: &[Line]) -> Grid {
        let sites: Vec<_> = lines.iter().flat_map(|line| line.sites.iter().map(move |site| (line, site))).collect();
        let column = |banner, title, width, cell: &(dyn Fn(&Site) -> String + Sync)| {
            Column::new(banner, title, width, &sites, |(_, site)| cell(site))
        };
        let share = |banner, title, count: C| {
            Column::new(banner, title, 7, &sites, |(line, site)| {
                format!("{:.2}%", percent(site.counts[count], line.counts[count]))
            })
        };
        let cycles = |banner, title, count: C| column(banner, title, 8, &|site| format!("{:.0}", site.latency(count)));
        let (grouping, [remote, local]) = (self.query.grouping, self.kinds());
        let titles = match self.is_peer() {
            true => ["Peer Snoop", "Rmt", "Lcl", "rmt peer", "lcl peer", "Node{cpus %peers %stores}"],
            false => ["HITM", "RmtHitm", "LclHitm", "rmt hitm", "lcl hitm", "Node{cpus %hitms %stores}"],
        };
        let mut columns = vec![
            column("", "Num", 5, &|_| String::new()),
            share(titles[0], titles[1], remote),
            share("-", titles[2], local),
            share("Store Refs", "L1 Hit", C::StoreHits),
            share("-", "L1 Miss", C::StoreMisses),
            share("-", "N/A", C::StoresWithoutLevel),
            column("Data address", "Offset", 18, &|site| format!("{:#x}", site.offset)),
            column("-", "Node", 4, &|site| home_nodes(&site.physical)),
            column("-", "PA cnt", 6, &|site| site.physical.changes.to_string()),
        ];
        columns.extend(grouping.pid.then(|| column("", "Pid", 7, &|site| site.who.pid.to_string())));
        columns.extend(grouping.tid.then(|| column("", "Tid", 0, &|site| self.thread(site)).left()));
        columns.extend(
            grouping.code.then(|| column("", "Code address", 18, &|site| format!("{:#x}", site.who.code.address))),
        );
        columns.extend([
            cycles("cycles", titles[3], remote),
            cycles("-", titles[4], local),
            cycles("-", "load", C::Loads),
            column("Total", "records", 7, &|site| site.counts.served().to_string()),
            column("cpu", "cnt", 8, &|site| site.cpus.len().to_string()),
        ]);
        columns.extend(grouping.code.then(|| column("", "Symbol", 0, &|site| self.symbol(site)).left()));
        let module = |site: &Site| printable(&self.timeline.module(site.who.code.place.module).short_name).into_owned();
        columns.extend((grouping.code || grouping.module).then(|| column("Shared", "Object", 0, &module).left()));
        columns.extend(
            (grouping.code && self.source).then(|| column("", "Source:Line", 0, &|site| self.source_line(site)).left()),
        );
        let title = match self.node_detail {
            NodeDetail::Numbers => "Node",
            NodeDetail::Shares => titles[5],
            NodeDetail::Processors => "Node{cpu list}",
        };
        columns.push(Column { width: title.len(), ..column("", title, 0, &|site| self.visiting_nodes(site)).left() });
        Grid::new(&columns)
    }

    /// A line for each common call stack of a site, the commonest first.
    pub(super) fn stacks(&self, site: &Site) -> Vec<String> {
        let (mut by_text, mut callers) = (BTreeMap::<_, u64>::new(), Callers::default());
        for (stack, count) in &site.stacks {
            let mut text = Vec::new();
            callers.push(&mut text, stack.iter().copied(), usize::MAX, self.timeline);
            *by_text.entry(text).or_default() += count;
        }
        let mut stacks: Vec<_> = by_text.into_iter().collect();
        stacks.sort_by_key(|(_, count)| Reverse(*count));
        let shares = stacks.into_iter().map(|(text, count)| (percent(count, site.counts[C::Records]), text));
        let shown = shares.filter(|(share, _)| *share >= LEAST_STACK);
        shown.map(|(share, text)| format!("{share:18.2}% {}", String::from_utf8_lossy(&text))).collect()
    }

    fn thread(&self, Site { who, .. }: &Site) -> String {
        let thread = self.timeline.task(who.pid, who.tid, who.moment).thread;
        format!("{:7}:{}", who.tid, printable(&*self.timeline.name(self.timeline.first_name(&thread))))
    }

    fn symbol(&self, site: &Site) -> String {
        let code = site.who.code;
        let level = if code.mode == CpuMode::Kernel { 'k' } else { '.' };
        let text = match self.timeline.symbol(code.place) {
            Some(symbol) => format!("[{level}] {}", printable(symbol.name())),
            None => format!("[{level}] {:#018x}", code.place.offset),
        };
        if self.full_symbols { text } else { text.chars().take(SYMBOL_WIDTH).collect() }
    }

    fn source_line(&self, site: &Site) -> String {
        let code = Code::at(site.who.code, Detail { source: Source::Lines, ..Detail::SYMBOL }, self.timeline);
        let text = code.outermost().source.first().and_then(|source| source.label(false));
        let in_symbol = || code.name().map(|name| format!("{name}+{}", code.offset()));
        printable(&text.or_else(in_symbol).unwrap_or_else(|| "??:0".to_owned())).into_owned()
    }

    fn visiting_nodes(&self, site: &Site) -> String {
        let mut nodes = BTreeMap::<u32, (BTreeSet<u64>, u64, u64)>::new();
        for (cpu, (contended, stores)) in &site.cpus {
            let node = nodes.entry(self.nodes.get(cpu).copied().unwrap_or(0)).or_default();
            node.0.extend(u64::try_from(*cpu));
            (node.1, node.2) = (node.1 + contended, node.2 + stores);
        }
        let share =
            |part, whole| if whole == 0 { "   n/a".to_owned() } else { format!("{:5.1}%", percent(part, whole)) };
        let (all_contended, all_stores) = (site.counts.contention(self.query.contention), site.counts[C::Stores]);
        let text = |(node, (cpus, contended, stores)): (u32, (BTreeSet<u64>, u64, u64))| match self.node_detail {
            NodeDetail::Numbers => format!("{node:2}"),
            NodeDetail::Shares => {
                format!(
                    "{node:2}{{{:2} {} {}}}",
                    cpus.len(),
                    share(contended, all_contended),
                    share(stores, all_stores)
                )
            }
            NodeDetail::Processors => format!("{node:2}{{{}}}", ranges(cpus.into_iter())),
        };
        nodes.into_iter().map(text).collect::<Vec<_>>().join(" ")
    }
}

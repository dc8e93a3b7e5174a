//! The text of `report --stats`, `--tasks` and `--mmaps`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use perfo_analysis::census::Census;
use perfo_data::Header;
use perfo_timeline::{Mapping, ModuleId, Moment, Thread, Timeline};

use super::side_band::permissions;
use crate::text::{Append, printable};

/// How many records there are of each kind, and how many samples of each event.
pub fn record_counts(out: &mut dyn Write, census: &Census, header: &Header, skip_empty: bool) -> io::Result<()> {
    let total = census.total();
    writeln!(out, "\nAggregated stats:\n{:>20} events: {total:10}", "TOTAL")?;
    for (name, count) in census.kinds().filter_map(|(kind, count)| Some((kind.name()?, count))) {
        writeln!(out, "{name:>20} events: {count:10}  ({:4.1}%)", 100.0 * count as f64 / total as f64)?;
    }
    for (event, counts) in header.events.iter().zip(&census.events) {
        if counts.samples > 0 || counts.lost > 0 || !skip_empty {
            writeln!(out, "{} stats:", printable(&event.name))?;
        }
        for (name, count) in [("SAMPLE", counts.samples), ("LOST_SAMPLES", counts.lost)] {
            if count > 0 {
                writeln!(out, "{name:>20} events: {count:10}")?;
            }
        }
    }
    Ok(())
}

/// The final counts of each thread: a column for each event or, if `long`, a row.
pub fn thread_counts(out: &mut dyn Write, census: &Census, header: &Header, long: bool) -> io::Result<()> {
    let names = header.events.iter().map(|event| printable(&event.name).into_owned());
    let titles: Vec<_> = if long { ["Name", "Raw", "Count"].map(String::from).into() } else { names.clone().collect() };
    let mut rows = vec![[vec!["PID".to_owned(), "TID".to_owned()], titles].concat()];
    for ((pid, tid), counts) in &census.threads {
        let (task, counts) = ([pid.to_string(), tid.to_string()], counts.iter().map(u64::to_string));
        if long {
            let cells =
                names.clone().zip(counts).enumerate().map(|(index, (name, count))| [name, index.to_string(), count]);
            rows.extend(cells.map(|cells| [&task[..], &cells].concat()));
        } else {
            rows.push(task.into_iter().chain(counts).collect());
        }
    }
    let widths: Vec<_> = (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column].len()).max()).collect();
    for (index, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:>0$}", width.unwrap_or(0)));
        writeln!(out, "{} {}", if index == 0 { '#' } else { ' ' }, cells.collect::<Vec<_>>().join("  "))?;
    }
    Ok(())
}

/// Every thread below the one that made it and, `with_maps`, what it had mapped at its end.
pub fn task_tree(out: &mut dyn Write, timeline: &Timeline, with_maps: bool) -> io::Result<()> {
    /// Deeper levels are not indented further, so that a chain of forks gives output of linear size.
    const DEEPEST: usize = 200;
    let idle = timeline.task(0, 0, Moment::END).thread;
    let threads: BTreeMap<(i32, u64), &Thread> =
        timeline.threads().filter(|it| it.tid > 0).chain([&idle]).map(|it| ((it.tid, it.birth), it)).collect();
    let mut children: BTreeMap<Option<(i32, u64)>, Vec<&Thread>> = BTreeMap::new();
    for thread in threads.values().rev() {
        // A parent is born first, which also rules out cycles.
        let parent = threads.range((thread.parent_tid, 0)..(thread.parent_tid, thread.birth)).next_back();
        children.entry(parent.map(|(key, _)| *key)).or_default().push(thread);
    }
    let roots = children.remove(&None).unwrap_or_default();
    let mut pending: Vec<_> = roots.into_iter().map(|root| (root, usize::from(root.tid != 0))).collect();
    writeln!(out, "#      pid      tid     ppid  comm")?;
    let (mut text, mut maps) = (Vec::new(), MapLines::default());
    while let Some((thread, depth)) = pending.pop() {
        text.clear();
        text.decimal_right(thread.pid, 10).decimal_right(thread.tid, 9).decimal_right(thread.parent_tid, 9).text(" |");
        text.repeated(b' ', depth).name(&*timeline.name(thread.name)).text("\n");
        if with_maps {
            for map in timeline.task(thread.pid, thread.tid, thread.exited.unwrap_or(Moment::END)).maps.to_vec() {
                maps.write(&map, timeline, text.repeated(b' ', 32 + depth));
            }
        }
        out.write_all(&text)?;
        let below = children.remove(&Some((thread.tid, thread.birth))).unwrap_or_default();
        pending.extend(below.into_iter().map(|child| (child, DEEPEST.min(depth + 1))));
    }
    Ok(())
}

/// Spells out mappings. Thousands of processes map the same few files, so the text for each file is kept.
#[derive(Default)]
struct MapLines(HashMap<(ModuleId, u64), Vec<u8>>);

impl MapLines {
    fn write(&mut self, map: &Mapping, timeline: &Timeline, out: &mut Vec<u8>) {
        let file = self.0.entry((map.module, map.inode)).or_insert_with(|| {
            let module = timeline.module(map.module);
            let inode = (map.inode != 0).then(|| map.inode.to_string());
            let identity = module.build_id.map(|id| id.to_string()).or(inode).unwrap_or_default();
            format!(" {identity} {}\n", printable(&module.long_name)).into_bytes()
        });
        out.hex(map.start).text("-").hex(map.end).text(" ").text(permissions(map.protection, map.flags));
        out.text(" ").hex_zeros(map.offset, 8).text(file);
    }
}

//! Contention by function: who reads the lines, and who writes them meanwhile.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use perfo_timeline::{Place, Timeline};

use super::{Count, Line};

/// A function that loads from contended lines.
#[derive(Clone, Debug)]
pub struct Reader {
    /// Its start.
    pub function: Place,
    /// The cycles that those loads took.
    pub cycles: u64,
    /// The functions that store to the same lines, the busiest first.
    pub writers: Vec<Writer>,
}

/// A function that stores to lines from which a [`Reader`] loads.
#[derive(Clone, Debug)]
pub struct Writer {
    /// Its start.
    pub function: Place,
    /// The index of each such line and the number of stores to it, the most first.
    pub lines: Vec<(usize, u64)>,
}

impl Writer {
    /// The stores to all those lines.
    pub fn stores(&self) -> u64 {
        self.lines.iter().map(|(_, stores)| stores).sum()
    }
}

/// The named functions that load from `lines`, the costliest first. Sites must be told apart by their code.
pub fn readers(lines: &[Line], timeline: &Timeline) -> Vec<Reader> {
    let mut loads = BTreeMap::<Place, (u64, BTreeSet<usize>)>::new();
    let mut stores = vec![BTreeMap::<Place, u64>::new(); lines.len()];
    for (index, site) in
        lines.iter().enumerate().flat_map(|(index, line)| line.sites.iter().map(move |site| (index, site)))
    {
        let Some(symbol) = timeline.symbol(site.who.code.place) else { continue };
        let function = Place { offset: symbol.start, ..site.who.code.place };
        if site.counts[Count::Loads] > 0 {
            let (cycles, read) = loads.entry(function).or_default();
            *cycles += site.load_cycles();
            read.insert(index);
        }
        if site.counts[Count::Stores] > 0 {
            *stores[index].entry(function).or_default() += site.counts[Count::Stores];
        }
    }
    let reader = |(function, (cycles, read)): (Place, (u64, BTreeSet<usize>))| {
        let mut by_writer = BTreeMap::<Place, Vec<_>>::new();
        for line in read {
            stores[line].iter().for_each(|(writer, count)| by_writer.entry(*writer).or_default().push((line, *count)));
        }
        let mut writers: Vec<_> = by_writer.into_iter().map(|(function, lines)| Writer { function, lines }).collect();
        writers.iter_mut().for_each(|writer| writer.lines.sort_by_key(|(_, stores)| Reverse(*stores)));
        writers.sort_by_cached_key(|writer| Reverse(writer.stores()));
        Reader { function, cycles, writers }
    };
    let mut readers: Vec<_> = loads.into_iter().map(reader).collect();
    readers.sort_by_key(|reader| Reverse(reader.cycles));
    readers
}

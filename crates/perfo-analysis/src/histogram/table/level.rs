//! Groups cells by the first so many keys.

use foldhash::HashMap;

use crate::histogram::collect::cells::{Cell, Step};
use crate::histogram::profile::{Home, add};
use crate::histogram::{Order, Profile};

const NONE: u32 = u32::MAX;

/// A cell that has a part in a row's call tree.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Link {
    pub(super) cell: u32,
    at: u32,
}

impl Link {
    /// Where in the cell's stack the row's function stands, unless it is the one that ran.
    pub(super) fn caller_at(self) -> Option<usize> {
        (self.at != NONE).then_some(self.at as usize)
    }
}

/// The rows at one depth of a table, in no order.
pub(super) struct Level {
    /// How many keys tell its rows apart.
    pub(super) keys: usize,
    /// For each row, the row above that it belongs to.
    pub(super) parents: Vec<u32>,
    /// For each context and each spot, the one that stands for all that agree on those keys.
    contexts: Vec<u32>,
    spots: Vec<u32>,
    /// For each spot, its first row. Few spots have more, so most lookups need no hashing.
    first_rows: Vec<u32>,
    other_rows: HashMap<(u32, u32), u32>,
    identities: Vec<(u32, u32)>,
    sums: Vec<u64>,
    tallies: usize,
    members: usize,
    /// The links of all rows, and where each row's end.
    links: Vec<Link>,
    link_ends: Vec<u32>,
}

impl Level {
    pub(super) fn new(
        profile: &Profile,
        cells: &[(usize, Cell<'_>)],
        members: usize,
        keys: usize,
        above: Option<&Self>,
    ) -> Self {
        let (query, columns) = (profile.query(), profile.columns());
        let in_contexts = profile.homes[..keys].iter().filter(|home| matches!(home, Home::Context(_))).count();
        let mut level = Self {
            keys,
            parents: Vec::new(),
            contexts: representatives(profile, Home::Context(1), in_contexts),
            spots: representatives(profile, Home::Spot(0), keys - in_contexts),
            first_rows: vec![NONE; profile.dictionary.spots.len()],
            other_rows: HashMap::default(),
            identities: Vec::new(),
            sums: Vec::new(),
            tallies: columns.tallies.len(),
            members,
            links: Vec::new(),
            link_ends: Vec::new(),
        };
        let with_callees: Vec<_> = (0..level.tallies).filter(|&tally| columns.tallies[tally].with_callees).collect();
        let wants_links = query.call_graph.is_some() && keys == columns.keys.len();
        let stride = if query.call_graph.is_some_and(|graph| graph.branch_history) { 2 } else { 1 };
        // The cell that was added to each row last: a function is charged once, however often it recurs.
        let (mut charged, mut links) = (Vec::new(), Vec::new());

        for (&(member, cell), number) in cells.iter().zip(0..) {
            let depth = if query.children { cell.stack.len() / stride } else { 0 };
            let callers =
                (0..depth).map(|step| stride * if query.order == Order::Caller { depth - 1 - step } else { step });
            let callers = callers.map(|at| (Step::unpack(cell.stack[at]).spot, at as u32));
            for (spot, at) in [(cell.spot, NONE)].into_iter().chain(callers) {
                let row = level.row(cell.context, spot);
                if row as usize == charged.len() {
                    charged.push(NONE);
                    level.parents.push(above.and_then(|above| above.find(cell.context, spot)).unwrap_or(0));
                }
                if std::mem::replace(&mut charged[row as usize], number) == number {
                    continue;
                }
                let start = (row as usize * members + member) * level.tallies;
                let sums = &mut level.sums[start..start + level.tallies];
                if at == NONE {
                    add(sums, cell.sums);
                } else {
                    with_callees.iter().for_each(|&tally| sums[tally] = sums[tally].saturating_add(cell.sums[tally]));
                }
                if wants_links && member == 0 && !cell.stack.is_empty() {
                    links.push((row, Link { cell: number, at }));
                }
            }
        }
        level.file_links(&links);
        level
    }

    /// Sorts links by row, by counting.
    fn file_links(&mut self, links: &[(u32, Link)]) {
        if links.is_empty() {
            return;
        }
        self.link_ends = vec![0; self.len()];
        links.iter().for_each(|&(row, _)| self.link_ends[row as usize] += 1);
        let mut start = 0;
        for count in &mut self.link_ends {
            start += std::mem::replace(count, start);
        }
        self.links = vec![Link::default(); links.len()];
        for &(row, link) in links {
            let end = &mut self.link_ends[row as usize];
            self.links[*end as usize] = link;
            *end += 1;
        }
    }

    #[inline]
    fn find(&self, context: u32, spot: u32) -> Option<u32> {
        let identity = (self.contexts[context as usize], self.spots[spot as usize]);
        let first = self.first_rows[identity.1 as usize];
        if *self.identities.get(first as usize)? == identity {
            Some(first)
        } else {
            self.other_rows.get(&identity).copied()
        }
    }

    #[inline]
    fn row(&mut self, context: u32, spot: u32) -> u32 {
        self.find(context, spot).unwrap_or_else(|| {
            let (identity, row) = ((self.contexts[context as usize], self.spots[spot as usize]), self.len() as u32);
            match &mut self.first_rows[identity.1 as usize] {
                first @ &mut NONE => *first = row,
                _ => drop(self.other_rows.insert(identity, row)),
            }
            self.identities.push(identity);
            self.sums.resize(self.sums.len() + self.members * self.tallies, 0);
            row
        })
    }

    pub(super) fn len(&self) -> usize {
        self.identities.len()
    }

    /// A context and a spot that have the row's values.
    #[inline]
    pub(super) fn identity(&self, row: u32) -> (u32, u32) {
        self.identities[row as usize]
    }

    #[inline]
    pub(super) fn sums(&self, row: u32, member: usize) -> &[u64] {
        &self.sums[(row as usize * self.members + member) * self.tallies..][..self.tallies]
    }

    pub(super) fn links(&self, row: u32) -> &[Link] {
        let end_of = |row: u32| self.link_ends.get(row as usize).map_or(0, |&end| end as usize);
        &self.links[row.checked_sub(1).map_or(0, end_of)..end_of(row)]
    }
}

/// For each context or spot, the first one that has the same `count` values from `first` on.
fn representatives(profile: &Profile, first: Home, count: usize) -> Vec<u32> {
    let (all, start) = profile.values_at(first);
    let numbers = 0..all.len() as u32;
    if numbers.is_empty() || all[0].len() == count {
        return numbers.collect();
    }
    let mut firsts = HashMap::default();
    numbers.map(|number| *firsts.entry(&all[number][start..start + count]).or_insert(number)).collect()
}

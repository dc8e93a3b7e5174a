//! Finds the address ranges that hold an address.

use gimli::Range;

/// Ranges that may overlap, each with a value.
pub(super) struct RangeIndex<T>(Vec<Item<T>>);

struct Item<T> {
    range: Range,
    /// The greatest end among this item and those before it.
    reach: u64,
    value: T,
}

impl<T> RangeIndex<T> {
    /// The values whose ranges hold `address`, the latest start first.
    pub(super) fn covering(&self, address: u64) -> impl Iterator<Item = &T> {
        let earlier = self.0[..self.0.partition_point(|item| item.range.begin <= address)].iter().rev();
        earlier
            .take_while(move |item| address < item.reach)
            .filter(move |item| address < item.range.end)
            .map(|it| &it.value)
    }
}

impl<T> FromIterator<(Range, T)> for RangeIndex<T> {
    /// Of ranges with one start, the one given first is found first.
    fn from_iter<I: IntoIterator<Item = (Range, T)>>(ranges: I) -> Self {
        let mut items: Vec<_> = ranges.into_iter().map(|(range, value)| Item { range, reach: 0, value }).collect();
        items.reverse();
        items.sort_by_key(|item| item.range.begin);
        let mut reach = 0;
        for item in &mut items {
            reach = item.range.end.max(reach);
            item.reach = reach;
        }
        Self(items)
    }
}

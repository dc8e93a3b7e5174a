//! Recognises binaries, threads and functions whose names changed from one build to the next.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use regex_lite::Regex;

use crate::histogram::{Label, Row, Table, Value};

/// What compilers add to a name and change at will: hashes, and the numbers of specialised copies.
static UNSTABLE: LazyLock<Result<Regex, regex_lite::Error>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(::h|-)[0-9a-f]{16}\b|\[[0-9a-f]{8,16}\]| \[clone \.[^\]]*\]| \(\.llvm\.\w+\)",
        r"|\.(llvm|__uniq|lto_priv|constprop|isra|part|cold|specialized|localalias)\b(\.\w?\d\w*)?",
    ))
});

fn stable(label: &Label) -> Cow<'_, Label> {
    let might_change = label.text.contains(['.', '-', '[']) || label.text.contains("::h");
    match UNSTABLE.as_ref().ok().filter(|_| might_change).map(|unstable| unstable.replace_all(&label.text, "")) {
        Some(Cow::Owned(text)) => {
            let mut renamed = Label::text(text);
            renamed.level = label.level;
            Cow::Owned(renamed)
        }
        _ => Cow::Borrowed(label),
    }
}

/// For each key, the baseline's name for what another table calls otherwise.
pub(super) struct Renaming<'p>(Vec<HashMap<Cow<'p, Label>, Cow<'p, Label>>>);

impl<'p> Renaming<'p> {
    pub(super) fn new(baseline: &Table<'p>, other: &Table<'p>) -> Self {
        let columns = baseline.histogram().columns();
        let symbol = columns.key("symbol").filter(|_| !std::ptr::eq(baseline, other));
        let renamed = |key| match symbol {
            Some(symbol) if [columns.key("dso"), columns.key("comm")].contains(&Some(key)) => {
                pair_up(functions_by(baseline, key, symbol), functions_by(other, key, symbol))
            }
            _ => HashMap::default(),
        };
        Self(baseline.keys_at(0).map(renamed).collect())
    }

    pub(super) fn label(&self, table: &Table<'p>, row: Row, key: usize) -> Cow<'p, Label> {
        let label = match table.value(row, key) {
            Value::Function(..) | Value::Module(_) | Value::Name(_) => stable(table.label(row, key)),
            _ => Cow::Borrowed(table.label(row, key)),
        };
        self.0[key].get(&label).cloned().unwrap_or(label)
    }
}

type Functions<'p> = HashMap<Cow<'p, Label>, HashMap<Cow<'p, Label>, u64>>;

/// The period of each named function, under each label of `key`.
fn functions_by<'p>(table: &Table<'p>, key: usize, symbol: usize) -> Functions<'p> {
    let mut all = Functions::default();
    for &row in table.rows() {
        let functions = all.entry(stable(table.label(row, key))).or_default();
        if let Value::Function(..) = table.value(row, symbol) {
            let period = functions.entry(stable(table.label(row, symbol))).or_default();
            *period = period.saturating_add(table.period(row, 0));
        }
    }
    all
}

/// Pairs names that only one side has, where most of one's time is in functions that the other has too.
fn pair_up<'p>(old: Functions<'p>, new: Functions<'p>) -> HashMap<Cow<'p, Label>, Cow<'p, Label>> {
    let mut owners: HashMap<&Label, Vec<_>> = HashMap::default();
    for (name, functions) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
        functions.iter().for_each(|(function, &period)| owners.entry(function).or_default().push((name, period)));
    }
    let total = |functions: &HashMap<_, u64>| functions.values().map(|&period| u128::from(period)).sum::<u128>();
    let mut candidates = Vec::new();
    for (name, functions) in new.iter().filter(|(name, _)| !old.contains_key(*name)) {
        let mut shared: HashMap<_, (u128, u128)> = HashMap::default();
        for (function, &period) in functions {
            for &(owner, old_period) in owners.get(&**function).into_iter().flatten() {
                let (of_old, of_new) = shared.entry(owner).or_default();
                (*of_old, *of_new) = (*of_old + u128::from(old_period), *of_new + u128::from(period));
            }
        }
        let is_most = |(owner, (of_old, of_new)): &(&Cow<'p, Label>, (u128, u128))| {
            2 * of_old > total(&old[*owner]) || 2 * of_new > total(functions)
        };
        candidates.extend(
            shared.into_iter().filter(is_most).map(|(owner, (of_old, of_new))| (Reverse(of_old + of_new), name, owner)),
        );
    }
    candidates.sort();
    let (mut pairs, mut taken) = (HashMap::default(), HashSet::default());
    for (_, name, owner) in candidates {
        if !pairs.contains_key(name) && taken.insert(owner) {
            pairs.insert(name.clone(), owner.clone());
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_and_clone_numbers_are_dropped() {
        for (name, expected) in [
            ("app::run::h0123456789abcdef", "app::run"),
            ("parse.constprop.0.isra.12", "parse"),
            ("hash.llvm.1234567890123", "hash"),
            ("f(int) [clone .part.3]", "f(int)"),
            ("libstd-0123456789abcdef.so", "libstd.so"),
            ("libm.so.6", "libm.so.6"),
            ("java.util.parts.Part", "java.util.parts.Part"),
        ] {
            assert_eq!(&*stable(&Label::text(name)).text, expected);
        }
    }
}

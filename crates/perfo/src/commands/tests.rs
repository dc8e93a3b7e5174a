//! No option goes without an end-to-end test.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use clap::CommandFactory;

use super::COMMANDS;

/// The words of each item in the test files below `folder`.
fn items(folder: &Path) -> Vec<HashSet<String>> {
    let mut all = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.extend(items(&path));
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        let words = |item: &str| {
            item.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter)).map(String::from).collect()
        };
        all.extend(code.join("\n").split("\n}\n").map(words));
    }
    all
}

/// Notes for each option whether an item has its long form, or its letter and the name of its command.
fn check(command: &clap::Command, name: &str, items: &[HashSet<String>], found: &mut BTreeMap<String, Option<String>>) {
    for option in command.get_arguments().filter(|option| !option.is_hide_set()) {
        let Some(long) = option.get_long() else { continue };
        let forms = [format!("--{long}"), format!("--no-{long}"), format!("--{}", long.trim_start_matches("no-"))];
        let has_letter =
            |item: &HashSet<_>| option.get_short().is_some_and(|letter| item.contains(&format!("-{letter}")));
        let is_tested = items.iter().any(|item| {
            forms.iter().any(|form| item.contains(form))
                || ((name.is_empty() || item.contains(name)) && has_letter(item))
        });
        // Commands that share an option share its help.
        let key = format!("--{long}: {}", option.get_help().cloned().unwrap_or_default());
        let lacking = found.entry(key).or_insert_with(|| Some(name.into()));
        lacking.take_if(|_| is_tested);
    }
    command.get_subcommands().for_each(|nested| check(nested, name, items, found));
}

#[test]
fn every_option_appears_in_a_test() {
    let items = items(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli"));
    let mut found = BTreeMap::new();
    check(&crate::launch::Args::command(), "", &items, &mut found);
    COMMANDS.iter().for_each(|command| check(&(command.definition)(), command.name, &items, &mut found));
    let mut untested: Vec<_> =
        found.iter().filter_map(|(option, name)| Some(format!("{} {option}", name.as_ref()?))).collect();
    untested.sort();
    assert!(found.len() > 500 && untested.is_empty(), "no test has these:\n{}", untested.join("\n"));
}

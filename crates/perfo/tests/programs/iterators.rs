//! Iterators and a map: deep inlining across crates.

use std::collections::BTreeMap;

fn main() {
    let mut counts = BTreeMap::new();
    for letter in std::env::args().flat_map(String::into_bytes).filter(u8::is_ascii_alphabetic) {
        *counts.entry(letter).or_insert(0u32) += 1;
    }
    println!("{:?}", counts.values().map(|count| count.pow(2)).max());
}

//! Folded stacks: a line for each, with its functions from the root on and its weight.

use std::collections::BTreeMap;
use std::io::{self, Write};

use perfo_analysis::profile::{Measure, Profile, StackId};
use perfo_timeline::FrameKind;

use crate::text::{Append, printable};

/// Writes the stacks in the order of their text. With a baseline, its weight comes before the profile's own.
///
/// Time spent waiting gets a last frame `[waiting]`.
pub fn write_folded(profile: &Profile, measure: &Measure, out: &mut impl Write) -> io::Result<()> {
    let stacks = &profile.stacks;
    let name = |frame| printable(&*stacks.function_of(frame).name).replace(';', ":");
    let names: Vec<String> = (0..stacks.frames.len() as u32).map(name).collect();

    // Functions of different modules can share a name, and so stacks a line.
    let mut lines: BTreeMap<String, [u64; 2]> = BTreeMap::new();
    let mut path = Vec::new();
    for (column, samples) in [profile.baseline.as_deref().unwrap_or_default(), &profile.samples].into_iter().enumerate()
    {
        for waiting in [false, true] {
            let weights = profile.weights(samples, |sample| measure.includes(sample) && sample.is_waiting == waiting);
            for (stack, weight) in (0..).zip(weights).filter(|(_, weight)| *weight > 0) {
                path.clear();
                let says_so =
                    stacks.walk(StackId(stack)).take(1).any(|leaf| stacks.function_of(leaf).kind == FrameKind::Waiting);
                path.extend((waiting && !says_so).then_some("[waiting]"));
                path.extend(stacks.walk(StackId(stack)).map(|frame| names[frame as usize].as_str()));
                path.reverse();
                let sum = &mut lines.entry(path.join(";")).or_default()[column];
                *sum = sum.saturating_add(weight);
            }
        }
    }

    for (line, [old, new]) in lines {
        let mut line = line.into_bytes();
        if profile.baseline.is_some() {
            line.text(" ").decimal(old);
        }
        out.write_all(line.text(" ").decimal(new).text("\n"))?;
    }
    Ok(())
}

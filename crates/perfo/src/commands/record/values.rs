//! Reads the values of `record`'s options.

use std::time::Duration;

use perfo_data::register_names;
use perfo_kernel::{clock, ring};
use perfo_record::{Rotation, Synthesis};

/// A number with one of `units` after it.
fn scaled(text: &str, units: &[(char, u64)]) -> Option<u64> {
    units.iter().find_map(|&(unit, factor)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(factor))
}

fn size_with_unit(text: &str) -> Option<u64> {
    scaled(text, &[('B', 1), ('K', 1 << 10), ('k', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)])
}

/// Bytes, perhaps with B, K, M or G.
pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    size_with_unit(text).or_else(|| text.parse().ok()).ok_or("expected a number of bytes, perhaps with K, M or G")
}

/// `-m`: the bytes of a ring, from a number of pages or a size, rounded up to a power of two.
pub(crate) fn ring_bytes(text: &str) -> Result<usize, &'static str> {
    const LARGEST: u64 = 1 << 40;
    if text.contains(',') {
        return Err("the second size is for hardware tracing, which is not supported");
    }
    let page = ring::page_size() as u64;
    let bytes = size_with_unit(text).or_else(|| text.parse::<u64>().ok()?.checked_mul(page));
    let bytes = bytes.filter(|bytes| (1..=LARGEST).contains(bytes)).ok_or("expected pages, or a size such as 16M")?;
    usize::try_from(bytes.max(page).next_power_of_two()).or(Err("too large"))
}

/// `-F`: a number, or `max`.
pub(crate) fn frequency(text: &str) -> Result<u64, &'static str> {
    if text == "max" { Ok(u64::MAX) } else { text.parse().or(Err("expected samples a second, or max")) }
}

pub(super) fn rotation(text: &str) -> Result<Rotation, &'static str> {
    let seconds = scaled(text, &[('s', 1), ('m', 60), ('h', 3600), ('d', 86400)]);
    match (size_with_unit(text), seconds) {
        _ if text == "signal" => Ok(Rotation::OnSignal),
        (Some(bytes @ 1..), _) => Ok(Rotation::Size(bytes)),
        (_, Some(seconds @ 1..)) => Ok(Rotation::Age(Duration::from_secs(seconds))),
        _ => Err("expected signal, a size such as 100M, or a time such as 30s"),
    }
}

pub(super) fn clock(text: &str) -> Result<i32, &'static str> {
    let clock = clock::by_name(text).filter(|&clock| clock::now(clock).is_some());
    clock.ok_or("expected monotonic, monotonic_raw, realtime, boottime, tai or a clock's number")
}

pub(super) fn synthesis(text: &str) -> Result<Synthesis, &'static str> {
    let words: Vec<String> = text.split(',').map(str::to_ascii_lowercase).collect();
    if words.iter().any(|word| !["no", "none", "all", "task", "mmap", "cgroup"].contains(&word.as_str())) {
        return Err("expected no, all, or a list of task, mmap and cgroup");
    }
    let has = |kind: &str| words.iter().any(|word| word == kind || word == "all");
    Ok(Synthesis {
        tasks: has("task") || has("mmap"),
        maps: has("mmap"),
        cgroups: has("cgroup"),
        ..Synthesis::default()
    })
}

/// A mask from a list of names; every register for none.
pub(super) fn registers(text: &str) -> Result<u64, String> {
    // A 64-bit kernel does not sample these.
    let segments = |name: &str| cfg!(target_arch = "x86_64") && ["DS", "ES", "FS", "GS"].contains(&name);
    let known = || (0..).zip(register_names(std::env::consts::ARCH)).filter(|(_, name)| !segments(name));
    let mask_of = |wanted: &str| {
        let chosen = known().filter(|(_, name)| wanted.is_empty() || name.eq_ignore_ascii_case(wanted));
        Some(chosen.map(|(bit, _): (u32, _)| 1 << bit).sum()).filter(|&mask: &u64| mask != 0)
    };
    let mask = text.split(',').try_fold(0, |mask, name| Some(mask | mask_of(name)?));
    mask.ok_or_else(|| format!("available registers: {}", known().map(|(_, name)| *name).collect::<Vec<_>>().join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ring_sizes_are_pages_or_bytes_rounded_up() {
        assert_eq!((ring_bytes("100"), ring_bytes("3M")), (Ok(128 * ring::page_size()), Ok(4 << 20)));
        assert!(["0", "1T", "8,8", "99999999999999999G"].iter().all(|text| ring_bytes(text).is_err()));
    }

    #[test]
    fn a_small_m_is_minutes_and_a_large_one_megabytes() {
        assert_eq!(rotation("2m"), Ok(Rotation::Age(Duration::from_secs(120))));
        assert_eq!(rotation("2M"), Ok(Rotation::Size(2 << 20)));
    }
}

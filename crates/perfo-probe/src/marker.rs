//! SDT markers: the probe points that a program declares in its `.note.stapsdt` section.

use perfo_data::text::parse_number;
use perfo_data::{Cursor, Endian, until_nul};

use crate::{Error, Result, Site, matches, registers};
use perfo_binary::{Architecture, Binary};

const NOTE_TYPE: u32 = 3;

/// One place where a marker stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    /// Who declares it, such as `libc`.
    pub provider: String,
    /// Its name.
    pub name: String,
    address: u64,
    semaphore: Option<u64>,
    /// `SIZE@OPERAND ...`, in the assembler's syntax.
    arguments: String,
}

/// The markers in `binary`.
pub fn markers(binary: &Binary) -> Vec<Marker> {
    let endian = if binary.is_big_endian() { Endian::Big } else { Endian::Little };
    let mut notes = Cursor::new(binary.section(".note.stapsdt").map_or(&[], |section| section.bytes), endian);
    let next_note = || {
        let (name_size, size, kind) = (notes.u32().ok()?, notes.u32().ok()?, notes.u32().ok()?);
        notes.bytes(u64::from(name_size).next_multiple_of(4)).ok()?;
        Some((kind, notes.bytes(u64::from(size).next_multiple_of(4)).ok()?))
    };
    let bodies = std::iter::from_fn(next_note).filter(|(kind, _)| *kind == NOTE_TYPE);
    bodies.filter_map(|(_, body)| parse(binary, Cursor::new(body, endian))).collect()
}

fn parse(binary: &Binary, mut note: Cursor) -> Option<Marker> {
    let mut word =
        || if registers::pointer_size(binary) == 4 { note.u32().ok().map(u64::from) } else { note.u64().ok() };
    let (address, base, semaphore) = (word()?, word()?, word()?);
    // A tool that moves the program after linking moves this section, but leaves the notes as they were.
    let shift = binary.section(".stapsdt.base").map_or(0, |section| section.address.wrapping_sub(base));
    let mut texts = note
        .rest()
        .split_inclusive(|&byte| byte == 0)
        .map(|text| String::from_utf8_lossy(until_nul(text)).into_owned());
    Some(Marker {
        provider: texts.next()?,
        name: texts.next()?,
        arguments: texts.next().unwrap_or_default(),
        address: address.wrapping_add(shift),
        semaphore: (semaphore != 0).then(|| semaphore.wrapping_add(shift)),
    })
}

pub(crate) fn sites(binary: &Binary, provider: Option<&str>, name: &str) -> Result<Vec<Site>> {
    let is_wanted =
        |marker: &Marker| matches(name, &marker.name) && provider.is_none_or(|it| matches(it, &marker.provider));
    let site = |marker: Marker| {
        let (offset, architecture) = (binary.offset_of(marker.address)?, binary.architecture()?);
        // An operand that probes cannot read, such as one with an index register, is left out; the rest keep their numbers.
        let operands = marker.arguments.replace(", ", ",");
        let fetches = operands
            .split_whitespace()
            .zip(1..)
            .filter_map(|(operand, number)| Some(format!("arg{number}={}", fetch(operand, architecture)?)));
        Some(Site {
            offset,
            name: format!("{}:{}", marker.provider, marker.name),
            arguments: fetches.collect(),
            semaphore: marker.semaphore.and_then(|address| binary.offset_of(address)),
        })
    };
    let sites: Vec<_> = markers(binary).into_iter().filter(is_wanted).filter_map(site).collect();
    if sites.is_empty() { Err(Error::NoMarker(name.to_owned())) } else { Ok(sites) }
}

/// `-4@8(%rsp)` as `+8(%sp):s32`.
fn fetch(operand: &str, architecture: Architecture) -> Option<String> {
    let (size, operand) = operand.split_once('@').unwrap_or(("8", operand));
    let size: i8 = size.trim_end_matches('f').parse().ok()?;
    let signed_number = |text: &str| {
        let text = text.trim_start_matches(['$', '#']);
        let magnitude = parse_number(text.trim_start_matches('-'))?.cast_signed();
        Some(if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
    };
    let intel =
        operand.strip_suffix(')').and_then(|rest| rest.split_once('(')).map(|(distance, base)| (base, distance));
    let arm = operand
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .map(|rest| rest.split_once(',').unwrap_or((rest, "")));
    let value = match (intel.or(arm), signed_number(operand)) {
        (Some((base, distance)), _) => {
            let distance = if distance.is_empty() { 0 } else { signed_number(distance)? };
            format!("{distance:+}({})", registers::by_name(architecture, base)?)
        }
        (None, Some(constant)) => format!("\\{constant}"),
        (None, None) => registers::by_name(architecture, operand)?,
    };
    Some(format!("{value}:{}{}", if size < 0 { 's' } else { 'u' }, u32::from(size.unsigned_abs()) * 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_become_fetches_or_nothing() {
        for (architecture, operand, expected) in [
            (Architecture::X86_64, "-4@%edi", Some("%di:s32")),
            (Architecture::X86_64, "1@%sil", Some("%si:u8")),
            (Architecture::X86_64, "1@%al", Some("%ax:u8")),
            (Architecture::X86_64, "1@%ah", None),
            (Architecture::X86_64, "2@%r9w", Some("%r9:u16")),
            (Architecture::X86_64, "8@-16(%rbp)", Some("-16(%bp):u64")),
            (Architecture::X86_64, "-4@$-5", Some("\\-5:s32")),
            (Architecture::X86_64, "8@(%rax,%rdx,8)", None),
            (Architecture::X86_64, "8@total(%rip)", None),
            (Architecture::Aarch64, "-4@[sp,12]", Some("+12(%sp):s32")),
            (Architecture::Aarch64, "8@x19", Some("%x19:u64")),
        ] {
            assert_eq!(fetch(operand, architecture).as_deref(), expected, "{operand}");
        }
    }
}

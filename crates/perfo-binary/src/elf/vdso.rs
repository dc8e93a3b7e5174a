//! The vDSO has only its exported names, and some of those are a single jump to the function that does the work.

use gimli::{BaseAddresses, EhFrame, LittleEndian, UnwindSection};

use super::{Architecture, Elf};
use crate::symbols::Entry;

/// A second symbol of the same name for the unnamed target of each such jump. Unwind tables give its extent.
pub(super) fn jump_targets(file: &Elf, exported: &[Entry]) -> Vec<Entry> {
    let continuation = |entry: &Entry| {
        let target = jump_target(file, entry.start)?;
        let frames =
            file.section(".eh_frame").filter(|_| !exported.iter().any(|it| (it.start..it.end()).contains(&target)))?;
        let bases = BaseAddresses::default().set_eh_frame(frames.address);
        let function = EhFrame::new(file.stored(frames)?, LittleEndian)
            .fde_for_address(&bases, target, EhFrame::cie_from_offset)
            .ok()?;
        let mut moved = *entry;
        (moved.start, moved.size) = (function.initial_address(), function.len().try_into().ok()?);
        Some(moved)
    };
    exported.iter().filter_map(continuation).collect()
}

fn jump_target(file: &Elf, address: u64) -> Option<u64> {
    let distance = match (file.architecture, file.loaded_from(address)?) {
        // jmp, perhaps after endbr64
        (Architecture::X86_64, &[0xe9, a, b, c, d, ..]) => 5 + i64::from(i32::from_le_bytes([a, b, c, d])),
        (Architecture::X86_64, &[0xf3, 0x0f, 0x1e, 0xfa, 0xe9, a, b, c, d, ..]) => {
            9 + i64::from(i32::from_le_bytes([a, b, c, d]))
        }
        _ => return None,
    };
    address.checked_add_signed(distance)
}

//! The names by which the kernel's probes know registers.

use gimli::{BaseAddresses, CfaRule, DebugFrame, EhFrame, EndianSlice, RunTimeEndian, UnwindContext, UnwindSection};

use perfo_binary::{Architecture, Binary};

const X86_64: [&str; 8] = ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp"];
const X86: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];

/// The general register that DWARF calls `number`, such as `%di`.
pub(crate) fn by_number(architecture: Architecture, number: u16) -> Option<String> {
    let name = match (architecture, number) {
        (Architecture::X86_64, 0..8) => X86_64[usize::from(number)],
        (Architecture::X86, 0..8) => X86[usize::from(number)],
        (Architecture::X86_64, 8..16) | (Architecture::Arm, 0..11) => return Some(format!("%r{number}")),
        (Architecture::Arm, 11..15) => ["fp", "ip", "sp", "lr"][usize::from(number - 11)],
        (Architecture::Aarch64, 0..30) => return Some(format!("%x{number}")),
        (Architecture::Aarch64, 30) => "lr",
        (Architecture::Aarch64, 31) => "sp",
        _ => return None,
    };
    Some(format!("%{name}"))
}

/// The register that holds the address of the probe.
pub(crate) fn program_counter(architecture: Architecture) -> Option<&'static str> {
    match architecture {
        Architecture::X86_64 | Architecture::X86 => Some("%ip"),
        Architecture::Aarch64 | Architecture::Arm => Some("%pc"),
        Architecture::Other(_) => None,
    }
}

/// The register that an assembler calls `name`, or of which `name` is the low part.
pub(crate) fn by_name(architecture: Architecture, name: &str) -> Option<String> {
    let name = name.trim().trim_start_matches('%');
    let numbered =
        name.strip_prefix(['r', 'x', 'w']).and_then(|rest| rest.trim_end_matches(['b', 'w', 'd']).parse().ok());
    if let Some(number) = numbered {
        return by_number(architecture, number);
    }
    let name = name.strip_prefix(['r', 'e']).unwrap_or(name);
    let is_part =
        |whole: &&str| *whole == name || name.strip_suffix('l').is_some_and(|low| low == whole.trim_end_matches('x'));
    X86.into_iter().find(is_part).map(|name| format!("%{name}"))
}

/// The call frame address at `address`, as a register's number and a distance from its value.
pub(crate) fn cfa(binary: &Binary, address: u64) -> Option<(u16, i64)> {
    fn find<'a, S: UnwindSection<EndianSlice<'a, RunTimeEndian>>>(
        section: &S,
        bases: &BaseAddresses,
        address: u64,
    ) -> Option<(u16, i64)> {
        let mut context = UnwindContext::new();
        match *section.unwind_info_for_address(bases, &mut context, address, S::cie_from_offset).ok()?.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Some((register.0, offset)),
            CfaRule::Expression(_) => None,
        }
    }
    let endian = if binary.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let word = pointer_size(binary);
    let loaded = binary.section(".eh_frame").and_then(|section| {
        let mut table = EhFrame::new(section.bytes, endian);
        table.set_address_size(word);
        find(&table, &BaseAddresses::default().set_eh_frame(section.address), address)
    });
    loaded.or_else(|| {
        let mut table = DebugFrame::new(binary.debug_frame()?, endian);
        table.set_address_size(word);
        find(&table, &BaseAddresses::default(), address)
    })
}

pub(crate) fn pointer_size(binary: &Binary) -> u8 {
    if matches!(binary.architecture(), Some(Architecture::X86 | Architecture::Arm)) { 4 } else { 8 }
}

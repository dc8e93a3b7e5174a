//! Reads rules from `.eh_frame` and `.debug_frame`.

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};
use perfo_binary::{Architecture, Binary};

use crate::machine::{Machine, REGISTER_COUNT};
use crate::rule::{DwarfRule, RegisterRule, Rule};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// The first address and the position of each entry of a table, by address.
type Index = Vec<(u64, usize)>;

#[derive(Default)]
pub(crate) struct Tables {
    context: Box<UnwindContext<usize>>,
    /// By binary, for the tables that come without an index.
    eh_frames: HashMap<u32, Index>,
    debug_frames: HashMap<u32, Index>,
}

impl Tables {
    /// The rule at an ELF address, if a table covers it.
    pub(crate) fn rule(&mut self, machine: &Machine, binary: &Binary, address: u64) -> Option<Rule> {
        self.in_eh_frame(machine, binary, address).or_else(|| self.in_debug_frame(machine, binary, address))
    }

    fn in_eh_frame(&mut self, machine: &Machine, binary: &Binary, address: u64) -> Option<Rule> {
        let mut bases = BaseAddresses::default();
        let header = binary.section(".eh_frame_hdr").and_then(|header| {
            bases = bases.clone().set_eh_frame_hdr(header.address);
            EhFrameHdr::new(header.bytes, LittleEndian).parse(&bases, machine.word).ok()
        });
        let loaded = binary.section(".eh_frame")?;
        let bases = bases.set_eh_frame(loaded.address);
        let mut section = EhFrame::new(loaded.bytes, LittleEndian);
        section.set_address_size(machine.word);
        section.set_vendor(vendor(machine));
        let entry = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => table.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?,
            None => search(
                &section,
                &bases,
                self.eh_frames.entry(binary.id()).or_insert_with(|| index(&section, &bases)),
                address,
            )?,
        };
        convert(&section, &bases, &entry, &mut self.context, address)
    }

    fn in_debug_frame(&mut self, machine: &Machine, binary: &Binary, address: u64) -> Option<Rule> {
        let bases = BaseAddresses::default();
        let mut section = DebugFrame::new(binary.debug_frame()?, LittleEndian);
        section.set_address_size(machine.word);
        section.set_vendor(vendor(machine));
        let index = self.debug_frames.entry(binary.id()).or_insert_with(|| index(&section, &bases));
        convert(&section, &bases, &search(&section, &bases, index, address)?, &mut self.context, address)
    }
}

/// arm64 gives one operation its own meaning: that the return address is signed.
fn vendor(machine: &Machine) -> Vendor {
    if machine.architecture == Architecture::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
}

fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Index {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // Functions that the linker discarded are left at address zero.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            && entry.initial_address() != 0
        {
            index.push((entry.initial_address(), entry.offset()));
        }
    }
    index.sort_unstable();
    index
}

fn search<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    index: &Index,
    address: u64,
) -> Option<FrameDescriptionEntry<Slice<'a>>> {
    let &(_, offset) = index[..index.partition_point(|&(start, _)| start <= address)].last()?;
    section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok().filter(|entry| entry.contains(address))
}

fn convert<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Slice<'a>>,
    context: &mut UnwindContext<usize>,
    address: u64,
) -> Option<Rule> {
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    let general =
        |register: gimli::Register| u8::try_from(register.0).ok().filter(|&it| usize::from(it) < REGISTER_COUNT);
    let program = |expression: &UnwindExpression<usize>| Some(Box::from(expression.get(section).ok()?.0.slice()));
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => RegisterRule::Register(general(*register)?, *offset),
        CfaRule::Expression(expression) => RegisterRule::ValExpression(program(expression)?),
    };
    let registers = row.registers().filter_map(|(register, rule)| {
        let source = match rule {
            gimli::RegisterRule::SameValue => return None,
            gimli::RegisterRule::Offset(distance) => Some(RegisterRule::Offset(*distance)),
            gimli::RegisterRule::ValOffset(distance) => Some(RegisterRule::ValOffset(*distance)),
            gimli::RegisterRule::Register(other) => general(*other).map(|other| RegisterRule::Register(other, 0)),
            gimli::RegisterRule::Expression(expression) => program(expression).map(RegisterRule::Expression),
            gimli::RegisterRule::ValExpression(expression) => program(expression).map(RegisterRule::ValExpression),
            _ => None,
        };
        Some((general(*register)?, source.unwrap_or(RegisterRule::Undefined)))
    });
    let return_address_register = general(entry.cie().return_address_register())?;
    let rule = DwarfRule {
        cfa,
        registers: registers.collect(),
        return_address_register,
        is_signal: entry.is_signal_trampoline(),
    };
    Some(rule.simplified())
}

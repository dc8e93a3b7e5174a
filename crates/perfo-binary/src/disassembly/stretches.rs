//! Short runs of code, as they ran between two sampled addresses.

use foldhash::HashMap;

use super::{Disassembler, Disassembly};
use crate::{Architecture, Binary};

/// Far beyond any run of code without a taken branch.
const LONGEST_STRETCH: u64 = 64 << 10;
const LONGEST_INSTRUCTION: u64 = 15;
/// The cache starts afresh at this size.
const MOST_KEPT: usize = 200_000;

/// Decodes runs of code for one thread, and remembers them.
#[derive(Default)]
pub struct Stretches {
    disassembler: Disassembler,
    /// By binary and the offsets of their first and last instructions.
    known: HashMap<(u32, u64, u64), Option<Disassembly>>,
    /// By binary and symbol, where decoding means starting objdump.
    functions: HashMap<(u32, u32), Option<Disassembly>>,
}

impl Stretches {
    /// The instructions from the one at offset `first` to the one at `last`. None unless the first leads to the last.
    pub fn between(&mut self, binary: &Binary, first: u64, last: u64) -> Option<&Disassembly> {
        let distance = last.checked_sub(first).filter(|&distance| distance <= LONGEST_STRETCH)?;
        if self.known.len() >= MOST_KEPT {
            self.known.clear();
        }
        let decode = || match binary.architecture()? {
            Architecture::X86_64 | Architecture::X86 | Architecture::Aarch64 => {
                let code = self.disassembler.disassemble_bytes(binary, first, distance + 1, LONGEST_INSTRUCTION - 1);
                part(&code.ok()?, 0, distance)
            }
            Architecture::Arm | Architecture::Other(_) => {
                let symbol = binary.symbol(first)?;
                let function = self.functions.entry((binary.id(), symbol.index));
                let function = function.or_insert_with(|| self.disassembler.disassemble(binary, &symbol).ok());
                part(function.as_ref()?, first.wrapping_sub(symbol.start), distance)
            }
        };
        self.known.entry((binary.id(), first, last)).or_insert_with(decode).as_ref()
    }
}

/// The instructions of `code` from the one `skip` bytes in to the one `distance` bytes further.
fn part(code: &Disassembly, skip: u64, distance: u64) -> Option<Disassembly> {
    let starting_at = |address| code.index_of(address).filter(|&index| code.instructions[index].address == address);
    let address = code.address.wrapping_add(skip);
    let instructions = code.instructions.get(starting_at(address)?..=starting_at(address.wrapping_add(distance))?)?;
    let bytes = instructions.iter().flat_map(|instruction| code.bytes_of(instruction)).copied().collect();
    Some(Disassembly { address, bytes, instructions: instructions.to_vec(), from_memory: code.from_memory })
}

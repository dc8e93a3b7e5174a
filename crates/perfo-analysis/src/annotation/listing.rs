//! The instructions of a function, with their targets named and their source between them.

use std::sync::Arc;

use perfo_binary::SourceFrame;
use perfo_binary::disassembly::{Disassembler, Disassembly, Error, Flow, Instruction, Slot};

use super::source::{Interleaver, Sources};
use super::{BinarySymbol, SourceLine, SourcePaths};

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// Source that the instructions below come from.
    Source(SourceLine),
    /// The instruction with this index.
    Instruction(usize),
}

/// What lies at the address that an instruction refers to.
#[derive(Clone, Debug)]
pub struct Target {
    /// Such as `main+0x1c`, or `free@got` for the slot through which a function is reached.
    pub name: String,
    /// The function or variable, if it is in the same binary.
    pub symbol: Option<BinarySymbol>,
}

/// A function as code and source.
#[derive(Debug)]
pub struct Listing {
    /// The function.
    pub function: BinarySymbol,
    /// Its instructions.
    pub code: Disassembly,
    /// Its instructions and, if that was asked for, its source.
    pub lines: Vec<Line>,
    positions: Vec<Option<(Arc<str>, u32)>>,
    jumps_to: Vec<u32>,
}

/// Makes listings, from any thread.
#[derive(Default)]
pub struct Annotator {
    disassembler: Disassembler,
    sources: Sources,
}

impl Annotator {
    /// Opens nothing yet.
    pub fn new(disassembler: Disassembler, paths: SourcePaths) -> Self {
        Self { disassembler, sources: Sources::new(paths) }
    }

    /// The listing of `function`. Without `with_source`, no debug information is read.
    pub fn listing(&self, function: &BinarySymbol, with_source: bool) -> Result<Listing, Error> {
        let binary = &function.owner.binary;
        let code = self.disassembler.disassemble(binary, &function.symbol().ok_or(Error::NoCode)?)?;
        let jumps_to = vec![0; code.instructions.len()];
        let mut listing =
            Listing { function: function.clone(), code, lines: Vec::new(), positions: Vec::new(), jumps_to };
        let mut interleaver = Interleaver::new(&self.sources, binary);
        for (index, instruction) in listing.code.instructions.iter().enumerate() {
            if with_source {
                let frames = binary.source_frames(listing.offset_of(instruction));
                listing.lines.extend(interleaver.before(&frames).into_iter().map(Line::Source));
                let position = |SourceFrame { file, line, .. }| Some((file?, line));
                listing.positions.push(frames.into_iter().next().and_then(position));
            }
            listing.lines.push(Line::Instruction(index));
            if let Some(target) = listing.jump_within(instruction) {
                listing.jumps_to[target] += 1;
            }
        }
        Ok(listing)
    }
}

impl Listing {
    /// The offset of an instruction in the binary. For the kernel, that is the address at which it ran.
    pub fn offset_of(&self, instruction: &Instruction) -> u64 {
        self.function.start.wrapping_add(instruction.address.wrapping_sub(self.code.address))
    }

    /// The index of the instruction that holds an offset of the binary.
    pub fn index_at(&self, offset: u64) -> Option<usize> {
        self.code.index_of(offset.wrapping_sub(self.function.start).wrapping_add(self.code.address))
    }

    /// The file and line of the instruction with this index.
    pub fn position(&self, index: usize) -> Option<(&str, u32)> {
        self.positions.get(index)?.as_ref().map(|(file, line)| (&**file, *line))
    }

    /// How many of the function's jumps lead to the instruction with this index.
    pub fn jumps_to(&self, index: usize) -> u32 {
        self.jumps_to.get(index).copied().unwrap_or(0)
    }

    /// The index of the instruction that `instruction` jumps to, if that is in this function.
    pub fn jump_within(&self, instruction: &Instruction) -> Option<usize> {
        let target = instruction.reference.as_ref().filter(|to| instruction.flow == Flow::Jump && !to.is_relative)?;
        self.code.index_of(target.address)
    }

    /// What lies at the address to which `instruction` refers, if that is known.
    pub fn target(&self, instruction: &Instruction) -> Option<Target> {
        let address = instruction.reference.as_ref()?.address;
        let in_slot = || match self.function.owner.slot(address)? {
            Slot::Named(name) => Some(Target { name: format!("{name}@got"), symbol: None }),
            Slot::Address(address) => self.symbol_at(*address, "@got"),
        };
        // A variable that holds a pointer has a slot too, but `_GLOBAL_OFFSET_TABLE_` is only a label for many.
        let own = self.symbol_at(address, "");
        let is_label =
            own.as_ref().and_then(|it| it.symbol.as_ref()?.symbol()).is_none_or(|symbol| symbol.is_open_ended);
        if is_label { in_slot().or(own) } else { own }
    }

    fn symbol_at(&self, address: u64, suffix: &str) -> Option<Target> {
        let (symbol, distance) = if self.code.index_of(address).is_some() {
            (self.function.clone(), address - self.code.address)
        } else {
            let owner = &self.function.owner;
            // Generated functions do not lie in their image as they lay in memory.
            owner.binary.origin().is_laid_out_as_run().then_some(())?;
            let offset = if self.code.from_memory { address } else { owner.binary.offset_of(address)? };
            let symbol = BinarySymbol::at(owner, offset)?;
            let distance = offset.wrapping_sub(symbol.start);
            (symbol, distance)
        };
        let distance = if distance == 0 { String::new() } else { format!("+{distance:#x}") };
        Some(Target { name: [symbol.name(), &distance, suffix].concat(), symbol: Some(symbol) })
    }
}

//! The instructions of a function.
//!
//! Their text is spelled as GNU objdump spells it. Where each leads is asked of iced or Capstone, even if the text came
//! from objdump. Only for other architectures is it read from the text.

mod aarch64;
mod instruction;
mod objdump;
mod slots;
mod stretches;
mod x86;

use std::io;
use std::path::{Path, PathBuf};

pub use instruction::{Flow, Instruction, Reference};
pub use slots::Slot;
pub use stretches::Stretches;

use crate::{Architecture, Binary, Kind, Problem, Symbol};

/// Far beyond the largest real function. A symbol of no stated size can claim a whole section.
const LARGEST_FUNCTION: u64 = 16 << 20;

/// Why a function cannot be disassembled. Displays as a clause that follows the binary's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The binary's file cannot be used.
    #[error("{0}; {remedy}", remedy = .0.remedy())]
    File(Problem),
    /// Neither a kernel image nor the running kernel's memory is available.
    #[error("its code is not available; give --vmlinux, or run as root under the same kernel to use /proc/kcore")]
    Kernel,
    /// A perf map has names but no code.
    #[error("generated code was not kept; have the runtime write a jitdump file")]
    Generated,
    /// A recording keeps the code of a runtime only where samples fall.
    #[error("the function was interpreted or only a caller, so the recording holds no code of it")]
    NotSampled,
    /// The file has only debug information, or the symbol lies outside it.
    #[error("its file holds no code for the function")]
    NoCode,
    /// See the message.
    #[error("the function is larger than {} MiB", LARGEST_FUNCTION >> 20)]
    TooLarge,
    /// The external disassembler did not start, or failed.
    #[error("{} failed: {cause}", program.display())]
    Objdump {
        /// The program.
        program: PathBuf,
        /// What it or the system said.
        cause: io::Error,
    },
    /// The built-in decoder for Arm did not start.
    #[error("cannot decode Arm code: {0}")]
    Decoder(#[from] capstone::Error),
}

/// The code of one function, or of a part of one.
#[derive(Debug)]
pub struct Disassembly {
    /// The address of its first byte: in the ELF file if there is one, else in memory.
    pub address: u64,
    /// Its encoding.
    pub bytes: Vec<u8>,
    /// Its instructions, by address.
    pub instructions: Vec<Instruction>,
    /// It was read from the running kernel, so its addresses are offsets of the binary as they are.
    pub from_memory: bool,
}

/// Finds and decodes the code of functions, from any thread.
#[derive(Default)]
pub struct Disassembler {
    objdump: Option<PathBuf>,
    style: Option<String>,
}

impl Disassembler {
    /// `style` is a value for objdump's `-M`. The program `objdump` is used if given; otherwise the one on the `PATH`
    /// serves for the architectures and styles that are not built in.
    pub fn new(objdump: Option<PathBuf>, style: Option<String>) -> Self {
        Self { objdump, style }
    }

    /// The instructions of `symbol`.
    pub fn disassemble(&self, binary: &Binary, symbol: &Symbol<'_>) -> Result<Disassembly, Error> {
        self.disassemble_bytes(binary, symbol.start, symbol.size, 0)
    }

    /// The instructions that start in `size` bytes. The last may reach `overhang` bytes further.
    fn disassemble_bytes(&self, binary: &Binary, start: u64, size: u64, overhang: u64) -> Result<Disassembly, Error> {
        if size > LARGEST_FUNCTION {
            return Err(Error::TooLarge);
        }
        let from_file = || {
            let (elf, address) = (&binary.image()?.elf, binary.address_of(start)?);
            Some((address, elf.loaded_from(address)?, elf.architecture, false))
        };
        let from_memory = || {
            let elf = &binary.memory_image()?.elf;
            Some((start, elf.loaded_from(start)?, elf.architecture, true))
        };
        let kind = &binary.origin().kind;
        let found = match kind {
            Kind::File | Kind::Vdso | Kind::Jit { .. } | Kind::JitDump { .. } => from_file(),
            Kind::Catalog { .. } => binary.code(start).zip(binary.architecture()).map(|it| (start, it.0, it.1, false)),
            Kind::Kernel { .. } => from_file().or_else(from_memory),
            // In a module's file, calls are not yet relocated.
            Kind::Module { .. } | Kind::Generated { .. } => from_memory().or_else(from_file),
        };
        let (address, code, architecture, from_memory) = found.ok_or_else(|| match (kind, binary.file_problem()) {
            (Kind::Jit { .. }, _) => Error::Generated,
            (Kind::Catalog { .. }, _) => Error::NotSampled,
            (_, None) => Error::NoCode,
            (Kind::File | Kind::Vdso, Some(problem))
            | (_, Some(problem @ (Problem::Unreadable { .. } | Problem::Mismatch { .. }))) => {
                Error::File(problem.clone())
            }
            _ => Error::Kernel,
        })?;
        let bytes = code.get(..(size + overhang) as usize).unwrap_or(code).to_vec();
        let file = binary.file().filter(|_| !from_memory);
        let mut instructions = self.decode(architecture, address, (&bytes, size as usize), file)?;
        let encodings = instructions.iter_mut().map(|instruction| {
            let rest = bytes.get(instruction.address.wrapping_sub(address) as usize..).unwrap_or_default();
            (instruction, rest)
        });
        match architecture {
            Architecture::X86_64 => x86::follow(64, encodings),
            Architecture::X86 => x86::follow(32, encodings),
            Architecture::Aarch64 => aarch64::follow(encodings)?,
            Architecture::Arm | Architecture::Other(_) => encodings.for_each(|(it, _)| objdump::follow(it)),
        }
        Ok(Disassembly { address, bytes, instructions, from_memory })
    }

    fn decode(
        &self,
        architecture: Architecture,
        address: u64,
        (bytes, span): (&[u8], usize),
        file: Option<&Path>,
    ) -> Result<Vec<Instruction>, Error> {
        let style = self.style.as_deref();
        let is_built_in = matches!(style, None | Some("att" | "intel")) && self.objdump.is_none();
        let intel = style.is_some_and(|style| style.split(',').any(|word| word == "intel"));
        let file = || file.filter(|path| path.is_file());
        match architecture {
            Architecture::X86_64 if is_built_in || file().is_none() => Ok(x86::decode(64, intel, address, bytes, span)),
            Architecture::X86 if is_built_in || file().is_none() => Ok(x86::decode(32, intel, address, bytes, span)),
            Architecture::Aarch64 if is_built_in || file().is_none() => Ok(aarch64::decode(address, bytes)?),
            _ => {
                let file = file().ok_or(Error::NoCode)?;
                let program = self.objdump.as_deref().unwrap_or(Path::new("objdump"));
                objdump::decode(program, style, file, address..address.saturating_add(bytes.len() as u64))
                    .map_err(|cause| Error::Objdump { program: program.to_owned(), cause })
            }
        }
    }
}

impl Disassembly {
    /// The encoding of one of its instructions.
    pub fn bytes_of(&self, instruction: &Instruction) -> &[u8] {
        let start = instruction.address.wrapping_sub(self.address);
        crate::bytes::slice(&self.bytes, start, instruction.size.into()).unwrap_or_default()
    }

    /// The index of the instruction that holds `address`.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.instructions.partition_point(|it| it.address <= address).checked_sub(1)?;
        (address.wrapping_sub(self.address) < self.bytes.len() as u64).then_some(index)
    }
}

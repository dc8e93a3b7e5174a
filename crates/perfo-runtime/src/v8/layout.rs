//! Where each version keeps the fields that are read.
//!
//! Its `v8dbg_` symbols give most. The rest is from each version's source.

use std::ops::Range;

use perfo_binary::Architecture;

use super::safepoints::Format;
use crate::{Loaded, Memory, Unreadable};

/// How `v8::internal::Version::major_` and `minor_` begin.
pub(super) const VERSION: &str = "_ZN2v88internal7Version6m";
/// The length of each bytecode, for operands of one, two and four bytes.
pub(super) const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
const KNOWN: &str = "those of node 18 to 24";

/// Where the fields of compiled code are.
#[derive(Clone, Copy)]
pub(super) struct CodeFields {
    /// The address of the instructions, in the `Code` that they point to. Before 11, they are in that object itself.
    pub(super) start: Option<u64>,
    pub(super) size: u64,
    /// What deoptimization needs or, for baseline code, the bytecode.
    pub(super) data: u64,
    pub(super) positions: u64,
}

/// The types of objects.
pub(super) struct Types {
    pub(super) bytecode: u16,
    pub(super) code: u16,
    pub(super) function: u16,
    pub(super) scope: u16,
    pub(super) script: u16,
}

pub(super) struct Layout {
    pub(super) architecture: Architecture,
    /// The code of the binary, among which are the builtins.
    pub(super) builtins: Range<u64>,
    pub(super) types: Types,
    pub(super) code: CodeFields,
    /// The size of a `Code` that holds its instructions.
    pub(super) code_header: u64,
    pub(super) closure_function: u64,
    pub(super) function_name: u64,
    pub(super) function_script: u64,
    /// The index of the first word that follows the fixed ones of a `ScopeInfo`.
    pub(super) scope_variables: u64,
    pub(super) bytecode_data: u64,
    pub(super) bytecode_positions: u64,
    pub(super) bytecode_sizes: Vec<u8>,
    /// Indexes in the data for deoptimization.
    pub(super) literals_index: u64,
    pub(super) function_index: u64,
    pub(super) inlinings_index: u64,
    /// For the versions in which node turns Maglev on.
    pub(super) safepoints: Option<Format>,
    /// Where the interpreter has its bytecode and its offset in that, in DWARF's numbering.
    pub(super) interpreter_registers: [u8; 2],
}

impl Layout {
    pub(super) fn of(loaded: &Loaded<'_>, memory: &mut Memory) -> Result<Self, Unreadable> {
        let part = |name| loaded.address(&format!("{VERSION}{name}_E"));
        let unknown = |version| Unreadable::Version { version, known: KNOWN };
        let (major, minor) = part("ajor").zip(part("inor")).ok_or_else(|| unknown("of this build".into()))?;
        let (major, minor) =
            memory.i32(major).zip(memory.i32(minor)).filter(|it| it.0 > 0).ok_or(Unreadable::NotYet)?;
        let code = match (major, minor) {
            (10, 1 | 2 | 7 | 8) => Some(CodeFields { start: None, size: 40, data: 16, positions: 24 }),
            (11, 3) => Some(CodeFields { start: Some(40), size: 56, data: 16, positions: 24 }),
            (11, 8) => Some(CodeFields { start: Some(32), size: 44, data: 8, positions: 16 }),
            (12, 4 | 9) => Some(CodeFields { start: Some(40), size: 52, data: 8, positions: 16 }),
            (13, 6) => Some(CodeFields { start: Some(40), size: 56, data: 8, positions: 16 }),
            _ => None,
        };
        let code = code.ok_or_else(|| unknown(format!("{major}.{minor}")))?;
        let tagged_size = loaded.address("v8dbg_TaggedSize").and_then(|address| memory.i32(address));
        if tagged_size.ok_or(Unreadable::NotYet)? != 8 {
            return Err(Unreadable::Other("this build compresses its pointers".into()));
        }
        let safepoints = match (major, minor) {
            (12, 9) => {
                Some(Format { length: 0, entries: 16, operands: b"53332134332100331111111111111111111101111121" })
            }
            (13, 6) => {
                Some(Format { length: 4, entries: 16, operands: b"643321343331003311101111111111111111101111121" })
            }
            _ => None,
        };
        Self::described(loaded, memory, code, safepoints).ok_or_else(|| unknown(format!("{major}.{minor}")))
    }

    /// V8 maps its builtins a second time, if they lie too far from its compiled code for short calls.
    pub(super) fn may_be_its_code(&self, memory: &Memory, address: u64) -> bool {
        let source = &memory.source;
        self.builtins.contains(&address) || source.generated_around(address).is_some() || source.is_remapped(address)
    }

    fn described(
        loaded: &Loaded<'_>,
        memory: &mut Memory,
        code: CodeFields,
        safepoints: Option<Format>,
    ) -> Option<Self> {
        let sizes = loaded.range(BYTECODE_SIZES).and_then(|it| memory.bytes(it.start, it.end - it.start, 3 * 256));
        // The end of a name gives the field's type, which is spelled differently in each version.
        let mut constant =
            |name: &str| memory.u16(loaded.address_starting_with(&format!("v8dbg_{name}"))?).map(u64::from);
        let mut kind = |name: &str| constant(&format!("type_{name}__")).map(|number| number as u16);
        let types = Types {
            bytecode: kind("BytecodeArray")?,
            code: kind("Code")?,
            function: kind("SharedFunctionInfo")?,
            scope: kind("ScopeInfo")?,
            script: kind("Script")?,
        };
        let function_index = constant("DeoptimizationDataSharedFunctionInfo");
        Some(Self {
            architecture: loaded.architecture(),
            builtins: loaded.text(),
            types,
            code,
            code_header: if code.start.is_none() { constant("class_Code__instruction_start__")? } else { 0 },
            closure_function: constant("class_JSFunction__shared__")?,
            function_name: constant("class_SharedFunctionInfo__name_or_scope_info__")?,
            function_script: constant("class_SharedFunctionInfo__script")?,
            scope_variables: constant("scopeinfo_idx_first_vars")?,
            bytecode_data: constant("class_BytecodeArray__data__")?,
            bytecode_positions: constant("class_BytecodeArray__wrapper__").map_or(32, |wrapper| wrapper + 8),
            bytecode_sizes: sizes.unwrap_or_default(),
            literals_index: constant("DeoptimizationDataLiteralArrayIndex").unwrap_or(2),
            function_index: function_index
                .or_else(|| constant("DeoptimizationDataWrappedSharedFunctionInfo"))
                .unwrap_or(6),
            inlinings_index: constant("DeoptimizationDataInliningPositionsIndex").unwrap_or(7),
            safepoints,
            interpreter_registers: [
                constant("InterpreterBytecodeArrayRegister")? as u8,
                constant("InterpreterBytecodeOffsetRegister")? as u8,
            ],
        })
    }
}

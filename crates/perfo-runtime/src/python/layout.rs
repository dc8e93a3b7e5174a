//! Where each version keeps the fields that are read.
//!
//! From 3.13 on it says so itself, in `_Py_DebugOffsets`. The earlier tables come from each version's headers.

use crate::{Loaded, Memory, Unreadable};

const KNOWN: &str = "3.9 to 3.14";
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");
/// The layout is fixed from the first release candidate on.
const RELEASE_CANDIDATE: u64 = 0xc;

/// Byte offsets, by structure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    pub(super) minor: u8,
    /// The address of the pointer to the first interpreter.
    pub(super) interpreters: u64,
    pub(super) interpreter_next: u64,
    pub(super) interpreter_threads: u64,
    pub(super) thread_next: u64,
    pub(super) thread_id: u64,
    /// The current frame or, in 3.11 and 3.12, the `_PyCFrame` that points to it.
    pub(super) thread_frame: u64,
    pub(super) cframe_current: u64,
    pub(super) cframe_previous: u64,
    pub(super) frame_previous: u64,
    pub(super) frame_code: u64,
    /// `f_lasti`, `prev_instr` or `instr_ptr`.
    pub(super) frame_instruction: u64,
    /// `owner` or, in 3.11, `is_entry`.
    pub(super) frame_owner: u64,
    pub(super) code_file: u64,
    pub(super) code_name: u64,
    pub(super) code_lines: u64,
    pub(super) code_first_line: u64,
    /// The bytecode or, before 3.11, a pointer to the bytes object that holds it.
    pub(super) code_bytecode: u64,
    /// Where threads have their own copies of it: the frame's `tlbc_index`, and the code's `co_tlbc`.
    pub(super) thread_local_bytecode: Option<(u64, u64)>,
    pub(super) object_type: u64,
    pub(super) object_size: u64,
    pub(super) type_name: u64,
    pub(super) bytes_data: u64,
    pub(super) text_length: u64,
    pub(super) text_state: u64,
    /// The bits of that which come before `kind`.
    pub(super) text_kind_shift: u32,
    pub(super) ascii_data: u64,
    pub(super) wide_data: u64,
}

impl Layout {
    pub(super) fn of(loaded: &Loaded<'_>, memory: &mut Memory) -> Result<Self, Unreadable> {
        let unknown = |version: &str| Unreadable::Version { version: version.into(), known: KNOWN };
        let runtime = loaded.address("_PyRuntime").or(loaded.address(".PyRuntime")).ok_or(unknown("3.6 or older"))?;
        let describes_itself = memory.u64(runtime).ok_or(Unreadable::NotYet)? == COOKIE;
        let version = match loaded.address("Py_Version") {
            _ if describes_itself => memory.u64(runtime + 8).ok_or(Unreadable::NotYet)?,
            Some(address) => memory.u64(address).ok_or(Unreadable::NotYet)?,
            // Each was new in that version.
            None if loaded.address("PyIter_Send").is_some() => 0x030a_00f0,
            None if loaded.address("PyCMethod_New").is_some() => 0x0309_00f0,
            None => return Err(unknown("3.8 or older")),
        };
        let (major, minor, is_settled) =
            (version >> 24, (version >> 16) as u8, version >> 4 & 0xf >= RELEASE_CANDIDATE);
        let layout = match (major, minor, is_settled) {
            (3, 9..=12, true) => Self::from_headers(minor),
            (3, 13..=14, true) if describes_itself => {
                Self::described(memory, runtime, minor).ok_or(Unreadable::NotYet)?
            }
            (3, 13..=14, true) => return Err(Unreadable::NotYet),
            _ => return Err(unknown(&format!("{major}.{minor}{}", if is_settled { "" } else { " (a preview)" }))),
        };
        Ok(Self { interpreters: runtime.wrapping_add(layout.interpreters), ..layout })
    }

    /// Before 3.11, every call of a Python function is also a call of the interpreter's loop.
    pub(super) fn has_one_frame_per_loop(&self) -> bool {
        self.minor < 11
    }

    fn from_headers(minor: u8) -> Self {
        let pick = |by_version: [u64; 4]| by_version[usize::from(minor - 9)];
        Self {
            minor,
            interpreters: pick([32, 32, 40, 40]),
            interpreter_next: 0,
            interpreter_threads: pick([8, 8, 16, 72]),
            thread_next: 8,
            thread_id: pick([176, 176, 152, 136]),
            thread_frame: pick([24, 24, 56, 56]),
            cframe_current: pick([0, 0, 8, 0]),
            cframe_previous: pick([0, 0, 16, 8]),
            frame_previous: pick([24, 24, 48, 8]),
            frame_code: pick([32, 32, 32, 0]),
            frame_instruction: pick([104, 96, 56, 56]),
            frame_owner: pick([0, 0, 68, 70]),
            code_file: pick([104, 104, 112, 112]),
            code_name: pick([112, 112, 128, 128]),
            code_lines: pick([120, 120, 136, 136]),
            code_first_line: pick([40, 40, 72, 68]),
            code_bytecode: pick([48, 48, 184, 192]),
            thread_local_bytecode: None,
            object_type: 8,
            object_size: 16,
            type_name: 24,
            bytes_data: 32,
            text_length: 16,
            text_state: 32,
            text_kind_shift: 2,
            ascii_data: pick([48, 48, 48, 40]),
            wide_data: pick([72, 72, 72, 56]),
        }
    }

    /// `_Py_DebugOffsets` is all words, in a group for each structure.
    fn described(memory: &mut Memory, runtime: u64, minor: u8) -> Option<Self> {
        let [interpreter, thread, frame, code, object, kind, bytes, text] =
            if minor == 13 { [6, 19, 28, 34, 44, 46, 64, 67] } else { [6, 22, 31, 39, 50, 52, 74, 77] };
        let mut word = |index: u64| memory.u64(runtime + 8 * index).filter(|&offset| offset < 1 << 24);
        let has_own_bytecode = word(2)? != 0 && minor > 13;
        Some(Self {
            minor,
            interpreters: word(5)?,
            interpreter_next: word(interpreter + 2)?,
            interpreter_threads: word(interpreter + 3)?,
            thread_next: word(thread + 2)?,
            thread_frame: word(thread + 4)?,
            thread_id: word(thread + 5)?,
            frame_previous: word(frame + 1)?,
            frame_code: word(frame + 2)?,
            frame_instruction: word(frame + 3)?,
            frame_owner: word(frame + 5)?,
            code_file: word(code + 1)?,
            code_name: word(code + 3)?,
            code_lines: word(code + 4)?,
            code_first_line: word(code + 5)?,
            code_bytecode: word(code + 9)?,
            thread_local_bytecode: if has_own_bytecode { Some((word(frame + 7)?, word(code + 10)?)) } else { None },
            object_type: word(object + 1)?,
            type_name: word(kind + 1)?,
            object_size: word(bytes + 1)?,
            bytes_data: word(bytes + 2)?,
            text_state: word(text + 1)?,
            text_length: word(text + 2)?,
            // Without the GIL, `interned` has a byte to itself.
            text_kind_shift: if has_own_bytecode { 8 } else { 2 },
            ascii_data: word(text + 3)?,
            wide_data: word(text + 3)? + 16,
            ..Self::default()
        })
    }
}

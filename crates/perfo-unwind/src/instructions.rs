//! What a few bytes of machine code reveal where there is no table.

use perfo_binary::{Architecture, Binary};

use crate::machine::Machine;
use crate::rule::{OffsetRule, Rule};

/// The dynamic loader's entry code, which has no table, is shorter than this.
const ENTRY_CODE_SIZE: u64 = 128;

/// Whether `code` is the `rt_sigreturn` call that signal handlers return to.
pub(crate) fn is_signal_return(machine: &Machine, code: &[u8]) -> bool {
    match machine.architecture {
        // mov $15,%rax; syscall
        Architecture::X86_64 => code.starts_with(&[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05]),
        // mov x8, #139; svc #0
        Architecture::Aarch64 => code.starts_with(&[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4]),
        _ => false,
    }
}

/// Whether the ELF address is in the code that a process starts with.
pub(crate) fn is_entry_code(binary: &Binary, address: u64) -> bool {
    binary.entry_point().is_some_and(|entry| address.wrapping_sub(entry) < ENTRY_CODE_SIZE)
}

/// Whether an x86-64 return address follows the first call of a thread: the frame pointer is cleared for it, as the ABI
/// asks, right after the system call that made the thread.
pub(crate) fn is_thread_start(binary: &Binary, address: u64) -> bool {
    let before = address.checked_sub(20).and_then(|start| binary.loaded_from(start)?.get(..20));
    let after = |code: &[u8], bytes: [u8; 2]| Some(memchr::memmem::find(code, &bytes)? + 2);
    // syscall; xor %ebp,%ebp
    before.is_some_and(|code| after(code, [0x0f, 0x05]).and_then(|rest| after(&code[rest..], [0x31, 0xed])).is_some())
}

/// The rule for an interrupted instruction that is certain without a table: in a linker's stub, or at the very edge
/// of a function.
pub(crate) fn evident_rule(machine: &Machine, binary: &Binary, address: u64) -> Option<Rule> {
    let code = binary.loaded_from(address)?;
    let position_in = |name| {
        let section = binary.section(name)?;
        let position =
            address.checked_sub(section.address).filter(|&position| position < section.bytes.len() as u64)?;
        Some((section.bytes, position))
    };
    if let Some((stubs, position)) = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().find_map(position_in) {
        return Some(Rule::Offset(OffsetRule::at_entry(machine, pushed_in_stub(machine, stubs, position, code)?)));
    }
    let pushed = match (machine.architecture, code) {
        // ret; endbr64; push %rbp, then mov %rsp,%rbp
        (Architecture::X86_64, [0xc3, ..] | [0xf3, 0x0f, 0x1e, 0xfa, ..] | [0x55, 0x48, 0x89, 0xe5, ..]) => 0,
        // mov %rsp,%rbp, just after that push
        (Architecture::X86_64, [0x48, 0x89, 0xe5, ..]) if binary.loaded_from(address.checked_sub(1)?)?[0] == 0x55 => 8,
        // ret
        (Architecture::Aarch64, [0xc0, 0x03, 0x5f, 0xd6, ..]) => 0,
        _ => return None,
    };
    Some(Rule::Offset(OffsetRule::at_entry(machine, pushed)))
}

/// How many bytes are on the stack above the return address. The stubs for lazy binding push, and so does the header
/// that they jump to, which comes first in `stubs`.
fn pushed_in_stub(machine: &Machine, stubs: &[u8], position: u64, code: &[u8]) -> Option<i32> {
    Some(match (machine.architecture, stubs, position, code) {
        // push GOT+8(%rip)
        (Architecture::X86_64, [0xff, 0x35, ..], 0, _) => 8,
        (Architecture::X86_64, [0xff, 0x35, ..], 1..16, _) => 16,
        // mold: endbr64; push %r11; push GOT+8(%rip)
        (Architecture::X86_64, [0xf3, _, _, _, 0x41, 0x53, ..], 6, _) => 8,
        (Architecture::X86_64, [0xf3, _, _, _, 0x41, 0x53, ..], 7..32, _) => 16,
        // The jump to the header, after the push of an index.
        (Architecture::X86_64, _, _, [0xe9, ..] | [0xf2, 0xe9, ..]) => 8,
        // stp x16, x30, [sp, #-16]!, perhaps after a `bti`
        (Architecture::Aarch64, [0xf0, 0x7b, 0xbf, 0xa9, ..], 4..32, _) => 16,
        (Architecture::Aarch64, [_, _, _, _, 0xf0, 0x7b, 0xbf, 0xa9, ..], 8..32, _) => 16,
        (Architecture::X86_64 | Architecture::Aarch64, ..) => 0,
        _ => return None,
    })
}

/// Whether arm64 `code` is in a prologue that has yet to point the frame pointer at its record.
pub(crate) fn arm64_makes_record(code: &[u8]) -> bool {
    let is_branch = |instruction: &u32| instruction >> 26 & 7 == 5 && instruction >> 22 != 0x354;
    let instructions = code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes));
    // add x29, sp, #OFFSET
    instructions.take(16).take_while(|it| !is_branch(it)).any(|instruction| instruction & 0xff80_03ff == 0x9100_03fd)
}

/// What the `sub $SIZE,%rsp` near the start of a function reserves.
pub(crate) fn x86_64_locals_size(function: &[u8]) -> u64 {
    let size = function.windows(7).take(48).find_map(|code| match *code {
        [0x48, 0x83, 0xec, size, ..] => Some(size.into()),
        [0x48, 0x81, 0xec, a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        _ => None,
    });
    size.unwrap_or(0)
}

/// The instruction that ends at a supposed return address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Preceding {
    /// A call to this offset of the same binary.
    CallTo(u64),
    IndirectCall,
    NoCall,
    /// The code is not at hand.
    Unknown,
}

pub(crate) fn preceding(machine: &Machine, binary: &Binary, offset: u64) -> Preceding {
    let Some(&before) = offset.checked_sub(8).and_then(|start| binary.code(start)?.first_chunk::<8>()) else {
        return Preceding::Unknown;
    };
    let [.., opcode, a, b, c, d] = before;
    let last = u32::from_le_bytes([a, b, c, d]);
    let target = |distance: i64| Some(offset.wrapping_add_signed(distance)).filter(|&it| binary.code(it).is_some());
    let (direct, is_indirect) = match machine.architecture {
        // bl; blr and its authenticating forms
        Architecture::Aarch64 => (
            (last >> 26 == 0x25).then(|| i64::from(last.cast_signed() << 6 >> 4) - 4).and_then(target),
            last & 0xfeff_f000 == 0xd63f_0000,
        ),
        _ => (
            (opcode == 0xe8).then(|| i64::from(last.cast_signed())).and_then(target),
            (1..7).any(|start| x86_indirect_call_length(&before[start..]) == Some(8 - start)),
        ),
    };
    direct.map_or(if is_indirect { Preceding::IndirectCall } else { Preceding::NoCall }, Preceding::CallTo)
}

fn x86_indirect_call_length(code: &[u8]) -> Option<usize> {
    let [0xff, operand, rest @ ..] = code else { return None };
    let (mode, operation, base) = (operand >> 6, operand >> 3 & 7, operand & 7);
    let is_indexed = mode != 3 && base == 4;
    let displacement = match mode {
        0 if base == 5 || (is_indexed && rest.first()? & 7 == 5) => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    (operation == 2).then_some(2 + usize::from(is_indexed) + displacement)
}

//! Reads the stack of a thread that is blocked, from outside and without waking it.

use std::{fs, io};

use perfo_kernel::memory;

/// What fits in a sample beside the other fields.
const STACK_BYTES: usize = 60 << 10;

/// Where a blocked thread stands.
pub(super) struct Blocked {
    /// The stack pointer and the instruction pointer: all that the kernel shows, in the order of a register mask.
    pub(super) registers: [u64; 2],
    pub(super) stack: Vec<u8>,
}

/// None if the thread is running, or could be.
pub(super) fn look_at(tid: i32) -> io::Result<Option<Blocked>> {
    let Some(registers) = parse(&fs::read_to_string(format!("/proc/{tid}/syscall"))?) else { return Ok(None) };
    let stack = memory::read_existing(tid.cast_unsigned(), registers[0], STACK_BYTES)?;
    Ok(Some(Blocked { registers, stack }))
}

/// The line ends with the two registers, whether or not a system call comes before them.
fn parse(line: &str) -> Option<[u64; 2]> {
    let mut numbers = line.split_whitespace().rev().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (instruction, stack) = (numbers.next()??, numbers.next()??);
    (instruction != 0).then_some([stack, instruction])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_registers_end_the_line() {
        assert_eq!(super::parse("230 0x0 0x0 0x1 0x2 0x3 0x4 0x7ffc10 0x7f20\n"), Some([0x7f_fc10, 0x7f20]));
        assert_eq!(super::parse("-1 0x10 0x20\n"), Some([0x10, 0x20]));
        assert_eq!([super::parse("running\n"), super::parse("-1 0x0 0x0\n")], [None; 2]);
    }
}

//! The registers of each architecture, in DWARF's numbering.

use perfo_binary::Architecture;

/// arm64 has the most: `x0` to `x30`, `sp` and `pc`.
pub(crate) const REGISTER_COUNT: usize = 33;

/// Stands for a register that DWARF has no use for.
const UNUSED: u8 = u8::MAX;

/// What unwinding must know of an architecture.
pub(crate) struct Machine {
    pub(crate) architecture: Architecture,
    pub(crate) word: u8,
    pub(crate) instruction_pointer: u8,
    pub(crate) stack_pointer: u8,
    pub(crate) frame_pointer: u8,
    /// Where a call leaves the return address, if not on the stack.
    pub(crate) link_register: Option<u8>,
    /// The register for each bit of `sample_regs_user`, as the kernel's `asm/perf_regs.h` orders them.
    sampled: &'static [u8],
    /// Where the kernel saves registers above the stack pointer of a signal trampoline, and in which order.
    pub(crate) signal_context: (u64, &'static [u8]),
}

const IN_ORDER: [u8; REGISTER_COUNT] = {
    let mut registers = [0; REGISTER_COUNT];
    let mut index = 0;
    while index < REGISTER_COUNT {
        registers[index] = index as u8;
        index += 1;
    }
    registers
};

static MACHINES: [Machine; 3] = [
    Machine {
        architecture: Architecture::X86_64,
        word: 8,
        instruction_pointer: 16,
        stack_pointer: 7,
        frame_pointer: 6,
        link_register: None,
        // ax, bx, cx, dx, si, di, bp, sp, ip, the flags and six segments, r8 to r15
        sampled: &[
            0, 3, 2, 1, 4, 5, 6, 7, 16, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, 8, 9, 10, 11, 12, 13,
            14, 15,
        ],
        // `uc_mcontext` of a `ucontext_t`: r8 to r15, di, si, bp, bx, dx, ax, cx, sp, ip
        signal_context: (40, &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]),
    },
    Machine {
        architecture: Architecture::X86,
        word: 4,
        instruction_pointer: 8,
        stack_pointer: 4,
        frame_pointer: 5,
        link_register: None,
        sampled: &[0, 3, 1, 2, 6, 7, 5, 4, 8],
        // Its trampolines are in the vDSO, which has tables for them.
        signal_context: (0, &[]),
    },
    Machine {
        architecture: Architecture::Aarch64,
        word: 8,
        instruction_pointer: 32,
        stack_pointer: 31,
        frame_pointer: 29,
        link_register: Some(30),
        sampled: &IN_ORDER,
        // A `siginfo_t`, the start of a `ucontext_t` and the fault address come first.
        signal_context: (128 + 176 + 8, &IN_ORDER),
    },
];

impl Machine {
    fn of(architecture: Architecture) -> Option<&'static Self> {
        MACHINES.iter().find(|machine| machine.architecture == architecture)
    }
}

/// The general registers of a thread, some of which may be unknown.
#[derive(Clone, Copy)]
pub struct Registers {
    pub(crate) machine: Option<&'static Machine>,
    known: u64,
    values: [u64; REGISTER_COUNT],
}

impl Registers {
    /// The `sample_regs_user` that unwinding needs. Zero if the architecture is not supported.
    pub fn sample_mask(architecture: Architecture) -> u64 {
        let sampled = Machine::of(architecture).map_or(&[][..], |machine| machine.sampled);
        (0..).zip(sampled).filter(|(_, register)| **register != UNUSED).map(|(bit, _)| 1u64 << bit).sum()
    }

    /// The `sample_regs_user` that a chain of frame pointers needs to be whole: the link register, if there is one.
    pub fn link_register_mask(architecture: Architecture) -> u64 {
        Machine::of(architecture).and_then(|machine| machine.link_register).map_or(0, |register| 1 << register)
    }

    /// The registers of a sample, which has one of `values` for each bit of its event's `sample_regs_user`.
    /// `architecture` is the thread's: a 32-bit program on a 64-bit x86 kernel is [`Architecture::X86`].
    pub fn from_sample(architecture: Architecture, mut mask: u64, values: impl IntoIterator<Item = u64>) -> Self {
        let machine = Machine::of(architecture);
        let mut registers = Self { machine, known: 0, values: [0; REGISTER_COUNT] };
        for value in values {
            if let Some(&register) = machine.and_then(|machine| machine.sampled.get(mask.trailing_zeros() as usize)) {
                registers.set(register, Some(value));
            }
            mask &= mask.wrapping_sub(1);
        }
        registers
    }

    /// The address of the next instruction.
    pub fn instruction_pointer(&self) -> Option<u64> {
        self.get(self.machine?.instruction_pointer)
    }

    /// The top of the stack.
    pub fn stack_pointer(&self) -> Option<u64> {
        self.get(self.machine?.stack_pointer)
    }

    /// What the register of the frame pointer holds.
    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(self.machine?.frame_pointer)
    }

    /// The link register, if the architecture has one.
    pub fn link(&self) -> Option<u64> {
        self.get(self.machine?.link_register?)
    }

    /// Every value that is known.
    pub fn values(&self) -> impl Iterator<Item = u64> {
        (0..REGISTER_COUNT as u8).filter_map(|register| self.get(register))
    }

    /// The register with this number of DWARF's.
    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 == 1)
    }

    #[inline]
    pub(crate) fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }
}

//! Samples, and the identifying fields that other records borrow from them.

use super::{BranchStack, Counts};
use crate::{Attr, AttrFlags, CpuMode, Cursor, RawRecord, SampleType, TooShort, Words};

/// The markers in a callchain that say whose addresses follow.
pub mod context {
    use crate::CpuMode;

    /// The hypervisor's.
    pub const HYPERVISOR: u64 = -32_i64 as u64;
    /// The kernel's.
    pub const KERNEL: u64 = -128_i64 as u64;
    /// The program's.
    pub const USER: u64 = -512_i64 as u64;
    /// None: a cookie follows, and a later record with that cookie has the program's addresses.
    pub const USER_DEFERRED: u64 = -640_i64 as u64;
    /// A guest kernel's.
    pub const GUEST_KERNEL: u64 = -2176_i64 as u64;
    /// A guest program's.
    pub const GUEST_USER: u64 = -2560_i64 as u64;
    /// Every entry from this one up is a marker.
    pub const FIRST: u64 = -4095_i64 as u64;

    /// The mode that `marker` announces.
    pub fn mode(marker: u64) -> CpuMode {
        match marker {
            HYPERVISOR => CpuMode::Hypervisor,
            KERNEL => CpuMode::Kernel,
            USER | USER_DEFERRED => CpuMode::User,
            GUEST_KERNEL => CpuMode::GuestKernel,
            GUEST_USER => CpuMode::GuestUser,
            _ => CpuMode::Unknown,
        }
    }
}

/// Who, when and where. A field that was not recorded keeps its default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleId {
    /// The process; -1 by default.
    pub pid: i32,
    /// The thread; -1 by default.
    pub tid: i32,
    /// Nanoseconds; 0 by default, and in records that the recorder made up at the start.
    pub time: u64,
    /// The id of the counter.
    pub id: u64,
    /// The id of the counter from which it was inherited.
    pub stream_id: u64,
    /// The processor; -1 by default.
    pub cpu: i32,
}

impl Default for SampleId {
    #[inline]
    fn default() -> Self {
        Self { pid: -1, tid: -1, time: 0, id: 0, stream_id: 0, cpu: -1 }
    }
}

impl SampleId {
    /// The bytes at the end of each record of `attr`, samples apart, that hold these fields.
    pub fn trailer_size(attr: &Attr) -> usize {
        use SampleType as S;
        let present = attr.sample_type & (S::TID | S::TIME | S::ID | S::STREAM_ID | S::CPU | S::IDENTIFIER);
        if attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) { 8 * present.bits().count_ones() as usize } else { 0 }
    }

    /// The fields at the end of a kernel record that is not a sample.
    pub fn from_trailer(record: &RawRecord<'_>, attr: &Attr) -> Result<Self, TooShort> {
        let mut found = Self::default();
        let size = Self::trailer_size(attr);
        if size > 0 {
            let start = record.body().len().checked_sub(size).ok_or(TooShort)?;
            let mut fields = Cursor::new(&record.body()[start..], record.endian);
            found.read_task_and_time(&mut fields, attr.sample_type)?;
            found.read_counter_and_cpu(&mut fields, attr.sample_type)?;
            if attr.sample_type.contains(SampleType::IDENTIFIER) {
                found.id = fields.u64()?;
            }
        }
        Ok(found)
    }

    #[inline]
    fn read_task_and_time(&mut self, fields: &mut Cursor<'_>, present: SampleType) -> Result<(), TooShort> {
        if present.contains(SampleType::TID) {
            (self.pid, self.tid) = (fields.i32()?, fields.i32()?);
        }
        if present.contains(SampleType::TIME) {
            self.time = fields.u64()?;
        }
        Ok(())
    }

    #[inline]
    fn read_counter_and_cpu(&mut self, fields: &mut Cursor<'_>, present: SampleType) -> Result<(), TooShort> {
        if present.contains(SampleType::ID) {
            self.id = fields.u64()?;
        }
        if present.contains(SampleType::STREAM_ID) {
            self.stream_id = fields.u64()?;
        }
        if present.contains(SampleType::CPU) {
            self.cpu = (fields.i32()?, fields.u32()?).0;
        }
        Ok(())
    }
}

/// A set of registers, numbered as the architecture's `perf_regs.h` does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers<'a> {
    /// 1 for a 32-bit task, 2 for a 64-bit one, 0 if the sample has no registers.
    pub abi: u64,
    /// Which registers have a value.
    pub mask: u64,
    /// The values, lowest register first.
    pub values: Words<'a>,
}

impl<'a> Registers<'a> {
    fn read(fields: &mut Cursor<'a>, mask: u64) -> Result<Self, TooShort> {
        let abi = fields.u64()?;
        let mask = if abi == 0 { 0 } else { mask };
        Ok(Self { abi, mask, values: fields.words(mask.count_ones().into())? })
    }

    /// The value of register `number`.
    #[inline]
    pub fn get(&self, number: u32) -> Option<u64> {
        let bit = 1_u64.checked_shl(number).filter(|bit| self.mask & bit != 0)?;
        self.values.get((self.mask & (bit - 1)).count_ones() as usize)
    }

    /// Each register's number and value.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> + use<'a> {
        let mask = self.mask;
        (0..64).filter(move |number| mask >> number & 1 != 0).zip(self.values.iter())
    }
}

/// A decoded sample. Its event's `sample_type` says which fields were recorded; the rest are zero or empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    /// See [`misc`](crate::misc).
    pub misc: u16,
    /// Who, when and where.
    pub id: SampleId,
    /// The instruction pointer.
    pub ip: u64,
    /// The data address.
    pub addr: u64,
    /// How many events it stands for: the attribute's period if the sample has none.
    pub period: u64,
    /// Counter values.
    pub counts: Counts<'a>,
    /// Addresses, innermost first, among [`context`] markers.
    pub callchain: Words<'a>,
    /// A tracepoint's fields, or a PMU's own data.
    pub raw: &'a [u8],
    /// The latest branches.
    pub branches: BranchStack<'a>,
    /// The registers of user space.
    pub user_registers: Registers<'a>,
    /// The user stack from its pointer up, as far as it could be copied.
    pub user_stack: &'a [u8],
    /// A cost, usually the latency of a memory access.
    pub weight: u64,
    /// The second cost: the latency of the instruction.
    pub weight2: u16,
    /// The third cost: retirement latency or pipeline cycles.
    pub weight3: u16,
    /// `perf_mem_data_src`.
    pub data_src: u64,
    /// `PERF_TXN_*`.
    pub transaction: u64,
    /// The registers at the interrupt.
    pub interrupt_registers: Registers<'a>,
    /// The physical data address.
    pub phys_addr: u64,
    /// The id of the control group.
    pub cgroup: u64,
    /// The size of the page that holds the data.
    pub data_page_size: u64,
    /// The size of the page that holds the code.
    pub code_page_size: u64,
    /// A piece of hardware trace.
    pub aux: &'a [u8],
}

impl<'a> Sample<'a> {
    /// Decodes a sample of the event `attr`.
    #[inline]
    pub fn parse(record: &RawRecord<'a>, attr: &Attr) -> Result<Self, TooShort> {
        let mut sample = Self::default();
        sample.overwrite(record, attr)?;
        Ok(sample)
    }

    /// Decodes into a sample that is new or of the same event, which spares hot loops from clearing it.
    #[inline(always)]
    pub fn overwrite(&mut self, record: &RawRecord<'a>, attr: &Attr) -> Result<(), TooShort> {
        use SampleType as S;
        let present = attr.sample_type;
        let fields = &mut record.fields();
        self.misc = record.misc;
        if present.contains(S::IDENTIFIER) {
            self.id.id = fields.u64()?;
        }
        if present.contains(S::IP) {
            self.ip = fields.u64()?;
        }
        self.id.read_task_and_time(fields, present)?;
        if present.contains(S::ADDR) {
            self.addr = fields.u64()?;
        }
        self.id.read_counter_and_cpu(fields, present)?;
        self.period = if present.contains(S::PERIOD) { fields.u64()? } else { attr.sample_period };
        if present.contains(S::READ) {
            self.counts = Counts::read(fields, attr.read_format)?;
        }
        if present.contains(S::CALLCHAIN) {
            let count = fields.u64()?;
            self.callchain = fields.words(count)?;
        }
        if present.contains(S::RAW) {
            let size = fields.u32()?;
            self.raw = fields.bytes(size.into())?;
        }
        if present.difference(S::IDENTIFIER).bits() >= S::BRANCH_STACK.bits() {
            // A copy, so that the cursor can stay in registers on the common path.
            self.read_rare_fields(&mut { *fields }, attr)?;
        }
        Ok(())
    }

    fn read_rare_fields(&mut self, fields: &mut Cursor<'a>, attr: &Attr) -> Result<(), TooShort> {
        use SampleType as S;
        let present = attr.sample_type;
        let optional = |fields: &mut Cursor<'_>, flags| if present.intersects(flags) { fields.u64() } else { Ok(0) };
        if present.contains(S::BRANCH_STACK) {
            self.branches = BranchStack::read(fields, attr.branch_sample_type)?;
        }
        if present.contains(S::REGS_USER) {
            self.user_registers = Registers::read(fields, attr.sample_regs_user)?;
        }
        let reserved = optional(fields, S::STACK_USER)?;
        self.user_stack = fields.bytes(reserved)?;
        if reserved != 0 {
            self.user_stack = &self.user_stack[..fields.u64()?.min(reserved) as usize];
        }
        self.weight = optional(fields, S::WEIGHT | S::WEIGHT_STRUCT)?;
        if present.contains(S::WEIGHT_STRUCT) {
            (self.weight2, self.weight3) = ((self.weight >> 32) as u16, (self.weight >> 48) as u16);
            self.weight &= u64::from(u32::MAX);
        }
        self.data_src = optional(fields, S::DATA_SRC)?;
        self.transaction = optional(fields, S::TRANSACTION)?;
        if present.contains(S::REGS_INTR) {
            self.interrupt_registers = Registers::read(fields, attr.sample_regs_intr)?;
        }
        self.phys_addr = optional(fields, S::PHYS_ADDR)?;
        self.cgroup = optional(fields, S::CGROUP)?;
        self.data_page_size = optional(fields, S::DATA_PAGE_SIZE)?;
        self.code_page_size = optional(fields, S::CODE_PAGE_SIZE)?;
        let aux = optional(fields, S::AUX)?;
        self.aux = fields.bytes(aux)?;
        Ok(())
    }

    /// The privilege level of `ip`.
    #[inline]
    pub fn cpu_mode(&self) -> CpuMode {
        CpuMode::from_misc(self.misc)
    }

    /// If the kernel deferred the user frames, the cookie of the later record that has them.
    #[inline]
    pub fn deferred_cookie(&self) -> Option<u64> {
        let mut from_end = self.callchain.iter().rev();
        from_end.next().filter(|_| from_end.next() == Some(context::USER_DEFERRED))
    }
}

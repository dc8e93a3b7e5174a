//! `perf_event_attr`: what an event counts and what its samples hold.

mod flags;
mod name;

pub use flags::{AttrFlags, BranchSampleType, ReadFormat, SampleType};

use crate::{Cursor, Endian, TooShort};

/// The sizes that `perf_event_attr` has had, oldest first.
const SIZES: [u32; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, 144];
const PRECISE_IP_BIT: u32 = 15;

/// The settings of one event, as `perf_event_open(2)` describes them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attr {
    /// The PMU: one of the constants on this type, or a number from sysfs.
    pub kind: u32,
    /// The size that a recording gave it; 0 for one made here.
    pub size: u32,
    /// Which event of the PMU.
    pub config: u64,
    /// Events between samples or, with [`AttrFlags::FREQ`], samples a second.
    pub sample_period: u64,
    /// The fields of each sample.
    pub sample_type: SampleType,
    /// The layout of counter values.
    pub read_format: ReadFormat,
    /// The one-bit settings.
    pub flags: AttrFlags,
    /// How little skid is demanded, from 0 to 3.
    pub precise_ip: u8,
    /// Samples or, with [`AttrFlags::WATERMARK`], bytes between wake-ups.
    pub wakeup: u32,
    /// The accesses that a breakpoint watches.
    pub bp_type: u32,
    /// More of `config`; a breakpoint's address.
    pub config1: u64,
    /// More of `config`; a breakpoint's length.
    pub config2: u64,
    /// The filter of the branch stack.
    pub branch_sample_type: BranchSampleType,
    /// The mask of user registers in each sample.
    pub sample_regs_user: u64,
    /// The bytes of user stack in each sample.
    pub sample_stack_user: u32,
    /// The clock, with [`AttrFlags::USE_CLOCKID`].
    pub clockid: i32,
    /// The mask of registers at the interrupt in each sample.
    pub sample_regs_intr: u64,
    /// Bytes of hardware trace between wake-ups.
    pub aux_watermark: u32,
    /// The longest callchain; 0 for the system's limit.
    pub sample_max_stack: u16,
    /// The bytes of hardware trace in each sample.
    pub aux_sample_size: u32,
    /// Whether the event pauses or resumes hardware tracing.
    pub aux_action: u32,
    /// Passed along with SIGTRAP.
    pub sig_data: u64,
    /// More of `config`.
    pub config3: u64,
    /// More of `config`.
    pub config4: u64,
}

impl Attr {
    /// The generic hardware events.
    pub const HARDWARE: u32 = 0;
    /// Events that the kernel counts itself.
    pub const SOFTWARE: u32 = 1;
    /// Tracepoints; `config` is the id.
    pub const TRACEPOINT: u32 = 2;
    /// The generic cache events.
    pub const HW_CACHE: u32 = 3;
    /// Event codes of the core PMU.
    pub const RAW: u32 = 4;
    /// Hardware breakpoints.
    pub const BREAKPOINT: u32 = 5;
    /// The size that holds every field known here.
    pub const LATEST_SIZE: u32 = SIZES[SIZES.len() - 1];

    /// Reads an attribute of any size. Fields that it predates are zero, and fields newer than ours are skipped.
    pub fn read(cursor: &mut Cursor<'_>) -> Result<Self, TooShort> {
        let mut start = *cursor;
        start.u32()?;
        // The very first version left its size at zero.
        let size = start.u32()?.max(SIZES[0]);
        let stored = cursor.bytes(size.into())?;
        let mut padded = [0; Self::LATEST_SIZE as usize];
        let known = stored.len().min(padded.len());
        padded[..known].copy_from_slice(&stored[..known]);

        let endian = cursor.endian();
        let mut fields = Cursor::new(&padded, endian);
        let (kind, _size, config, sample_period) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
        let (sample_type, read_format, bits) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let flags = if endian == Endian::Big { bits.reverse_bits() } else { bits };
        Ok(Self {
            kind,
            size,
            config,
            sample_period,
            sample_type: SampleType::from_bits_retain(sample_type),
            read_format: ReadFormat::from_bits_retain(read_format),
            flags: AttrFlags::from_bits_retain(flags & !(3 << PRECISE_IP_BIT)),
            precise_ip: endian.bit_field(bits, PRECISE_IP_BIT, 2) as u8,
            wakeup: fields.u32()?,
            bp_type: fields.u32()?,
            config1: fields.u64()?,
            config2: fields.u64()?,
            branch_sample_type: BranchSampleType::from_bits_retain(fields.u64()?),
            sample_regs_user: fields.u64()?,
            sample_stack_user: fields.u32()?,
            clockid: fields.i32()?,
            sample_regs_intr: fields.u64()?,
            aux_watermark: fields.u32()?,
            sample_max_stack: (fields.u16()?, fields.u16()?).0,
            aux_sample_size: fields.u32()?,
            aux_action: fields.u32()?,
            sig_data: fields.u64()?,
            config3: fields.u64()?,
            config4: fields.u64()?,
        })
    }

    /// The C structure of `size` bytes in this machine's byte order, for the kernel or a file.
    pub fn to_bytes(&self, size: u32) -> Vec<u8> {
        let precise = u64::from(self.precise_ip & 3);
        let bits = match Endian::NATIVE {
            Endian::Little => self.flags.bits() | precise << PRECISE_IP_BIT,
            Endian::Big => self.flags.bits().reverse_bits() | precise << (62 - PRECISE_IP_BIT),
        };
        let fields: [&[u8]; _] = [
            &self.kind.to_ne_bytes(),
            &size.to_ne_bytes(),
            &self.config.to_ne_bytes(),
            &self.sample_period.to_ne_bytes(),
            &self.sample_type.bits().to_ne_bytes(),
            &self.read_format.bits().to_ne_bytes(),
            &bits.to_ne_bytes(),
            &self.wakeup.to_ne_bytes(),
            &self.bp_type.to_ne_bytes(),
            &self.config1.to_ne_bytes(),
            &self.config2.to_ne_bytes(),
            &self.branch_sample_type.bits().to_ne_bytes(),
            &self.sample_regs_user.to_ne_bytes(),
            &self.sample_stack_user.to_ne_bytes(),
            &self.clockid.to_ne_bytes(),
            &self.sample_regs_intr.to_ne_bytes(),
            &self.aux_watermark.to_ne_bytes(),
            &self.sample_max_stack.to_ne_bytes(),
            &[0; 2],
            &self.aux_sample_size.to_ne_bytes(),
            &self.aux_action.to_ne_bytes(),
            &self.sig_data.to_ne_bytes(),
            &self.config3.to_ne_bytes(),
            &self.config4.to_ne_bytes(),
        ];
        let mut bytes = fields.concat();
        bytes.resize(size as usize, 0);
        bytes
    }

    /// The oldest size that holds every field in use. Older kernels and older perf refuse sizes they do not know.
    pub fn smallest_size(&self) -> u32 {
        let used = self.to_bytes(Self::LATEST_SIZE).iter().rposition(|&byte| byte != 0).unwrap_or(0);
        SIZES.into_iter().find(|&size| size as usize > used).unwrap_or(Self::LATEST_SIZE)
    }

    /// Whether this is the software event that counts nothing and only carries side-band records.
    pub fn is_dummy(&self) -> bool {
        self.kind == Self::SOFTWARE && self.config == 9
    }

    /// Whether perf names the `addr` of its samples: it does for page faults, and for the target of a traced branch.
    pub fn addr_has_symbol(&self) -> bool {
        const FAULTS: [u64; 3] = [2, 5, 6];
        const BRANCHES: u64 = 4;
        match self.kind {
            Self::SOFTWARE => FAULTS.contains(&self.config),
            Self::HARDWARE => self.config == BRANCHES && self.sample_period == 1,
            _ => false,
        }
    }

    /// Whether this is `cpu-clock` or `task-clock`, whose periods are nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.kind == Self::SOFTWARE && self.config <= 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_stand_where_the_kernel_header_puts_them() {
        let attr = Attr { config2: 1, clockid: 2, sample_max_stack: 3, config4: 4, ..Attr::default() };
        let bytes = attr.to_bytes(144);
        let at = |offset| Cursor::new(&bytes[offset..], Endian::NATIVE);
        assert_eq!((at(64).u64(), at(92).i32(), at(108).u16(), at(136).u64()), (Ok(1), Ok(2), Ok(3), Ok(4)));
        assert_eq!(Attr::read(&mut at(0)), Ok(Attr { size: 144, ..attr }));
    }

    #[test]
    fn the_smallest_size_follows_the_last_field_in_use() {
        assert_eq!(Attr::default().smallest_size(), 64);
        assert_eq!(Attr { sample_stack_user: 8, ..Attr::default() }.smallest_size(), 96);
        assert_eq!(Attr { config3: 1, ..Attr::default() }.smallest_size(), 136);
    }

    #[test]
    fn a_longer_attribute_is_read_and_stepped_over() {
        let bytes = [Attr { config: 7, ..Attr::default() }.to_bytes(200), vec![0xab]].concat();
        let mut cursor = Cursor::new(&bytes, Endian::NATIVE);
        assert_eq!(Attr::read(&mut cursor).unwrap().config, 7);
        assert_eq!(cursor.rest(), [0xab]);
    }

    #[test]
    fn big_endian_bit_fields_start_at_the_top() {
        let mut bytes = [0; 64];
        bytes[40..43].copy_from_slice(&[0b1000_0000, 0b0000_0001, 0b0010_0000]);
        let attr = Attr::read(&mut Cursor::new(&bytes, Endian::Big)).unwrap();
        assert_eq!((attr.flags, attr.precise_ip), (AttrFlags::DISABLED | AttrFlags::SAMPLE_ID_ALL, 2));
    }
}

//! C's integer types, as the recorded kernel had them.

use perfo_data::Endian;

/// How the recorded kernel stored numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abi {
    /// Its byte order.
    pub endian: Endian,
    /// The bytes in a `long` or a pointer.
    pub long_size: u8,
}

impl Abi {
    /// This machine's.
    pub const NATIVE: Self = Self { endian: Endian::NATIVE, long_size: size_of::<usize>() as u8 };

    pub(crate) fn long(self, signed: bool) -> IntType {
        IntType { size: if self.long_size == 4 { 4 } else { 8 }, signed }
    }

    /// The integer type that `words` spell, if they are keywords or one of the kernel's common typedefs.
    pub(crate) fn int_type<'a>(self, words: impl IntoIterator<Item = &'a str>) -> Option<IntType> {
        let (mut size, mut signed, mut longs) = (None, true, 0);
        for word in words {
            match word {
                "const" | "volatile" => {}
                "signed" | "int" => size = size.or(Some(4)),
                "unsigned" => (size, signed) = (size.or(Some(4)), false),
                // The kernel is built with an unsigned `char`.
                "char" => (size, signed) = (Some(1), signed && size.is_some()),
                "short" => size = Some(2),
                "long" => longs += 1,
                "enum" => return Some(IntType::UINT),
                _ => return self.typedef(word),
            }
        }
        match longs {
            0 => size.map(|size| IntType { size, signed }),
            1 => Some(self.long(signed)),
            _ => Some(IntType { size: 8, signed }),
        }
    }

    fn typedef(self, name: &str) -> Option<IntType> {
        let (size, signed) = match name.trim_start_matches('_') {
            "u8" | "uint8_t" | "bool" | "Bool" => (1, false),
            "s8" | "int8_t" => (1, true),
            "u16" | "uint16_t" | "le16" | "be16" | "umode_t" => (2, false),
            "s16" | "int16_t" => (2, true),
            "u32" | "uint32_t" | "le32" | "be32" | "uint" | "gfp_t" | "dev_t" | "uid_t" | "gid_t" => (4, false),
            "s32" | "int32_t" | "pid_t" => (4, true),
            "u64" | "uint64_t" | "le64" | "be64" | "sector_t" => (8, false),
            "s64" | "int64_t" | "loff_t" | "ktime_t" => (8, true),
            "size_t" | "ulong" | "uintptr_t" => return Some(self.long(false)),
            "ssize_t" => return Some(self.long(true)),
            _ => return None,
        };
        Some(IntType { size, signed })
    }
}

/// An integer type. Values are kept in 64 bits, extended as the type says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntType {
    /// 1, 2, 4 or 8.
    pub(crate) size: u8,
    pub(crate) signed: bool,
}

impl IntType {
    pub(crate) const BYTE: Self = Self { size: 1, signed: false };
    pub(crate) const INT: Self = Self { size: 4, signed: true };
    pub(crate) const UINT: Self = Self { size: 4, signed: false };

    pub(crate) fn of_size(size: u64, signed: bool) -> Option<Self> {
        matches!(size, 1 | 2 | 4 | 8).then_some(Self { size: size as u8, signed })
    }

    pub(crate) fn unsigned(self) -> Self {
        Self { signed: false, ..self }
    }

    /// Converts `value` to this type.
    #[inline]
    pub(crate) fn wrap(self, value: u64) -> u64 {
        let unused = 64 - 8 * u32::from(self.size);
        if self.signed { ((value << unused) as i64 >> unused) as u64 } else { value << unused >> unused }
    }

    /// The type in which C computes with a value of this one.
    pub(crate) fn promoted(self) -> Self {
        if self.size < 4 { Self::INT } else { self }
    }

    /// The type in which C combines the two.
    pub(crate) fn common(self, other: Self) -> Self {
        let (a, b) = (self.promoted(), other.promoted());
        match a.size.cmp(&b.size) {
            std::cmp::Ordering::Less => b,
            std::cmp::Ordering::Greater => a,
            std::cmp::Ordering::Equal => Self { size: a.size, signed: a.signed && b.signed },
        }
    }

    /// Reads a value of this type from the start of `bytes`.
    #[inline]
    pub(crate) fn read(self, bytes: &[u8], endian: Endian) -> Option<u64> {
        let value = match self.size {
            8 => return Some(endian.u64(*bytes.first_chunk()?)),
            4 => endian.u32(*bytes.first_chunk()?).into(),
            2 => endian.u16(*bytes.first_chunk()?).into(),
            _ => (*bytes.first()?).into(),
        };
        Some(self.wrap(value))
    }
}

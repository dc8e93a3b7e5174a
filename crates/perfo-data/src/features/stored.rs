//! How the parts of a feature are laid out, described once for reading and writing.

use crate::{Cursor, TooShort, until_nul};

/// Strings are padded to a multiple of this.
const STRING_ALIGNMENT: usize = 64;

pub(super) trait Stored: Sized {
    fn read(fields: &mut Cursor<'_>) -> Result<Self, TooShort>;

    /// Appends it in this machine's byte order.
    fn write(&self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ident),*) => {$(
        impl Stored for $number {
            fn read(fields: &mut Cursor<'_>) -> Result<Self, TooShort> {
                fields.$number()
            }

            fn write(&self, out: &mut Vec<u8>) {
                out.extend(self.to_ne_bytes());
            }
        }
    )*};
}

numbers!(u32, i32, u64);

impl Stored for String {
    fn read(fields: &mut Cursor<'_>) -> Result<Self, TooShort> {
        let length = fields.u32()?;
        Ok(Self::from_utf8_lossy(until_nul(fields.bytes(length.into())?)).into_owned())
    }

    fn write(&self, out: &mut Vec<u8>) {
        let length = (self.len() + 1).next_multiple_of(STRING_ALIGNMENT);
        (length as u32).write(out);
        out.extend(self.bytes().chain(std::iter::repeat(0)).take(length));
    }
}

/// A 64-bit length, and that many bytes.
impl Stored for std::sync::Arc<[u8]> {
    fn read(fields: &mut Cursor<'_>) -> Result<Self, TooShort> {
        let length = fields.u64()?;
        fields.bytes(length).map(Self::from)
    }

    fn write(&self, out: &mut Vec<u8>) {
        (self.len() as u64).write(out);
        out.extend_from_slice(self);
    }
}

/// A 32-bit count, and that many items.
impl<T: Stored> Stored for Vec<T> {
    fn read(fields: &mut Cursor<'_>) -> Result<Self, TooShort> {
        let count = fields.u32()?;
        read_many(fields, count.into())
    }

    fn write(&self, out: &mut Vec<u8>) {
        (self.len() as u32).write(out);
        self.iter().for_each(|item| item.write(out));
    }
}

/// `count` items. It grows with what is really there, whatever the count claims.
pub(super) fn read_many<T: Stored>(fields: &mut Cursor<'_>, count: u64) -> Result<Vec<T>, TooShort> {
    (0..count).map(|_| T::read(fields)).collect()
}

/// Declares structs that are stored as their fields, in order.
macro_rules! stored {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $kind,)*
        }

        impl $crate::features::stored::Stored for $name {
            fn read(fields: &mut $crate::Cursor<'_>) -> Result<Self, $crate::TooShort> {
                Ok(Self { $($field: <$kind as $crate::features::stored::Stored>::read(fields)?,)* })
            }

            fn write(&self, out: &mut Vec<u8>) {
                $($crate::features::stored::Stored::write(&self.$field, out);)*
            }
        }
    )*};
}

pub(super) use stored;

//! One field of a tracepoint: where it lies in a sample's raw bytes, and how to read it.

use perfo_data::text::Append;
use perfo_data::{Endian, until_nul};

use crate::Abi;
use crate::bitmap::Bitmap;
use crate::ctype::IntType;
use crate::text::{escape_controls, push_hex, push_hex_bytes};

/// Where a field's contents are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// A number, in place.
    Scalar,
    /// An array or structure, in place. With a size of zero it runs to the end of the record.
    Inline,
    /// `__data_loc`: a word in place gives a length and an offset from the start of the record.
    Dynamic,
    /// `__rel_loc`: likewise, from the end of that word.
    Relative,
}

/// The part of a [`Field`] that reading needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) offset: u32,
    pub(crate) size: u32,
    pub(crate) storage: Storage,
    /// The type of the number, or of each element.
    pub(crate) int: IntType,
    pub(crate) endian: Endian,
}

impl Place {
    #[inline]
    pub(crate) fn number(&self, raw: &[u8]) -> Option<u64> {
        self.int.read(raw.get(self.offset as usize..)?, self.endian)
    }

    #[inline]
    pub(crate) fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        let here = raw.get(self.offset as usize..)?;
        let base = match self.storage {
            Storage::Inline if self.size == 0 => return Some(here),
            Storage::Scalar | Storage::Inline => return here.get(..self.size as usize),
            Storage::Dynamic => raw,
            Storage::Relative => here.get(4..)?,
        };
        let word = self.endian.u32(*here.first_chunk()?) as usize;
        base.get(word & 0xffff..)?.get(..word >> 16)
    }
}

/// A field's contents in one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldValue<'a> {
    /// A number of a signed type.
    Signed(i64),
    /// Any other number, or a pointer.
    Unsigned(u64),
    /// An array of `char`, up to its NUL.
    Text(&'a [u8]),
    /// Any other array; [`Field::elements`] decodes it.
    Bytes(&'a [u8]),
}

/// One field of a tracepoint. The readers take a sample's raw bytes, and give `None` if the field lies outside them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    name: String,
    type_name: String,
    is_text: bool,
    abi: Abi,
    pub(crate) place: Place,
}

impl Field {
    /// Parses `field:char comm[16]; offset:8; size:16; signed:0;`. Old kernels leave the last part out.
    pub(crate) fn parse(line: &str, abi: Abi) -> Option<Self> {
        let mut parts = line.split(';').map(|part| part.split_once(':').map(|(_, value)| value.trim()));
        let declaration = parts.next()??;
        let offset = parts.next()??.parse().ok()?;
        let size: u32 = parts.next()??.parse().ok()?;
        let signed = parts.next().flatten() == Some("1");

        let (declaration, count) = match declaration.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
            Some((declaration, count)) => (declaration, Some(count)),
            None => (declaration, None),
        };
        let (type_name, name) = declaration.split_at(declaration.rfind([' ', '*', ']'])? + 1);
        let type_name = type_name.trim();
        let scalar = IntType::of_size(size.into(), signed).filter(|_| count.is_none() && !type_name.contains('['));
        let (storage, element) = match type_name.split_once(' ') {
            Some(("__data_loc", element)) => (Storage::Dynamic, element),
            Some(("__rel_loc", element)) => (Storage::Relative, element),
            _ if scalar.is_some() => (Storage::Scalar, type_name),
            _ => (Storage::Inline, type_name),
        };
        let element = element.split('[').next()?.trim();
        let int = match storage {
            Storage::Scalar => scalar,
            _ if element.ends_with('*') => Some(abi.long(false)),
            _ => abi.int_type(element.split_whitespace()).or_else(|| {
                let count = count?.parse().ok().filter(|_| storage == Storage::Inline)?;
                IntType::of_size(size.checked_div(count)?.into(), signed)
            }),
        };
        Some(Self {
            name: name.to_owned(),
            type_name: type_name.to_owned(),
            is_text: storage != Storage::Scalar && matches!(element, "char" | "const char"),
            abi,
            place: Place { offset, size, storage, int: int.unwrap_or(IntType::BYTE), endian: abi.endian },
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its C type as declared, such as `const char *`, without the brackets that follow the name.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// Where it starts in the raw bytes.
    pub fn offset(&self) -> usize {
        self.place.offset as usize
    }

    /// The bytes that it takes there; for a dynamic array, those of its locator.
    pub fn size(&self) -> usize {
        self.place.size as usize
    }

    /// Whether it is one number, rather than an array.
    pub fn is_number(&self) -> bool {
        self.place.storage == Storage::Scalar
    }

    /// Whether it is a string.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// Whether the number, or each element, has a sign.
    pub fn is_signed(&self) -> bool {
        self.place.int.signed
    }

    /// Whether it is an address.
    pub fn is_pointer(&self) -> bool {
        self.type_name.contains('*')
    }

    /// The bytes in the number, or in each element.
    pub fn element_size(&self) -> usize {
        self.place.int.size.into()
    }

    /// The number, sign-extended if its type is signed; of an inline array, the first element.
    #[inline]
    pub fn u64(&self, raw: &[u8]) -> Option<u64> {
        self.place.number(raw)
    }

    /// The number, as a signed one.
    #[inline]
    pub fn i64(&self, raw: &[u8]) -> Option<i64> {
        self.u64(raw).map(u64::cast_signed)
    }

    /// The contents; of a dynamic array, those that its locator points to.
    #[inline]
    pub fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        self.place.bytes(raw)
    }

    /// The contents up to the first NUL.
    #[inline]
    pub fn text<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        self.bytes(raw).map(until_nul)
    }

    /// The elements of an array, sign-extended if their type is signed.
    #[inline]
    pub fn elements<'a>(&self, raw: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
        let Place { int, endian, .. } = self.place;
        self.bytes(raw).unwrap_or_default().chunks_exact(int.size.into()).filter_map(move |item| int.read(item, endian))
    }

    /// The contents, as whatever the field's type is.
    pub fn value<'a>(&self, raw: &'a [u8]) -> Option<FieldValue<'a>> {
        match (self.is_number(), self.is_signed(), self.is_text) {
            (true, true, _) => self.i64(raw).map(FieldValue::Signed),
            (true, false, _) => self.u64(raw).map(FieldValue::Unsigned),
            (false, _, true) => self.text(raw).map(FieldValue::Text),
            (false, _, false) => self.bytes(raw).map(FieldValue::Bytes),
        }
    }

    /// Appends an array as a bit mask: `0,4-6` as a list, or else `00000000,00000071`.
    pub fn print_bitmap(&self, raw: &[u8], as_list: bool, out: &mut Vec<u8>) {
        Bitmap::new(self.bytes(raw).unwrap_or_default(), u64::MAX, self.abi).print(as_list, out);
    }

    /// Appends the contents as perf shows a raw field: pointers and `unsigned long`s in hexadecimal, other arrays than
    /// strings as `ARRAY[01, 02]`.
    pub fn print(&self, raw: &[u8], out: &mut Vec<u8>) {
        match self.value(raw) {
            None => out.push(b'?'),
            Some(FieldValue::Signed(value)) if !self.is_pointer() => _ = out.decimal(value),
            Some(FieldValue::Signed(value)) => push_hex(out, value.cast_unsigned()),
            Some(FieldValue::Unsigned(value)) if self.is_pointer() || self.type_name.contains("long") => {
                push_hex(out, value);
            }
            Some(FieldValue::Unsigned(value)) => _ = out.decimal(value),
            Some(FieldValue::Text(text)) => {
                let start = out.len();
                out.extend_from_slice(text);
                escape_controls(out, start);
            }
            Some(FieldValue::Bytes(bytes)) => {
                out.extend_from_slice(b"ARRAY[");
                push_hex_bytes(out, bytes, b", ");
                out.push(b']');
            }
        }
    }
}

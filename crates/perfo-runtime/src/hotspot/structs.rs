//! The tables in which the VM lists its types and their fields.

use foldhash::HashMap;

use crate::{Loaded, Memory};

const MOST_ENTRIES: u64 = 10_000;

/// A field that holds a number or a pointer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    /// In its structure or, if it is static, in memory.
    pub(super) offset: u64,
    kind: Width,
}

#[derive(Clone, Copy, Debug)]
enum Width {
    Byte,
    Short,
    SignedShort,
    Int,
    Pointer,
}

impl Field {
    /// Its value in the structure at `base`, which is zero for a static field.
    pub(super) fn signed(self, memory: &mut Memory, base: u64) -> Option<i64> {
        let address = base.checked_add(self.offset)?;
        match self.kind {
            Width::Byte => memory.u8(address).map(i64::from),
            Width::Short => memory.u16(address).map(i64::from),
            Width::SignedShort => memory.u16(address).map(|value| value.cast_signed().into()),
            Width::Int => memory.i32(address).map(i64::from),
            Width::Pointer => memory.pointer(address).map(u64::cast_signed),
        }
    }

    /// Likewise, unless it is negative or a null pointer.
    pub(super) fn get(self, memory: &mut Memory, base: u64) -> Option<u64> {
        self.signed(memory, base)?.try_into().ok()
    }
}

pub(super) struct Structs {
    /// By `Type::field`.
    fields: HashMap<String, Field>,
    sizes: HashMap<String, u64>,
}

impl Structs {
    pub(super) fn read(loaded: &Loaded<'_>, memory: &mut Memory) -> Option<Self> {
        let mut structs = Self { fields: HashMap::default(), sizes: HashMap::default() };
        let columns = ["TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"];
        for [kind, name, declared, is_static, offset, address] in rows(loaded, memory, "Struct", columns)? {
            let name = format!("{}::{}", text(memory, kind)?, text(memory, name)?);
            let offset = if memory.i32(is_static)? != 0 { memory.u64(address)? } else { memory.u32(offset)?.into() };
            let kind = match text(memory, declared).unwrap_or_default().trim_start_matches("volatile ") {
                "bool" | "u1" => Width::Byte,
                "u2" | "unsigned short" | "uint16_t" => Width::Short,
                "int16_t" => Width::SignedShort,
                "int" | "u4" | "uint32_t" => Width::Int,
                _ => Width::Pointer,
            };
            structs.fields.insert(name, Field { offset, kind });
        }
        for [name, size] in rows(loaded, memory, "Type", ["TypeName", "Size"])? {
            structs.sizes.insert(text(memory, name)?, memory.u32(size)?.into());
        }
        Some(structs)
    }

    /// The first of `names` that this version has.
    pub(super) fn any(&self, names: &[&str]) -> Option<Field> {
        names.iter().find_map(|name| self.fields.get(*name)).copied()
    }

    pub(super) fn field(&self, name: &str) -> Option<Field> {
        self.any(&[name])
    }

    pub(super) fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }
}

fn text(memory: &mut Memory, address: u64) -> Option<String> {
    let start = memory.pointer(address)?;
    memory.c_string(start)
}

/// The addresses of `columns` in each row of a table, which ends where the first of them is null.
fn rows<const N: usize>(
    loaded: &Loaded<'_>,
    memory: &mut Memory,
    table: &str,
    columns: [&str; N],
) -> Option<Vec<[u64; N]>> {
    let first = memory.pointer(loaded.address(&format!("gHotSpotVM{table}s"))?)?;
    let mut number = |name: &str| memory.u32(loaded.address(&format!("gHotSpotVM{table}Entry{name}"))?).map(u64::from);
    let stride = number("ArrayStride").filter(|&stride| stride > 0)?;
    let mut offsets = [0; N];
    for (offset, column) in offsets.iter_mut().zip(columns) {
        *offset = number(&format!("{column}Offset"))?;
    }
    let rows = (0..MOST_ENTRIES).map(|index| offsets.map(|offset| first + index * stride + offset));
    Some(rows.take_while(|row| memory.pointer(row[0]).is_some()).collect())
}

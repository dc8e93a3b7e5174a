//! The header's lines about the BPF programs that were loaded.

use perfo_data::{Cursor, TooShort, until_nul};

use crate::text::printable;

/// Each entry is a `struct bpf_prog_info` whose pointers are offsets into the bytes after it.
pub(super) fn programs(mut fields: Cursor<'_>) -> Result<Vec<String>, TooShort> {
    let (count, endian) = (fields.u32()?, fields.endian());
    let at = |bytes, offset| {
        let mut cursor = Cursor::new(bytes, endian);
        cursor.bytes(offset).map(|_| cursor)
    };
    let program = |_| {
        let (info_size, data_size, _arrays) = (fields.u32()?, fields.u32()?, fields.u64()?);
        let (info, data) = (fields.bytes(info_size.into())?, fields.bytes(data_size.into())?);
        let (id, tag, name) = (at(info, 4)?.u32()?, at(info, 8)?.array()?, until_nul(at(info, 64)?.bytes(16)?));
        let (address, size) = (at(data, at(info, 112)?.u64()?)?.u64()?, at(data, at(info, 120)?.u64()?)?.u32()?);
        let name = format!("bpf_prog_{:016x}_{}", u64::from_be_bytes(tag), printable(name));
        Ok(format!("bpf_prog_info {id}: {} addr {address:#x} size {size}", name.trim_end_matches('_')))
    };
    (0..count).map(program).collect()
}

pub(super) fn types(mut fields: Cursor<'_>) -> Result<Vec<String>, TooShort> {
    let count = fields.u32()?;
    let types = |_| {
        let (id, size) = (fields.u32()?, fields.u32()?);
        fields.bytes(size.into()).map(|_| format!("btf info of id {id}"))
    };
    (0..count).map(types).collect()
}

//! Puts a library together again from the memory of a process, when its file is gone.

use std::io;

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, pod};

type Header = FileHeader64<Endianness>;

const HEADERS_SIZE: usize = 4096;
/// Far above the largest library.
const LARGEST: u64 = 4 << 30;
/// The entries of the dynamic segment that are kept: those that lead to names.
const ADDRESS_TAGS: [elf::DynamicTag; 4] = [elf::DT_HASH, elf::DT_GNU_HASH, elf::DT_SYMTAB, elf::DT_STRTAB];

/// A file without sections for the 64-bit library whose first page lies at `base`. `read` copies from an address.
///
/// It has the code, the exported names and the unwind tables. What the process can have written to is left as zeros.
pub fn image_of_loaded(base: u64, read: impl Fn(u64, &mut [u8]) -> io::Result<()>) -> Option<Vec<u8>> {
    let mut headers = [0; HEADERS_SIZE];
    read(base, &mut headers).ok()?;
    let header = Header::parse(&headers[..]).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &headers[..]).ok()?;
    let first = segments.iter().find(|it| it.p_type(endian) == elf::PT_LOAD && it.p_offset(endian) == 0)?;
    let bias = base.wrapping_sub(first.p_vaddr(endian));

    let mut image = Vec::new();
    for segment in segments {
        let is_dynamic = segment.p_type(endian) == elf::PT_DYNAMIC;
        let is_constant = segment.p_type(endian) == elf::PT_LOAD && !segment.p_flags(endian).contains(elf::PF_W);
        if !is_dynamic && !is_constant {
            continue;
        }
        let (offset, size) = segment.file_range(endian);
        let end = offset.checked_add(size).filter(|&end| end <= LARGEST)? as usize;
        image.resize(image.len().max(end), 0);
        let part = &mut image[offset as usize..end];
        read(bias.wrapping_add(segment.p_vaddr(endian)), part).ok()?;
        if is_dynamic {
            for entry in pod::slice_from_all_bytes_mut::<elf::Dyn64<Endianness>>(part).ok()? {
                // glibc adds the bias to them, and musl does not.
                let stated = entry.d_val(endian);
                let address = stated.checked_sub(bias).unwrap_or(stated);
                entry.d_val.set(endian, if ADDRESS_TAGS.contains(&entry.d_tag(endian)) { address } else { 0 });
            }
        }
    }
    let (header, _) = pod::from_bytes_mut::<Header>(&mut image).ok()?;
    header.e_shoff.set(endian, 0);
    header.e_shnum.set(endian, 0);
    Some(image)
}

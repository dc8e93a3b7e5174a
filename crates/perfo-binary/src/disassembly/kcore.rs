//! Code from the memory of the running kernel, or from the copy of it in a recording.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;
use object::NativeEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::bytes::{Bytes, leading_hex};
use crate::files::open_kernel_file;
use crate::{Architecture, Kind, Origin, Symbol, running};

/// Room for a thousand program headers.
const HEADERS_SIZE: u64 = 64 << 10;

pub(super) struct Kcore {
    pub(super) architecture: Architecture,
    file: File,
    /// The addresses of each segment, and its position in the file.
    segments: Vec<(Range<u64>, u64)>,
    kallsyms: Bytes,
    is_copy: bool,
}

impl Kcore {
    pub(super) fn open(copy: Option<&Path>) -> Option<Self> {
        let folder = copy.unwrap_or(Path::new("/proc"));
        let file = open_kernel_file(&folder.join("kcore")).ok()?;
        let mut headers = Vec::new();
        (&file).take(HEADERS_SIZE).read_to_end(&mut headers).ok()?;
        let (header, endian) = (FileHeader64::<NativeEndian>::parse(&*headers).ok()?, NativeEndian);
        let architecture = match header.e_machine(endian) {
            elf::EM_X86_64 => Architecture::X86_64,
            elf::EM_AARCH64 => Architecture::Aarch64,
            _ => return None,
        };
        let loads =
            header.program_headers(endian, &*headers).ok()?.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
        let segments = loads.map(|segment| {
            let start = segment.p_vaddr(endian);
            (start..start.saturating_add(segment.p_filesz(endian)), segment.p_offset(endian))
        });
        let kallsyms = Bytes::of(&open_kernel_file(&folder.join("kallsyms")).ok()?).ok()?;
        Some(Self { architecture, file, segments: segments.collect(), kallsyms, is_copy: copy.is_some() })
    }

    /// The bytes of `symbol`, if this is the recorded kernel and it has that function where the recording implies.
    pub(super) fn code(&self, origin: &Origin, symbol: &Symbol<'_>) -> Option<Vec<u8>> {
        let mut address = symbol.start;
        if let Kind::Kernel { reference } = &origin.kind {
            if !self.is_copy && origin.build_id.is_some() && origin.build_id != running::kernel_build_id() {
                return None;
            }
            // The kernel moves at each boot.
            if let Some((name, recorded)) = reference.as_ref().filter(|(_, recorded)| *recorded != 0) {
                address = address.wrapping_sub(*recorded).wrapping_add(self.addresses_of(name.as_bytes()).next()?);
            }
        }
        self.addresses_of(symbol.raw_name()).find(|&listed| listed == address)?;
        let (addresses, position) = self.segments.iter().find(|(addresses, _)| addresses.contains(&address))?;
        let mut bytes = vec![0; symbol.size.min(addresses.end - address) as usize];
        self.file.read_exact_at(&mut bytes, position.checked_add(address - addresses.start)?).ok()?;
        Some(bytes)
    }

    fn addresses_of<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = u64> + 'a {
        memmem::find_iter(&self.kallsyms, name).filter_map(move |start| {
            let (before, after) = (&self.kallsyms[..start], &self.kallsyms[start + name.len()..]);
            let (address, kind) = leading_hex(&before[memchr::memrchr(b'\n', before).map_or(0, |end| end + 1)..])?;
            (kind.len() == " T ".len() && after.first().is_some_and(u8::is_ascii_whitespace)).then_some(address)
        })
    }
}

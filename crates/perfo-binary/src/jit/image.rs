//! A jitdump as one ELF file, which is then read like any other binary, by perfo and by perf.
//!
//! Every function that was ever loaded has its own place in `.text`, where addresses equal file offsets.

use gimli::{BaseAddresses, CieOrFde, DW_EH_PE_pcrel, DW_EH_PE_sdata4, EhFrame, LittleEndian, UnwindSection};
use perfo_data::BuildId;

use super::debug_info;
use super::dump::{Function, JitDump};

/// The headers and the build-id come before it.
pub(super) const TEXT_START: u64 = 0x1000;
const NOTE_START: usize = 0x100;
const BUILD_ID_START: usize = NOTE_START + 16;
const NOTE_END: usize = BUILD_ID_START + BuildId::MAX_LEN;

// The numbers of ELF's section types and flags.
const PROGBITS: u32 = 1;
const SYMTAB: u32 = 2;
const STRTAB: u32 = 3;
const NOTE: u32 = 7;
const ALLOC: u64 = 2;
const EXECUTE: u64 = 4;
const GLOBAL_FUNCTION: u8 = 0x12;

macro_rules! put {
    ($out:expr; $($field:expr),+) => {{ $($out.extend_from_slice(&$field.to_le_bytes());)+ }};
}

/// A file whose sections are appended one by one.
struct Writer {
    bytes: Vec<u8>,
    headers: Vec<u8>,
    names: Vec<u8>,
    count: u16,
}

impl Writer {
    /// Declares that the bytes from `start` on are a section, and returns its number.
    fn end_section(&mut self, name: &str, kind: u32, flags: u64, start: usize) -> u16 {
        let (start, size) = (start as u64, (self.bytes.len() - start) as u64);
        // A symbol table follows its strings, and its first global symbol follows the null one.
        let (link, info, entry_size) =
            if kind == SYMTAB { (u32::from(self.count - 1), 1_u32, 24_u64) } else { (0, 0, 0) };
        let address = if flags & ALLOC == 0 { 0 } else { start };
        put!(self.headers; self.names.len() as u32, kind, flags, address, start, size, link, info, 4_u64, entry_size);
        self.names.extend(name.bytes().chain([0]));
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self.count += 1;
        self.count - 1
    }

    fn section(&mut self, name: &str, kind: u32, contents: &[u8]) -> u16 {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(contents);
        self.end_section(name, kind, 0, start)
    }

    fn finish(mut self, machine: u16, loaded: u64) -> Vec<u8> {
        let names = [&self.names[..], b".shstrtab\0"].concat();
        let names = self.section(".shstrtab", STRTAB, &names);
        let (table, note, note_size) = (self.bytes.len() as u64, NOTE_START as u64, (NOTE_END - NOTE_START) as u64);
        self.bytes.append(&mut self.headers);

        // A 64-bit little-endian shared object, with a segment that is read and executed, and one for the note.
        let mut head = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        put!(head; 3_u16, machine, 1_u32, 0_u64, 64_u64, table, 0_u32, 64_u16, 56_u16, 2_u16, 64_u16, self.count, names);
        put!(head; 1_u32, 5_u32, 0_u64, 0_u64, 0_u64, loaded, loaded, TEXT_START);
        put!(head; 4_u32, 4_u32, note, note, note, note_size, note_size, 4_u64);
        self.bytes[..head.len()].copy_from_slice(&head);
        self.bytes
    }
}

impl JitDump {
    /// The ELF file and its build-id, which follows from its contents.
    pub fn identified_image(&self) -> (Vec<u8>, Option<BuildId>) {
        let mut image = self.image();
        let digest = ring::digest::digest(&ring::digest::SHA256, &image);
        let id = &digest.as_ref()[..BuildId::MAX_LEN];
        image[BUILD_ID_START..NOTE_END].copy_from_slice(id);
        (image, BuildId::new(id))
    }

    /// The ELF file, with symbols, lines, inlined calls and unwind tables. Its build-id is all zeros.
    pub fn image(&self) -> Vec<u8> {
        let mut file = Writer { bytes: vec![0; NOTE_START], headers: vec![0; 64], names: vec![0], count: 1 };
        put!(file.bytes; 4_u32, BuildId::MAX_LEN as u32, 3_u32);
        file.bytes.extend(b"GNU\0".iter().chain(&[0; BuildId::MAX_LEN]));
        file.end_section(".note.gnu.build-id", NOTE, ALLOC, NOTE_START);

        file.bytes.resize(TEXT_START as usize, 0);
        for function in &self.functions {
            file.bytes.resize(function.offset as usize, 0);
            file.bytes.extend_from_slice(&self.bytes[function.code.clone()]);
        }
        let text = file.end_section(".text", PROGBITS, ALLOC | EXECUTE, TEXT_START as usize);

        let start = file.bytes.len();
        self.functions.iter().for_each(|function| _ = self.append_eh_frame(function, &mut file.bytes));
        if file.bytes.len() > start {
            put!(file.bytes; 0_u32);
            file.end_section(".eh_frame", PROGBITS, ALLOC, start);
        }
        let loaded = file.bytes.len() as u64;

        let (mut names, mut symbols) = (vec![0], vec![0; 24]);
        for function in &self.functions {
            put!(symbols; names.len() as u32, GLOBAL_FUNCTION, 0_u8, text, function.offset, function.code.len() as u64);
            names.extend(self.bytes[function.name.clone()].iter().chain(&[0]));
        }
        file.section(".strtab", STRTAB, &names);
        file.section(".symtab", SYMTAB, &symbols);
        // It fails only beyond the 4 GB of 32-bit DWARF, and names are worth having without lines.
        for (name, contents) in debug_info::sections(self).unwrap_or_default() {
            file.section(name, PROGBITS, &contents);
        }
        file.finish(self.machine, loaded)
    }

    /// Copies a function's unwind table to the end of `image`. Runtimes write it as if it followed the code.
    fn append_eh_frame(&self, function: &Function, image: &mut Vec<u8>) -> Option<()> {
        let (bytes, base) = (&self.bytes[function.eh_frame.clone()], image.len());
        let table = EhFrame::new(bytes, LittleEndian);
        let (size, bases) = (function.code.len() as u64, BaseAddresses::default().set_eh_frame(0));
        let (mut entries, mut moved) = (table.entries(&bases), Vec::new());
        while let Some(entry) = entries.next().ok()? {
            let CieOrFde::Fde(entry) = entry else { continue };
            let entry = entry.parse(EhFrame::cie_from_offset).ok()?;
            if entry.cie().fde_address_encoding() != Some(DW_EH_PE_pcrel | DW_EH_PE_sdata4) {
                return None;
            }
            // After the entry's length and the pointer to its common part.
            let field = entry.offset() + 8;
            let within = Some(entry.initial_address().wrapping_add(size.next_multiple_of(8))).filter(|&at| at < size);
            let distance = (function.offset + within.unwrap_or(0)).wrapping_sub((base + field) as u64) as u32;
            moved.extend_from_slice(bytes.get(moved.len()..entry.offset() + 4 + entry.entry_len())?);
            moved.get_mut(field..field + 4)?.copy_from_slice(&distance.to_le_bytes());
        }
        image.append(&mut moved);
        Some(())
    }
}

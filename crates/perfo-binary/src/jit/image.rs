//! A jitdump as one ELF file, which is then read like any other binary, by perfo and by perf.
//!
//! Every function that was ever loaded has its own place in `.text`, where addresses equal file offsets.

use gimli::{BaseAddresses, CieOrFde, DW_EH_PE_pcrel, DW_EH_PE_sdata4, EhFrame, LittleEndian, UnwindSection};
use object::elf::{self, Sym64};
use object::pod::bytes_of;
use perfo_data::BuildId;

use super::debug_info;
use super::dump::{CompiledCode, JitDump, TEXT_START};
use super::elf_writer::{BUILD_ID, ElfWriter};

impl JitDump {
    /// The ELF file and its build-id, which follows from its contents.
    pub fn identified_image(&self) -> (Vec<u8>, Option<BuildId>) {
        let mut image = self.image();
        let digest = ring::digest::digest(&ring::digest::SHA256, &image);
        let id = &digest.as_ref()[..BuildId::MAX_LEN];
        image[BUILD_ID].copy_from_slice(id);
        (image, BuildId::new(id))
    }

    /// The ELF file, with symbols, lines, inlined calls and unwind tables. Its build-id is all zeros.
    pub fn image(&self) -> Vec<u8> {
        let mut file = ElfWriter::new();
        let text_start = self.functions.first().map_or(TEXT_START, |first| first.offset) as usize;
        file.bytes.resize(text_start, 0);
        for function in &self.functions {
            file.bytes.resize(function.offset as usize, 0);
            file.bytes.extend_from_slice(&self.bytes[function.code.clone()]);
        }
        let text = file.end_section(".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, text_start);
        let loaded = file.bytes.len() as u64;

        let start = file.bytes.len();
        self.functions.iter().for_each(|function| _ = self.append_eh_frame(function, &mut file.bytes));
        if file.bytes.len() > start {
            file.bytes.extend([0; 4]);
            file.end_section(".eh_frame", elf::SHT_PROGBITS, elf::SHF_ALLOC, start);
        }

        let (mut names, mut symbols) = (vec![0], vec![0; size_of::<Sym64<object::LittleEndian>>()]);
        for function in &self.functions {
            symbols.extend(bytes_of(&Sym64::<object::LittleEndian> {
                st_name: (names.len() as u32).into(),
                st_info: elf::STB_GLOBAL | elf::STT_FUNC,
                st_shndx: text.into(),
                st_value: function.offset.into(),
                st_size: (function.code.len() as u64).into(),
                ..Sym64::default()
            }));
            names.extend(self.bytes[function.name.clone()].iter().chain(&[0]));
        }
        file.section(".strtab", elf::SHT_STRTAB, &names);
        file.section(".symtab", elf::SHT_SYMTAB, &symbols);
        // It fails only beyond the 4 GB of 32-bit DWARF, and names are worth having without lines.
        for (name, contents) in debug_info::sections(self).unwrap_or_default() {
            file.section(name, elf::SHT_PROGBITS, &contents);
        }
        file.finish(self.machine, loaded)
    }

    /// Copies a function's unwind table to the end of `image`. Runtimes write it as if it followed the code.
    fn append_eh_frame(&self, function: &CompiledCode, image: &mut Vec<u8>) -> Option<()> {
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

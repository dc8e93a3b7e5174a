//! One module of a recording, and the questions that can be asked of it.

mod probing;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use perfo_data::BuildId;

use crate::dwarf::Dwarf;
use crate::elf::{self, Elf, Section, plt};
use crate::library::Context;
use crate::symbols::{Entry, Table, Text};
use crate::{Architecture, Binding, Cached, Kind, LoadedSection, Origin, Problem, SourceFrame, kernel};

const MOST_MODULE_CODE: u64 = 16 << 20;

/// A module whose files are read when first needed. See the [crate's introduction](crate) for what an offset is.
pub struct Binary {
    id: u32,
    origin: Origin,
    pub(crate) context: Arc<Context>,
    image: OnceLock<Result<Image, Problem>>,
    /// For kernel code without a file, a copy of its memory.
    memory: OnceLock<Option<Image>>,
    symbols: OnceLock<Result<Symbols, Problem>>,
    stubs: OnceLock<Option<Table>>,
    debug_file: OnceLock<Option<Arc<Elf>>>,
    debug_frame: OnceLock<Option<Vec<u8>>>,
    dwarf: OnceLock<Option<Dwarf>>,
    is_source_expected: AtomicBool,
}

pub(crate) struct Image {
    pub(crate) elf: Arc<Elf>,
    placement: Placement,
}

struct Symbols {
    table: Table,
    placement: Placement,
    /// Whether it holds only the exported names.
    stripped: bool,
}

/// How offsets relate to the addresses in a file or table.
#[derive(Clone, Copy)]
enum Placement {
    /// Through the image's program headers.
    Segments,
    /// An offset is the address plus this, wrapping.
    Shifted(u64),
}

/// A function or variable.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// Its number within the binary. Numbers are small and stable.
    pub index: u32,
    /// The offset of its first byte.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// It is a label without a stated size, and is taken to reach to the next symbol.
    pub is_open_ended: bool,
    /// How widely it is visible.
    pub binding: Binding,
    table: &'a Table,
    index_in_table: u32,
}

impl<'a> Symbol<'a> {
    /// The name as it is shown: demangled at the first call, unless the settings say not to.
    pub fn name(&self) -> &'a str {
        self.table.name(self.index_in_table)
    }

    /// The name as the linker knew it.
    pub fn raw_name(&self) -> &'a [u8] {
        self.table.raw_name(self.index_in_table)
    }
}

impl Binary {
    pub(crate) fn new(origin: Origin, context: Arc<Context>) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            origin,
            context,
            image: OnceLock::new(),
            memory: OnceLock::new(),
            symbols: OnceLock::new(),
            stubs: OnceLock::new(),
            debug_file: OnceLock::new(),
            debug_frame: OnceLock::new(),
            dwarf: OnceLock::new(),
            is_source_expected: AtomicBool::new(false),
        }
    }

    /// A small number that no other binary in this process has, for use as a cache key.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// What the recording says of it.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Loads the symbols now, so that a later question need not wait.
    pub fn preload(&self) {
        self.loaded_symbols();
    }

    /// For threads that are about to ask for both symbols and source. While the first loads the symbols, the next
    /// loads the debug information instead of waiting.
    #[inline]
    pub fn expect_source(&self) {
        if !self.has_loaded_symbols() && self.is_source_expected.swap(true, Ordering::Relaxed) {
            self.dwarf();
        }
    }

    /// Whether anyone has yet asked for a symbol.
    pub fn has_loaded_symbols(&self) -> bool {
        self.symbols.get().is_some()
    }

    /// The symbol that holds `offset`.
    pub fn symbol(&self, offset: u64) -> Option<Symbol<'_>> {
        self.symbol_around(offset).0
    }

    /// Likewise, with the offsets nearby that are sure to have the same answer.
    pub fn symbol_around(&self, offset: u64) -> (Option<Symbol<'_>>, Range<u64>) {
        let Some(Symbols { table, placement, .. }) = self.loaded_symbols() else { return (None, 0..u64::MAX) };
        let Some(address) = self.to_address(*placement, offset) else { return (None, offset..offset) };
        let (mut around, mut stub) = (0..u64::MAX, None);
        if let Placement::Segments = placement {
            // Within a section of code, offsets and addresses keep in step.
            let section = self.image().and_then(|image| image.elf.code_section_at(address));
            around = section.map_or(address..address, Section::addresses);
            let stubs = section.filter(|section| plt::is_stub_section(section)).and_then(|_| self.stubs());
            stub = stubs.and_then(|stubs| Some(table.len() + stubs.find_around(address, &mut around)?));
        }
        let index = stub.or_else(|| table.find_around(address, &mut around));
        let around = offset.saturating_sub(address - around.start)..offset.saturating_add(around.end - address);
        (index.and_then(|index| self.symbol_at_index(index)), around)
    }

    /// The symbol with this [`Symbol::index`].
    pub fn symbol_at_index(&self, index: u32) -> Option<Symbol<'_>> {
        let symbols = self.loaded_symbols()?;
        let (table, index_in_table) = match index.checked_sub(symbols.table.len()) {
            Some(stub) => (self.stubs()?, stub),
            None => (&symbols.table, index),
        };
        let entry = table.entry(index_in_table)?;
        let start = self.to_offset(symbols.placement, entry.start)?;
        let (size, is_open_ended, binding) = (entry.size.into(), entry.open_ended, entry.binding);
        Some(Symbol { index, start, size, is_open_ended, binding, table, index_in_table })
    }

    /// The first symbol with this linker name, even one that [`Self::symbol`] passes over for an alias.
    pub fn symbol_named(&self, raw_name: &str) -> Option<Symbol<'_>> {
        self.symbol_at_index(self.loaded_symbols()?.table.named(raw_name.as_bytes())?)
    }

    /// All the linker's names for the symbol that starts at `offset`.
    pub fn names_at(&self, offset: u64) -> impl Iterator<Item = &[u8]> {
        let place = self.loaded_symbols().and_then(|it| Some((&it.table, self.to_address(it.placement, offset)?)));
        place.into_iter().flat_map(|(table, address)| table.starting_at(address).map(|index| table.raw_name(index)))
    }

    /// Every symbol that [`Self::symbol`] can return.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let indexes = self.loaded_symbols().into_iter().flat_map(|Symbols { table, .. }| {
            table.chosen().chain(self.stubs().into_iter().flat_map(Table::chosen).map(|stub| stub + table.len()))
        });
        indexes.filter_map(|index| self.symbol_at_index(index))
    }

    /// Why offsets in this binary may have no symbol.
    pub fn problem(&self) -> Option<Problem> {
        self.loaded_symbols();
        match self.symbols.get()? {
            Ok(symbols) => symbols.stripped.then_some(Problem::Stripped),
            Err(problem) => Some(problem.clone()),
        }
    }

    /// Why there is no ELF file to take code, source lines and unwind tables from.
    pub fn file_problem(&self) -> Option<&Problem> {
        self.found_image().as_ref().err()
    }

    /// The source position of `offset` in each function that is inlined there, innermost first, and last in the
    /// function that holds them. Empty without debug information.
    pub fn source_frames(&self, offset: u64) -> Vec<SourceFrame> {
        self.dwarf().and_then(|dwarf| Some(dwarf.frames(self.address_of(offset)?))).unwrap_or_default()
    }

    /// The first of [`Self::source_frames`] without its function. Cheaper, because it reads only a line table.
    pub fn source_line(&self, offset: u64) -> Option<SourceFrame> {
        self.dwarf()?.line(self.address_of(offset)?)
    }

    /// The names of the functions that are inlined at `offset`, innermost first. Cheaper than
    /// [`Self::source_frames`], because it reads no line table.
    pub fn inlined(&self, offset: u64) -> Vec<Arc<str>> {
        self.dwarf().and_then(|dwarf| Some(dwarf.inlined(self.address_of(offset)?))).unwrap_or_default()
    }

    /// The address that the ELF file, and so a disassembler, gives to `offset`.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.to_address(self.code_image()?.placement, offset)
    }

    /// The inverse of [`Self::address_of`].
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.to_offset(self.code_image()?.placement, address)
    }

    /// The bytes from `offset` to the end of its segment.
    pub fn code(&self, offset: u64) -> Option<&[u8]> {
        self.loaded_from(self.address_of(offset)?)
    }

    /// The bytes from an ELF address to the end of its segment.
    pub fn loaded_from(&self, address: u64) -> Option<&[u8]> {
        self.code_image()?.elf.loaded_from(address)
    }

    /// The ELF file that stands for this binary, which may be a copy in the cache.
    pub fn file(&self) -> Option<&Path> {
        Some(&self.image()?.elf.path)
    }

    /// The file that holds its DWARF.
    pub fn debug_file(&self) -> Option<&Path> {
        Some(&self.file_with_dwarf()?.path)
    }

    /// The contents of the files that give it its names, for a [`BuildIdCache`](crate::BuildIdCache) elsewhere.
    pub fn files_to_keep(&self) -> Vec<(Cached, &[u8])> {
        let Some(Image { elf, .. }) = self.image() else {
            let listed = self.loaded_symbols().filter(|_| matches!(self.origin.kind, Kind::Kernel { .. }));
            return Vec::from_iter(listed.map(|symbols| (Cached::Kallsyms, symbols.table.text())));
        };
        let what = match self.origin.kind {
            Kind::Vdso => Cached::Vdso,
            _ if elf.has_code() => Cached::Elf,
            _ => Cached::Debug,
        };
        let separate = self.file_with_dwarf().filter(|file| !Arc::ptr_eq(file, elf));
        [(what, &*elf.bytes)].into_iter().chain(separate.map(|file| (Cached::Debug, &*file.bytes))).collect()
    }

    /// The recorded build-id, or else the file's.
    pub fn build_id(&self) -> Option<BuildId> {
        self.origin.build_id.or_else(|| self.image()?.elf.build_id.as_deref().and_then(BuildId::new))
    }

    /// The instruction set of its ELF file.
    pub fn architecture(&self) -> Option<Architecture> {
        Some(self.code_image()?.elf.architecture)
    }

    /// The ELF address at which a process that runs this file starts.
    pub fn entry_point(&self) -> Option<u64> {
        Some(self.image()?.elf.entry_point).filter(|&address| address != 0)
    }

    /// The section `name` of its ELF file, as it is stored.
    pub fn section(&self, name: &str) -> Option<LoadedSection<'_>> {
        let elf = &self.image()?.elf;
        match elf.section(name) {
            Some(section) => Some(LoadedSection { address: section.address, bytes: elf.stored(section)? }),
            None => {
                let address = elf.eh_frame_header.filter(|_| name == ".eh_frame_hdr")?;
                Some(LoadedSection { address, bytes: elf.loaded_from(address)? })
            }
        }
    }

    /// `.debug_frame`, from the binary or its debug file.
    pub fn debug_frame(&self) -> Option<&[u8]> {
        let read = |elf: &Elf| {
            elf.contents(elf.section(".debug_frame").or(elf.section(".zdebug_frame"))?).map(Cow::into_owned)
        };
        self.debug_frame.get_or_init(|| read(&self.image()?.elf).or_else(|| read(self.file_with_dwarf()?))).as_deref()
    }

    fn to_address(&self, placement: Placement, offset: u64) -> Option<u64> {
        match placement {
            Placement::Segments => self.image()?.elf.address_of(offset),
            Placement::Shifted(shift) => Some(offset.wrapping_sub(shift)),
        }
    }

    fn to_offset(&self, placement: Placement, address: u64) -> Option<u64> {
        match placement {
            Placement::Segments => self.image()?.elf.offset_of(address),
            Placement::Shifted(shift) => Some(address.wrapping_add(shift)),
        }
    }

    pub(crate) fn demangles(&self) -> bool {
        match self.origin.kind {
            Kind::File | Kind::Vdso | Kind::Jit { .. } | Kind::JitDump { .. } => self.context.search.demangle,
            Kind::Kernel { .. } | Kind::Module { .. } | Kind::Generated { .. } => self.context.search.demangle_kernel,
        }
    }

    pub(crate) fn image(&self) -> Option<&Image> {
        self.found_image().as_ref().ok()
    }

    /// The file or, failing that, the kernel's memory.
    fn code_image(&self) -> Option<&Image> {
        self.image().or_else(|| self.memory_image())
    }

    pub(crate) fn memory_image(&self) -> Option<&Image> {
        let from_memory = || {
            let (first, end) = match self.origin.kind {
                Kind::Kernel { .. } => (self.symbol_named("_stext")?, self.symbol_named("_etext")?.start),
                Kind::Module { start } | Kind::Generated { start, .. } => {
                    // A module's data may lie far from its code.
                    let first = self.symbols().find(|symbol| symbol.start >= start)?;
                    let near = self.symbols().filter(|symbol| symbol.start.wrapping_sub(start) < MOST_MODULE_CODE);
                    (
                        first,
                        near.map(|symbol| symbol.start.saturating_add(symbol.size))
                            .max()?
                            .min(start.saturating_add(MOST_MODULE_CODE)),
                    )
                }
                _ => return None,
            };
            let elf = self.context.kernel_memory(&self.origin, first.start..end, first.raw_name())?;
            Some(Image { elf: Arc::new(elf), placement: Placement::Shifted(0) })
        };
        self.memory.get_or_init(from_memory).as_ref()
    }

    fn found_image(&self) -> &Result<Image, Problem> {
        self.image.get_or_init(|| {
            let (context, origin) = (&self.context, &self.origin);
            let (elf, placement) = match &origin.kind {
                Kind::File => (context.find_file(origin)?, Placement::Segments),
                Kind::Vdso => (context.find_vdso(origin)?, Placement::Segments),
                Kind::Module { .. }
                    if origin.build_id.is_none()
                        && context.search.symfs.is_none()
                        && !context.provenance.is_this_kernel() =>
                {
                    return Err(Problem::ForeignKernel);
                }
                Kind::Module { start } => (context.find_file(origin)?, Placement::Shifted(*start)),
                Kind::Kernel { reference } => {
                    let elf = context.find_vmlinux(origin)?;
                    let shift = kernel::displacement(&elf::symbols::table(&[&elf], false), reference.as_ref());
                    (elf, Placement::Shifted(shift))
                }
                Kind::JitDump { pid } => {
                    let dump = context.jit_dump(*pid, &origin.path).ok_or(Problem::Missing)?;
                    (Elf::parse(&origin.path, dump.image().into())?, Placement::Segments)
                }
                Kind::Jit { .. } | Kind::Generated { .. } => return Err(Problem::Missing),
            };
            Ok(Image { elf: Arc::new(elf), placement })
        })
    }

    fn loaded_symbols(&self) -> Option<&Symbols> {
        self.symbols.get_or_init(|| self.load_symbols()).as_ref().ok()
    }

    fn load_symbols(&self) -> Result<Symbols, Problem> {
        let (context, origin) = (&self.context, &self.origin);
        let listed = |table, shift| Symbols { table, placement: Placement::Shifted(shift), stripped: false };
        match &origin.kind {
            Kind::File | Kind::Vdso | Kind::JitDump { .. } => self.symbols_of_image(),
            Kind::Jit { pid } => Ok(listed(context.perf_map(*pid)?, 0)),
            Kind::Generated { start, size } => {
                let name = Text::nul_terminated(origin.path.as_os_str().as_bytes().to_vec().into());
                Ok(listed(Table::nested(vec![Entry::new(*start, *size, 0, 0)], vec![name], false), 0))
            }
            Kind::Kernel { .. } if context.search.vmlinux.is_some() && context.search.kallsyms.is_none() => {
                self.symbols_of_image()
            }
            Kind::Kernel { reference } => match context.kernel_from_kallsyms(origin) {
                Ok(table) => {
                    let shift = kernel::displacement(&table, reference.as_ref());
                    Ok(listed(table, shift))
                }
                Err(problem) if context.search.kallsyms.is_some() || reference.is_none() => Err(problem),
                Err(problem) => self.symbols_of_image().or(Err(problem)),
            },
            Kind::Module { start } => {
                let from_kallsyms =
                    || context.module_from_kallsyms(origin, *start).map(|(table, shift)| listed(table, shift));
                match context.search.kallsyms {
                    Some(_) => from_kallsyms().map_or_else(|| self.symbols_of_image(), Ok),
                    None => self.symbols_of_image().or_else(|problem| from_kallsyms().ok_or(problem)),
                }
            }
        }
    }

    fn symbols_of_image(&self) -> Result<Symbols, Problem> {
        let Image { elf, placement } = self.found_image().as_ref().map_err(Problem::clone)?;
        let separate = || {
            self.context
                .find_debug_file(elf, &self.origin.path, Elf::has_symbol_table)
                .or_else(|| elf.mini_debug_info())
        };
        let separate = if elf.has_symbol_table() { None } else { separate() };
        let files: Vec<&Elf> = separate.iter().chain([&**elf]).collect();
        let stripped = !files.iter().any(|file| file.has_symbol_table());
        Ok(Symbols { table: elf::symbols::table(&files, self.demangles()), placement: *placement, stripped })
    }

    fn stubs(&self) -> Option<&Table> {
        let load = || {
            let symbols = self.loaded_symbols().filter(|symbols| matches!(symbols.placement, Placement::Segments))?;
            Some(plt::table(&self.image()?.elf, &symbols.table, self.demangles()))
        };
        self.stubs.get_or_init(load).as_ref()
    }

    fn file_with_dwarf(&self) -> Option<&Arc<Elf>> {
        let find = || {
            let elf = &self.image()?.elf;
            if elf.has_dwarf() {
                return Some(Arc::clone(elf));
            }
            self.context.find_debug_file(elf, &self.origin.path, Elf::has_dwarf).map(Arc::new)
        };
        self.debug_file.get_or_init(find).as_ref()
    }

    fn dwarf(&self) -> Option<&Dwarf> {
        let load = || Dwarf::load(self.file_with_dwarf()?, &self.origin.path, &self.context, self.demangles());
        self.dwarf.get_or_init(load).as_ref()
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Binary").field(&self.origin).finish()
    }
}

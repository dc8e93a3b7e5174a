//! One module of a recording, and the questions that can be asked of it.

mod names;
mod probing;
mod source;

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

pub use names::Symbol;
use names::Symbols;
use perfo_data::BuildId;

use crate::context::{Context, lock};
use crate::dwarf::Dwarf;
use crate::elf::{self, Elf};
use crate::go::GoTable;
use crate::source::NamedSources;
use crate::symbols::Table;
use crate::{Architecture, Cached, Catalog, GoFrame, Kind, LoadedSection, Origin, Problem, kernel};

const MOST_MODULE_CODE: u64 = 16 << 20;

/// A module whose files are read when first needed. See the [crate's introduction](crate) for what an offset is.
pub struct Binary {
    id: u32,
    origin: Origin,
    pub(crate) context: Arc<Context>,
    /// It stands for the files and tables below.
    catalog: Option<Arc<Catalog>>,
    image: OnceLock<Result<Image, Problem>>,
    /// For kernel code without a file, a copy of its memory.
    memory: OnceLock<Option<Image>>,
    symbols: OnceLock<Result<Symbols, Problem>>,
    stubs: OnceLock<Option<Table>>,
    bounds: OnceLock<Option<Table>>,
    go: OnceLock<Option<GoTable>>,
    debug_file: OnceLock<Option<Arc<Elf>>>,
    debug_frame: OnceLock<Option<Vec<u8>>>,
    dwarf: OnceLock<Option<Dwarf>>,
    pub(crate) named_sources: Arc<NamedSources>,
    built_by: OnceLock<Option<SystemTime>>,
    was_asked_for_names: AtomicBool,
}

pub(crate) struct Image {
    pub(crate) elf: Arc<Elf>,
    placement: Placement,
}

/// How offsets relate to the addresses in a file or table.
#[derive(Clone, Copy)]
enum Placement {
    /// Through the image's program headers.
    Segments,
    /// An offset is the address plus this, wrapping.
    Shifted(u64),
}

impl Binary {
    pub(crate) fn new(origin: Origin, context: Arc<Context>) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            catalog: if let Kind::Catalog { id } = origin.kind { Some(context.catalog(id)) } else { None },
            origin,
            context,
            image: OnceLock::new(),
            memory: OnceLock::new(),
            symbols: OnceLock::new(),
            stubs: OnceLock::new(),
            bounds: OnceLock::new(),
            go: OnceLock::new(),
            debug_file: OnceLock::new(),
            debug_frame: OnceLock::new(),
            dwarf: OnceLock::new(),
            named_sources: Arc::default(),
            built_by: OnceLock::new(),
            was_asked_for_names: AtomicBool::new(false),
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

    /// Why there is no ELF file to take code, source lines and unwind tables from.
    pub fn file_problem(&self) -> Option<&Problem> {
        self.found_image().as_ref().err()
    }

    /// The address that the ELF file, and so a disassembler, gives to `offset`.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.to_address(self.code_placement()?, offset)
    }

    /// The inverse of [`Self::address_of`].
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.to_offset(self.code_placement()?, address)
    }

    /// The bytes from `offset` to the end of its segment.
    pub fn code(&self, offset: u64) -> Option<&[u8]> {
        self.loaded_from(self.address_of(offset)?)
    }

    /// The bytes from an ELF address to the end of its segment.
    pub fn loaded_from(&self, address: u64) -> Option<&[u8]> {
        match &self.catalog {
            Some(catalog) => catalog.code(address),
            None => self.code_image()?.elf.loaded_from(address),
        }
    }

    /// The first ELF address and the bytes of the segment that holds an address.
    pub fn segment_around(&self, address: u64) -> Option<(u64, &[u8])> {
        let elf = &self.code_image()?.elf;
        let start = elf.segment_start(address)?;
        Some((start, elf.loaded_from(start)?))
    }

    /// The ELF file that stands for this binary, which may be a copy in the cache.
    pub fn file(&self) -> Option<&Path> {
        Some(&self.image()?.elf.path)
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
        match self.catalog {
            Some(_) => Some(self.context.provenance.architecture()),
            None => Some(self.code_image()?.elf.architecture),
        }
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
            None if name == ".eh_frame" => elf.eh_frame(),
            None => {
                let address = elf.eh_frame_header.filter(|_| name == ".eh_frame_hdr")?;
                Some(LoadedSection { address, bytes: elf.loaded_from(address)? })
            }
        }
    }

    /// What Go's own table says of the instruction at an ELF address.
    pub fn go_frame(&self, address: u64) -> Option<GoFrame<'_>> {
        self.go()?.frame(address)
    }

    fn go(&self) -> Option<&GoTable> {
        let find = || GoTable::find(&self.image()?.elf);
        (self.origin.kind == Kind::File).then(|| self.go.get_or_init(find).as_ref())?
    }

    fn code_placement(&self) -> Option<Placement> {
        if self.catalog.is_some() { Some(Placement::Shifted(0)) } else { Some(self.code_image()?.placement) }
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
            Kind::File | Kind::Vdso | Kind::Jit { .. } | Kind::JitDump { .. } | Kind::Catalog { .. } => {
                self.context.search.demangle
            }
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
                    let shift = kernel::displacement(&elf::symbols::table(&[&elf], None, false), reference.as_ref());
                    (elf, Placement::Shifted(shift))
                }
                Kind::JitDump { .. } => {
                    let dump = lock(&context.jit_dumps).get(origin).cloned().ok_or(Problem::Missing)?;
                    (Elf::parse(&origin.path, dump.image().into())?, Placement::Segments)
                }
                Kind::Jit { .. } | Kind::Catalog { .. } | Kind::Generated { .. } => return Err(Problem::Missing),
            };
            Ok(Image { elf: Arc::new(elf), placement })
        })
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Binary").field(&self.origin).finish()
    }
}

//! What can be mapped: programs, libraries, the kernel and its modules, JIT code, plain memory.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use perfo_binary::{Binary, Inode, Kind, Library, Origin, Symbol};
use perfo_data::{BuildId, BuildIdEntry, FileIdentity, Marker};

/// The number of a [`Module`] in its timeline. The numbering is the same at any thread count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub u32);

impl ModuleId {
    /// Stands for every address that lies in no mapping.
    pub const UNKNOWN: Self = Self(0);
}

/// An address apart from the process that ran it: all that its names depend on, and so the key of every cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The offset in the module's file or, where there is no file, the address itself.
    pub offset: u64,
    /// The module.
    pub module: ModuleId,
    /// It is a return address, and belongs to the call before it.
    pub is_return: bool,
}

/// What sort of thing a module is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// Memory that has no symbols, or no known mapping at all.
    Nameless,
    /// A program or a library.
    File,
    /// A library that is mapped straight from an archive.
    Member {
        /// An offset in the archive that lies in it.
        offset: u64,
    },
    /// The code that the kernel maps into each process.
    Vdso,
    /// Code that a process generated, as its perf map names it.
    Jit {
        /// The process.
        pid: i32,
    },
    /// Code in a jitdump.
    JitDump {
        /// The process.
        pid: i32,
        /// Which part of a dump that was read as it grew.
        part: u32,
    },
    /// Code of a runtime that the recording itself describes.
    Catalog {
        /// The process.
        pid: i32,
        /// The catalog, which all processes of a recording share.
        id: u64,
    },
    /// The kernel's own text.
    Kernel {
        /// A symbol and its address in the recording, from which relocation follows.
        reference: Option<(String, u64)>,
    },
    /// A loadable kernel module.
    KernelModule {
        /// Where it was loaded.
        start: u64,
    },
    /// One function that the kernel generated, such as a BPF program.
    KernelFunction {
        /// Its address.
        start: u64,
        /// Its length.
        size: u64,
    },
}

/// What a frame stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FrameKind {
    /// Code of an executable.
    Program,
    /// Code of a shared library.
    Library,
    /// The kernel, a module or a BPF program.
    Kernel,
    /// Code that a runtime generated.
    Jit,
    /// A function that was compiled into its caller.
    Inlined,
    /// Not code, but the name of the thread at the root of a stack.
    Thread,
    /// Not code, but a [`Marker`] of a thread that was off the processors.
    Waiting,
    /// An address in no known module.
    Unknown,
}

/// One binary or region of memory, shared by every process that maps it. perf calls it a DSO.
pub struct Module {
    /// What sort of thing it is.
    pub kind: ModuleKind,
    /// What frames in it stand for.
    pub frame_kind: FrameKind,
    /// Grows when its names have changed, as those of a running program's generated code do.
    pub generation: u64,
    /// Its path or description, as `script` shows it.
    pub long_name: String,
    /// Its name in a report.
    pub short_name: String,
    /// The first module with the same short name.
    pub namesake: ModuleId,
    /// Its build-id, if the recording has one.
    pub build_id: Option<BuildId>,
    /// The length of its largest mapping.
    pub size: u64,
    pub(super) id: ModuleId,
    path: Vec<u8>,
    identity: FileIdentity,
    library: Arc<Library>,
    binary: OnceLock<Option<Arc<Binary>>>,
}

impl Module {
    /// The path as it was recorded, which need not be UTF-8.
    pub fn path(&self) -> &OsStr {
        OsStr::from_bytes(&self.path)
    }

    /// Whether it is generated code that is laid over memory function by function.
    pub fn is_described_code(&self) -> bool {
        matches!(self.kind, ModuleKind::JitDump { .. } | ModuleKind::Catalog { .. })
    }

    /// Whether it belongs to a kernel.
    pub fn is_kernel(&self) -> bool {
        use ModuleKind as K;
        matches!(self.kind, K::Kernel { .. } | K::KernelModule { .. } | K::KernelFunction { .. })
    }

    /// Its symbols, debug information and code, which load when they are first used.
    #[inline]
    pub fn binary(&self) -> Option<&Arc<Binary>> {
        self.binary.get_or_init(|| self.origin().map(|origin| self.library.binary(&origin))).as_ref()
    }

    /// The symbol that holds `place`.
    pub fn symbol(&self, place: Place) -> Option<Symbol<'_>> {
        self.symbol_around(place).0
    }

    /// Likewise, with the offsets nearby that are sure to have the same answer, be they return addresses or not.
    pub fn symbol_around(&self, place: Place) -> (Option<Symbol<'_>>, Range<u64>) {
        let Some(binary) = self.binary() else { return (None, 0..u64::MAX) };
        // Callchains do not mark where an interrupt or a signal came in, and there an address is exact. The
        // kernel pads its functions, so it needs no step back; a signal trampoline has nothing before it.
        let offset = if self.is_kernel() { place.offset } else { place.code_offset() };
        let (symbol, around) = binary.symbol_around(offset);
        let is_settled = offset == place.offset || around.contains(&place.offset);
        match symbol.filter(|function| !function.is_open_ended) {
            // Code runs on from one mere label into the next.
            None if !is_settled => (binary.symbol(place.offset).or(symbol), 0..0),
            _ => (symbol, around.start.saturating_add(1)..around.end),
        }
    }

    /// Likewise, but a function that has no symbol gets one by its bounds.
    pub fn function_around(&self, place: Place) -> (Option<Symbol<'_>>, Range<u64>) {
        match (self.symbol_around(place), self.binary()) {
            ((None, nameless), Some(binary)) => {
                let (function, around) = binary.function_around(place.code_offset());
                (function, nameless.start.max(around.start.saturating_add(1))..nameless.end.min(around.end))
            }
            (named, _) => named,
        }
    }

    fn origin(&self) -> Option<Origin> {
        let kind = match self.kind.clone() {
            ModuleKind::Nameless => return None,
            ModuleKind::File | ModuleKind::Member { .. } => Kind::File,
            ModuleKind::Vdso => Kind::Vdso,
            ModuleKind::JitDump { pid, part } => Kind::JitDump { pid: pid.cast_unsigned(), part },
            ModuleKind::Catalog { id, .. } => return Some(Origin::new(Kind::Catalog { id }, "[JIT]")),
            ModuleKind::Jit { pid } => Kind::Jit { pid: pid.cast_unsigned() },
            ModuleKind::Kernel { reference } => Kind::Kernel { reference },
            ModuleKind::KernelModule { start } => Kind::Module { start },
            ModuleKind::KernelFunction { start, size } => Kind::Generated { start, size },
        };
        let inode = match self.identity {
            FileIdentity::Inode { inode: number @ 1.., generation, .. } => Some(Inode { number, generation }),
            _ => None,
        };
        let member = if let ModuleKind::Member { offset } = self.kind { Some(offset) } else { None };
        Some(Origin { kind, path: self.path().into(), build_id: self.build_id, inode, member })
    }
}

impl Place {
    /// An offset inside the instruction that was running: for a return address, inside the call.
    pub fn code_offset(self) -> u64 {
        self.offset.wrapping_sub(self.is_return.into())
    }
}

/// Every module that a recording has mapped so far.
pub(super) struct Modules {
    pub(super) generation: u64,
    pub(super) lately_mapped: HashSet<ModuleId>,
    all: Vec<Module>,
    by_path: HashMap<Vec<u8>, Vec<ModuleId>>,
    by_short_name: HashMap<String, ModuleId>,
    known: HashMap<(ModuleKind, Vec<u8>, FileIdentity), ModuleId>,
    /// From the recording's table, for mappings that carry none.
    build_ids: HashMap<Vec<u8>, BuildId>,
    library: Arc<Library>,
}

impl Modules {
    pub(super) fn new(library: Arc<Library>) -> Self {
        let mut modules = Self {
            generation: 0,
            lately_mapped: HashSet::default(),
            all: Vec::new(),
            by_path: HashMap::default(),
            by_short_name: HashMap::default(),
            known: HashMap::default(),
            build_ids: HashMap::default(),
            library,
        };
        modules.intern(ModuleKind::Nameless, b"[unknown]", FileIdentity::Unknown, 0);
        modules
    }

    pub(super) fn all(&self) -> &[Module] {
        &self.all
    }

    pub(super) fn release_binaries(&mut self, is_spare: impl Fn(&Module, &Binary) -> bool) {
        for module in &mut self.all {
            if let Some(binary) = module.binary.get().and_then(Option::as_ref).filter(|binary| is_spare(module, binary))
            {
                self.library.release(binary.origin());
                module.binary.take();
            }
        }
    }

    /// Has a module read its perf map again, if that has changed.
    pub(super) fn refresh(&mut self, id: ModuleId) {
        let module = &mut self.all[id.0 as usize];
        if let Some(binary) = module.binary().filter(|binary| binary.is_outdated()) {
            self.library.release(binary.origin());
            module.binary.take();
            self.generation += 1;
            module.generation = self.generation;
        }
    }

    /// Takes a module for a program, unless it is named like a library. Says whether it did.
    pub(super) fn take_for_program(&mut self, id: ModuleId) -> bool {
        let module = &mut self.all[id.0 as usize];
        let name = module.short_name.trim_end_matches(|letter: char| letter == '.' || letter.is_ascii_digit());
        if module.kind == ModuleKind::File && module.frame_kind == FrameKind::Library && !name.ends_with(".so") {
            module.frame_kind = FrameKind::Program;
        }
        module.frame_kind == FrameKind::Program
    }

    /// Whether the table of the recording has a build-id for this path.
    pub(super) fn has_build_id(&self, path: &[u8]) -> bool {
        self.build_ids.contains_key(path)
    }

    pub(super) fn library(&self) -> &Arc<Library> {
        &self.library
    }

    pub(super) fn intern(&mut self, kind: ModuleKind, path: &[u8], identity: FileIdentity, size: u64) -> ModuleId {
        // Nearly every mapping is of the file that was last seen at its path.
        let is_same =
            |id: &&ModuleId| (&self.all[id.0 as usize].kind, self.all[id.0 as usize].identity) == (&kind, identity);
        let latest = self.by_path.get(path).and_then(|ids| ids.last()).filter(is_same).copied();
        let id = latest.unwrap_or_else(|| self.find_or_add(kind, path, identity, size));
        self.lately_mapped.insert(id);
        let module = &mut self.all[id.0 as usize];
        module.size = module.size.max(size);
        id
    }

    fn find_or_add(&mut self, kind: ModuleKind, path: &[u8], identity: FileIdentity, size: u64) -> ModuleId {
        let mut key = (kind, path.to_vec(), identity);
        if let FileIdentity::Inode { major, minor, inode, .. } = identity {
            // /proc gives no generation, and the kernel's later records must not make a second module.
            key.2 = FileIdentity::Inode { major, minor, inode, generation: 0 };
            if !self.known.contains_key(&key) {
                key.2 = identity;
            }
        }
        *self.known.entry(key).or_insert_with_key(|(kind, path, _)| {
            let id = ModuleId(self.all.len() as u32);
            let own_build_id = if let FileIdentity::BuildId(build_id) = identity { build_id } else { None };
            let long_name = String::from_utf8_lossy(path).into_owned();
            let short_name = short_name(kind, &long_name);
            let build_id = own_build_id.or_else(|| self.build_ids.get(path).copied());
            // perf shows a kernel module's path only if the recording's table has it.
            let is_unlisted = !self.build_ids.contains_key(path) && matches!(kind, ModuleKind::KernelModule { .. });
            let long_name = if is_unlisted { short_name.clone() } else { long_name };
            self.by_path.entry(path.clone()).or_default().push(id);
            self.all.push(Module {
                id,
                frame_kind: frame_kind(id, kind, &short_name),
                generation: 0,
                namesake: *self.by_short_name.entry(short_name.clone()).or_insert(id),
                short_name,
                long_name,
                kind: kind.clone(),
                build_id,
                size,
                path: path.clone(),
                identity,
                library: self.library.clone(),
                binary: OnceLock::new(),
            });
            id
        })
    }

    pub(super) fn add_build_id(&mut self, entry: &BuildIdEntry) {
        let Some(build_id) = entry.build_id else { return };
        if self.build_ids.insert(entry.path.clone(), build_id).is_some() {
            return;
        }
        for id in self.by_path.get(&entry.path).into_iter().flatten() {
            let module = &mut self.all[id.0 as usize];
            module.long_name = String::from_utf8_lossy(&module.path).into_owned();
            if module.build_id.is_none() {
                module.build_id = Some(build_id);
                module.binary.take();
            }
        }
    }
}

fn frame_kind(id: ModuleId, kind: &ModuleKind, name: &str) -> FrameKind {
    use ModuleKind as K;
    match *kind {
        _ if id == ModuleId::UNKNOWN => FrameKind::Unknown,
        K::KernelFunction { start, .. } if Marker::ALL.iter().any(|it| it.address == start) => FrameKind::Waiting,
        K::Kernel { .. } | K::KernelModule { .. } | K::KernelFunction { .. } => FrameKind::Kernel,
        K::Jit { .. } | K::JitDump { .. } | K::Catalog { .. } => FrameKind::Jit,
        // What `inject --jit` makes of a jitdump.
        K::File if name.starts_with("jitted-") => FrameKind::Jit,
        K::File | K::Member { .. } | K::Vdso | K::Nameless => FrameKind::Library,
    }
}

fn short_name(kind: &ModuleKind, path: &str) -> String {
    let file_name = path.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(path);
    match kind {
        ModuleKind::Jit { pid } | ModuleKind::JitDump { pid, .. } | ModuleKind::Catalog { pid, .. } => {
            format!("[JIT] tid {pid}")
        }
        ModuleKind::KernelModule { .. } => match file_name.rsplit_once(".ko") {
            Some((name, _compression)) if !path.starts_with('[') => format!("[{}]", name.replace('-', "_")),
            _ => file_name.to_owned(),
        },
        _ => file_name.to_owned(),
    }
}

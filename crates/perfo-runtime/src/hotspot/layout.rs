//! What is needed of those tables, and what does not change once the VM has started.

use std::ops::Range;

use perfo_binary::Architecture;

use super::structs::{Field, Structs};
use crate::{Loaded, Memory, Unreadable};

const OLDEST: u64 = 8;
const NEWEST: u64 = 25;
const MOST_HEAPS: u64 = 8;
const MOST_CODELETS: usize = 2000;
const MOST_FLAGS: u64 = 10_000;

pub(super) struct Layout {
    pub(super) architecture: Architecture,
    /// Of Java.
    pub(super) version: u64,
    pub(super) heaps: Vec<Heap>,
    pub(super) interpreter: Range<u64>,
    /// The parts of the interpreter that build a method's frame.
    pub(super) method_entries: Vec<Range<u64>>,
    /// Where Java code returns to when the VM has called it.
    pub(super) call_stub_return: u64,
    /// `-XX:+DebugNonSafepoints`.
    pub(super) describes_every_instruction: bool,
    pub(super) blob: BlobFields,
    pub(super) nmethod: NmethodFields,
    pub(super) method: MethodFields,
}

/// A part of the code cache.
pub(super) struct Heap {
    pub(super) addresses: Range<u64>,
    /// A byte for each segment, which says how far back its block starts.
    pub(super) segment_map: u64,
    pub(super) segment_shift: u32,
}

pub(super) struct BlobFields {
    /// Of the `HeapBlock` before it.
    pub(super) block_size: u64,
    pub(super) block_used: Field,
    pub(super) name: Field,
    pub(super) size: Field,
    /// An address, or an offset.
    pub(super) code_begin: Result<Field, Field>,
    pub(super) data_offset: Field,
    pub(super) frame_size: Field,
    pub(super) frame_complete: Field,
}

pub(super) struct NmethodFields {
    pub(super) method: Field,
    pub(super) compile_id: Field,
    pub(super) stub_offset: Field,
    pub(super) original_pc_offset: Field,
    /// What the offsets of the debug information count from, if not from the blob.
    pub(super) immutable_data: Option<Field>,
    pub(super) pcs_start: Field,
    pub(super) pcs_end: Field,
    /// An address, or an offset.
    pub(super) scopes: Result<Field, Field>,
    /// What the offset of the metadata counts from, if not from the blob or its data.
    pub(super) mutable_data: Option<Field>,
    pub(super) metadata_offset: Field,
    pub(super) pc_size: u64,
    pub(super) pc_offset: u64,
    pub(super) pc_scope: u64,
}

pub(super) struct MethodFields {
    pub(super) constant_part: Field,
    pub(super) constant_part_size: u64,
    pub(super) words: Field,
    pub(super) flags: Field,
    pub(super) code_size: Field,
    pub(super) name_index: Field,
    pub(super) signature_index: Field,
    pub(super) pool: Field,
    pub(super) pool_size: u64,
    pub(super) holder: Field,
    pub(super) class_name: Field,
    /// In the pool, or in the class.
    pub(super) file_index: Result<Field, Field>,
    pub(super) symbol_length: Field,
    pub(super) symbol_body: Field,
}

impl Layout {
    pub(super) fn of(loaded: &Loaded<'_>, memory: &mut Memory) -> Result<Self, Unreadable> {
        let structs = Structs::read(loaded, memory).ok_or(Unreadable::NotYet)?;
        let major = structs.field("Abstract_VM_Version::_vm_major_version").and_then(|it| it.get(memory, 0));
        // Up to Java 8 the VM had numbers of its own, and reached 25.
        let version = match (major, structs.field("CodeCache::_heap")) {
            (None | Some(0), _) => return Err(Unreadable::NotYet),
            (Some(major), Some(_)) => major.saturating_sub(17),
            (Some(major), None) => major,
        };
        let unknown = Unreadable::Version { version: version.to_string(), known: "8 to 25" };
        let fields = (OLDEST..=NEWEST).contains(&version).then(|| fields(&structs)).flatten().ok_or(unknown)?;
        Self::started(&structs, memory, loaded.architecture(), version, fields).ok_or(Unreadable::NotYet)
    }

    fn started(
        structs: &Structs,
        memory: &mut Memory,
        architecture: Architecture,
        version: u64,
        (blob, nmethod, method): (BlobFields, NmethodFields, MethodFields),
    ) -> Option<Self> {
        // The interpreter is whole once Java code has started a thread.
        structs.field("Threads::_number_of_threads")?.get(memory, 0).filter(|&threads| threads > 1)?;
        let queue = structs.field("AbstractInterpreter::_code")?.get(memory, 0)?;
        let mut of_queue = |name| structs.field(name)?.get(memory, queue);
        let (start, end) = (of_queue("StubQueue::_stub_buffer")?, of_queue("StubQueue::_queue_end")?);
        let interpreter = start..start + end;
        Some(Self {
            architecture,
            version,
            heaps: heaps(structs, memory)?,
            method_entries: method_entries(structs, memory, interpreter.clone())?,
            interpreter,
            call_stub_return: structs.field("StubRoutines::_call_stub_return_address")?.get(memory, 0)?,
            describes_every_instruction: flag(structs, memory, "DebugNonSafepoints").unwrap_or(false),
            blob,
            nmethod,
            method,
        })
    }

    pub(super) fn heap_of(&self, address: u64) -> Option<&Heap> {
        self.heaps.iter().find(|heap| heap.addresses.contains(&address))
    }
}

fn fields(structs: &Structs) -> Option<(BlobFields, NmethodFields, MethodFields)> {
    let field = |name| structs.field(name);
    let either = |first, second| field(first).map(Ok).or_else(|| field(second).map(Err));
    let blob = BlobFields {
        block_size: structs.size("HeapBlock")?,
        block_used: field("HeapBlock::Header::_used")?,
        name: field("CodeBlob::_name")?,
        size: field("CodeBlob::_size")?,
        code_begin: either("CodeBlob::_code_begin", "CodeBlob::_code_offset")?,
        data_offset: field("CodeBlob::_data_offset")?,
        frame_size: field("CodeBlob::_frame_size")?,
        frame_complete: field("CodeBlob::_frame_complete_offset")?,
    };
    let (immutable_data, mutable_data) = (field("nmethod::_immutable_data"), field("CodeBlob::_mutable_data"));
    let nmethod = NmethodFields {
        method: structs.any(&["nmethod::_method", "CompiledMethod::_method"])?,
        compile_id: field("nmethod::_compile_id")?,
        stub_offset: field("nmethod::_stub_offset")?,
        original_pc_offset: field("nmethod::_orig_pc_offset")?,
        immutable_data,
        pcs_start: field("nmethod::_scopes_pcs_offset")?,
        pcs_end: field(if immutable_data.is_some() {
            "nmethod::_scopes_data_offset"
        } else {
            "nmethod::_dependencies_offset"
        })?,
        scopes: either("CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset")?,
        mutable_data,
        metadata_offset: field(if mutable_data.is_some() {
            "CodeBlob::_relocation_size"
        } else {
            "nmethod::_metadata_offset"
        })?,
        pc_size: structs.size("PcDesc").filter(|&size| size >= 8)?,
        pc_offset: field("PcDesc::_pc_offset")?.offset,
        pc_scope: field("PcDesc::_scope_decode_offset")?.offset,
    };
    let method = MethodFields {
        constant_part: field("Method::_constMethod")?,
        constant_part_size: structs.size("ConstMethod")?,
        words: field("ConstMethod::_constMethod_size")?,
        flags: structs.any(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
        code_size: field("ConstMethod::_code_size")?,
        name_index: field("ConstMethod::_name_index")?,
        signature_index: field("ConstMethod::_signature_index")?,
        pool: field("ConstMethod::_constants")?,
        pool_size: structs.size("ConstantPool")?,
        holder: field("ConstantPool::_pool_holder")?,
        class_name: field("Klass::_name")?,
        file_index: either("ConstantPool::_source_file_name_index", "InstanceKlass::_source_file_name_index")?,
        symbol_length: field("Symbol::_length")?,
        symbol_body: field("Symbol::_body")?,
    };
    Some((blob, nmethod, method))
}

fn heaps(structs: &Structs, memory: &mut Memory) -> Option<Vec<Heap>> {
    let addresses = match structs.field("CodeCache::_heap") {
        Some(only) => vec![only.get(memory, 0)?],
        None => {
            let array = structs.field("CodeCache::_heaps")?.get(memory, 0)?;
            let count = structs.any(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?.get(memory, array)?;
            let data = structs.field("GrowableArray<int>::_data")?.get(memory, array)?;
            (0..count.min(MOST_HEAPS)).map(|index| memory.pointer(data + 8 * index)).collect::<Option<_>>()?
        }
    };
    let (low, high) = (structs.field("VirtualSpace::_low_boundary")?, structs.field("VirtualSpace::_high_boundary")?);
    let heap = |heap: u64| {
        let space = |name| heap.checked_add(structs.field(name)?.offset);
        let (code, map) = (space("CodeHeap::_memory")?, space("CodeHeap::_segmap")?);
        Some(Heap {
            addresses: low.get(memory, code)?..high.get(memory, code)?,
            segment_map: low.get(memory, map)?,
            segment_shift: structs.field("CodeHeap::_log2_segment_size")?.get(memory, heap).filter(|&it| it < 32)?
                as u32,
        })
    };
    addresses.into_iter().map(heap).collect()
}

fn method_entries(structs: &Structs, memory: &mut Memory, mut rest: Range<u64>) -> Option<Vec<Range<u64>>> {
    let (size, description) =
        (structs.field("InterpreterCodelet::_size")?, structs.field("InterpreterCodelet::_description")?);
    let mut entries = Vec::new();
    for _ in 0..MOST_CODELETS {
        if rest.is_empty() {
            break;
        }
        let codelet = rest.start..rest.start + size.get(memory, rest.start)?;
        let description = description.get(memory, rest.start).and_then(|text| memory.c_string(text))?;
        rest.start = codelet.end;
        entries.extend(description.starts_with("method entry point").then_some(codelet));
    }
    Some(entries)
}

fn flag(structs: &Structs, memory: &mut Memory, wanted: &str) -> Option<bool> {
    let kind = if structs.size("JVMFlag").is_some() { "JVMFlag" } else { "Flag" };
    let field = |name: &str| structs.field(&format!("{kind}::{name}"));
    let (first, size, name) = (field("flags")?.get(memory, 0)?, structs.size(kind)?, field("_name")?);
    for flag in (0..MOST_FLAGS).map(|index| first + index * size) {
        if name.get(memory, flag).and_then(|text| memory.c_string(text))? == wanted {
            let value = field("_addr")?.get(memory, flag)?;
            return Some(memory.u8(value)? != 0);
        }
    }
    None
}

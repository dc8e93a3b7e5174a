//! The code cache: compiled methods, the interpreter and stubs, each in a `CodeBlob`.

use std::ops::Range;
use std::sync::Arc;

use perfo_unwind::FrameAddress;

use super::heaps::blob_start;
use super::layout::Layout;
use super::methods::Methods;
use super::scopes::Scopes;
use crate::cache::{Cache, Fingerprint};
use crate::code::Sites;
use crate::{Location, Memory};

pub(super) struct Blob {
    pub(super) code: Range<u64>,
    /// In bytes, with the return address; zero if it has no fixed size.
    pub(super) frame_size: u64,
    /// From where in the code the frame is whole.
    pub(super) frame_complete: Option<u64>,
    pub(super) sites: Sites,
    pub(super) compiled: Option<Compiled>,
}

/// What an `nmethod` has besides.
pub(super) struct Compiled {
    /// Where the method's own code ends. A frame that has been deoptimized returns to a stub after it.
    pub(super) stubs: u64,
    /// Where in that frame the true return address is kept.
    pub(super) original_pc_offset: u64,
    scopes: Scopes,
}

#[derive(Default)]
pub(super) struct CodeCache {
    blobs: Cache<Blob>,
    pub(super) methods: Methods,
}

impl CodeCache {
    /// The blob whose code holds `address`.
    pub(super) fn blob(&mut self, layout: &Layout, memory: &mut Memory, address: u64) -> Option<Arc<Blob>> {
        layout.heap_of(address)?;
        self.blobs.get(memory, address).or_else(|| {
            let mut fingerprint = Fingerprint::default();
            let start = blob_start(layout, memory, address)?;
            let blob = self.read(layout, memory, start, &mut fingerprint).filter(|it| it.code.contains(&address))?;
            Some(self.blobs.insert(memory, blob.code.clone(), fingerprint, blob))
        })
    }

    pub(super) fn locate(&mut self, layout: &Layout, memory: &mut Memory, address: FrameAddress) -> Option<Location> {
        let blob = self.blob(layout, memory, address.lookup_address())?;
        blob.sites.compiled(memory, address, |memory, _| {
            blob.compiled.as_ref()?.scopes.lines(layout, memory, &mut self.methods, blob.code.start, address)
        })
    }

    fn read(
        &mut self,
        layout: &Layout,
        memory: &mut Memory,
        start: u64,
        fingerprint: &mut Fingerprint,
    ) -> Option<Blob> {
        let (fields, nmethod) = (&layout.blob, &layout.nmethod);
        let name = fingerprint.pointer(memory, start.checked_add(fields.name.offset)?)?;
        fingerprint.word(memory, start.checked_add(fields.size.offset)?)?;
        let code = match fields.code_begin {
            Ok(address) => address.get(memory, start)?,
            Err(offset) => start + offset.get(memory, start)?,
        }..start + fields.data_offset.get(memory, start)?;
        let mut name: Arc<str> = memory.c_string(name)?.into();
        let (mut compiled, mut compile_id) = (None, 0);
        if matches!(&*name, "nmethod" | "native nmethod") {
            compile_id = fingerprint.word(memory, start.checked_add(nmethod.compile_id.offset)?)? as u32;
            let method = nmethod.method.get(memory, start)?;
            name = self.methods.get(layout, memory, method)?.sites.function.name.clone();
            compiled = Some(Compiled {
                stubs: start + nmethod.stub_offset.get(memory, start)?,
                original_pc_offset: nmethod.original_pc_offset.get(memory, start).unwrap_or(0),
                scopes: Scopes::read(layout, memory, start, method)?,
            });
        }
        Some(Blob {
            frame_size: 8 * fields.frame_size.signed(memory, start)?.clamp(0, 1 << 24) as u64,
            frame_complete: fields.frame_complete.get(memory, start).map(|offset| code.start + offset),
            sites: Sites::new(name, code.end.checked_sub(code.start)?, Some(code.start), compile_id)?,
            code,
            compiled,
        })
    }
}

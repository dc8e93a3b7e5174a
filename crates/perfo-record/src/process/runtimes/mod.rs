//! Reads the runtimes of the recorded processes, and names their frames in the recording.
//!
//! On its way through the recorder, a sample has an address in the [`Catalog`] for each frame that was named. As it
//! leaves, the records that define those go before it, and compiled frames get their real addresses back.

mod catalog;
mod host;
mod memory;
mod watch;
mod writer;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use catalog::Catalog;
use foldhash::HashMap;
use host::Host;
pub(super) use host::Reader;
use perfo_data::write::code_fields;
use perfo_data::{Attr, CATALOG_ADDRESSES, Endian, Layout, RawRecord, RecordKind, Records, Sample};
use perfo_runtime::Chain;
use perfo_unwind::{FrameAddress, Stack};
pub(crate) use watch::Watch;
pub(super) use writer::CatalogWriter;

use crate::sampling::STACK_POINTER;

const ABI_64_BIT: u64 = 2;

/// What the threads that read runtimes share.
#[derive(Default)]
pub(crate) struct Runtimes {
    /// The processes that have a runtime.
    hosts: RwLock<HashMap<i32, Arc<Host>>>,
    catalog: Mutex<Catalog>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runtimes {
    pub(super) fn are_any(&self) -> bool {
        !self.hosts.read().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    fn host(&self, pid: i32) -> Option<Arc<Host>> {
        self.hosts.read().unwrap_or_else(PoisonError::into_inner).get(&pid).cloned()
    }

    /// For the runtimes in the process of `sample`, if any can be read.
    pub(super) fn reader(&self, sample: &Sample<'_>) -> Option<Reader> {
        self.host(sample.id.pid).filter(|_| !sample.cpu_mode().is_guest())?.reader(sample.id.tid)
    }

    /// Reads the frames that the threads of new samples have on the heap. The sooner, the better.
    pub(crate) fn glimpse(&self, records: &[u8], layout: &Layout) {
        for record in Records::new(records, Endian::NATIVE).filter(|record| record.kind == RecordKind::SAMPLE) {
            let attr = layout.event_of(&record).map(|(_, attr)| attr).filter(|attr| attr.sample_stack_user > 0);
            if let Some(Ok(sample)) = attr.map(|attr| Sample::parse(&record, attr))
                && let Some((host, stack)) = self.host(sample.id.pid).zip(stack_of(&sample))
            {
                host.glimpse(sample.id, stack);
            }
        }
    }

    /// Appends the addresses of a chain to which `reader` has added.
    pub(super) fn add_addresses(&self, chain: &Chain<'_>, out: &mut Vec<u64>) {
        let mut catalog = lock(&self.catalog);
        for link in &chain.links {
            out.push(link.location.as_ref().map_or(link.address.address(), |it| catalog.address_of(it, true)));
        }
    }

    /// Names the compiled code in the sample of `attr` at the start of `bytes`.
    pub(super) fn name_code(&self, reader: &mut Reader, bytes: &mut [u8], attr: &Attr) -> Option<()> {
        let record = RawRecord::frame(bytes, Endian::NATIVE).ok()?;
        let fields = code_fields(&record, &Sample::parse(&record, attr).ok()?, attr);
        let located = fields.filter(|field| field.address < CATALOG_ADDRESSES.start).filter_map(|field| {
            let kind = if field.is_return { FrameAddress::ReturnAddress } else { FrameAddress::InstructionPointer };
            Some((field, reader.locate(kind(field.address))?))
        });
        let located: Vec<_> = located.collect();
        let mut catalog = lock(&self.catalog);
        located.iter().for_each(|(field, location)| field.set(bytes, catalog.address_of(location, field.is_return)));
        Some(())
    }

    /// Likewise for all the samples that have no copy of the stack.
    pub(super) fn name_code_without_stacks(&self, mut records: &mut [u8], layout: &Layout) {
        while let Ok(record) = RawRecord::frame(records, Endian::NATIVE) {
            let length = record.as_bytes().len();
            let event = (record.kind == RecordKind::SAMPLE).then(|| layout.event_of(&record)).flatten();
            if let Some((_, attr)) = event.filter(|(_, attr)| attr.sample_stack_user == 0)
                && let Some(mut reader) = Sample::parse(&record, attr).ok().and_then(|sample| self.reader(&sample))
            {
                self.name_code(&mut reader, records, attr);
            }
            records = &mut records[length..];
        }
    }
}

/// The copy in a sample of a 64-bit thread.
pub(super) fn stack_of<'a>(sample: &Sample<'a>) -> Option<Stack<'a>> {
    let (_, top) = sample.user_registers.iter().find(|&(number, _)| number == STACK_POINTER)?;
    (sample.user_registers.abi == ABI_64_BIT).then(|| Stack::new(top, sample.user_stack))
}

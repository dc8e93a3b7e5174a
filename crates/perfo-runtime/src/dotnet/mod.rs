//! .NET. It does not describe its structures, but lists its code when it is asked through its diagnostics socket.

mod diagnostics;
mod listing;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use listing::Listing;
use perfo_binary::Architecture;
use perfo_unwind::{End, Exit, FrameAddress, GeneratedFrame};

use crate::code::Sites;
use crate::prologue::Prologues;
use crate::recognise::{Kind, Opened};
use crate::{Function, Loaded, Location, Memory, Runtime, Unreadable};

/// The list is read on at most this often.
const INTERVAL: Duration = Duration::from_millis(2);
const MOST_METHODS: usize = 2 << 20;

pub(crate) static KIND: Kind =
    Kind { name: ".NET", mark: "coreclr_initialize", section: None, symbols: &[], has_heap_frames: false, open };

struct Methods {
    listing: Listing,
    /// By their first address.
    known: BTreeMap<u64, Arc<Sites>>,
    read_at: Option<Instant>,
}

struct DotNet {
    architecture: Architecture,
    methods: Arc<Mutex<Methods>>,
    prologues: Prologues,
}

fn open(loaded: &Loaded<'_>, _memory: &mut Memory) -> Opened {
    if !loaded.may_set_up {
        return Err(Unreadable::Declined);
    }
    let methods = Methods { listing: Listing::begin(loaded.pid)?, known: BTreeMap::new(), read_at: None };
    Ok(DotNet::boxed(loaded.architecture(), Arc::new(Mutex::new(methods))))
}

impl DotNet {
    fn boxed(architecture: Architecture, methods: Arc<Mutex<Methods>>) -> Box<dyn Runtime> {
        Box::new(Self { architecture, methods, prologues: Prologues::new(architecture) })
    }
}

fn method_at(methods: &Mutex<Methods>, memory: &Memory, address: u64) -> Option<Arc<Sites>> {
    let Methods { listing, known, read_at } = &mut *methods.lock().unwrap_or_else(PoisonError::into_inner);
    if read_at.is_none_or(|then| memory.now > then + INTERVAL) {
        *read_at = Some(memory.now);
        listing.read_on(|start, size, name| {
            // A method is one function in all its tiers, whose names follow in brackets.
            let name = String::from_utf8_lossy(name);
            let name = name.rsplit_once(")[").map_or(&*name, |(method, _)| &name[..=method.len()]);
            let Some(sites) = Sites::new(name.into(), size, Some(start), ()).filter(|_| known.len() < MOST_METHODS)
            else {
                return;
            };
            known.extract_if(start..start.saturating_add(size), |_, _| true).for_each(drop);
            known.insert(start, Arc::new(sites));
        });
    }
    let (start, sites) = known.range(..=address).next_back()?;
    (address - start < sites.function.size.into()).then(|| Arc::clone(sites))
}

impl Runtime for DotNet {
    fn twin(&self) -> Box<dyn Runtime> {
        Self::boxed(self.architecture, Arc::clone(&self.methods))
    }

    fn exit_of(&mut self, memory: &mut Memory, frame: &GeneratedFrame<'_>) -> Option<Exit> {
        let method = method_at(&self.methods, memory, frame.address.lookup_address())?;
        let is_code = |memory: &mut Memory, address| method_at(&self.methods, memory, address).is_some();
        let Function { key, address: start, .. } = *method.function;
        let exit = self.prologues.exit_of(memory, frame, key, is_code);
        // Its compiler gives small methods no frame pointer, even if they call others.
        let bare = (exit == Exit::ByFramePointer)
            .then(|| self.prologues.without_frame_pointer(memory, start?, frame.address.address(), key));
        Some(bare.flatten().map_or(exit, |bare| bare.caller(frame).map_or(Exit::End(End::StackCut), Exit::To)))
    }

    fn locate(&mut self, memory: &mut Memory, address: FrameAddress) -> Option<Location> {
        let method = method_at(&self.methods, memory, address.lookup_address())?;
        method.compiled(memory, address, |_, _| Some((0..u32::MAX, Vec::new())))
    }
}

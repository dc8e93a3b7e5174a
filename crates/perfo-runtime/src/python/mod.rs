//! CPython. Its frames are on the heap, and each call of `_PyEval_EvalFrameDefault` runs one or more of them.

mod code;
mod frames;
mod layout;
mod lines;
mod threads;

use std::ops::Range;
use std::sync::Arc;

use code::Codes;
use foldhash::HashSet;
use layout::Layout;
use perfo_unwind::Stack;
use threads::Threads;

use crate::glimpse::Merger;
use crate::recognise::{Kind, Opened};
use crate::{Chain, Glimpse, Loaded, Memory, Runtime};

const LOOP: &str = "_PyEval_EvalFrameDefault";
const MOST_CALL_SITES: usize = 1000;
const MOST_READINGS: usize = 5;

pub(crate) static KIND: Kind = Kind {
    name: "Python",
    mark: "Py_GetVersion",
    section: Some(".PyRuntime"),
    symbols: &["_PyRuntime", "Py_Version", "PyIter_Send", "PyCMethod_New", LOOP],
    has_heap_frames: true,
    open,
};

struct Python {
    layout: Arc<Layout>,
    /// The code of the interpreter's loop.
    loop_code: Range<u64>,
    /// Where that is called from. The compiler moves its rare paths elsewhere, and they have no symbol that is exported.
    call_sites: HashSet<u64>,
    threads: Threads,
    codes: Codes,
    merger: Merger,
}

fn open(loaded: &Loaded<'_>, memory: &mut Memory) -> Opened {
    Ok(Python::boxed(Arc::new(Layout::of(loaded, memory)?), loaded.range(LOOP).unwrap_or_default()))
}

impl Python {
    fn boxed(layout: Arc<Layout>, loop_code: Range<u64>) -> Box<dyn Runtime> {
        let (call_sites, threads, codes, merger) = Default::default();
        Box::new(Self { layout, loop_code, call_sites, threads, codes, merger })
    }
}

impl Runtime for Python {
    fn twin(&self) -> Box<dyn Runtime> {
        Self::boxed(Arc::clone(&self.layout), self.loop_code.clone())
    }

    fn glimpse(&mut self, memory: &mut Memory, stack: Stack<'_>) -> Option<Glimpse> {
        let frames = self.threads.frames(&self.layout, memory, stack.start())?;
        let glimpse = frames.describe(&self.layout, memory, &mut self.codes).compared_with(memory, stack);
        if glimpse.is_exact {
            return Some(glimpse);
        }
        // A thread that runs during the copy can give the callers of one moment and the callees of another.
        let mut readings = vec![frames];
        while readings.len() < MOST_READINGS {
            memory.begin(memory.tid);
            let again = self.threads.frames(&self.layout, memory, stack.start())?;
            if readings.iter().any(|earlier| earlier.has_calls_of(&again)) {
                return Some(again.describe(&self.layout, memory, &mut self.codes));
            }
            readings.push(again);
        }
        None
    }

    fn name(&mut self, memory: &mut Memory, chain: &mut Chain<'_>) {
        let mut loops = Vec::new();
        for (index, link) in chain.links.iter().enumerate() {
            let caller = chain.links.get(index + 1).map(|caller| caller.address.address());
            if self.loop_code.contains(&link.address.lookup_address()) {
                // With `-X perf`, the user has had each call go through a trampoline that is named like the function.
                if caller.is_some_and(|caller| memory.source.generated_around(caller).is_some()) {
                    return;
                }
                if self.call_sites.len() < MOST_CALL_SITES {
                    self.call_sites.extend(caller);
                }
            } else if !self.layout.has_one_frame_per_loop() || !caller.is_some_and(|it| self.call_sites.contains(&it)) {
                continue;
            }
            loops.push(index);
        }
        self.merger.merge(chain, memory.tid, &loops);
    }
}

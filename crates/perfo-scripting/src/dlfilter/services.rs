//! What a filter may ask while it is called. Each `extern` function takes the [`Call`] that the filter was given, and
//! pointers that are null or valid, as the interface demands.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;

use perfo_data::{Attr, CpuMode};
use perfo_stacks::{Code, Detail, Instructions, Source};
use perfo_timeline::{Frame, ModuleId, SampleView};

use super::abi::{Location, Services};

pub(super) const SERVICES: Services =
    Services { resolve_ip, resolve_addr, args, resolve_address, insn, srcline, attr, object_code, al_cleanup };

/// Data that C points into. It is aligned, ends with a zero, and stays in place.
#[derive(Default)]
pub(super) struct Loans(Vec<Vec<u64>>);

impl Loans {
    pub(super) fn words(&mut self, words: impl Iterator<Item = u64>) -> *const u64 {
        self.0.push(words.chain([0]).collect());
        self.0.last().map_or(null(), Vec::as_ptr)
    }

    pub(super) fn bytes<T>(&mut self, bytes: impl AsRef<[u8]>) -> *const T {
        let word = |part: &[u8]| u64::from_ne_bytes(std::array::from_fn(|at| part.get(at).copied().unwrap_or(0)));
        self.words(bytes.as_ref().chunks(8).map(word)).cast()
    }
}

/// One call of a filter.
pub(super) struct Call<'a> {
    /// None in `start` and `stop`.
    pub(super) view: Option<&'a SampleView<'a>>,
    /// The other options leave this sample out.
    pub(super) is_filtered: bool,
    pub(super) arguments: &'a [*const c_char],
    pub(super) code: &'a mut Instructions,
    pub(super) loans: Loans,
    /// The answers about the sample's `ip` and `addr`.
    pub(super) located: [Option<Location>; 2],
}

impl Call<'_> {
    fn locate(&mut self, frame: Frame, view: &SampleView<'_>) -> Location {
        let module = view.timeline.module(frame.place.module);
        let mut found =
            Location { size: size_of::<Location>() as u32, address: frame.place.offset, ..Location::default() };
        if frame.place.module != ModuleId::UNKNOWN {
            let build_id = module.build_id.as_ref().map_or(&[][..], |id| id.as_bytes());
            (found.build_id, found.build_id_size) = (self.loans.bytes(build_id), build_id.len() as u32);
            found.binary = self.loans.bytes(&module.long_name);
            found.is_kernel = matches!(frame.mode, CpuMode::Kernel | CpuMode::GuestKernel);
            let ident = module.binary().filter(|_| !found.is_kernel).and_then(|binary| binary.code(0));
            found.is_64_bit = !ident.is_some_and(|ident| ident.starts_with(b"\x7fELF\x01"));
        }
        if let Some(symbol) = module.symbol(frame.place) {
            found.symbol = self.loans.bytes(symbol.name());
            (found.symbol_start, found.symbol_end) = (symbol.start, symbol.start.wrapping_add(symbol.size));
            found.offset_in_symbol = frame.place.offset.wrapping_sub(symbol.start) as u32;
            found.binding = symbol.binding.number();
        }
        found
    }
}

/// Answers a question about the current sample, if there is one.
///
/// # Safety
/// `context` is the [`Call`] that is under way.
unsafe fn answer<T>(context: *mut c_void, find: impl FnOnce(&mut Call<'_>, &SampleView<'_>) -> Option<T>) -> Option<T> {
    // SAFETY: the host does not touch the call while the filter runs.
    let call = unsafe { context.cast::<Call<'_>>().as_mut() }?;
    let view = call.view?;
    find(call, view)
}

/// Stores a second result, and returns the first.
///
/// # Safety
/// `second` is null or writable.
unsafe fn both<T, U>(found: Option<(*const T, U)>, second: *mut U) -> *const T {
    let Some((first, value)) = found.filter(|_| !second.is_null()) else { return null() };
    // SAFETY: it is not null, and so writable.
    unsafe { second.write(value) };
    first
}

unsafe extern "C" fn resolve_ip(context: *mut c_void) -> *const Location {
    let find = |call: &mut Call<'_>, view: &SampleView<'_>| {
        let comm = call.loans.bytes(&*view.timeline.name(view.task.thread.name));
        let found = Location { comm, is_filtered: call.is_filtered, ..call.locate(view.leaf(), view) };
        Some(&raw const *call.located[0].get_or_insert(found))
    };
    // SAFETY: the filter hands back its context.
    unsafe { answer(context, find) }.unwrap_or_default()
}

unsafe extern "C" fn resolve_addr(context: *mut c_void) -> *const Location {
    let find = |call: &mut Call<'_>, view: &SampleView<'_>| {
        let found = view.attr.addr_has_symbol().then(|| call.locate(view.locate_anywhere(view.sample.addr), view))?;
        Some(&raw const *call.located[1].get_or_insert(found))
    };
    // SAFETY: the filter hands back its context.
    unsafe { answer(context, find) }.unwrap_or_default()
}

unsafe extern "C" fn args(context: *mut c_void, count: *mut c_int) -> *const *const c_char {
    // SAFETY: the filter hands back its context, and a place for the count.
    unsafe {
        let arguments = context.cast::<Call<'_>>().as_ref().map(|call| call.arguments);
        both(arguments.map(|all| (all.as_ptr(), all.len() as c_int)), count)
    }
}

unsafe extern "C" fn resolve_address(context: *mut c_void, address: u64, out: *mut Location) -> i32 {
    // SAFETY: the filter hands back its context.
    let found = unsafe { answer(context, |call, view| Some(call.locate(view.locate_anywhere(address), view))) };
    let Some(mut found) = found.filter(|_| !out.is_null()) else { return -1 };
    // SAFETY: a filter that was built for a shorter structure says so in `size`, and no more than that is written.
    unsafe {
        let room = out.cast::<u32>().read();
        let length = room.min(std::mem::replace(&mut found.size, room));
        out.cast::<u8>().copy_from_nonoverlapping((&raw const found).cast(), length as usize);
        if length == 0 { -1 } else { 0 }
    }
}

unsafe extern "C" fn insn(context: *mut c_void, length: *mut u32) -> *const u8 {
    let find = |call: &mut Call<'_>, view: &SampleView<'_>| {
        let (_, bytes) = call.code.at(view.leaf().place, view.timeline)?;
        Some((call.loans.bytes(bytes), bytes.len() as u32))
    };
    // SAFETY: the filter hands back its context, and a place for the length.
    unsafe { both(answer(context, find).or(Some((null(), 0))), length) }
}

unsafe extern "C" fn srcline(context: *mut c_void, line: *mut u32) -> *const c_char {
    let find = |call: &mut Call<'_>, view: &SampleView<'_>| {
        let code = Code::at(view.leaf(), Detail { source: Source::Lines, ..Detail::default() }, view.timeline);
        let innermost = code.outermost().source.first()?;
        Some((call.loans.bytes(innermost.file.as_deref()?), innermost.line))
    };
    // SAFETY: the filter hands back its context, and a place for the line.
    unsafe { both(answer(context, find).or(Some((null(), 0))), line) }
}

unsafe extern "C" fn attr(context: *mut c_void) -> *const u64 {
    // SAFETY: the filter hands back its context.
    unsafe { answer(context, |call, view| Some(call.loans.bytes(view.attr.to_bytes(Attr::LATEST_SIZE)))) }
        .unwrap_or_default()
}

unsafe extern "C" fn object_code(context: *mut c_void, address: u64, buffer: *mut u8, room: u32) -> i32 {
    let copy = |_: &mut Call<'_>, view: &SampleView<'_>| {
        let place = view.locate_anywhere(address).place;
        let code = view.timeline.module(place.module).binary()?.code(place.offset).filter(|_| !buffer.is_null())?;
        let length = i32::try_from(code.len().min(room as usize)).ok()?;
        // SAFETY: the filter's buffer has `room` bytes.
        unsafe { buffer.copy_from_nonoverlapping(code.as_ptr(), length as usize) };
        Some(length)
    };
    // SAFETY: the filter hands back its context.
    unsafe { answer(context, copy) }.unwrap_or(-1)
}

/// Everything is freed when the call ends.
extern "C" fn al_cleanup(_: *mut c_void, _: *mut Location) {}

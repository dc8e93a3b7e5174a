//! The few parts of JVMTI, JNI and libc that the agent uses. Numbers and layouts are those of `jvmti.h` and
//! `jvmticmlr.h`.
#![allow(unsafe_code, reason = "this is the boundary to the JVM")]

use std::ffi::{CStr, OsStr, c_char, c_int, c_long, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, ptr};

const JVMTI_VERSION_1: i32 = 0x3001_0000;
/// Source file names, line numbers and events for compiled methods, as bit fields of the first word.
const CAPABILITIES: u32 = 1 << 11 | 1 << 12 | 1 << 27;
const FIRST_EVENT: usize = 50;
const COMPILED_METHOD_LOAD: usize = 68;
const DYNAMIC_CODE_GENERATED: usize = 70;
const INLINE_INFO: c_int = 2;

/// Functions by their number in the specification, which counts from one.
mod function {
    pub(super) const GET_ENV: usize = 7;
    pub(super) const SET_EVENT_NOTIFICATION_MODE: usize = 2;
    pub(super) const DEALLOCATE: usize = 47;
    pub(super) const GET_CLASS_SIGNATURE: usize = 48;
    pub(super) const GET_SOURCE_FILE_NAME: usize = 50;
    pub(super) const GET_METHOD_NAME: usize = 64;
    pub(super) const GET_METHOD_DECLARING_CLASS: usize = 65;
    pub(super) const GET_LINE_NUMBER_TABLE: usize = 70;
    pub(super) const SET_EVENT_CALLBACKS: usize = 122;
    pub(super) const GENERATE_EVENTS: usize = 123;
    pub(super) const ADD_CAPABILITIES: usize = 142;
}

/// A `JavaVM *` or a `jvmtiEnv *`: it points at a pointer to a table of functions.
type Interface = *const *const *const c_void;

/// Calls a function of an interface, which gets the interface first and returns 0 for success.
macro_rules! call {
    ($interface:expr, $number:ident $(, $argument:expr => $type:ty)*) => {{
        let function = *(*$interface).add(function::$number - 1);
        let function = std::mem::transmute::<*const c_void, unsafe extern "C" fn(Interface $(, $type)*) -> c_int>(function);
        function($interface $(, $argument)*)
    }};
}

/// A `jvmtiEnv *` that the JVM has given us.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Environment(Interface);

/// A `jmethodID` of the event that is being handled.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct MethodId(*const c_void);

/// The methods that are active in the code before one address, innermost first, and the bytecode that each is at.
pub(crate) struct Scope<'a> {
    pub(crate) end: usize,
    pub(crate) methods: &'a [MethodId],
    pub(crate) bytecodes: &'a [i32],
}

#[repr(C)]
struct RecordHeader {
    kind: c_int,
    version: [i32; 2],
    next: *const RecordHeader,
}

#[repr(C)]
struct InlineRecord {
    header: RecordHeader,
    count: i32,
    stacks: *const StackInfo,
}

#[repr(C)]
struct StackInfo {
    address: usize,
    depth: i32,
    methods: *const MethodId,
    bytecodes: *const i32,
}

#[repr(C)]
struct LineEntry {
    bytecode: i64,
    line: u32,
}

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int;
    fn mmap(at: *mut c_void, length: usize, protection: c_int, flags: c_int, fd: c_int, offset: c_long) -> isize;
}

/// Nanoseconds of `CLOCK_MONOTONIC`, by which a jitdump is matched with samples.
pub(crate) fn monotonic_time() -> u64 {
    let mut time = [0; 2];
    // SAFETY: a `timespec` is two longs.
    unsafe { clock_gettime(1, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Maps the dump as code for good, which is how a recorder learns of it.
pub(crate) fn announce(dump: &File) -> io::Result<()> {
    const READ_AND_EXECUTE: c_int = 5;
    const PRIVATE: c_int = 2;
    // SAFETY: the kernel chooses an unused address, and nothing ever touches it.
    let address = unsafe { mmap(ptr::null_mut(), 1, READ_AND_EXECUTE, PRIVATE, dump.as_raw_fd(), 0) };
    if address == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `start` is null, or points at `count` items that outlive the result.
unsafe fn items<'a, T>(start: *const T, count: i32) -> &'a [T] {
    // SAFETY: as the caller promises.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count.try_into().unwrap_or(0)) } }
}

impl Environment {
    /// Copies and frees a string of the JVM's.
    ///
    /// # Safety
    /// `text` is null, or a string that this environment has allocated.
    unsafe fn take(self, text: *mut c_char) -> String {
        if text.is_null() {
            return String::new();
        }
        // SAFETY: as the caller promises; it is not used after it is freed.
        unsafe {
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            call!(self.0, DEALLOCATE, text => *mut c_char);
            copy
        }
    }

    /// The signature and source file of the method's class; empty where unknown.
    pub(crate) fn class_of(self, method: MethodId) -> (String, String) {
        let (mut class, mut signature, mut file) = (ptr::null(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: the arguments have the specified types, and a call that fails leaves its results null.
        unsafe {
            if call!(self.0, GET_METHOD_DECLARING_CLASS, method => MethodId, &mut class => *mut *const c_void) == 0 {
                call!(self.0, GET_CLASS_SIGNATURE, class => *const c_void, &mut signature => *mut *mut c_char, 0 => usize);
                call!(self.0, GET_SOURCE_FILE_NAME, class => *const c_void, &mut file => *mut *mut c_char);
            }
            (self.take(signature), self.take(file))
        }
    }

    /// The method's name and descriptor.
    pub(crate) fn name_of(self, method: MethodId) -> (String, String) {
        type Out = *mut *mut c_char;
        let (mut name, mut descriptor) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: as in `class_of`.
        unsafe {
            call!(self.0, GET_METHOD_NAME, method => MethodId, &mut name => Out, &mut descriptor => Out, 0 => usize);
            (self.take(name), self.take(descriptor))
        }
    }

    /// The first bytecode and the number of each of the method's lines.
    pub(crate) fn lines_of(self, method: MethodId) -> Vec<(i64, u32)> {
        let (mut count, mut table) = (0, ptr::null());
        // SAFETY: as in `class_of`; the table is copied before it is freed, and freeing null does nothing.
        unsafe {
            call!(self.0, GET_LINE_NUMBER_TABLE, method => MethodId, &mut count => *mut i32, &mut table => *mut *const LineEntry);
            let lines = items(table, count).iter().map(|entry| (entry.bytecode, entry.line)).collect();
            call!(self.0, DEALLOCATE, table => *const LineEntry);
            lines
        }
    }
}

unsafe extern "C" fn on_compiled_method(
    environment: Environment,
    method: MethodId,
    size: i32,
    code: *const u8,
    _map_length: i32,
    _map: *const c_void,
    mut record: *const RecordHeader,
) {
    let mut scopes = Vec::new();
    // SAFETY: the JVM keeps the code and the list of records until we return, and a record's kind gives its layout.
    unsafe {
        while let Some(header) = record.as_ref() {
            if header.kind == INLINE_INFO {
                let inline = &*record.cast::<InlineRecord>();
                scopes.extend(items(inline.stacks, inline.count).iter().map(|stack| Scope {
                    end: stack.address,
                    methods: items(stack.methods, stack.depth),
                    bytecodes: items(stack.bytecodes, stack.depth),
                }));
            }
            record = header.next;
        }
        crate::describe_method(environment, method, items(code, size), &scopes);
    }
}

unsafe extern "C" fn on_generated_code(_: Environment, name: *const c_char, code: *const u8, size: i32) {
    // SAFETY: the JVM keeps the name and the code until we return.
    unsafe { crate::write(&CStr::from_ptr(name).to_string_lossy(), items(code, size), &[]) }
}

/// Subscribes to events and, in a JVM that is running already, has the past ones sent again.
///
/// # Safety
/// `vm` and `options` are what the JVM gave to an entry point.
unsafe fn start(vm: Interface, options: *const c_char, is_running: bool) -> io::Result<()> {
    let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::other(format!("JVMTI error {status}"))) };
    let capabilities = [if cfg!(target_endian = "big") { CAPABILITIES.reverse_bits() } else { CAPABILITIES }, 0, 0, 0];
    let mut callbacks = [ptr::null::<c_void>(); DYNAMIC_CODE_GENERATED - FIRST_EVENT + 1];
    callbacks[COMPILED_METHOD_LOAD - FIRST_EVENT] = on_compiled_method as _;
    callbacks[DYNAMIC_CODE_GENERATED - FIRST_EVENT] = on_generated_code as _;

    // SAFETY: the arguments have the specified types, and the JVM copies what they point at.
    unsafe {
        let folder = if options.is_null() { &[] } else { CStr::from_ptr(options).to_bytes() };
        if !crate::open(Path::new(OsStr::from_bytes(if folder.is_empty() { b"/tmp" } else { folder })))? {
            return Ok(());
        }
        let mut jvmti = ptr::null();
        check(call!(vm, GET_ENV, &mut jvmti => *mut Interface, JVMTI_VERSION_1 => i32))?;
        check(call!(jvmti, ADD_CAPABILITIES, &capabilities => *const [u32; 4]))?;
        check(
            call!(jvmti, SET_EVENT_CALLBACKS, callbacks.as_ptr() => *const *const c_void, size_of_val(&callbacks) as i32 => i32),
        )?;
        for event in [DYNAMIC_CODE_GENERATED as c_int, COMPILED_METHOD_LOAD as c_int] {
            // This one is declared with `...`, which changes how some processors pass arguments.
            type SetMode = unsafe extern "C" fn(Interface, c_int, c_int, *const c_void, ...) -> c_int;
            let set_mode =
                std::mem::transmute::<*const c_void, SetMode>(*(*jvmti).add(function::SET_EVENT_NOTIFICATION_MODE - 1));
            check(set_mode(jvmti, 1, event, ptr::null()))?;
            if is_running {
                check(call!(jvmti, GENERATE_EVENTS, event => c_int))?;
            }
        }
    }
    Ok(())
}

/// Called for `-agentpath`. A failure is only reported: the program should run even if it cannot be described.
#[unsafe(export_name = "Agent_OnLoad")]
unsafe extern "C" fn on_load(vm: Interface, options: *const c_char, _: *const c_void) -> c_int {
    // SAFETY: these are the JVM's arguments.
    _ = unsafe { start(vm, options, false) }.inspect_err(crate::complain);
    0
}

/// Called for `jcmd PID JVMTI.agent_load`.
#[unsafe(export_name = "Agent_OnAttach")]
unsafe extern "C" fn on_attach(vm: Interface, options: *const c_char, _: *const c_void) -> c_int {
    // SAFETY: these are the JVM's arguments.
    unsafe { start(vm, options, true) }.inspect_err(crate::complain).map_or(1, |()| 0)
}

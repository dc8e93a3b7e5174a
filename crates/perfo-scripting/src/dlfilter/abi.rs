//! The C structures that a filter shares with its host, as perf-dlfilter(1) lays them out.

use std::ffi::{c_char, c_int, c_void};

#[repr(C)]
pub(super) struct Sample {
    pub(super) size: u32,
    pub(super) further_weights: [u16; 2],
    pub(super) ip: u64,
    pub(super) pid: i32,
    pub(super) tid: i32,
    pub(super) time: u64,
    pub(super) addr: u64,
    pub(super) id: u64,
    pub(super) stream_id: u64,
    pub(super) period: u64,
    pub(super) weight: u64,
    pub(super) transaction: u64,
    pub(super) traced_instructions_and_cycles: [u64; 2],
    pub(super) cpu: i32,
    pub(super) traced_flags: u32,
    pub(super) data_src: u64,
    pub(super) phys_addr: u64,
    pub(super) data_page_size: u64,
    pub(super) code_page_size: u64,
    pub(super) cgroup: u64,
    pub(super) cpu_mode: u8,
    pub(super) addr_has_symbol: bool,
    pub(super) misc: u16,
    pub(super) raw_size: u32,
    pub(super) raw: *const u8,
    pub(super) branch_count: u64,
    pub(super) branches: *const u64,
    pub(super) callchain_length: u64,
    pub(super) callchain: *const u64,
    pub(super) event: *const c_char,
    pub(super) traced_machine_and_vcpu: [i32; 2],
}

/// What is known of an address.
#[repr(C)]
#[derive(Default)]
pub(super) struct Location {
    pub(super) size: u32,
    pub(super) offset_in_symbol: u32,
    pub(super) symbol: *const c_char,
    pub(super) address: u64,
    pub(super) symbol_start: u64,
    pub(super) symbol_end: u64,
    pub(super) binary: *const c_char,
    pub(super) binding: u8,
    pub(super) is_64_bit: bool,
    pub(super) is_kernel: bool,
    pub(super) build_id_size: u32,
    pub(super) build_id: *const u8,
    pub(super) is_filtered: bool,
    pub(super) comm: *const c_char,
    pub(super) private: *const c_void,
}

/// The start of `perf_dlfilter_fns`; reserved slots follow.
#[repr(C)]
pub(super) struct Services {
    pub(super) resolve_ip: unsafe extern "C" fn(*mut c_void) -> *const Location,
    pub(super) resolve_addr: unsafe extern "C" fn(*mut c_void) -> *const Location,
    pub(super) args: unsafe extern "C" fn(*mut c_void, *mut c_int) -> *const *const c_char,
    pub(super) resolve_address: unsafe extern "C" fn(*mut c_void, u64, *mut Location) -> i32,
    pub(super) insn: unsafe extern "C" fn(*mut c_void, *mut u32) -> *const u8,
    pub(super) srcline: unsafe extern "C" fn(*mut c_void, *mut u32) -> *const c_char,
    pub(super) attr: unsafe extern "C" fn(*mut c_void) -> *const u64,
    pub(super) object_code: unsafe extern "C" fn(*mut c_void, u64, *mut u8, u32) -> i32,
    pub(super) al_cleanup: extern "C" fn(*mut c_void, *mut Location),
}

pub(super) type Start = unsafe extern "C" fn(*mut *mut c_void, *mut c_void) -> c_int;
pub(super) type Stop = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;
pub(super) type Judge = unsafe extern "C" fn(*mut c_void, *const Sample, *mut c_void) -> c_int;
pub(super) type Describe = unsafe extern "C" fn(*mut *const c_char) -> *const c_char;

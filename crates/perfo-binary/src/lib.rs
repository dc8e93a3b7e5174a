//! What an address means: its symbol, its source lines and its code.
//!
//! A [`Library`] serves one recording. Given an [`Origin`], which is what the recording says about a module, it hands
//! out a [`Binary`]. That costs nothing: files are found, checked against the recording and parsed at the first
//! question that needs them, from any thread.
//!
//! A place in a binary is an *offset*: the position in the file for programs and libraries, and the run-time address
//! for the kernel, its modules and generated code.

mod binary;
mod bytes;
mod cache;
mod context;
mod debuginfod;
mod demangle;
pub mod disassembly;
mod dwarf;
mod elf;
mod expansion;
mod files;
mod generated;
mod go;
mod guests;
mod jit;
mod kallsyms;
mod kernel;
mod library;
mod locate;
mod origin;
mod problem;
pub mod running;
mod search;
mod source;
mod stamp;
mod symbols;

pub use binary::{Binary, Symbol};
pub use cache::{BuildIdCache, CacheEntry, Cached, Thrifty};
pub use debuginfod::{BadSetting, Debuginfod};
pub use demangle::{demangle, original_name};
pub use dwarf::{SourceFrame, program};
pub use elf::exports::{Export, Exports};
pub use elf::loaded::image_of_loaded;
pub use elf::{Architecture, LoadedSection, build_id_of};
pub use expansion::Expanding;
pub use files::open_regular;
pub use generated::DumpReader;
pub use go::GoFrame;
pub use guests::{Guests, Machines};
pub use jit::{Catalog, CatalogImage, CodeLoad, CodeLog, JitDump, is_jitdump_path, perf_map_path};
pub use library::Library;
pub use origin::{Inode, Kind, Origin};
pub use problem::Problem;
pub use search::{Provenance, Search};
pub use source::{SourceFault, SourceText};
pub use stamp::Stamp;
pub use symbols::Binding;

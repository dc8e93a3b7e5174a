//! The files in which runtimes describe the code that they generate.

mod debug_info;
mod dump;
mod elf_writer;
mod image;
pub(crate) mod perf_map;
mod v8;

pub(crate) use dump::Placed;
pub use dump::{CodeLoad, JitDump, is_jitdump_path};
pub use perf_map::perf_map_path;

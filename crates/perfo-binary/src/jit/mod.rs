//! Generated code: the files in which runtimes describe it, and the catalogs in which the recorder does.

pub(crate) mod catalog;
mod debug_info;
mod dump;
mod elf_writer;
mod image;
mod log;
pub(crate) mod perf_map;
mod v8;

pub use catalog::{Catalog, CatalogImage};
pub(crate) use dump::Placed;
pub use dump::{CodeLoad, JitDump, is_jitdump_path};
pub use log::CodeLog;
pub use perf_map::perf_map_path;

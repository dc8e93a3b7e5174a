//! The running kernel. Every system call that needs `unsafe` is made here, behind a safe interface.

pub mod cgroup;
mod cpu_model;
mod cpu_set;
pub mod sysfs;
pub mod tracefs;

pub use cpu_model::CpuModel;
pub use cpu_set::{BadCpuList, CpuSet};

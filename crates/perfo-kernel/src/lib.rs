//! The running kernel. Every system call that needs `unsafe` is made here, behind a safe interface.

pub mod alarm;
pub mod bpf;
pub mod cgroup;
pub mod clock;
mod cpu_model;
mod cpu_set;
pub mod cpu_time;
pub mod event;
pub mod fork;
pub mod ftrace;
pub mod heap;
pub mod layout;
pub mod limits;
pub mod locale;
pub mod memory;
pub mod poll;
pub mod probes;
pub mod process;
pub mod ring;
pub mod scheduling;
pub mod signals;
pub mod sysfs;
pub mod terminal;
pub mod tracefs;
pub mod truncation;
pub mod workload;

pub use cpu_model::CpuModel;
pub use cpu_set::{BadCpuList, CpuSet};

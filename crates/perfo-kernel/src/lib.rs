//! The running kernel. Every system call that needs `unsafe` is made here, behind a safe interface.

pub mod tracefs;

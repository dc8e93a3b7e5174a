//! perfo's JVMTI agent, whose source is in `agent/`.

// Shared with those who name Java's methods without it.
#[path = "../agent/descriptor.rs"]
pub mod descriptor;
#[path = "../agent/names.rs"]
pub mod names;

/// The shared library, for `java -agentpath:FILE[=DIR]`. It writes `DIR/jit-PID.dump`, by default in `/tmp`.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

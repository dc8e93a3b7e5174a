//! perfo's JVMTI agent, whose source is in `agent/`.

// Shared with those who read the names that other agents write.
#[path = "../agent/descriptor.rs"]
pub mod descriptor;

/// The shared library, for `java -agentpath:FILE[=DIR]`. It writes `DIR/jit-PID.dump`, by default in `/tmp`.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

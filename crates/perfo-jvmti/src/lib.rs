//! perfo's JVMTI agent, whose source is in `agent/`.

/// The shared library, for `java -agentpath:FILE[=DIR]`. It writes `DIR/jit-PID.dump`, by default in `/tmp`.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

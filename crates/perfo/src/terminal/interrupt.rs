//! Ctrl-C, which reaches every program of a job, at times when it is meant for another of them.

use std::io;
use std::sync::{Arc, OnceLock};

use signal_hook::consts::SIGINT;
use signal_hook::{SigId, flag, low_level};

/// The action that lets a second Ctrl-C end perfo. Signals belong to the whole process, so this does too.
static ENDING: OnceLock<SigId> = OnceLock::new();

/// From now on, only a second Ctrl-C ends perfo.
pub(crate) fn outlast_one() -> io::Result<()> {
    if ENDING.get().is_none() {
        let is_second = Arc::default();
        _ = ENDING.set(flag::register_conditional_default(SIGINT, Arc::clone(&is_second))?);
        flag::register(SIGINT, is_second)?;
    }
    Ok(())
}

/// From now on none does, because perfo waits for a child that answers Ctrl-C itself.
pub(crate) fn outlast_all() -> io::Result<()> {
    flag::register(SIGINT, Arc::default())?;
    if let Some(&ending) = ENDING.get() {
        low_level::unregister(ending);
    }
    Ok(())
}

//! Whether a recording could be read to its end.

use std::sync::{Arc, OnceLock};

use crate::Damage;

/// Follows a [`Reader`](crate::Reader) wherever that goes, and outlives it.
#[derive(Clone, Debug, Default)]
#[must_use = "a part of a recording must not pass for the whole"]
pub struct Verdict(pub(super) Arc<OnceLock<Damage>>);

impl Verdict {
    /// Fails if records that the header promises are missing. A stream promises none.
    pub fn whole(&self) -> Result<(), Damage> {
        self.0.get().map_or(Ok(()), |damage| Err(damage.clone()))
    }
}

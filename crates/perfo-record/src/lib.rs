//! Measuring: what to watch ([`Target`]), the events opened on it ([`EventSet`]), and when to start and stop
//! ([`Supervisor`]).

mod error;
mod open;
mod supervise;
mod target;

pub use error::Error;
pub use open::{Counter, EventSet, OnUnsupported, OpenEvent, Refusal, Request, Start};
pub use supervise::{BadDelay, Control, Delay, Ending, EventListing, Order, Outcome, Supervisor, Wake};
pub use target::Target;

//! The one way to a file that perfo writes.
//!
//! A profiler often runs as root in another user's folder, and on disks that are nearly full. So a [`Destination`] is
//! never reached through a link that a stranger could have aimed, a [`Draft`] takes its name only when it is whole,
//! and [`ensure_room`] keeps what nobody asked for from taking the last of a disk.

mod copy;
mod destination;
mod draft;
mod folder;
mod room;

pub use copy::{clone_file, copy_parts, stored_parts};
pub use destination::{Access, Destination, append, create};
pub use draft::{Draft, DraftFolder, remove_abandoned_drafts};
pub use folder::Folder;
pub use room::{ensure_room, is_crowded_by};

//! Samples by instruction, beside the code and its source.
//!
//! [`Hits`] counts samples by place while a recording is read. An [`Annotator`] makes the [`Listing`] of a
//! [`BinarySymbol`], which depends only on the binary, and [`Costs`] lays the hits over it. So a live view can count
//! again without decoding again.

mod costs;
mod function;
mod hits;
mod listing;
mod source;

pub use costs::{BlockCost, Costs, Throughput};
pub use function::{Binaries, BinarySymbol, Owner};
pub(crate) use hits::Fade;
pub use hits::{FunctionHits, Hits};
pub use listing::{Annotator, Line, Listing, Target};
pub use source::{SourceLine, SourcePaths};

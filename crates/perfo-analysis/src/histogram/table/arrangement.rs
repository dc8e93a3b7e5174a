//! How a table is drawn.

/// Which rows to draw from a histogram, and how.
#[derive(Clone, Debug, Default)]
pub struct Arrangement {
    /// The events, each of which gets its own figure in every column. Call trees are the first one's.
    pub events: Vec<usize>,
    /// Which of `events` decides the order first.
    pub sort_member: usize,
    /// Each level of keys gets rows of its own, below those of the level before.
    pub hierarchy: bool,
    /// Shares are of what is left after filtering.
    pub relative: bool,
}

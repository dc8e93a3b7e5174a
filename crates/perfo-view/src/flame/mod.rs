//! Flame graphs of a [`Profile`](perfo_analysis::profile::Profile) whose stacks start with their thread's name.

mod folded;
mod page;
mod svg;

pub use folded::write_folded;
pub use page::{Page, Sources};
use perfo_analysis::profile::Kind;
pub use svg::Svg;
pub(crate) use svg::escape;

/// The name, hue and saturation of each kind of code, on the page and in the SVG alike.
const KINDS: [(Kind, &str, u16, u8); 8] = [
    (Kind::Program, "program", 24, 94),
    (Kind::Inlined, "inlined", 46, 90),
    (Kind::Library, "library", 198, 68),
    (Kind::Jit, "jit", 140, 52),
    (Kind::Kernel, "kernel", 262, 66),
    (Kind::Thread, "thread", 220, 12),
    (Kind::Waiting, "waiting", 215, 22),
    (Kind::Unknown, "unknown", 20, 6),
];

fn style_of(kind: Kind) -> (&'static str, u16, u8) {
    let (_, name, hue, saturation) = KINDS.into_iter().find(|(each, ..)| *each == kind).unwrap_or(KINDS[0]);
    (name, hue, saturation)
}

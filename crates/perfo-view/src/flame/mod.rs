//! Flame graphs of a [`Profile`](perfo_analysis::profile::Profile) whose stacks start with their thread's name.

mod folded;
mod page;
mod svg;

pub use folded::write_folded;
pub use page::{Page, Sources};

use perfo_timeline::FrameKind;
pub use svg::Svg;
pub(crate) use svg::escape;

/// The name, hue and saturation of each kind of code, on the page and in the SVG alike.
const KINDS: [(FrameKind, &str, u16, u8); 8] = [
    (FrameKind::Program, "program", 24, 94),
    (FrameKind::Inlined, "inlined", 46, 90),
    (FrameKind::Library, "library", 198, 68),
    (FrameKind::Jit, "jit", 140, 52),
    (FrameKind::Kernel, "kernel", 262, 66),
    (FrameKind::Thread, "thread", 220, 12),
    (FrameKind::Waiting, "waiting", 215, 22),
    (FrameKind::Unknown, "unknown", 20, 6),
];

fn style_of(kind: FrameKind) -> (&'static str, u16, u8) {
    let (_, name, hue, saturation) = KINDS.into_iter().find(|(each, ..)| *each == kind).unwrap_or(KINDS[0]);
    (name, hue, saturation)
}

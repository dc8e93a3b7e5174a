//! The parts of a full-screen view.
//!
//! A view builds a [`Page`] from the lines that fit, gives it to [`Screen::show`], and acts on the next [`Input`].
//! [`Scroll`] keeps its place in a list, and the screen's dialogs draw over the latest page.

mod dialog;
mod fit;
mod input;
mod save;
mod screen;
mod scroll;
mod theme;

pub use fit::{cut, fit_name, padded, width_of};
pub use input::Input;
pub use ratatui::style::{Color, Style};
pub use ratatui::text::{Line, Span};
pub use save::save_numbered;
pub use screen::{Page, Screen};
pub use scroll::Scroll;
pub use theme::{BadColors, Theme};

//! The interactive page: one file that holds its style, its program and the profile.

mod data;
mod sources;

use std::io::{self, Write};

use base64::Engine as _;
use perfo_analysis::profile::Profile;
pub use sources::Sources;

use crate::gzip;

/// The page's modules, each after those that it imports.
const MODULES: [&str; 10] = [
    include_str!("data.js"),
    include_str!("weights.js"),
    include_str!("tree.js"),
    include_str!("dom.js"),
    include_str!("colours.js"),
    include_str!("graph.js"),
    include_str!("timeline.js"),
    include_str!("panels.js"),
    include_str!("view.js"),
    include_str!("main.js"),
];

/// A page for a profile that has times and lines.
pub struct Page<'a> {
    /// What is shown, its first measure at the start.
    pub profile: &'a Profile,
    /// The heading.
    pub title: &'a str,
    /// What keeps the profile from being complete.
    pub warnings: &'a [String],
    /// Which source text the page holds.
    pub sources: Sources<'a>,
}

impl Page<'_> {
    /// Writes the document. All text from the recording is inside base64, where it cannot be taken for markup.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        // One script cannot import from another without a server, so the modules are joined into one.
        let script = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
        let mut packed = Vec::new();
        gzip::write(gzip::parts(&data::encode(self))?, &mut packed)?;
        let data = base64::prelude::BASE64_STANDARD.encode(packed);
        let page = include_str!("index.html")
            .replacen("/*STYLE*/", include_str!("style.css"), 1)
            .replacen("/*SCRIPT*/", &script.collect::<Vec<_>>().join("\n"), 1)
            .replacen("/*DATA*/", &data, 1);
        out.write_all(page.as_bytes())
    }
}

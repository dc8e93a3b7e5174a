//! From a probe as people write it to the places and arguments that the kernel takes.
//!
//! [`Spec`] is the written form. [`sites`] finds its places in a binary, and [`variables`], [`lines`] and
//! [`functions`] say what could be asked for.

mod fetch;
mod listing;
mod locate;
mod marker;
mod pattern;
mod registers;
mod spec;

pub use listing::{Declarations, Listing, describe, functions, lines, variables};
pub use marker::{Marker, markers};
pub use pattern::{Filter, matches};
pub use spec::{Argument, LineRange, Point, Position, Spec};

use perfo_binary::Binary;

/// Why a probe cannot be made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is not well formed.
    #[error("cannot read '{text}': {why}")]
    Syntax {
        /// What was written.
        text: String,
        /// What is wrong with it.
        why: &'static str,
    },
    /// No function has the name.
    #[error("there is no function '{0}'; -F lists them")]
    NoFunction(String),
    /// No marker has the name.
    #[error("there is no SDT marker '{0}'")]
    NoMarker(String),
    /// No code comes from the file or line.
    #[error("no code comes from {0}; -L shows the lines that can be probed")]
    NoCode(String),
    /// Only DWARF could tell.
    #[error("{0} needs debug information, and none was found; build with -g, or install the debug package")]
    NoDebugInfo(String),
    /// The place is there, but a probe on it would not do what is meant.
    #[error("cannot probe {0}: {1}")]
    Unsuitable(String, &'static str),
    /// An argument cannot be fetched.
    #[error("cannot record '{expression}': {why}")]
    Argument {
        /// What was written.
        expression: String,
        /// Why not.
        why: String,
    },
    /// A source file cannot be read.
    #[error("cannot read the source file {0}; name its folder with -s")]
    NoSource(String),
    /// Its lines are not those that were compiled.
    #[error("the source file {0} was edited after the build; build again, or add --edited-source")]
    EditedSource(String),
}

type Result<T> = std::result::Result<T, Error>;

/// How to search.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Passes over the copies of a function that were inlined.
    pub skip_inlined: bool,
    /// Where to look for source files that have moved.
    pub source_root: Option<std::path::PathBuf>,
}

/// One instruction to probe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// Its offset in the binary.
    pub offset: u64,
    /// The function or marker that it stands for, without parameters.
    pub name: String,
    /// `NAME=FETCH[:TYPE]` for each argument, in the kernel's syntax.
    pub arguments: Vec<String>,
    /// The offset of the counter by which the program knows that a marker is in use.
    pub semaphore: Option<u64>,
}

/// Every place in `binary` that `spec` stands for.
pub fn sites(binary: &Binary, spec: &Spec, options: &Options) -> Result<Vec<Site>> {
    if let Point::Marker { provider, name } = &spec.point {
        let mut sites = marker::sites(binary, provider.as_deref(), name)?;
        for site in &mut sites {
            let first = site.arguments.len();
            site.arguments.extend(fetch::arguments(binary, None, &spec.arguments, first)?);
        }
        return Ok(sites);
    }
    let needs_variables = spec.arguments.iter().any(|argument| !argument.is_raw());
    binary.with_program(|program| {
        let spots = locate::spots(binary, program, &spec.point, needs_variables, options)?;
        let site = |spot: &locate::Spot| {
            let scope = program.filter(|_| needs_variables).and_then(|program| fetch::Scope::at(binary, program, spot));
            let arguments = fetch::arguments(binary, scope.as_ref(), &spec.arguments, 0)?;
            Ok(Site {
                offset: spot.offset,
                name: pattern::bare_name(&spot.name).to_owned(),
                arguments,
                semaphore: None,
            })
        };
        spots.iter().map(site).collect()
    })
}

/// The arguments of `spec` for a place of which `binary` knows nothing.
pub fn raw_arguments(binary: &Binary, spec: &Spec) -> Result<Vec<String>> {
    fetch::arguments(binary, None, &spec.arguments, 0)
}

//! The options of commands that turn a recording into whole stacks.

use anyhow::{Context as _, Result, ensure};
use perfo_analysis::profile::{Naming, Profile, Query};
use perfo_data::without_precision;
use perfo_timeline::Options;

use super::{Input, InputArgs, SelectionArgs, SymbolArgs};
use crate::{Context, options};

/// Which samples count, and how their frames are named.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct ProfileArgs {
    /// Show inlined functions as calls [default: on]
    #[arg(long)]
    pub(crate) inline: Option<bool>,

    /// Fold away template arguments and parameter lists
    #[arg(long)]
    pub(crate) short_names: bool,

    #[command(flatten, next_help_heading = "Samples")]
    pub(crate) selection: SelectionArgs,

    #[command(flatten, next_help_heading = "Symbols")]
    symbols: SymbolArgs,
}

impl ProfileArgs {
    pub(crate) fn open(&self, context: &Context, input: &InputArgs) -> Result<Input> {
        input.open(&context.notes, Options { search: self.symbols.search(context, input.force)?, ..Options::default() })
    }

    pub(crate) fn naming(&self, lines: bool) -> Naming {
        Naming { inline: self.inline.unwrap_or(true), lines, short: self.short_names }
    }

    /// The chosen samples of `input`, as finely as `shape` asks. The measure called `event` comes first.
    pub(crate) fn fold(&self, input: &mut Input, shape: &Query, event: Option<&str>) -> Result<Profile> {
        let (samples, places) = (self.selection.samples(&mut input.session)?, self.selection.places()?);
        let query = Query { samples, places, ..shape.clone() };
        let mut profile = Profile::collect(&mut input.session, &query).with_context(|| input.name.clone())?;
        input.conclude();
        let which = if input.session.summary().samples == 0 { "has no samples" } else { "has no such samples" };
        ensure!(!profile.samples.is_empty(), "{} {which}", input.name);

        if let Some(event) = event {
            let names = profile.measures.iter().map(|measure| &*measure.name);
            let plain = without_precision(event);
            let is_modified = |name: &str| {
                let rest = name.strip_prefix(&plain);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']) || plain.ends_with('/'))
                    || without_precision(name) == plain
            };
            let found = names.clone().position(|name| name == event).or_else(|| names.clone().position(is_modified));
            let list = || {
                options::usage(format!(
                    "{} has no samples of {event}, but of {}",
                    input.name,
                    names.collect::<Vec<_>>().join(", ")
                ))
            };
            let place = found.ok_or_else(list)?;
            profile.measures[..=place].rotate_right(1);
        }
        Ok(profile)
    }
}

//! The options of commands that turn a recording into whole stacks.

use anyhow::{Context as _, Result, ensure};
use perfo_analysis::profile::{Profile, Query};
use perfo_data::without_precision;
use perfo_stacks::{Detail, Leaf, Pipeline};
use perfo_timeline::Options;

use super::{Input, InputArgs, SelectionArgs, SourceArgs, StackArgs, SymbolArgs};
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

    #[command(flatten)]
    stacks: StackArgs,

    #[command(flatten, next_help_heading = "Samples")]
    selection: SelectionArgs,

    #[command(flatten, next_help_heading = "Symbols")]
    symbols: SymbolArgs,
}

impl ProfileArgs {
    pub(crate) fn open(&self, context: &Context, input: &InputArgs, source: SourceArgs) -> Result<Input> {
        let search = source.applied_to(self.symbols.search(context, input.force)?);
        input.open(context, Options { search, ..Options::default() })
    }

    pub(crate) fn detail(&self) -> Detail {
        Detail { bounds: true, inlined: self.inline.unwrap_or(true), short_names: self.short_names, ..Detail::SYMBOL }
    }

    pub(crate) fn pipeline(&self, input: &mut Input, leaf: Leaf) -> Result<Pipeline> {
        let stacks = self.stacks.options(input.session.header(), leaf)?;
        Ok(Pipeline { filter: self.selection.filter(&mut input.session)?, stacks })
    }

    /// The chosen samples of `input`, as finely as `shape` asks. The measure called `event` comes first.
    pub(crate) fn fold(&self, input: &mut Input, shape: &Query, event: Option<&str>) -> Result<Profile> {
        let query = Query { pipeline: self.pipeline(input, Leaf::Exact)?, ..shape.clone() };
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

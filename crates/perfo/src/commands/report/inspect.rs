//! The options of `report` that show the recording itself, and no profile.

use std::io::Write;

use anyhow::Context as _;
use perfo_analysis::census::Census;
use perfo_data::Reader;
use perfo_timeline::{Needs, Options};
use perfo_view::describe;

use crate::Context;
use crate::reading::{InputArgs, dump, dump_unordered, warn_of_damage};

/// What to show in place of a profile.
#[derive(Debug, clap::Args)]
pub(super) struct InspectArgs {
    /// Count the records of each kind
    #[arg(long, conflicts_with_all = ["tasks", "mmaps"])]
    stats: bool,

    /// Show the tree of threads
    #[arg(long)]
    tasks: bool,

    /// Show the tree of threads, with their mappings
    #[arg(long)]
    mmaps: bool,

    /// Spell out every record
    #[arg(short = 'D', long, conflicts_with_all = ["tasks", "mmaps"])]
    dump_raw_trace: bool,

    /// With -D, keep the order of the file
    #[arg(long, requires = "dump_raw_trace")]
    disable_order: bool,

    /// After the profile, show each thread's counts, which `record -s` saves
    #[arg(short = 'T', long, conflicts_with = "json")]
    pub(super) threads: bool,

    /// With -T, a column (normal) or a row (raw) for each event
    #[arg(long, value_name = "STYLE", value_parser = ["normal", "raw"], requires = "threads")]
    pretty: Option<String>,
}

impl InspectArgs {
    pub(super) fn is_wanted(&self) -> bool {
        self.stats || self.tasks || self.mmaps || self.dump_raw_trace
    }

    /// The table of `-T`; empty without that option.
    pub(super) fn thread_counts(&self, context: &Context, args: &InputArgs) -> anyhow::Result<Vec<u8>> {
        let mut text = Vec::new();
        if self.threads {
            anyhow::ensure!(args.is_stored(), "-T reads the recording twice, so it needs a file");
            let mut reader = args.reader(context)?;
            let census = Census::take(&mut reader).with_context(|| args.name())?;
            anyhow::ensure!(!census.threads.is_empty(), "{}: it has no counts per thread; record with -s", args.name());
            describe::thread_counts(&mut text, &census, reader.header(), self.pretty.as_deref() == Some("raw"))?;
        }
        Ok(text)
    }

    pub(super) fn write(
        &self,
        context: &Context,
        args: &InputArgs,
        mut reader: Reader,
        skip_empty: bool,
        out: &mut (dyn Write + Send),
    ) -> anyhow::Result<()> {
        let (name, notes) = (args.name(), &context.notes);
        if self.disable_order {
            return dump_unordered(&name, &mut reader, notes, out);
        }
        if self.stats && !self.dump_raw_trace {
            let census = Census::take(&mut reader).with_context(|| name.clone())?;
            warn_of_damage(&name, reader.damage(), notes);
            return Ok(describe::record_counts(out, &census, reader.header(), skip_empty)?);
        }
        let needs = if self.mmaps || self.dump_raw_trace { Needs::Maps } else { Needs::Tasks };
        let mut input = args.resume(reader, notes, Options { needs, ..Options::default() });
        if self.dump_raw_trace {
            let census = dump(&mut input, out).context(name)?;
            describe::record_counts(out, &census, input.session.header(), skip_empty)?;
        } else {
            input.session.finish_timeline().context(name)?;
            describe::task_tree(out, input.session.timeline(), self.mmaps)?;
        }
        input.warn_of_damage();
        Ok(())
    }
}

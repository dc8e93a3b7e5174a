//! What several commands show of a recording itself.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context as _;
use perfo_analysis::census::Census;
use perfo_data::{Block, Reader};
use perfo_timeline::{Item, Needs, Options, Slice};
use perfo_view::describe::{self, Dump};

use super::{Input, InputArgs};
use crate::Context;
use crate::terminal::Notes;

/// Whether to show the header.
#[derive(Debug, clap::Args)]
pub(crate) struct HeaderArgs {
    /// Begin with what the recording says of its machine and events
    #[arg(long)]
    pub(crate) header: bool,

    /// Print only that
    #[arg(long)]
    pub(crate) header_only: bool,

    /// Add the machine's topology to the header
    #[arg(short = 'I', long)]
    show_info: bool,
}

impl HeaderArgs {
    /// Writes the header if it is wanted.
    pub(crate) fn write(&self, reader: &Reader, out: &mut dyn Write) -> io::Result<()> {
        if self.header || self.header_only || self.show_info {
            out.write_all(describe::header(reader.header(), reader.modified(), self.show_info).as_bytes())?;
        }
        Ok(())
    }
}

/// Spells out every record of the recording called `name`, in the order of the file.
pub(crate) fn dump_unordered(
    name: &str,
    reader: &mut Reader,
    notes: &Notes,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let (dump, mut block, mut text) = (Dump::new(name, reader.header()), Block::default(), Vec::new());
    while reader.read_block(&mut block).with_context(|| name.to_owned())? {
        let mut position = block.position;
        for record in block.records(reader.header().endian) {
            dump.record(&record, position, &mut text);
            position += record.as_bytes().len() as u64;
        }
        out.write_all(&text)?;
        text.clear();
    }
    super::warn_of_damage(name, reader.damage(), notes);
    Ok(())
}

/// Spells out every record in time order, and counts them.
pub(crate) fn dump(input: &mut Input, out: &mut (dyn Write + Send)) -> anyhow::Result<Census> {
    let (dump, mut census) = (Dump::new(&input.name, input.session.header()), Census::new(input.session.header()));
    let each_record = |slice: &Slice<'_>, visit: &mut dyn FnMut(Item<'_>)| {
        // A sample that reads a group comes once for each member.
        let mut latest = None;
        slice.for_each(|item| {
            if latest.replace(item.moment()) != Some(item.moment()) {
                visit(item);
            }
        });
    };
    let prepare = |text: &mut Vec<u8>, slice: &Slice<'_>| each_record(slice, &mut |item| dump.item(item, text));
    input.session.stream(Vec::new, prepare, |text, slice| {
        each_record(slice, &mut |item| item.record().into_iter().for_each(|record| census.count(record)));
        out.write_all(text)?;
        text.clear();
        anyhow::Ok(())
    })?;
    Ok(census)
}

/// Does the job of `-D` for a command that has no options to shape it.
pub(crate) fn dump_files(context: &Context, files: &[InputArgs]) -> anyhow::Result<ExitCode> {
    let mut out = context.paged_stdout()?;
    for file in files {
        let mut input = file.open(context, Options { needs: Needs::Maps, ..Options::default() })?;
        let census = dump(&mut input, &mut out).with_context(|| file.name())?;
        describe::record_counts(&mut out, &census, input.session.header(), true)?;
        input.warn_of_damage();
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

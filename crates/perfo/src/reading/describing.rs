//! What `report` and `script` both show of a recording itself.

use std::io::{self, Write};

use anyhow::Context as _;
use perfo_data::{Block, Reader};
use perfo_view::describe::{self, Dump};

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

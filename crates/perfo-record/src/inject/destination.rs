//! Where a rewritten recording goes.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use foldhash::HashMap;
use perfo_data::write::Writer;
use perfo_data::{Endian, Header, RawRecord, Record};

use crate::error::During;
use crate::{Error, Staged};

/// The feature that lists where in the file the pieces of a hardware trace lie.
const TRACE_INDEX: u32 = 18;

/// The new recording, which takes its name only when it is whole.
pub(super) struct Destination {
    writer: Writer,
    staged: Option<Staged>,
    header: Header,
    /// The row of each machine and path in the table of build-ids.
    rows: HashMap<(i32, Vec<u8>), usize>,
    is_stream: bool,
    pub(super) keeps_rounds: bool,
    action: String,
}

impl Destination {
    pub(super) fn create(mut header: Header, path: Option<&Path>) -> Result<Self, Error> {
        let action = path.map_or("write the recording".into(), |path| format!("write {}", path.display()));
        let features = &mut header.features;
        (features.compression, features.directory_version) = (None, None);
        features.event_descs = header.events.clone();
        // The offsets would be wrong. With an empty index, perf takes the pieces as they come.
        features.opaque.entry(TRACE_INDEX).and_modify(|index| *index = vec![0; 8]);
        let (staged, file) = match path {
            Some(path) => Staged::file(path).map(|(staged, file)| (Some(staged), file)),
            None => io::stdout().as_fd().try_clone_to_owned().map(|fd| (None, File::from(fd))),
        }
        .during(&action)?;
        let is_stream = staged.as_ref().is_none_or(|staged| staged.is_stream);
        let start = if is_stream { Writer::pipe } else { Writer::file };
        let writer = start(file, &header.events, &header.features).during(&action)?;
        let rows = header.features.build_ids.iter().map(|entry| (entry.machine, entry.path.clone())).zip(0..).collect();
        Ok(Self { writer, staged, header, rows, is_stream, keeps_rounds: true, action })
    }

    /// Writes `records`, apart from those whose contents belong in the header.
    pub(super) fn write(&mut self, records: &[u8]) -> Result<(), Error> {
        let (mut run, mut position) = (0, 0);
        for record in perfo_data::Records::new(records, Endian::NATIVE) {
            let next = position + record.as_bytes().len();
            if !record.kind.is_kernel() && self.absorbs(&record) {
                self.writer.write(&records[run..position]).during(&self.action)?;
                run = next;
            }
            position = next;
        }
        self.writer.write(&records[run..]).and_then(|()| self.writer.flush()).during(&self.action)
    }

    fn absorbs(&mut self, record: &RawRecord<'_>) -> bool {
        match Record::parse(record) {
            Ok(Record::BuildId(entry)) => {
                let table = &mut self.header.features.build_ids;
                let row = *self.rows.entry((entry.machine, entry.path.clone())).or_insert(table.len());
                let is_known = table.get(row) == Some(&entry);
                match table.get_mut(row) {
                    Some(known) => *known = entry,
                    None => table.push(entry),
                }
                is_known || !self.is_stream
            }
            Ok(Record::FinishedRound) => !self.keeps_rounds,
            Ok(Record::Attr { .. } | Record::Feature { .. } | Record::TracingData(_) | Record::EventType { .. }) => {
                true
            }
            _ => false,
        }
    }

    pub(super) fn finish(self) -> Result<(), Error> {
        self.writer.finish(&self.header.features).during(&self.action)?;
        self.staged.map_or(Ok(()), Staged::commit).during(&self.action)
    }
}

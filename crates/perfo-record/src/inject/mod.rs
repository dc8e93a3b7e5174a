//! Rewrites a recording, with additions.
//!
//! With nothing to add, records keep their order. Otherwise they are put in time order, in which each can be changed
//! by what was known at its moment.

mod build_ids;
mod jit;
mod sleeps;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

pub use build_ids::BuildIds;
use build_ids::Identifier;
pub use jit::JitImages;
use jit::JitInjector;
use perfo_data::write::{Writer, push_record, replace_stack_with_callers};
use perfo_data::{
    Attr, AttrFlags, Block, BuildId, Endian, Header, Layout, RawRecord, Reader, Record, RecordKind, SampleType,
};
use perfo_timeline::{Item, Options, SampleView, Session, Slice, StackUnwinder, Summary};
use sleeps::Sleeps;

use crate::error::During;
use crate::{Error, Staged};

/// The feature that lists where in the file the pieces of a hardware trace lie.
const TRACE_INDEX: u32 = 18;

/// What to add to a recording.
#[derive(Clone, Debug, Default)]
pub struct Injection {
    /// Which binaries get a build-id, and where.
    pub build_ids: Option<BuildIds>,
    /// Build-ids by path, which win over those of the files.
    pub known_build_ids: Vec<(Vec<u8>, BuildId)>,
    /// Replaces stack dumps with callchains.
    pub convert_callchains: bool,
    /// Gives each `sched_stat` time to the `sched_switch` that began it.
    pub merge_sleeps: bool,
    /// Turns jitdumps into ELF images, and maps those.
    pub jit: Option<JitImages>,
}

impl Injection {
    /// Writes the recording of `reader` to `path`, or to standard output. Gives what was noticed in the input.
    pub fn rewrite(&self, reader: Reader, options: Options, path: Option<&Path>) -> Result<Summary, Error> {
        let mut header = reader.header().clone();
        if header.endian != Endian::NATIVE {
            return Err(Error::Invalid("a recording in the other byte order can be read, but not rewritten".into()));
        }
        if self.convert_callchains {
            if !header.events.iter().any(|event| has_dump(&event.attr)) {
                return Err(Error::Invalid(
                    "there are no stack dumps to convert: record with --call-graph dwarf".into(),
                ));
            }
            header.events.iter_mut().filter(|event| has_dump(&event.attr)).for_each(|event| drop_dump(&mut event.attr));
        }
        header
            .features
            .jit_files
            .retain(|kept| self.jit.is_none() || !perfo_binary::is_jitdump_path(kept.path.as_bytes()));
        let sleeps = self.merge_sleeps.then(|| Sleeps::new(&header)).transpose()?;
        let action = path.map_or("write the recording".into(), |path| format!("write {}", path.display()));
        let mut out = Destination::create(header, path, action)?;
        let summary =
            if self.build_ids.is_none() && !self.convert_callchains && !self.merge_sleeps && self.jit.is_none() {
                copy(reader, &mut out)?
            } else {
                self.edit(Session::open(reader, options), sleeps, &mut out)?
            };
        out.finish()?;
        Ok(summary)
    }

    fn edit(&self, mut session: Session, mut sleeps: Option<Sleeps>, out: &mut Destination) -> Result<Summary, Error> {
        let layout = Layout::new(&session.header().events);
        let mut identifier = self.build_ids.map(|scope| Identifier::new(scope, &self.known_build_ids, layout));
        let (mut records, mut jit) = (Vec::new(), self.jit.as_ref().map(JitInjector::new));
        let unwind = |stacks: &mut Stacks, slice: &mut Slice<'_>| {
            if self.convert_callchains {
                stacks.unwind(slice);
            }
        };
        let write = |stacks: &mut Stacks, slice: &mut Slice<'_>| {
            let (mut chains, mut latest) = (stacks.chains(), None);
            records.clear();
            slice.for_each(|item| match item {
                // A sample that reads a group is visited once for each member.
                Item::Sample(sample) if latest.replace(sample.moment) == Some(sample.moment) => {}
                Item::Sample(sample) => {
                    jit.iter_mut().for_each(|jit| jit.before_sample(sample, &mut records));
                    identifier.iter_mut().for_each(|identifier| identifier.before_sample(sample, &mut records));
                    let callers = if self.convert_callchains && has_dump(sample.attr) { chains.next() } else { None };
                    if sleeps.as_mut().is_some_and(|sleeps| sleeps.takes(sample, &mut records)) {
                        return;
                    }
                    match callers {
                        Some(callers) => {
                            replace_stack_with_callers(&mut records, sample.record, sample.sample, callers, 0);
                        }
                        None => records.extend_from_slice(sample.record.as_bytes()),
                    }
                }
                Item::Other(view) if view.record.kind == RecordKind::FINISHED_ROUND => {}
                Item::Other(view) if jit.as_mut().is_some_and(|jit| jit.takes(view)) => {}
                Item::Other(view) => {
                    if !identifier.as_mut().is_some_and(|identifier| identifier.takes(view, &mut records)) {
                        records.extend_from_slice(view.record.as_bytes());
                    }
                }
            });
            push_record(&mut records, RecordKind::FINISHED_ROUND, 0, &[]);
            jit.as_mut().and_then(|jit| jit.failure.take()).map_or_else(|| out.write(&records), Err)
        };
        session.stream(Stacks::default, unwind, write)?;
        Ok(session.summary())
    }
}

fn copy(mut reader: Reader, out: &mut Destination) -> Result<Summary, Error> {
    let mut block = Block::default();
    out.keeps_rounds = reader.has_rounds();
    while reader.read_block(&mut block).map_err(perfo_timeline::Error::from)? {
        out.write(block.bytes())?;
    }
    Ok(Summary { damage: reader.damage().to_vec(), ..Summary::default() })
}

fn has_dump(attr: &Attr) -> bool {
    attr.sample_type.contains(SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER)
}

fn drop_dump(attr: &mut Attr) {
    attr.sample_type -= SampleType::REGS_USER | SampleType::STACK_USER;
    attr.flags -= AttrFlags::EXCLUDE_CALLCHAIN_USER;
    (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
}

/// The user callchains of the samples with dumps in one slice, in order.
#[derive(Default)]
struct Stacks {
    unwinder: StackUnwinder,
    addresses: Vec<u64>,
    ends: Vec<usize>,
}

impl Stacks {
    fn unwind(&mut self, slice: &mut Slice<'_>) {
        let mut latest = None;
        self.addresses.clear();
        self.ends.clear();
        slice.for_each(|item| {
            if let Item::Sample(&mut SampleView { sample, attr, moment, task, timeline, .. }) = item
                && latest.replace(moment) != Some(moment)
                && has_dump(attr)
            {
                let frames = self.unwinder.unwind(timeline, task, sample).map_or(&[][..], |unwound| unwound.frames);
                self.addresses.extend(frames.iter().map(|frame| frame.address()));
                self.ends.push(self.addresses.len());
            }
        });
    }

    fn chains(&self) -> impl Iterator<Item = &[u64]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.addresses[std::mem::replace(start, end)..end]))
    }
}

/// The new recording, which takes its name only when it is whole.
struct Destination {
    writer: Writer,
    staged: Option<Staged>,
    header: Header,
    is_stream: bool,
    keeps_rounds: bool,
    action: String,
}

impl Destination {
    fn create(mut header: Header, path: Option<&Path>, action: String) -> Result<Self, Error> {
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
        Ok(Self { writer, staged, header, is_stream, keeps_rounds: true, action })
    }

    /// Writes `records`, apart from those whose contents belong in the header.
    fn write(&mut self, records: &[u8]) -> Result<(), Error> {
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
                let is_known = table.contains(&entry);
                table.retain(|row| (row.machine, &row.path) != (entry.machine, &entry.path));
                table.push(entry);
                is_known || !self.is_stream
            }
            Ok(Record::FinishedRound) => !self.keeps_rounds,
            Ok(Record::Attr { .. } | Record::Feature { .. } | Record::TracingData(_) | Record::EventType { .. }) => {
                true
            }
            _ => false,
        }
    }

    fn finish(self) -> Result<(), Error> {
        self.writer.finish(&self.header.features).during(&self.action)?;
        self.staged.map_or(Ok(()), Staged::commit).during(&self.action)
    }
}

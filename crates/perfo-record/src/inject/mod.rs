//! Rewrites a recording, with additions.
//!
//! With nothing to add, records keep their order. Otherwise they are put in time order, in which each can be changed
//! by what was known at its moment.

mod build_ids;
mod destination;
mod jit;
mod preparation;
mod sleeps;

use std::path::Path;

pub use build_ids::BuildIds;
use build_ids::Identifier;
use destination::Destination;
pub use jit::JitImages;
use jit::JitInjector;
use perfo_data::write::{push_record, replace_stack_with_callers};
use perfo_data::{Attr, AttrFlags, Block, BuildId, Endian, Layout, Reader, Record, RecordKind, SampleType};
use perfo_timeline::{Item, Options, SampleView, Session, Slice, Summary};
use preparation::{Preparation, Prepared, Wanted};
use sleeps::Sleeps;

use crate::Error;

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
    /// If that proves to be cut, no file is left.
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
        let mut out = Destination::create(header, path)?;
        let verdict = reader.verdict();
        let summary =
            if self.build_ids.is_none() && !self.convert_callchains && !self.merge_sleeps && self.jit.is_none() {
                copy(reader, &mut out)?
            } else {
                self.edit(Session::open(reader, options), sleeps, &mut out)?
            };
        // What is left of a cut recording would pass for a whole one.
        if verdict.whole().is_ok() {
            out.finish()?;
        }
        Ok(summary)
    }

    fn edit(&self, mut session: Session, mut sleeps: Option<Sleeps>, out: &mut Destination) -> Result<Summary, Error> {
        let layout = Layout::new(&session.header().events);
        let mut identifier = self.build_ids.map(|scope| Identifier::new(scope, &self.known_build_ids, layout));
        let (mut records, mut jit) = (Vec::new(), self.jit.as_ref().map(JitInjector::new));
        let wanted = Wanted {
            callers: self.convert_callchains,
            code: jit.is_some() || matches!(self.build_ids, Some(BuildIds::Hit | BuildIds::HitMappings)),
            data: self.build_ids == Some(BuildIds::HitMappings),
        };
        let write = |preparation: &mut Preparation, slice: &Slice<'_>| {
            let (mut prepared, mut latest) = (preparation.samples(), None);
            records.clear();
            slice.for_each(|item| match item {
                // A sample that reads a group is visited once for each member.
                Item::Sample(sample) if latest.replace(sample.moment) == Some(sample.moment) => {}
                Item::Sample(SampleView { record: None, .. }) => drop(prepared.next()),
                Item::Sample(sample @ SampleView { record: Some(record), .. }) => {
                    let Prepared { callers, touched } = prepared.next().unwrap_or_default();
                    if let Some(jit) = &mut jit {
                        jit.before_sample(sample, touched, &mut records);
                    }
                    if let Some(identifier) = &mut identifier {
                        identifier.before_sample(sample, touched, &mut records);
                    }
                    if sleeps.as_mut().is_some_and(|sleeps| sleeps.takes(sample, &mut records)) {
                        return;
                    }
                    match callers {
                        Some(callers) => {
                            replace_stack_with_callers(&mut records, record, sample.sample, callers, &Attr::default());
                        }
                        None => records.extend_from_slice(record.as_bytes()),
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
        session.stream(Preparation::default, |preparation, slice| preparation.prepare(slice, wanted), write)?;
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

/// The process that `record` starts, ends or gives another program, and so other maps.
fn replaced_process(record: &Record<'_>) -> Option<i32> {
    match record {
        Record::Comm(comm) if comm.exec => Some(comm.pid),
        Record::Fork { task, .. } | Record::Exit(task) if task.pid == task.tid => Some(task.pid),
        _ => None,
    }
}

fn has_dump(attr: &Attr) -> bool {
    attr.sample_type.contains(SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER)
}

fn drop_dump(attr: &mut Attr) {
    attr.sample_type -= SampleType::REGS_USER | SampleType::STACK_USER;
    attr.flags -= AttrFlags::EXCLUDE_CALLCHAIN_USER;
    (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
}

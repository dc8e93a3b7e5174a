//! Quick checks that this perfo works on this machine.

use std::env;
use std::fmt::Write;
use std::hint::black_box;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use perfo_binary::{Kind, Library, Origin, Provenance, Search};
use perfo_data::write::Builder;
use perfo_data::{Attr, AttrFlags, Block, Reader, SampleType};
use perfo_events::Catalog;
use perfo_kernel::workload::Command;
use perfo_record::{CallGraph, EventSet, OnUnsupported, Recorder, Request, Sampling, Settings, Start, Target};
use perfo_stacks::{Pipeline, Step};
use perfo_timeline::Options;

/// What a check is given.
pub(super) struct Bench {
    /// The binary whose symbols to check; none for perfo itself.
    pub(super) binary: Option<PathBuf>,
    /// What `-v` shows.
    pub(super) log: String,
}

type Check = fn(&mut Bench) -> Result<()>;

pub(super) const CHECKS: &[(&str, Check)] = &[
    ("Symbols", symbols),
    ("Parse event definition strings", event_names),
    ("Write and read a recording", round_trip),
    ("Count page faults", page_faults),
    ("Sample and unwind a program", sampling),
];

fn symbols(bench: &mut Bench) -> Result<()> {
    let path = bench.binary.as_ref().map_or_else(env::current_exe, std::path::absolute)?;
    let binary = Library::new(Search::default(), Provenance::live()).binary(&Origin::new(Kind::File, &path));
    ensure!(binary.symbols().next().is_some(), "{} has no symbols", path.display());
    for symbol in binary.symbols() {
        writeln!(
            bench.log,
            " {:x}-{:x} {}",
            symbol.start,
            symbol.start + symbol.size,
            perfo_view::text::printable(symbol.name())
        )?;
        let found = binary.symbol(symbol.start).map(|found| found.start);
        ensure!(symbol.size == 0 || found == Some(symbol.start), "{} is not found at its address", symbol.name());
    }
    Ok(())
}

fn event_names(_: &mut Bench) -> Result<()> {
    let groups = Catalog::new().parse("{task-clock,page-faults/period=5/}:u")?;
    let [leader, member] = &groups.first().context("there is no group")?.events[..] else {
        anyhow::bail!("the group does not have two members")
    };
    ensure!((leader.attr.kind, leader.attr.config, member.attr.config) == (Attr::SOFTWARE, 1, 2), "wrong events");
    ensure!(member.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) && member.terms.period == Some(5), "wrong settings");
    Ok(())
}

fn round_trip(_: &mut Bench) -> Result<()> {
    let (mut recording, file) = (Builder::new(SampleType::CALLCHAIN), tempfile::NamedTempFile::new()?);
    recording.exec("app").mmap(0x1000..0x2000, 0, "/app").sample(&[0x1010, 0x1020]).save(file.path())?;
    let (mut reader, mut block) = (Reader::open(file.path())?, Block::default());
    ensure!(reader.read_block(&mut block)? && block.bytes() == recording.records, "the records have changed");
    Ok(())
}

fn page_faults(bench: &mut Bench) -> Result<()> {
    // Large enough to come straight from the kernel, and touched at a stride that huge pages do not shorten.
    const TOUCHES: usize = 32;
    const STRIDE: usize = 2 << 20;
    let specs = Catalog::new().parse("page-faults:u")?.into_iter().flat_map(|group| group.events);
    let requests = specs.map(|spec| Request { spec, start: Start::AtOnce, ..Request::default() }).collect();
    let target = Target { tids: vec![std::process::id()], ..Target::default() };
    let set = EventSet::open(&[requests], &target, OnUnsupported::Fail)?;
    let counter = set.events.iter().flat_map(|event| &event.counters).next().context("there is no counter")?;
    let mut memory = vec![0_u8; TOUCHES * STRIDE];
    black_box(&mut memory).iter_mut().step_by(STRIDE).for_each(|byte| *byte = 1);
    black_box(&memory);
    let faults: u64 = counter.fd.read()?.values.iter().map(|count| count.value).sum();
    writeln!(bench.log, "{faults} faults for {TOUCHES} pages")?;
    ensure!((TOUCHES as u64..4 * TOUCHES as u64).contains(&faults), "the count is wrong");
    Ok(())
}

fn sampling(bench: &mut Bench) -> Result<()> {
    let words = [env::current_exe()?.into()].into_iter().chain(["test", "-w", "leafloop", "0.3"].map(Into::into));
    let sampling = Sampling { call_graph: Some(CallGraph::DEFAULT), ..Sampling::default() };
    let settings = Settings { sampling, command: Some(Command::new(words.collect())), ..Settings::default() };
    let (mut session, live) = Recorder::open(settings)?.into_session(Options::default())?;
    let (mut in_leaf, mut right) = (0, 0);
    Pipeline::default().for_each(&mut session, |step| {
        if let Step::Sample(sample, _, stacks) = step {
            let names = stacks.of(sample).iter().filter_map(|frame| Some(sample.timeline.symbol(frame.place)?.name()));
            let from_leaf: Vec<_> = names.skip_while(|&name| name != "leaf").take(3).collect();
            in_leaf += usize::from(!from_leaf.is_empty());
            right += usize::from(from_leaf == ["leaf", "parent", "leafloop"]);
        }
        anyhow::Ok(())
    })?;
    live.finish()?;
    writeln!(bench.log, "{right} of {in_leaf} samples in the workload have its true stack")?;
    ensure!(in_leaf > 0 && right * 10 >= in_leaf * 9, "the stacks are wrong");
    Ok(())
}

//! `buildid-list`: the binaries of a recording.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context as _;
use perfo_analysis::sampled_modules::sampled_modules;
use perfo_binary::{Search, running};
use perfo_data::{BuildId, Reader};
use perfo_kernel::layout;
use perfo_timeline::{Needs, Options};
use perfo_view::text::printable;

use crate::reading::InputArgs;
use crate::{Context, options};

/// List the build-ids in a recording, or that of an ELF file
#[derive(clap::Parser)]
#[command(arg(options::no_effect("verbose").short('v')))]
pub(super) struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Only the binaries that samples hit, with a build-id or without
    #[arg(short = 'H', long)]
    with_hits: bool,

    /// Show the running kernel's build-id
    #[arg(short, long)]
    kernel: bool,

    /// Show the build-ids and addresses of the running kernel and its modules
    #[arg(short = 'm', long)]
    kernel_maps: bool,
}

/// Paths, each with its build-id.
type Binaries = BTreeSet<(Vec<u8>, Option<BuildId>)>;

pub(super) fn run(context: &Context, words: &[OsString]) -> anyhow::Result<ExitCode> {
    run_within(context, &InputArgs::default(), words)
}

/// For a command that has chosen the recording itself.
pub(super) fn run_within(context: &Context, outer: &InputArgs, words: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut args: Args = options::parse(context, words)?;
    args.input.inherit(outer);
    let mut out = context.stdout()?;
    if args.kernel {
        writeln!(out, "{}", running::kernel_build_id().context("the running kernel has no build-id")?)?;
    } else if args.kernel_maps {
        kernel_maps(&mut out)?;
    } else if let Some(id) =
        args.input.input.first().filter(|_| args.input.input.len() == 1).and_then(|it| id_of_elf_file(it))
    {
        writeln!(out, "{id}")?;
    } else {
        let reader = args.input.reader(context)?;
        let table = &reader.header().features.build_ids;
        let binaries = if args.with_hits || table.is_empty() || reader.header().data.is_none() {
            binaries_hit(context, &args.input, reader)?
        } else {
            table.iter().map(|entry| (entry.path.clone(), entry.build_id)).collect()
        };
        for (path, id) in binaries {
            writeln!(out, "{:40} {}", spelled(id), printable(&path))?;
        }
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

fn id_of_elf_file(path: &Path) -> Option<BuildId> {
    perfo_binary::build_id_of(&perfo_binary::open_regular(path).ok()?).ok()?
}

fn kernel_maps(out: &mut dyn Write) -> anyhow::Result<()> {
    let (_, text) = layout::text().context("the kernel hides its addresses; run as root")?;
    writeln!(out, "{:40} {:16x} {:16x} [kernel.kallsyms]", spelled(running::kernel_build_id()), text.start, text.end)?;
    for (name, place) in layout::modules() {
        let id = spelled(running::module_build_id(&name));
        writeln!(out, "{id:40} {:16x} {:16x} [{}]", place.start, place.end, printable(&name))?;
    }
    Ok(())
}

fn spelled(id: Option<BuildId>) -> String {
    id.map(|id| id.to_string()).unwrap_or_default()
}

fn binaries_hit(context: &Context, args: &InputArgs, reader: Reader) -> anyhow::Result<Binaries> {
    let search = Search { build_id_dir: context.buildid_dir()?, force: args.force, ..Search::default() };
    let mut input = args.resume(reader, &context.notes, Options { search, needs: Needs::Maps, ..Options::default() });
    let hit = sampled_modules(&mut input.session, false).with_context(|| args.name())?;
    input.warn_of_damage();
    let modules = hit.into_iter().map(|id| input.session.timeline().module(id));
    Ok(modules.map(|module| (module.path().as_encoded_bytes().to_vec(), module.build_id)).collect())
}

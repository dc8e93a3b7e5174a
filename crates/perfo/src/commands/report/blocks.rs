//! `report --total-cycles`: basic blocks by the cycles that they took.

use std::io::Write;

use anyhow::{Result, ensure};
use perfo_analysis::annotation::Binaries;
use perfo_analysis::blocks::NamedBlock;
use perfo_analysis::histogram::Histogram;
use perfo_stacks::{Code, Detail};
use perfo_timeline::{Place, Timeline};
use perfo_view::report::{Section, Style};

pub(super) fn write(
    out: &mut dyn Write,
    profile: &Histogram,
    sections: &[Section<'_>],
    timeline: &Timeline,
    style: &Style,
) -> Result<()> {
    let hits = profile.hits();
    ensure!(
        hits.blocks().iter().next().is_some(),
        "no branch has a count of cycles; that needs all branches (record -b), and a processor that times them"
    );
    let mut functions = hits.by_function(&Binaries::new(timeline));
    functions.retain(|it| {
        let start = Place { module: it.module, offset: it.function.start, is_return: false };
        profile.query().pipeline.filter.admits_function(&Code::at(start.into(), Detail::SYMBOL, timeline))
    });
    for section in sections {
        let event = section.table.arrangement().events[0];
        let total =
            hits.blocks().iter().filter(|(block, _)| block.event == event).map(|(_, timing)| timing.cycles).sum();
        perfo_view::blocks::write_ranking(out, section, (&NamedBlock::all(&functions, event), total), style)?;
    }
    Ok(())
}

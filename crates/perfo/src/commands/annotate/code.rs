//! The options and settings for showing code, which `annotate`, `report` and `top` share.

use std::path::PathBuf;

use clap::ValueEnum;
use perfo_analysis::annotation::{Annotator, SourcePaths};
use perfo_binary::disassembly::Disassembler;
use perfo_config::Config;
use perfo_view::annotation::{Measure, PercentType, Style};

use crate::reading::SourceArgs;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Base {
    /// The periods of the function's samples
    LocalPeriod,
    /// The number of the function's samples
    LocalHits,
    /// The periods of all samples
    GlobalPeriod,
    /// The number of all samples
    GlobalHits,
}

/// How code is decoded and shown.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct CodeArgs {
    /// Show source lines between the instructions [default: on, but off for --stdio2]
    #[arg(long)]
    source: Option<bool>,

    #[command(flatten)]
    pub(crate) files: SourceArgs,

    /// Show the encoding of each instruction
    #[arg(long)]
    asm_raw: bool,

    /// The assembly syntax: att, intel, or any other value for objdump's -M [default: att]
    #[arg(short = 'M', long, value_name = "STYLE")]
    disassembler_style: Option<String>,

    /// Disassemble with this program, not with the built-in decoders
    #[arg(long, value_name = "PATH")]
    objdump: Option<PathBuf>,

    /// Look for source files below this folder
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,

    /// Drop this many leading folders from the paths of source files
    #[arg(long, value_name = "N", requires = "prefix")]
    prefix_strip: Option<usize>,

    /// What the percentage of an instruction is taken of [default: local-period]
    #[arg(long, value_name = "BASE")]
    percent_type: Option<Base>,
}

impl CodeArgs {
    pub(crate) fn annotator(&self, config: &Config) -> anyhow::Result<Annotator> {
        let preferred = config.string("annotate.disassemblers").and_then(|list| list.split(',').next());
        let asked_for = (preferred.map(str::trim) == Some("objdump")).then(|| "objdump".into());
        let objdump = self.objdump.clone().or(config.path("annotate.objdump")?).or(asked_for);
        let syntax = self.disassembler_style.as_deref().or(config.string("annotate.disassembler_style"));
        let paths = SourcePaths { prefix: self.prefix.clone(), strip: self.prefix_strip.unwrap_or(0) };
        Ok(Annotator::new(Disassembler::new(objdump, syntax.map(str::to_owned)), paths))
    }

    /// `samples` and `period` are the command's own flags for those figures.
    pub(crate) fn style(
        &self,
        config: &Config,
        (samples, period): (bool, bool),
        source_by_default: bool,
    ) -> anyhow::Result<Style> {
        let default = Style::default();
        let flag = |name: &str, default: bool| anyhow::Ok(config.bool(&format!("annotate.{name}"))?.unwrap_or(default));
        let measures = [
            (period, Measure::Period),
            (samples, Measure::Samples),
            (flag("show_total_period", false)?, Measure::Period),
            (flag("show_nr_samples", false)?, Measure::Samples),
        ];
        Ok(Style {
            measure: measures.into_iter().find(|(wanted, _)| *wanted).map_or(Measure::Percent, |(_, measure)| measure),
            percent: PercentType {
                global: matches!(self.percent_type, Some(Base::GlobalPeriod | Base::GlobalHits)),
                hits: matches!(self.percent_type, Some(Base::LocalHits | Base::GlobalHits)),
            },
            source: self.source.unwrap_or(!flag("hide_src_code", !source_by_default)?),
            line_numbers: flag("show_linenr", default.line_numbers)?,
            raw_bytes: self.asm_raw,
            simplified: flag("use_offset", default.simplified)?,
            offset_level: config.number("annotate.offset_level")?.unwrap_or(default.offset_level),
            jump_counts: flag("show_nr_jumps", default.jump_counts)?,
            jump_arrows: flag("jump_arrows", default.jump_arrows)?,
            ..default
        })
    }
}

//! The speed of copying, filling and mapping memory.

use std::hint::black_box;
use std::io;
use std::time::Instant;

use clap::{Args, Subcommand};
use memmap2::{MmapMut, MmapOptions};
use perfo_data::{Attr, AttrFlags};
use perfo_kernel::event::{EventFd, Scope};

use crate::{Report, crew, positive};

const UNITS: [&str; 5] = ["B", "KB", "MB", "GB", "TB"];

#[derive(Debug, Subcommand)]
pub enum Memory {
    /// Copy one buffer to another
    Memcpy(Transfer),
    /// Fill a buffer
    Memset(Transfer),
    /// Map memory and touch each page
    Mmap(Mapping),
}

#[derive(Debug, Args)]
pub(crate) struct Common {
    /// The size of a buffer, in B, KB, MB, GB or TB
    #[arg(short, long, default_value = "1MB", value_parser = Size::parse)]
    size: Size,
    /// Which way to do it: a name, all, or help to list them
    #[arg(short, long, value_name = "NAME", default_value = "all")]
    function: String,
    /// How many times
    #[arg(short = 'l', long = "nr_loops", value_name = "N", default_value_t = 1, value_parser = positive())]
    loops: u32,
    /// Measure in processor cycles, not in time
    #[arg(short, long)]
    cycles: bool,
    /// The size of the buffers' pages
    #[arg(short, long, default_value = "4KB", value_parser = ["4KB", "2MB", "1GB"], ignore_case = true)]
    page: String,
}

#[derive(Debug, Args)]
pub struct Transfer {
    #[command(flatten)]
    common: Common,
    /// How much each call handles [default: the whole buffer]
    #[arg(short = 'k', long, value_name = "SIZE", value_parser = Size::parse)]
    chunk: Option<Size>,
}

#[derive(Debug, Args)]
pub struct Mapping {
    #[command(flatten)]
    common: Common,
    /// Touch each page at an offset drawn from this seed
    #[arg(short, long, value_name = "SEED", default_value_t = 0)]
    randomize: u64,
    /// How many threads do it at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = positive())]
    threads: u32,
}

#[derive(Clone, Debug)]
struct Size {
    bytes: usize,
    text: String,
}

impl Size {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let stem = |unit: &str| unit.to_ascii_uppercase().trim_end_matches('B').to_owned();
        let power = (0..).zip(UNITS).find(|(_, known)| stem(known) == stem(unit));
        let bytes =
            power.and_then(|(power, _)| digits.parse::<usize>().ok()?.checked_mul(1024_usize.checked_pow(power)?));
        bytes.map(|bytes| Self { bytes, text: text.to_owned() }).ok_or("a size is a number, then B, KB, MB, GB or TB")
    }
}

impl Memory {
    pub(crate) fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        match self {
            Self::Memcpy(transfer) => {
                let mut source = transfer.common.map(true)?;
                source.fill(1);
                transfer
                    .run(report, "the C library's memcpy", |part, at| part.copy_from_slice(&source[at..][..part.len()]))
            }
            Self::Memset(transfer) => transfer.run(report, "the C library's memset", |part, at| part.fill(at as u8)),
            Self::Mmap(mapping) => mapping.run(report),
        }
    }
}

impl Transfer {
    fn run(&self, report: &mut Report<'_>, about: &str, operation: impl Fn(&mut [u8], usize)) -> io::Result<()> {
        let common = &self.common;
        let chunk =
            self.chunk.as_ref().map(|chunk| chunk.bytes).filter(|&bytes| bytes > 0).unwrap_or(common.size.bytes);
        let mut buffer = common.map(true)?;
        let mut pass = || {
            for (index, part) in buffer.chunks_mut(chunk).enumerate() {
                operation(black_box(part), index * chunk);
            }
        };
        pass();
        common.measure(report, &[("default", about)], 1, |_| {
            (0..common.loops).for_each(|_| pass());
            Ok(())
        })
    }
}

impl Mapping {
    fn run(&self, report: &mut Report<'_>) -> io::Result<()> {
        let common = &self.common;
        let page = common.huge_page_bits().map_or(rustix::param::page_size(), |bits| 1 << bits);
        let functions = [("demand", "pages arrive by faults"), ("populate", "pages arrive with the mapping")];
        common.measure(report, &functions, self.threads, |function| {
            let touch = || {
                let mut memory = common.map(function == "populate")?;
                // A seed of 0 stays 0.
                for (page, offset) in memory.chunks_mut(page).zip(crew::shuffled(self.randomize, page)) {
                    page[offset % page.len()] = 1;
                }
                black_box(&memory);
                Ok(())
            };
            crew::run(self.threads, false, |_, _| (0..common.loops).try_for_each(|_| touch()), || Ok(())).map(drop)
        })
    }
}

impl Common {
    fn huge_page_bits(&self) -> Option<u8> {
        [("2MB", 21), ("1GB", 30)].iter().find(|(name, _)| name.eq_ignore_ascii_case(&self.page)).map(|(_, bits)| *bits)
    }

    fn map(&self, populated: bool) -> io::Result<MmapMut> {
        if self.size.bytes == 0 {
            return Err(io::Error::other("the size must be more than 0"));
        }
        let mut options = MmapOptions::new();
        options.len(self.size.bytes);
        if populated {
            options.populate();
        }
        if let Some(bits) = self.huge_page_bits() {
            options.huge(Some(bits));
        }
        let failure =
            |cause| io::Error::other(format!("cannot map {} in pages of {}: {cause}", self.size.text, self.page));
        options.map_anon().map_err(failure)
    }

    /// Times `work` for each of the `functions` that was chosen. It handles `threads` buffers in each loop.
    fn measure(
        &self,
        report: &mut Report<'_>,
        functions: &[(&str, &str)],
        threads: u32,
        mut work: impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<()> {
        let chosen: Vec<_> =
            functions.iter().filter(|(name, _)| ["all", name].contains(&self.function.as_str())).collect();
        if self.function == "help" {
            return functions.iter().try_for_each(|(name, about)| writeln!(report.out, "\t{name} ... {about}"));
        } else if chosen.is_empty() {
            return Err(io::Error::other(format!("there is no function '{}'; '-f help' lists them", self.function)));
        }
        let bytes = self.size.bytes as f64 * f64::from(self.loops) * f64::from(threads);
        for (name, about) in chosen {
            report.line(format_args!("# function '{name}' ({about})\n# Copying {} bytes ...\n", self.size.text))?;
            let (counter, began) = (self.cycles.then(open_cycles).transpose()?, Instant::now());
            work(name)?;
            let rate = bytes / began.elapsed().as_secs_f64();
            if let Some(counter) = counter {
                let cost = counter.read()?.values.first().map_or(0, |count| count.value) as f64 / bytes;
                report.result(format_args!(" {cost:14.6} cycles/byte"), format_args!("{cost:.6}"))?;
            } else {
                let power = (rate.log2() / 10.0).clamp(0.0, 3.0) as usize;
                let unit = if power == 0 { "bytes" } else { UNITS[power] };
                report.result(
                    format_args!(" {:14.6} {unit}/sec", rate / f64::from(1 << (10 * power))),
                    format_args!("{rate:.6}"),
                )?;
            }
        }
        Ok(())
    }
}

fn open_cycles() -> io::Result<EventFd> {
    let open = |flags| {
        let attr = Attr { kind: Attr::HARDWARE, flags: flags | AttrFlags::INHERIT, ..Attr::default() };
        EventFd::open(&attr, Scope::Thread { tid: 0, cpu: None }, None)
    };
    let opened = open(AttrFlags::empty()).or_else(|_| open(AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV));
    opened.map_err(|cause| io::Error::other(format!("--cycles needs a hardware counter, and none opens here: {cause}")))
}

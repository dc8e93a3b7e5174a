//! pprof's gzipped `profile.proto`.

use std::io::{self, Write};

use perfo_analysis::Numbered;
use perfo_analysis::profile::{Profile, StackId, Stacks};
use perfo_data::Header;
use perfo_timeline::{FrameKind, ModuleId, Timeline};
use prost::Message as _;
use rayon::prelude::*;

use crate::gzip;

/// How many samples one thread encodes and compresses at once.
const SAMPLES_PER_PART: usize = 4096;

/// The fields of `profile.proto` that are written. Strings are indexes into its string table.
mod proto {
    macro_rules! messages {
        ($($name:ident { $($field:ident: $type:ty = ($($wire:tt)*),)* })*) => {$(
            #[derive(Clone, PartialEq, prost::Message)]
            pub(super) struct $name {
                $(#[prost($($wire)*)] pub(super) $field: $type,)*
            }
        )*};
    }

    /// The tag of a profile's samples, which are encoded apart.
    pub(super) const SAMPLES: u32 = 2;

    messages! {
        Profile {
            sample_types: Vec<ValueType> = (message, repeated, tag = "1"),
            mappings: Vec<Mapping> = (message, repeated, tag = "3"),
            locations: Vec<Location> = (message, repeated, tag = "4"),
            functions: Vec<Function> = (message, repeated, tag = "5"),
            strings: Vec<String> = (string, repeated, tag = "6"),
            time_nanos: u64 = (uint64, tag = "9"),
            duration_nanos: u64 = (uint64, tag = "10"),
            default_sample_type: u64 = (uint64, tag = "14"),
        }
        ValueType {
            name: u64 = (uint64, tag = "1"),
            unit: u64 = (uint64, tag = "2"),
        }
        Sample {
            locations: Vec<u64> = (uint64, repeated, tag = "1"),
            values: Vec<u64> = (uint64, repeated, tag = "2"),
            labels: Vec<Label> = (message, repeated, tag = "3"),
        }
        Label {
            key: u64 = (uint64, tag = "1"),
            text: u64 = (uint64, tag = "2"),
        }
        Mapping {
            id: u64 = (uint64, tag = "1"),
            memory_limit: u64 = (uint64, tag = "3"),
            file: u64 = (uint64, tag = "5"),
            build_id: u64 = (uint64, tag = "6"),
            has_functions: bool = (bool, tag = "7"),
        }
        Location {
            id: u64 = (uint64, tag = "1"),
            mapping: u64 = (uint64, tag = "2"),
            address: u64 = (uint64, tag = "3"),
            lines: Vec<Line> = (message, repeated, tag = "4"),
        }
        Line {
            function: u64 = (uint64, tag = "1"),
            line: u32 = (uint32, tag = "2"),
        }
        Function {
            id: u64 = (uint64, tag = "1"),
            name: u64 = (uint64, tag = "2"),
            file: u64 = (uint64, tag = "4"),
        }
    }
}

struct Strings(Numbered<String>);

impl Strings {
    fn of(&mut self, text: &str) -> u64 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.to_owned()).0) as u64
    }
}

/// Writes a profile that has addresses and lines. Each measure gives two sample types: a count, and its periods.
pub fn write_pprof(profile: &Profile, header: &Header, timeline: &Timeline, out: &mut impl Write) -> io::Result<()> {
    let mut strings = Strings(Numbered::from_iter([String::new()]));
    let mut message = proto::Profile::default();
    for measure in &profile.measures {
        let unit = if measure.is_time { "nanoseconds" } else { "count" };
        for (name, unit) in [(&format!("{}_samples", measure.name), "count"), (&measure.name, unit)] {
            message.sample_types.push(proto::ValueType { name: strings.of(name), unit: strings.of(unit) });
        }
    }
    message.default_sample_type = message.sample_types.get(1).map_or(0, |first| first.name);
    if let Some((first, last)) = profile.times.clone().map(|times| times.into_inner()) {
        message.duration_nanos = last - first;
        message.time_nanos = super::wall_clock_offset(header).map_or(0, |add| first.wrapping_add_signed(add));
    }

    let labels = profile.threads.iter().map(|thread| {
        let texts =
            [("comm", thread.name.to_string()), ("pid", thread.pid.to_string()), ("tid", thread.tid.to_string())];
        texts.map(|(key, text)| proto::Label { key: strings.of(key), text: strings.of(&text) })
    });
    let labels: Vec<_> = labels.collect();
    let locations = Locations::new(profile);
    // Protobuf joins the lists of messages that follow each other.
    let encode = |samples: &[perfo_analysis::profile::Sample]| {
        let mut bytes = Vec::new();
        let mut message = proto::Sample::default();
        for sample in samples {
            message.clear();
            message.locations.extend(locations.ids(sample.stack));
            for measure in &profile.measures {
                message.values.extend(if measure.includes(sample) {
                    [sample.count.into(), sample.period]
                } else {
                    [0, 0]
                });
            }
            message.labels.extend_from_slice(&labels[sample.thread as usize]);
            prost::encoding::message::encode(proto::SAMPLES, &message, &mut bytes);
        }
        gzip::Part::new(&bytes)
    };
    let (tables, samples) = rayon::join(
        || {
            describe_locations(&mut message, &mut strings, profile, timeline, &locations.examples);
            message.strings = strings.0.into_iter().collect();
            gzip::parts(&message.encode_to_vec())
        },
        || profile.samples.par_chunks(SAMPLES_PER_PART).map(encode).collect::<io::Result<Vec<_>>>(),
    );
    gzip::write(tables?.into_iter().chain(samples?), out)
}

/// A location is the frames of one address, and its id follows from the innermost of them.
struct Locations {
    /// For each stack that ends with a whole location, its id and the stack before it.
    steps: Vec<(u32, StackId)>,
    /// For each frame that is the innermost of a location, a stack that ends with it.
    examples: Vec<Option<StackId>>,
}

impl Locations {
    fn new(profile: &Profile) -> Self {
        let stacks = &profile.stacks;
        let mut steps = vec![(0, StackId::EMPTY); stacks.count()];
        let mut examples = vec![None; stacks.frames.len()];
        for sample in &profile.samples {
            let mut stack = sample.stack;
            while steps[stack.index()].0 == 0
                && let Some((parent, innermost)) = stacks.step(stack)
            {
                examples[innermost as usize].get_or_insert(stack);
                let before = (0..depth(stacks, innermost)).fold(parent, |it, _| stacks.step(it).unwrap_or_default().0);
                steps[stack.index()] = (innermost + 1, before);
                stack = before;
            }
        }
        Self { steps, examples }
    }

    fn ids(&self, stack: StackId) -> impl Iterator<Item = u64> {
        let steps = std::iter::successors(Some(self.steps[stack.index()]), |step| Some(self.steps[step.1.index()]));
        steps.map(|(id, _)| id.into()).take_while(|&id| id != 0)
    }
}

/// How many calls deep `frame` is inlined.
fn depth(stacks: &Stacks, frame: u32) -> usize {
    stacks.frames[frame as usize].place.map_or(0, |(_, depth)| depth as usize)
}

/// Each module is one mapping from address 0, so that an address is an offset in its file.
fn describe_locations(
    message: &mut proto::Profile,
    strings: &mut Strings,
    profile: &Profile,
    timeline: &Timeline,
    examples: &[Option<StackId>],
) {
    let stacks = &profile.stacks;
    let (mut modules, mut functions) = (Numbered::<ModuleId>::default(), Numbered::default());
    // pprof takes the first mapping for the program.
    let of_program =
        stacks.frames.iter().filter(|frame| stacks.functions[frame.function as usize].kind == FrameKind::Program);
    modules.extend(of_program.filter_map(|frame| Some(frame.place?.0.module)));
    for (innermost, example) in (0..).zip(examples) {
        let (Some(stack), Some((place, _))) = (*example, stacks.frames[innermost as usize].place) else { continue };
        let lines = stacks.walk(stack).take(depth(stacks, innermost) + 1).map(|index| {
            let frame = stacks.frames[index as usize];
            proto::Line { function: functions.insert_full((frame.function, frame.file)).0 as u64 + 1, line: frame.line }
        });
        message.locations.push(proto::Location {
            id: u64::from(innermost) + 1,
            mapping: modules.insert_full(place.module).0 as u64 + 1,
            address: place.code_offset(),
            lines: lines.collect(),
        });
    }
    message.functions.extend((1..).zip(functions).map(|(id, (function, file))| proto::Function {
        id,
        name: strings.of(&stacks.functions[function as usize].name),
        file: file.map_or(0, |file| strings.of(&stacks.files[file as usize])),
    }));
    message.mappings.extend((1..).zip(modules).map(|(id, module)| {
        let module = timeline.module(module);
        let build_id = module.build_id.map_or(0, |build_id| strings.of(&build_id.to_string()));
        proto::Mapping {
            id,
            memory_limit: u64::MAX,
            file: strings.of(&module.long_name),
            build_id,
            has_functions: true,
        }
    }));
}

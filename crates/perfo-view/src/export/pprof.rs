//! pprof's gzipped `profile.proto`.

use std::io::{self, Write};

use perfo_analysis::profile::{Numbered, Profile};
use perfo_data::Header;
use perfo_timeline::{FrameKind, ModuleId, Timeline};
use prost::Message as _;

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

    messages! {
        Profile {
            sample_types: Vec<ValueType> = (message, repeated, tag = "1"),
            samples: Vec<Sample> = (message, repeated, tag = "2"),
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

    let stacks = &profile.stacks;
    let labels = profile.threads.iter().map(|thread| {
        let texts =
            [("comm", thread.name.to_string()), ("pid", thread.pid.to_string()), ("tid", thread.tid.to_string())];
        texts.map(|(key, text)| proto::Label { key: strings.of(key), text: strings.of(&text) })
    });
    let labels: Vec<_> = labels.collect();
    // A location is the frames of one address, and its id follows from the innermost of them.
    let mut located = vec![None; stacks.frames.len()];
    for sample in &profile.samples {
        let (mut locations, mut rest) = (Vec::new(), sample.stack);
        while let Some((_, innermost)) = stacks.step(rest) {
            let depth = stacks.frames[innermost as usize].place.map_or(0, |(_, depth)| depth as usize);
            located[innermost as usize].get_or_insert_with(|| stacks.walk(rest).take(depth + 1).collect());
            locations.push(u64::from(innermost) + 1);
            rest = (0..=depth).fold(rest, |stack, _| stacks.step(stack).unwrap_or_default().0);
        }
        let values = profile
            .measures
            .iter()
            .flat_map(|measure| if measure.includes(sample) { [sample.count.into(), sample.period] } else { [0, 0] });
        let labels = labels[sample.thread as usize].to_vec();
        message.samples.push(proto::Sample { locations, values: values.collect(), labels });
    }

    describe_locations(&mut message, &mut strings, profile, timeline, located.into_iter().flatten());
    message.strings = strings.0.into_iter().collect();
    out.write_all(&super::gzip(&message.encode_to_vec())?)
}

/// Each module is one mapping from address 0, so that an address is an offset in its file.
fn describe_locations(
    message: &mut proto::Profile,
    strings: &mut Strings,
    profile: &Profile,
    timeline: &Timeline,
    locations: impl Iterator<Item = Vec<u32>>,
) {
    let stacks = &profile.stacks;
    let (mut modules, mut functions) = (Numbered::<ModuleId>::default(), Numbered::default());
    // pprof takes the first mapping for the program.
    let of_program =
        stacks.frames.iter().filter(|frame| stacks.functions[frame.function as usize].kind == FrameKind::Program);
    modules.extend(of_program.filter_map(|frame| Some(frame.place?.0.module)));
    for frames in locations {
        let Some((place, _)) = stacks.frames[frames[0] as usize].place else { continue };
        let lines = frames.iter().map(|&index| {
            let frame = stacks.frames[index as usize];
            proto::Line { function: functions.insert_full((frame.function, frame.file)).0 as u64 + 1, line: frame.line }
        });
        message.locations.push(proto::Location {
            id: u64::from(frames[0]) + 1,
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

//! perf.data, from its header through the timeline to the stack of each sample.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use perfo_data::counting::StatRecord;
use perfo_data::features::{CpuCounts, CpuPlace, CpuTopology, Group, NumaNode};
use perfo_data::write::{Builder, Writer};
use perfo_data::{
    Attr, AttrFlags, Branch, CATALOG_ADDRESSES, Count, Definition, Ksymbol, ReadFormat, Reader, Record, RecordKind,
    SampleType, SourceLine, context,
};
use perfo_stacks::{Pipeline, Step};
use perfo_timeline::{Error, Options, Place, Session};
use perfo_tracepoint::{Abi, Format, TracingData};

use super::tracepoint;
use crate::{Target, scratch};

/// What a pipe holds without a reader.
const PIPE_SIZE: usize = 60_000;

/// A recording. It has the same samples read from a file in no order, and from a pipe in order.
pub const RECORDING: Target = Target {
    seeds: || {
        let (recording, path) = (sound_recording(), scratch::path("seed.data"));
        let compress = |recording: &Builder, path: &std::path::Path| {
            let mut writer = Writer::file(File::create(path)?, &recording.events, &recording.features)?;
            writer.compress(1)?;
            writer.write(&recording.records)?;
            writer.finish(&recording.features).map(drop)
        };
        let forms: [fn(&Builder, &std::path::Path) -> io::Result<()>; _] =
            [Builder::save, Builder::save_as_pipe, compress];
        forms.map(|save| save(&recording, &path).and_then(|()| fs::read(&path)).unwrap()).into()
    },
    words: "",
    exercise: |input| {
        let input = &input[..input.len().min(PIPE_SIZE)];
        let (pipe, mut writer) = io::pipe().unwrap();
        writer.write_all(input).unwrap();
        drop(writer);
        let (stored, piped) =
            (Reader::open(&scratch::write("perf.data", input)), Reader::from_file(OwnedFd::from(pipe).into()));
        let samples = stored.ok().map(|reader| fold(session(reader)));
        assert_eq!(samples, piped.ok().map(|reader| stream(session(reader))));
        samples > Some(0)
    },
};

fn session(reader: Reader) -> Session {
    let options = Options { search: scratch::search(), threads: 1, count_running_threads: true, ..Options::default() };
    Session::open(reader, options)
}

fn fold(mut session: Session) -> usize {
    let formats = TracingData::of(session.header()).ok().flatten();
    let mut states = [(0, Vec::new())];
    let folded =
        Pipeline::default().fold(&mut session, Default::default(), &mut states, |(count, frames), view, stacks| {
            *count += 1;
            stacks.of(view).clone_into(frames);
            frames
                .extend(view.sample.branches.iter().map(|branch| view.locate_anywhere(branch.to)).chain([view.leaf()]));
            for Place { module, offset, .. } in frames.iter().map(|frame| frame.place) {
                let binary = view.timeline.module(module).binary();
                _ = binary.map(|it| (it.symbol(offset), it.code(offset), it.source_frames(offset)));
            }
            view.timeline.name(view.timeline.first_name(&view.task.thread));
            if let Some((data, format)) = formats.as_ref().and_then(|data| Some((data, data.format_of(view.attr)?))) {
                tracepoint::print(data, format, view.sample.raw);
            }
        });
    folded.unwrap();
    perfo_stacks::shortfalls(session.timeline()).for_each(drop);
    session.header().features.sections();
    states[0].0
}

fn stream(mut session: Session) -> usize {
    let mut count = 0;
    let streamed = Pipeline::default().for_each(&mut session, |step| {
        match step {
            Step::Pause => {}
            Step::Sample(..) => count += 1,
            Step::Record(view, ..) => _ = (Record::parse(&view.record), StatRecord::parse(&view.record)),
        }
        Ok::<_, Error>(())
    });
    streamed.map(|()| count).unwrap()
}

/// Most kinds of field, record and feature.
fn sound_recording() -> Builder {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    let mut recording = Builder::with_events(&["time", "test:sample"], SampleType::CALLCHAIN);
    let (clock, tracepoint) = (recording.events[0].attr.clone(), &mut recording.events[1].attr);
    *tracepoint = Attr { kind: Attr::TRACEPOINT, config: 9, sample_type: clock.sample_type | SampleType::RAW, ..clock };
    let attr = &mut recording.events[0].attr;
    attr.sample_type |= SampleType::READ | SampleType::BRANCH_STACK | SampleType::REGS_USER | SampleType::STACK_USER;
    attr.flags |= AttrFlags::DEFER_CALLCHAIN;
    (attr.read_format, attr.sample_regs_user) = (ReadFormat::GROUP | ReadFormat::ID, 0b111 << 6);

    let mut formats = TracingData::new(Abi::NATIVE, 4096, String::new());
    formats.add(Format::parse("test", &tracepoint::sound_format(0), Abi::NATIVE).unwrap());
    let features = &mut recording.features;
    features.tracing_data = Some(formats.to_bytes());
    features.cpu_counts = Some(CpuCounts { available: 1, online: 1 });
    features.cpu_topology = Some(CpuTopology { places: vec![CpuPlace::default()], ..CpuTopology::default() });
    features.numa_nodes = vec![NumaNode::default()];
    features.groups = vec![Group { name: "group".into(), leader: 0, members: 2 }];

    recording.mmap(KERNEL..KERNEL + 0x1000, KERNEL, "[kernel.kallsyms]_text");
    let line = SourceLine { function: 1, file: 1, line: 3 };
    let definitions = [
        Definition::Text { id: 1, text: b"compiled" },
        Definition::Function { start: 16, size: 4, name: 1 },
        Definition::Code { start: 16, bytes: &[0x90; 4] },
        Definition::Site { start: 16, size: 4, lines: vec![line; 2] },
    ];
    recording.task(9, 9).encode(|it| it.definitions(5, definitions)).encode(|it| it.catalog_map(5, 0x9000..0x9004, 16));
    recording.sample(&[0x9001, CATALOG_ADDRESSES.start + 18]);
    recording
        .encode(|out| out.ksymbol(&Ksymbol { start: KERNEL + 0x2000, length: 8, kind: 1, flags: 0, name: b"bpf" }));
    recording.task(7, 7).exec("app").mmap(0x1000..0x3000, 0, "/bin/app").mmap(0x2000..0x4000, 0, "//anon").round();
    for child in [8, 9] {
        recording.task(7, 7).event(0).fork(child, child).sample_with(&[KERNEL + 8, 0x1010, 0x2020], |sample| {
            sample.counts = [1, 2].map(|id| Count { value: child as u64 * id, id, lost: 0 }).into();
            sample.branches = vec![Branch { from: 0x1020, to: 0x2000, ..Branch::default() }];
            (sample.user_registers, sample.user_stack) = (vec![0x7000, 0x7000, 0x1010], vec![0x10; 16]);
        });
        recording.event(1).sample_with(&[KERNEL + 0x2001], |sample| {
            sample.raw = tracepoint::RAW.to_vec();
            sample.callchain.extend([context::USER_DEFERRED, 5]);
        });
        let frames = [5_u64, 1, 0x1010].map(u64::to_ne_bytes).concat();
        recording.encode(|out| out.kernel_record(RecordKind::CALLCHAIN_DEFERRED, 0, &[&frames])).exit().round();
    }
    StatRecord::Cpus(Some(vec![0, 1])).encode(&mut recording.records);
    recording
}

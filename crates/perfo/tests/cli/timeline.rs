//! Tasks and maps over time, and the forms in which a recording can arrive.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use perfo_data::write::{Builder, Writer};
use perfo_data::{AttrFlags, Count, ReadFormat, Reader, RecordKind, SampleType, TaskChange, context};
use perfo_timeline::{Options, Session};

use crate::made_up::{LIBRARY, Stage};
use crate::support::{PERFO, run};

const KERNEL: u64 = 0xffff_ffff_8100_0000;

fn counts(stage: &Stage, keys: &str) -> Vec<String> {
    stage.lines(&format!("report -q --no-children -g none -F sample,{keys} -s {keys}"))
}

#[test]
fn a_child_keeps_its_parents_maps_until_it_execs() {
    let stage = Stage::default();
    let (mut recording, stack) = (stage.recording(SampleType::empty()), stage.stack("solve"));
    recording.fork(8, 8).sample(&stack).exec("other").sample(&stack).sample(&stack).task(7, 7).sample(&stack);
    stage.save(&recording);
    assert_eq!(counts(&stage, "comm,dso"), ["2 app functions", "2 other [unknown]"]);
}

#[test]
fn a_process_that_was_already_running_inherits_no_maps() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    let child = TaskChange { pid: 8, tid: 8, parent_pid: 7, parent_tid: 7, time: 1 };
    recording.encode(|out| out.fork(&child, true)).task(8, 8).sample(&stage.stack("solve"));
    stage.save(&recording);
    assert_eq!(counts(&stage, "dso"), ["1 [unknown]"]);
}

#[test]
fn a_reused_pid_is_another_task() {
    let stage = Stage::default();
    let (mut recording, stack) = (stage.recording(SampleType::empty()), stage.stack("solve"));
    recording.fork(8, 8).comm("first").sample(&stack).exit();
    recording.task(9, 9).exec("shell").fork(8, 8).sample(&stack).sample(&stack);
    stage.save(&recording);
    assert_eq!(counts(&stage, "pid,dso"), ["1 8:first functions", "2 8:shell [unknown]"]);
}

#[test]
fn a_sample_sees_the_maps_of_its_own_time_whatever_the_order_in_the_file() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    let (solve, copy) = (stage.stack("solve"), stage.stack("copy"));
    recording.at(9_000_000).sample(&solve).sample(&copy);
    recording.at(5_000_000).mmap(solve[0]..solve[0] + 1, 0, "/later").at(1_000_000).sample(&solve);
    stage.save(&recording);
    let in_order =
        [format!("{:x} solve", solve[0]), format!("{:x} [unknown]", solve[0]), format!("{:x} copy", copy[0])];
    assert_eq!(stage.lines("script -F ip,sym"), in_order);
    assert_eq!(counts(&stage, "dso"), ["2 functions", "1 later"]);
}

#[test]
fn a_module_that_is_stretched_over_the_kernel_ends_where_the_kernel_begins() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    recording.mmap(KERNEL..KERNEL + 0x1000, KERNEL, "[kernel.kallsyms]_text");
    recording.mmap(KERNEL - 0x9000..u64::MAX, 0, "/lib/modules/1.0/snd-hda.ko.xz");
    recording.sample(&[KERNEL - 1]).sample(&[KERNEL]).sample(&[KERNEL + 8]);
    stage.save(&recording);
    assert_eq!(counts(&stage, "dso"), ["2 [kernel.kallsyms]", "1 [snd_hda]"]);
}

#[test]
fn each_member_of_a_group_that_is_read_gets_its_own_increase() {
    let stage = Stage::default();
    let mut recording = Builder::with_events(&["leader", "member"], SampleType::READ);
    recording.events.iter_mut().for_each(|event| event.attr.read_format = ReadFormat::GROUP | ReadFormat::ID);
    let mut recording = stage.begin(recording);
    // Enough to span many blocks. The member moves only while `copy` runs.
    for turn in 1..=20_000_u64 {
        let counts = vec![Count { id: 1, value: 10 * turn, lost: 0 }, Count { id: 2, value: 3 * (turn / 2), lost: 0 }];
        recording.sample_with(&stage.stack(["copy", "solve"][turn as usize % 2]), |sample| sample.counts = counts);
    }
    stage.save(&recording);
    let expected = ["100000 [.] copy", "100000 [.] solve", "30000 [.] copy"];
    assert_eq!(stage.lines("report -q -F period,sym -s sym"), expected);
}

#[test]
fn a_metric_sets_the_increases_of_one_sample_against_each_other() {
    let stage = Stage::default();
    let mut recording = Builder::with_events(&["cycles", "instructions"], SampleType::READ);
    recording.events.iter_mut().for_each(|event| event.attr.read_format = ReadFormat::GROUP | ReadFormat::ID);
    let mut recording = stage.begin(recording);
    for [cycles, instructions] in [[100, 250], [300, 350], [400, 350]] {
        recording.at(cycles * 1_000_000);
        let counts = vec![Count { id: 1, value: cycles, lost: 0 }, Count { id: 2, value: instructions, lost: 0 }];
        recording.sample_with(&stage.stack("copy"), |sample| sample.counts = counts);
    }
    stage.save(&recording);
    let lines = stage.lines("script -F metric");
    let per_cycle = lines.iter().filter(|line| line.ends_with("insn_per_cycle")).filter_map(|it| it.split(' ').nth(1));
    assert_eq!(per_cycle.collect::<Vec<_>>(), ["2.50", "0.50", "0.00"], "{lines:?}");

    let lines = stage.lines("script -F time,metric --deltatime");
    let times = lines.iter().filter(|line| line.ends_with("insn_per_cycle")).filter_map(|it| it.split(':').next());
    assert!(times.eq(["0.000000", "0.200000", "0.100000"]), "{lines:?}");
    stage.sandbox.ok("script -F metric --per-event-dump");
    let dumped = |event| fs::read_to_string(stage.sandbox.path(&format!("perf.data.{event}.dump"))).unwrap();
    assert_eq!(["cycles", "instructions"].map(|event| dumped(event).matches("insn_per_cycle").count()), [1, 2]);
    assert!(stage.sandbox.fails("script -F metric --json").contains("only be printed as text"));
}

#[test]
fn deferred_user_frames_join_their_sample_even_rounds_later() {
    let stage = Stage::default();
    let mut recording = Builder::new(SampleType::CALLCHAIN);
    recording.events[0].attr.flags |= AttrFlags::DEFER_CALLCHAIN;
    let mut recording = stage.begin(recording);
    recording.sample_with(&[KERNEL], |sample| sample.callchain.extend([context::USER_DEFERRED, 77]));
    (0..4).for_each(|_| _ = recording.comm("app").round());
    let words = [[77, 2].to_vec(), stage.stack("copy start")].concat();
    let body: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    recording.encode(|out| out.kernel_record(RecordKind::CALLCHAIN_DEFERRED, 0, &[&body]));
    for output in in_every_form(&stage, &recording, "script -F ip,sym") {
        let names: Vec<_> = output.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
        assert_eq!(names, ["[unknown]", "copy", "start"]);
    }
    let apart = stage.lines("script -F sym,ip --no-merge-callchains");
    assert_eq!(apart[1..3], ["4d (cookie)", "DEFERRED CALLCHAIN [cookie: 4d]"]);
    assert!(apart[3].ends_with(" copy") && apart[4].ends_with(" start"), "{apart:?}");
}

/// What `command` prints for a file, a compressed file and a pipe, each on one thread and on several.
fn in_every_form(stage: &Stage, recording: &Builder, command: &str) -> Vec<String> {
    stage.save(recording);
    recording.save_as_pipe(&stage.sandbox.path("pipe.data")).unwrap();
    let mut features = recording.features.clone();
    features.event_descs = recording.events.clone();
    let mut writer =
        Writer::file(File::create(stage.sandbox.path("zstd.data")).unwrap(), &recording.events, &features).unwrap();
    writer.compress(1).unwrap();
    writer.write(&recording.records).unwrap();
    writer.finish(&features).unwrap();
    let lines =
        [format!("$0 {command}"), format!("$0 {command} -i zstd.data"), format!("cat pipe.data | $0 {command}")];
    let on = |line: &String, threads| {
        run(stage.sandbox.command("sh").args(["-c", line, PERFO]).env("RAYON_NUM_THREADS", threads))
    };
    lines.iter().flat_map(|line| ["1", "5"].map(|threads| on(line, threads).success().stdout)).collect()
}

#[test]
fn rings_are_merged_in_time_order_from_any_source_on_any_number_of_threads() {
    const ROUNDS: u64 = 6;
    const PER_RING: u64 = 4000;
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    for round in 0..ROUNDS {
        for cpu in 0..3 {
            for tick in round * PER_RING..(round + 1) * PER_RING {
                let order = 3 * tick + cpu;
                recording.on_cpu(cpu as i32).at(1_000_000 + order).sample(&[LIBRARY.end + order]);
            }
        }
        recording.round();
    }
    for output in in_every_form(&stage, &recording, "script -F ip") {
        let addresses = output.lines().map(|line| u64::from_str_radix(line.trim(), 16).unwrap());
        assert!(addresses.eq(LIBRARY.end..LIBRARY.end + 3 * ROUNDS * PER_RING));
    }
    for output in in_every_form(&stage, &recording, "report -q -F sample,cpu") {
        assert_eq!(output.split_whitespace().collect::<Vec<_>>(), ["24000", "000", "24000", "001", "24000", "002"]);
    }
}

#[test]
fn records_inside_records_mislead_no_thread() {
    const SAMPLES: u64 = 3000;
    let stage = Stage::default();
    let mut decoys = stage.recording(SampleType::RAW);
    decoys.records.clear();
    (0..100).for_each(|_| _ = decoys.sample(&[LIBRARY.start]));
    let mut recording = stage.recording(SampleType::RAW);
    for order in 0..SAMPLES {
        // The length of raw data takes half a word.
        let raw = [&[0; 4], &decoys.records[..decoys.records.len() - 8 * (order % 13) as usize]].concat();
        recording.at(1_000_000 + order).sample_with(&[LIBRARY.end + order], |sample| sample.raw = raw);
    }
    assert!(recording.records.len() > 16 << 20);
    for output in in_every_form(&stage, &recording, "script -F ip") {
        let addresses = output.lines().map(|line| u64::from_str_radix(line.trim(), 16).unwrap());
        assert!(addresses.eq(LIBRARY.end..LIBRARY.end + SAMPLES));
    }
}

#[test]
fn a_file_that_is_wiped_while_it_is_read_is_an_error() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    stage.samples(&mut recording, &[(20_000, "copy start")]);
    stage.save(&recording);
    let path = stage.sandbox.path("perf.data");
    let mut session = Session::open(Reader::open(&path).unwrap(), Options::default());
    assert!(session.is_whole().unwrap());
    File::options().write(true).open(&path).unwrap().write_all_at(&[0; 1000], 500_000).unwrap();
    let error = session.fold(&mut [()], |(), _| ()).unwrap_err();
    assert!(error.to_string().contains("changed while it was being read"), "{error}");
}

#[test]
fn a_compressed_stream_without_rounds_need_not_fit_in_memory() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::RAW);
    recording.features.event_descs = recording.events.clone();
    let file = File::create(stage.sandbox.path("perf.data")).unwrap();
    let mut writer = Writer::file(file, &recording.events, &recording.features).unwrap();
    writer.compress(1).unwrap();
    for time in (1..=10_000).rev() {
        recording.at(1_000_000 + time).sample_with(&[LIBRARY.end + time], |sample| sample.raw = vec![0; 60_000]);
        writer.write(&std::mem::take(&mut recording.records)).unwrap();
    }
    writer.finish(&recording.features).unwrap();
    let mut shell = stage.sandbox.command("sh");
    shell.args(["-c", "ulimit -d 480000 && $0 script -F ip", PERFO]).env("RAYON_NUM_THREADS", "2");
    let output = run(&mut shell).success().stdout;
    let addresses = output.lines().map(|line| u64::from_str_radix(line.trim(), 16).unwrap());
    assert!(addresses.eq(LIBRARY.end + 1..=LIBRARY.end + 10_000));
    assert!(run(shell.env("TMPDIR", "absent")).stderr.contains("set TMPDIR"));
}

#[test]
fn many_threads_fit_under_a_limit_on_addresses() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    stage.samples(&mut recording, &[(150_000, "copy start")]);
    stage.save(&recording);
    let mut shell = stage.sandbox.command("sh");
    shell.args(["-c", "ulimit -v 1000000 && $0 report -q -g none -F sample,sym", PERFO]).env("RAYON_NUM_THREADS", "64");
    assert!(run(&mut shell).success().stdout.contains("150000  [.] copy"));
}

#[test]
fn a_file_that_cannot_be_read_gets_one_line_with_its_name_and_the_cause() {
    let stage = Stage::default();
    stage.sandbox.write("empty", "");
    stage.sandbox.write("text", "no recording at all, but long enough for a header");
    stage.sandbox.write("stub", b"PERFILE2\x68\0\0\0\0\0\0\0\x01");
    for (file, cause) in
        [("missing", "No such file"), ("empty", "empty"), ("text", "not a perf recording"), ("stub", "cut off")]
    {
        let message = stage.sandbox.fails(&format!("report -i {file}"));
        assert!(message.contains(file) && message.contains(cause) && message.lines().count() == 1, "{message}");
    }
}

#[test]
fn a_cut_file_gives_the_samples_before_the_cut_and_a_warning() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    stage.samples(&mut recording, &[(30, "solve")]);
    let kept = recording.records.len();
    stage.samples(&mut recording, &[(10, "copy")]);
    stage.save(&recording);
    let bytes = fs::read(stage.sandbox.path("perf.data")).unwrap();
    let start = bytes.windows(64).position(|window| window == &recording.records[..64]).unwrap();
    stage.sandbox.write("perf.data", &bytes[..start + kept + 20]);
    let outcome = stage.sandbox.perfo(&["report", "-q", "-F", "sample,sym"]);
    assert_eq!(outcome.stdout.split_whitespace().collect::<Vec<_>>(), ["30", "[.]", "solve"]);
    assert!(stage.sandbox.fails("report").contains("cut off"));
}

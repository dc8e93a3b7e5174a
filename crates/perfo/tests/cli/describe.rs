//! `evlist`, `buildid-list`, and the options of `report` that show a recording itself.

use perfo_data::features::Group;
use perfo_data::write::Builder;
use perfo_data::{BuildId, FileIdentity, RecordKind, SampleType};

use crate::made_up::Stage;
use crate::support::{Sandbox, installed, run, skip};

#[test]
fn events_are_listed_with_their_groups_and_settings() {
    let stage = Stage::default();
    let mut recording = Builder::with_events(&["a", "b", "c"], SampleType::empty());
    recording.features.groups = vec![Group { name: "{anon_group}".into(), leader: 0, members: 2 }];
    recording.features.hostname = Some("host\x1b".into());
    stage.save(&recording);
    assert_eq!(stage.lines("evlist -g"), ["{a,b}", "c"]);
    assert_eq!(stage.lines("evlist -F")[2], "c: sample_period=1000");
    let settings =
        "config: 0x2 (PERF_COUNT_SW_PAGE_FAULTS), { sample_period, sample_freq }: 1000, sample_type: IP|TID|";
    assert!(stage.lines("evlist -v")[2].contains(settings));
    let header = stage.sandbox.ok("report --header-only");
    assert!(header.contains("\n# hostname : host\\x1b\n") && header.contains("\n# group: {a,b}\n"), "{header}");
}

#[test]
fn only_binaries_that_were_hit_are_listed() {
    let (stage, mut recording) = (Stage::default(), Builder::new(SampleType::empty()));
    for (start, path) in [(0x1000, "/hit"), (0x2000, "/missed")] {
        recording.mmap_of(start..start + 0x1000, 0, path, FileIdentity::BuildId(BuildId::new(&[0xab; 20])));
    }
    stage.save(recording.sample(&[0x1010]));
    assert_eq!(stage.lines("buildid-list -H"), [format!("{} /hit", "ab".repeat(20))]);
}

#[test]
fn the_build_id_of_a_program_is_the_one_that_readelf_shows() {
    if !installed("readelf") {
        return skip("needs readelf");
    }
    let sandbox = Sandbox::new();
    sandbox.compile("functions.c", &["-shared", "-Wl,--build-id"]);
    let notes = run(sandbox.command("readelf").args(["-n", "functions"])).success().stdout;
    assert!(notes.contains(&format!("Build ID: {}", sandbox.ok("buildid-list -i functions"))));
}

#[test]
fn records_are_counted_and_spelled_out_and_tasks_form_a_tree() {
    let stage = Stage::default();
    let mut recording = stage.recording(SampleType::empty());
    recording.fork(9, 9).task(9, 9).comm("child").sample(&[0x42]).sample(&[0x43]);
    let count = [9_i32.to_ne_bytes(), 9_i32.to_ne_bytes()].concat();
    stage.save(recording.encode(|out| out.kernel_record(RecordKind::READ, 0, &[&count, &77_u64.to_ne_bytes()])));

    let stats = stage.lines("report --stats");
    assert!(stats.contains(&"TOTAL events: 7".into()) && stats.contains(&"COMM events: 2 (28.6%)".into()), "{stats:?}");
    assert_eq!(stats[stats.len() - 2..], ["cpu-clock stats:", "SAMPLE events: 2"]);
    let tree = stage.sandbox.ok("report --mmaps");
    assert!(tree.contains(" -1 | app\n") && tree.contains("  7 |  child\n"), "{tree}");
    assert_eq!(tree.matches(&stage.library).count(), 2);
    for command in ["report -D", "report -D --disable-order", "script -D"] {
        assert_eq!(stage.sandbox.ok(command).matches("PERF_RECORD_SAMPLE(IP, 0x2): 9/9: 0x4").count(), 2);
    }
    assert_eq!(stage.lines("report -T").last().unwrap(), "9 9 77");
}

#[test]
fn every_command_takes_kernel_names_from_the_copy_in_a_folder() {
    const TEXT: u64 = 0xffff_ffff_8100_0000;
    let (sandbox, mut recording) = (Sandbox::new(), Builder::new(SampleType::empty()));
    recording.features.os_release = Some("0.0-elsewhere".into());
    recording.task(-1, 0).mmap(TEXT..TEXT + 0x1000, TEXT, "[kernel.kallsyms]_text");
    recording.task(7, 7).sample(&[TEXT + 0x110]);
    let symbols = format!("{TEXT:x} T _text\n{:x} T far_away\n{:x} T _etext\n", TEXT + 0x100, TEXT + 0x1000);
    sandbox.write("folder/kcore_dir/kallsyms", symbols);
    recording.save(&sandbox.path("folder/data")).unwrap();
    for command in ["report --stdio -i folder", "script -i folder", "diff folder folder", "flamegraph -o - -i folder"] {
        assert!(sandbox.ok(command).contains("far_away"), "{command}");
    }
}

#[test]
fn damaged_tracepoint_formats_are_not_passed_over_in_silence() {
    let (sandbox, mut recording) = (Sandbox::new(), Builder::new(SampleType::empty()));
    recording.features.tracing_data = Some(b"not what it should be".into());
    recording.sample(&[0x42]).save(&sandbox.path("perf.data")).unwrap();
    assert!(sandbox.perfo(&["script", "-i", "perf.data"]).stderr.contains("its tracepoints cannot be read"));
}

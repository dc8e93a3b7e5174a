//! Paths inside a recording, which may lead anywhere.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use perfo_data::{BuildId, BuildIdEntry, CpuMode, FileIdentity, SampleType};

use super::with_little_memory;
use crate::made_up::{LIBRARY, Stage};
use crate::support::{program_source, run};

const COMMANDS: [&str; 6] = [
    "report --stdio --sort dso,sym,srcline",
    "script -F +srcline,+srccode",
    "annotate --stdio",
    "flamegraph -o page.html",
    "inject --jit -b -o injected.data",
    "buildid-list --with-hits",
];

fn read_in_every_way(stage: &Stage) {
    for command in COMMANDS {
        let outcome = run(&mut with_little_memory(stage, &format!("{command} -i perf.data")));
        assert!(matches!(outcome.status, Some(0 | 1 | 255)), "{command}: {outcome:#?}");
    }
}

#[test]
fn no_pipe_device_or_endless_file_is_read_and_no_program_runs() {
    let stage = Stage::default();
    let own = |name| stage.sandbox.path(name).display().to_string();
    run(stage.sandbox.command("mkfifo").args(["fifo", "jit-7.dump"])).success();
    let script = stage.sandbox.write("script", "#!/bin/sh\ntouch ran\n");
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    let paths = [own("fifo"), own("jit-7.dump"), own("script"), own("$(touch ran)"), own("")];
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    for (number, path) in (2..).zip(paths.into_iter().chain(["/dev/urandom".into(), "/proc/self/pagemap".into()])) {
        let start = number * LIBRARY.end;
        // With a build-id, a file's date does not keep it from being tried.
        let identity = FileIdentity::BuildId(BuildId::new(&[number as u8; 20]));
        recording.mmap_of(start..start + 0x1000, 0, &path, identity).sample(&[start + 8]);
    }
    stage.save(&recording);
    read_in_every_way(&stage);
    assert!(!stage.sandbox.path("ran").exists());
    // The last mapping is that of the endless file.
    (0..9).for_each(|_| _ = recording.sample(&[8 * LIBRARY.end]));
    stage.save(&recording);
    let told = run(&mut with_little_memory(&stage, "script")).stderr;
    assert!(told.contains("pagemap cannot be read: not a regular file"), "{told}");
}

#[test]
fn a_binary_cannot_lead_to_a_pipe_either() {
    let stage = Stage::default();
    let script = "cp $0 piped.c; cc -g -shared -fPIC piped.c -o functions; objcopy --only-keep-debug functions link
        objcopy --add-gnu-debuglink=link --strip-debug functions stripped; printf 'link\\0id' >name
        objcopy --add-section .gnu_debugaltlink=name functions; rm piped.c link; mkfifo piped.c link functions.dwp";
    run(stage.sandbox.command("sh").args(["-ec", script]).arg(program_source("functions.c"))).success();
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    recording.sample(&stage.stack("copy start")).fork(8, 8).mmap(
        LIBRARY,
        0,
        &stage.library.replace("functions", "stripped"),
    );
    stage.save(recording.sample(&stage.stack("copy start")));
    read_in_every_way(&stage);
    assert!(stage.sandbox.ok("script -F ip,srcline").contains("piped.c:"));
}

#[test]
fn a_name_that_climbs_stays_inside_the_cache_and_the_archive() {
    let stage = Stage::default();
    let library = stage.sandbox.compile("functions.c", &["-shared", "-fPIC", "-Wl,--build-id"]);
    let build_id = perfo_binary::build_id_of(&fs::File::open(library).unwrap()).unwrap();
    let path = format!("/../../../..{}", stage.library);
    let mut recording = stage.recording(SampleType::CALLCHAIN);
    recording.features.build_ids.push(BuildIdEntry {
        mode: CpuMode::User,
        machine: -1,
        build_id,
        path: path.clone().into(),
    });
    stage.save(recording.mmap(LIBRARY, 0, &path).sample(&stage.stack("copy")));
    stage.sandbox.ok("archive");
    stage.sandbox.ok("--buildid-dir a/b/c/d/cache archive --unpack");
    let found = run(stage.sandbox.command("find").args([".", "-name", "elf"])).success().stdout;
    assert_eq!(found, format!("./a/b/c/d/cache{}/{}/elf\n", stage.library, build_id.unwrap()));
}

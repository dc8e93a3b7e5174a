//! A job that works unrecorded works recorded.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, lchown, symlink};

use super::permissions::{NOBODY, unprivileged, with_usual_rights};
use super::{expect_mostly, is_root, read, with_busy};
use crate::support::{Outcome, PERFO, Sandbox, run, skip};

/// A sandbox for a test that mounts or hands files over.
fn as_root() -> Option<Sandbox> {
    if !is_root() {
        skip("needs root");
        return None;
    }
    with_busy()
}

/// Runs `script` with `$PERFO`, and with a folder `disk` of that size that only it sees.
fn with_disk(sandbox: &Sandbox, size: &str, script: &str) -> Outcome {
    sandbox.write("script", format!("mkdir -p disk; mount -t tmpfs -o size={size} small disk\n{script}"));
    run(sandbox.command("unshare").args(["-m", "sh", "-e", "script"]).env("PERFO", PERFO))
}

fn cached_copy(sandbox: &Sandbox, cache: &str, name: &str) -> std::path::PathBuf {
    let folder = sandbox.path(cache).join(sandbox.path(name).strip_prefix("/").unwrap());
    fs::read_dir(folder).unwrap().next().unwrap().unwrap().path().join("elf")
}

#[test]
fn a_disk_can_be_unmounted_once_nothing_on_it_is_mapped() {
    let Some(sandbox) = as_root() else { return };
    sandbox.compile("functions.c", &["-shared", "-fPIC"]);
    sandbox.compile("unloader.c", &["-ldl"]);
    sandbox.write("unmount", "for try in $(seq 100); do umount disk && exit; sleep 0.1; done; exit 1");
    sandbox.write("job", "disk/busy 200 && rm disk/busy && ./unloader disk/functions 'sh unmount'");
    for options in ["-N -g", "--call-graph dwarf", "-N", "-g"] {
        let script = format!("rm -rf .debug; cp busy functions disk; $PERFO record -F 999 {options} -o a sh job");
        with_disk(&sandbox, "10m", &script).success();
    }
    let samples = read(&sandbox, "a");
    assert!(samples.iter().filter(|sample| sample.stack.starts_with("inner;outer;main;")).count() > 100);
}

#[test]
fn a_program_that_does_not_fit_is_kept_in_its_essentials_until_there_is_room() {
    let Some(sandbox) = as_root() else { return };
    sandbox.write("bulk.c", "char bulk[30 << 20] = {1};");
    sandbox.compile("busy.c", &["-O2", "-g", "-pthread", "-Wl,--build-id", "bulk.c"]);
    with_disk(
        &sandbox,
        "100m",
        "$PERFO --buildid-dir disk record -g -o a ./busy 150; cp -a --sparse=always disk/. .debug",
    )
    .success();
    let copy = cached_copy(&sandbox, ".debug", "busy");
    assert!(copy.metadata().unwrap().blocks() * 512 < 1 << 20);

    // Lines still come from the original, and names and stacks no longer need it.
    assert!(sandbox.ok("report -i a --stdio -g none -s srcline").contains("busy.c:"));
    sandbox.ok("record -N --call-graph dwarf -F 499 -o b ./busy 150");
    fs::rename(sandbox.path("busy"), sandbox.path("away")).unwrap();
    expect_mostly(&read(&sandbox, "b"), "inner;outer;main;");

    fs::rename(sandbox.path("away"), sandbox.path("busy")).unwrap();
    sandbox.ok("record -o a ./busy 50");
    assert!(fs::read(copy).unwrap() == fs::read(sandbox.path("busy")).unwrap());
}

#[test]
fn a_copy_keeps_holes_and_clears_away_what_a_killed_recorder_left() {
    let Some(sandbox) = with_busy() else { return };
    // By another process, so that none of ours forks while the program is open for writing.
    run(sandbox.command("sh").args(["-c", "truncate -s 1G busy && printf end >>busy"])).success();
    let left = sandbox.write(".debug/.perfo-killed.partial", "half a copy");
    sandbox.ok("record -o a ./busy 50");
    let copy = cached_copy(&sandbox, ".debug", "busy").metadata().unwrap();
    assert!(copy.len() == (1 << 30) + 3 && copy.blocks() * 512 < 8 << 20 && !left.exists(), "{copy:?}");
}

#[test]
fn a_copy_that_is_told_to_stop_leaves_nothing() {
    let Some(sandbox) = with_busy() else { return };
    let mut file = fs::File::options().read(true).append(true).open(sandbox.path("busy")).unwrap();
    file.write_all(&vec![1; 8 << 20]).unwrap();
    let build_id = perfo_binary::build_id_of(&file).unwrap().unwrap();
    let cache = perfo_binary::BuildIdCache::new(sandbox.path("cache"));
    let chunks = std::cell::Cell::new(0);
    let may_go_on = || if chunks.replace(chunks.get() + 1) < 2 { Ok(()) } else { Err(std::io::Error::other("stop")) };
    let thrifty = perfo_binary::Thrifty { cache: &cache, may_go_on: &may_go_on };
    // A file system that clones has nothing to stop.
    if thrifty.add_file("/busy".as_ref(), &build_id, perfo_binary::Cached::Elf, &file).is_err() {
        assert_eq!((chunks.get(), fs::read_dir(cache.root()).unwrap().count()), (3, 0));
    } else {
        assert_eq!(chunks.get(), 0);
    }
}

#[test]
fn a_recording_leaves_the_last_of_a_disk_to_the_job() {
    let Some(sandbox) = as_root() else { return };
    sandbox.write("job", "./busy 2000; head -c 300000 /dev/zero >disk/result && echo done");
    let script = "$PERFO record -F 4000 -e cpu-clock --user-regs -o disk/a sh job || cp disk/a .";
    let outcome = with_disk(&sandbox, "1m", script).success();
    assert!(outcome.stdout == "done\n" && outcome.stderr.contains("nearly full"), "{outcome:?}");
    assert_eq!(perfo_data::Reader::open(&sandbox.path("a")).unwrap().damage(), []);
}

#[test]
fn no_page_beyond_a_stack_is_brought_in_and_holes_inside_it_are() {
    let Some(sandbox) = with_usual_rights() else { return };
    sandbox.compile("coroutine.c", &["-O2", "-fno-stack-clash-protection"]);
    for options in ["--wall", "-g"] {
        let outcome = unprivileged(&sandbox, &format!("record {options} -F 499 -o a ./coroutine")).success();
        assert_eq!(outcome.stdout, "0\n", "{options}");
    }
    assert!(read(&sandbox, "a").iter().any(|sample| sample.stack.starts_with("spin;with_buffer;coroutine;")));
}

#[test]
fn root_writes_through_no_link_that_another_user_has_aimed() {
    let Some(sandbox) = as_root() else { return };
    sandbox.ok("record -g -o a ./busy 50");
    let victim = sandbox.write("roots/out", "precious");
    let plant = |target: &str, name: &str| {
        _ = fs::remove_file(sandbox.path(name));
        symlink(sandbox.path(target), sandbox.path(name)).unwrap();
        lchown(sandbox.path(name), Some(NOBODY), None).unwrap();
    };
    let commands = [
        "flamegraph -i a --format svg -o OUT",
        "data convert -f -i a --to-pprof OUT",
        "data convert -f -i a --to-parquet OUT",
        "record -o OUT true",
        "inject -i a -o OUT",
        "stat -o OUT true",
        "stat record -o OUT true",
        "list -o OUT sw",
        "jvm-agent -o OUT",
    ];
    for command in commands {
        plant("roots/out", "out");
        sandbox.ok(&command.replace("OUT", "out"));
        assert!(sandbox.path("out").symlink_metadata().unwrap().is_file(), "{command}");
        plant("roots", "folder");
        assert!(sandbox.fails(&command.replace("OUT", "folder/out")).contains("another user's link"), "{command}");
    }
    for name in ["out", "a.tar.bz2", ".perfconfig"] {
        plant("roots/out", name);
    }
    sandbox.fails("stat --append -o out true");
    sandbox.fails("config report.children=false");
    fs::remove_file(sandbox.path(".perfconfig")).unwrap();
    sandbox.ok("archive a");
    sandbox.fails("data convert -f -i a --to-ctf folder/trace");
    sandbox.fails("--buildid-dir folder buildid-cache --add busy");
    assert_eq!(fs::read_to_string(&victim).unwrap(), "precious");
    assert_eq!(fs::read_dir(sandbox.path("roots")).unwrap().count(), 1);

    // A link to the user's own folder is no trick.
    lchown(sandbox.path("roots"), Some(NOBODY), None).unwrap();
    sandbox.ok("flamegraph -i a -o folder/graph.svg");
}

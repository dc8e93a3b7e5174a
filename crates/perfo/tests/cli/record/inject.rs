use std::fs;

use perfo_data::Reader;

use super::{expect_mostly, read, with_busy};
use crate::support::{PERFO, Sandbox, run};

fn stacks(sandbox: &Sandbox, name: &str) -> Vec<(u64, String)> {
    read(sandbox, name).into_iter().map(|sample| (sample.time, sample.stack)).collect()
}

#[test]
fn every_rewrite_keeps_every_sample_through_files_and_pipes() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.ok("record -g -z -e cpu-clock:u --no-buildid-mmap -B -o a ./busy 60");
    for option in ["", "-b", "-B", "--buildid-all", "--mmap2-buildid-all"] {
        let script = format!("{PERFO} inject {option} -i a | {PERFO} inject -o b");
        run(sandbox.command("sh").args(["-c", &script])).success();
        assert_eq!(stacks(&sandbox, "b"), stacks(&sandbox, "a"), "{option}");
    }
}

#[test]
fn build_ids_are_those_that_readelf_shows() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.ok("record --no-buildid-mmap -B -o a ./busy 60");
    let id_after = |options: &[&str]| {
        sandbox.perfo(&[&["inject", "-b", "-i", "a", "-o", "b"], options].concat()).success();
        let table = Reader::open(&sandbox.path("b")).unwrap().header().features.build_ids.clone();
        table.iter().find(|entry| entry.path.ends_with(b"/busy")).unwrap().build_id.unwrap().to_string()
    };
    assert!(
        run(sandbox.command("readelf").args(["-n", "busy"])).stdout.contains(&format!("Build ID: {}", id_after(&[])))
    );
    assert_eq!(id_after(&["--known-build-ids", &format!("abcd {}", sandbox.path("busy").display())]), "abcd");
}

#[test]
fn dumps_become_callchains() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.ok("record --call-graph dwarf -F 999 -o a ./busy 100");
    sandbox.ok("inject --convert-callchain -i a -o b");
    expect_mostly(&read(&sandbox, "b"), "inner;outer;main;");
    let size = |name| fs::metadata(sandbox.path(name)).unwrap().len();
    assert!(size("b") * 20 < size("a"));
    assert!(sandbox.fails("inject --convert-callchain -i b -o c").contains("no stack dumps"));
}

#[test]
fn the_built_in_checks_pass_and_can_be_chosen() {
    let Some(sandbox) = with_busy() else { return };
    assert_eq!(sandbox.ok("test -s 1").matches(": Ok").count(), 4);
    assert_eq!(sandbox.ok("test list 2 FAULTS").lines().count(), 2);
    sandbox.ok("check feature -q zstd,HAVE_LIBTRACEEVENT");
    sandbox.fails("check feature libbfd");
}

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use super::{expect_mostly, is_root, read, with_busy};
use crate::support::{Outcome, PERFO, Sandbox, run, skip};

pub(super) const NOBODY: u32 = 65534;

/// Runs perfo without privileges: as we are or, if we are root, as nobody.
pub(crate) fn unprivileged(sandbox: &Sandbox, line: &str) -> Outcome {
    let copy = sandbox.path("perfo");
    if !copy.exists() {
        // By another process, so that none of ours forks while the copy is open for writing.
        run(sandbox.command("cp").arg(PERFO).arg(&copy)).success();
        fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o777)).unwrap();
    }
    let mut command = sandbox.command(copy);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    run(command.args(line.split(' ')))
}

/// A sandbox with `./busy`, on a machine that gives ordinary users the usual rights.
pub(super) fn with_usual_rights() -> Option<Sandbox> {
    if perfo_kernel::limits::paranoid_level() != Some(2) {
        skip("needs kernel.perf_event_paranoid = 2");
        return None;
    }
    with_busy()
}

#[test]
fn an_ordinary_user_gets_true_stacks() {
    let Some(sandbox) = with_usual_rights() else { return };
    unprivileged(&sandbox, "record -g -o a ./busy 150").success();
    expect_mostly(&read(&sandbox, "a"), "inner;outer;main;");
}

#[test]
fn a_refusal_names_its_one_cause() {
    let Some(sandbox) = with_usual_rights() else { return };
    for (options, cause) in [
        ("-a", "perf_event_paranoid=0"),
        ("-e cpu-clock:k", "perf_event_paranoid=1"),
        ("-p 1", "belongs to another user"),
        ("-m 64G", "ulimit -l"),
    ] {
        let outcome = unprivileged(&sandbox, &format!("record -o a {options} true"));
        assert!(outcome.status != Some(0) && outcome.stderr.contains(cause), "{options}: {outcome:?}");
    }
    assert!(unprivileged(&sandbox, "doctor").success().stdout.contains("no   Sampling the whole system"));
}

#[test]
fn a_seccomp_filter_is_recognised() {
    let Some(sandbox) = with_usual_rights() else { return };
    let jail = sandbox.compile("no_perf_events.c", &[]);
    let outcome = run(sandbox.command(jail).args([PERFO, "record", "-o", "a", "true"]));
    assert!(outcome.stderr.contains("seccomp") && outcome.stderr.contains("--cap-add"), "{outcome:?}");
}

#[test]
fn a_program_in_another_root_keeps_its_names() {
    let Some(sandbox) = with_busy() else { return };
    if !is_root() {
        return skip("needs root, for chroot");
    }
    fs::create_dir(sandbox.path("root")).unwrap();
    fs::rename(sandbox.compile("busy.c", &["-O2", "-static", "-Wl,--build-id"]), sandbox.path("root/app")).unwrap();
    sandbox.ok("record -g -o a chroot root /app 300");
    fs::remove_dir_all(sandbox.path("root")).unwrap();
    expect_mostly(&read(&sandbox, "a"), "inner;outer;main;");
}

#[test]
fn the_first_process_of_a_container_can_record() {
    let Some(sandbox) = with_busy() else { return };
    if !is_root() {
        return skip("needs root, for a pid namespace");
    }
    let record = "record -g -o a ./busy 150".split(' ');
    run(sandbox.command("unshare").args(["--pid", "--fork", "--mount-proc", PERFO]).args(record)).success();
    expect_mostly(&read(&sandbox, "a"), "inner;outer;main;");
}

#[test]
fn a_library_that_is_deleted_once_it_is_loaded_is_read_from_the_process() {
    let Some(sandbox) = with_usual_rights() else { return };
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let library = sandbox.compile("unpacker.c", &["-O2", "-shared", "-fPIC", "-DLIBRARY", build_id]);
        fs::rename(library, sandbox.path("unpacked.so")).unwrap();
        sandbox.compile("unpacker.c", &["-O2", "-ldl"]);
        unprivileged(&sandbox, "record -g -F 499 -o a ./unpacker ./unpacked.so").success();
        expect_mostly(&read(&sandbox, "a"), "spin;main;");
    }
}

//! Names and stacks from recording to report, the notes when they fall short, and the commands that keep binaries.

use std::fs;

use super::{expect_mostly, read, with_busy};
use crate::guest;
use crate::support::{Sandbox, run, skip};

const RECORD: &str = "record -q -e cpu-clock -F 999 -o perf.data";

fn shell(sandbox: &Sandbox, script: &str) -> String {
    run(sandbox.command("sh").args(["-ec", script])).success().stdout
}

/// What `report` prints on its standard output and its standard error.
fn report(sandbox: &Sandbox, more: &[&str]) -> (String, String) {
    let outcome = sandbox.perfo(&[&["report", "--stdio"], more].concat()).success();
    (outcome.stdout, outcome.stderr)
}

#[test]
fn libraries_that_share_an_address_in_turn_keep_their_own_tables() {
    let Some(sandbox) = with_busy() else { return };
    for (name, room) in [("first", 40), ("other", 100)] {
        let built = sandbox.compile(
            "plugins.c",
            &["-O2", "-shared", "-fPIC", &format!("-DNAME={name}"), &format!("-DROOM={}", 10 * room)],
        );
        fs::rename(built, sandbox.path(&format!("{name}.so"))).unwrap();
    }
    sandbox.compile("plugins.c", &["-O2", "-ldl"]);
    sandbox.ok(&format!("{RECORD} --call-graph dwarf ./plugins swap"));
    let samples = read(&sandbox, "perf.data");
    expect_mostly(&samples[..samples.len() / 3], "first;run;main;");
    expect_mostly(&samples[samples.len() * 2 / 3..], "other;run;main;");
}

#[test]
fn stacks_pass_through_signal_frames_and_the_vdso() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.compile("plugins.c", &["-O2", "-ldl"]);
    for (mode, function) in [("signal", "handler;"), ("clock", "read_clock;")] {
        sandbox.ok(&format!("{RECORD} --call-graph dwarf ./plugins {mode}"));
        let samples = read(&sandbox, "perf.data");
        let is_whole = |stack: &str| stack.contains(function) && stack.contains(";main;") && !stack.starts_with('?');
        let whole = samples.iter().filter(|sample| is_whole(&sample.stack)).count();
        assert!(whole >= 20 && whole * 10 >= samples.len() * 7, "{samples:?}");
    }
}

#[test]
fn frame_pointers_extend_a_stack_beyond_its_copy_and_a_note_tells_of_the_lack() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.compile("plugins.c", &["-O2", "-ldl", "-fno-omit-frame-pointer"]);
    sandbox.ok(&format!("{RECORD} -g ./plugins deep"));
    expect_mostly(&read(&sandbox, "perf.data"), &format!("{}main;", "dive;".repeat(41)));

    sandbox.compile("plugins.c", &["-O2", "-ldl", "-fomit-frame-pointer"]);
    sandbox.ok(&format!("{RECORD} --call-graph dwarf,16384 ./plugins deep"));
    let notes = report(&sandbox, &[]).1;
    assert!(
        notes.contains("of the stacks are cut, most in ") && notes.contains("/plugins: the stack is deeper"),
        "{notes}"
    );
}

#[test]
fn a_changed_program_gives_a_note_and_no_names() {
    for (linked, cause) in [("-Wl,--build-id", "is another build"), ("-Wl,--build-id=none", "was replaced")] {
        let Some(sandbox) = with_busy() else { return };
        sandbox.compile("busy.c", &["-O2", "-pthread", linked]);
        sandbox.ok(&format!("{RECORD} -N ./busy 150"));
        let (table, notes) = report(&sandbox, &[]);
        assert!(table.contains("inner") && !notes.contains("/busy"), "{table}{notes}");

        sandbox.compile("busy.c", &["-O2", "-pthread", "-Dinner=never_ran", linked]);
        let (table, notes) = report(&sandbox, &[]);
        assert!(!table.contains("inner") && !table.contains("never_ran"), "{table}");
        assert!(notes.contains("of the samples have no name, most in ") && notes.contains(cause), "{notes}");
    }
}

#[test]
fn an_archive_carries_names_to_another_machine() {
    let Some(sandbox) = with_busy() else { return };
    sandbox.ok(&format!("{RECORD} --all-user ./busy 150"));
    shell(&sandbox, "mv busy kept");
    // Leaves out libraries, whose debug files take long to compress.
    let others: Vec<_> =
        sandbox.ok("buildid-cache -l").lines().filter(|line| !line.ends_with("/busy")).map(String::from).collect();
    sandbox.write("others", others.join("\n"));
    sandbox.ok("archive --exclude-buildids others");
    sandbox.ok("buildid-cache -P");
    assert!(!report(&sandbox, &[]).0.contains("inner"));
    assert!(sandbox.ok("buildid-cache -M perf.data").contains("/busy\n"));

    shell(&sandbox, "tar xf perf.data.tar.bz2 -C .debug");
    assert!(report(&sandbox, &[]).0.contains("inner"));
    sandbox.ok("buildid-cache -P");
    sandbox.ok("archive --unpack");
    assert!(report(&sandbox, &[]).0.contains("inner"));
    assert!(sandbox.fails("archive --unpack kept").contains("kept: not a bzip2"));
}

#[test]
fn the_cache_keeps_private_copies_and_forgets_on_request() {
    let sandbox = Sandbox::new();
    let build = |level| {
        sandbox.compile("inlined.c", &[level, "-Wl,--build-id"]);
        sandbox.ok("buildid-cache --add inlined");
        shell(&sandbox, "readelf -n inlined | sed -n 's/.*Build ID: //p'").trim().to_owned()
    };
    let (old, new) = (build("-O1"), build("-O2"));
    let kept = |id: &str| format!(".debug/.build-id/{}/{}/elf", &id[..2], &id[2..]);
    assert_eq!(shell(&sandbox, &format!("stat -c '%h %a' {0}; cmp inlined {0}", kept(&new))), "1 700\n");
    let only_new = format!("{new} {}\n", sandbox.path("inlined").canonicalize().unwrap().display());
    assert_eq!(sandbox.ok("buildid-cache --list").lines().count(), 2);

    shell(&sandbox, &format!("touch -d '40 days ago' {}", kept(&old)));
    assert_eq!(sandbox.ok("buildid-cache --max-age 30 --max-size 1G --list"), only_new);
    for forget in ["--remove inlined", "--purge inlined", "--max-size 1K"] {
        assert_eq!(sandbox.ok("buildid-cache --update inlined --list"), only_new);
        assert_eq!(sandbox.ok(&format!("buildid-cache {forget} --list")), "");
        assert_eq!(shell(&sandbox, "ls -A .debug"), "");
    }
    sandbox.write("text", "not a program");
    assert!(sandbox.fails("buildid-cache --add text").contains("text: not an ELF file"));
}

#[test]
fn names_from_a_recording_cannot_lead_out_of_the_cache() {
    let sandbox = Sandbox::new();
    let file = fs::File::open(sandbox.compile("inlined.c", &["-O1", "-Wl,--build-id"])).unwrap();
    let build_id = perfo_binary::build_id_of(&file).unwrap().unwrap();
    let cache = perfo_binary::BuildIdCache::new(sandbox.path("home/cache"));
    cache
        .add_contents("/../../.build-id/../outside".as_ref(), &build_id, perfo_binary::Cached::Elf, &file, false)
        .unwrap();
    assert_eq!(shell(&sandbox, "find . -name elf"), format!("./home/cache/outside/{build_id}/elf\n"));
}

#[test]
fn kernel_symbols_are_those_of_kallsyms() {
    let listed = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let address =
        listed.lines().find_map(|line| line.strip_suffix(" T vfs_read")).filter(|it| !it.starts_with("00000000"));
    let Some(address) = address else { return skip("needs the kernel's addresses") };
    let found = Sandbox::new().ok("kallsyms vfs_read no_such_symbol");
    assert!(found.starts_with(&format!("vfs_read: [kernel] [kernel.kallsyms] 0x{address}-")), "{found}");
    assert!(found.ends_with("\nno_such_symbol: not found\n"), "{found}");

    let Some(sandbox) = with_busy() else { return };
    sandbox.ok(&format!("{RECORD} ./busy 20"));
    let notes = report(&sandbox, &["--vmlinux", "busy"]).1;
    assert!(notes.contains("--vmlinux is not used: busy is another build"), "{notes}");
}

#[test]
fn guest_kernel_and_module_code_comes_from_kcore() {
    use perfo_binary::{Kind, Library, Origin, Provenance, Search};
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.ok("buildid-cache --kcore /proc/kcore");
    let (name, place) = perfo_kernel::layout::modules().remove(0);
    let origins = [
        Origin::new(Kind::Kernel { reference: None }, "[kernel.kallsyms]"),
        Origin::new(Kind::Module { start: place.start }, format!("[{name}]")),
    ];
    let copy = shell(&sandbox, "printf %s \"$PWD\"/.debug/*kcore*/*/*");
    let copied = Search { kcore_dir: Some(copy.into()), symfs: Some(sandbox.path("none")), ..Search::default() };
    let libraries = [Search::default(), copied]
        .map(|search| Library::new(Search { ignore_vmlinux: true, ..search }, Provenance::live()));
    for origin in origins {
        let [live, kept] = libraries.each_ref().map(|library| library.binary(&origin));
        let function = live.symbol_named("vfs_read").or_else(|| live.symbol(place.start + 64)).unwrap();
        let code = &live.code(function.start).unwrap()[..16];
        assert!(code != [0; 16] && kept.code(function.start).unwrap().starts_with(code), "{origin:?}");
        assert!(!sandbox.ok(&format!("kallsyms {}", function.name())).contains("not found"));
    }
}

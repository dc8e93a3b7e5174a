//! Names, stacks and source of code that does not offer them in the usual way.

use std::collections::HashSet;
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::flamegraph::weight;
use crate::support::{PERFO, Sandbox, installed, program_source, run, skip};

const RECORD: &str = "record -o perf.data -g -e cpu-clock:u -F 1999";
const LOOPS: &str = "#define WORK(n) for (long i = 0; i < n; i++) { x = x * x + 1; x ^= x >> 7; } return x
__attribute__((noipa)) unsigned long larger(unsigned long x) { WORK(90000000); }
__attribute__((noipa)) unsigned long smaller(unsigned long x) { WORK(30000000); }
int main(int argc, char **argv) { return !smaller(larger(argc)); }
";

/// None, after a skip, unless these programs are there and can be sampled.
fn with_tools(tools: &[&str]) -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    if !cfg!(target_arch = "x86_64")
        || !tools.iter().all(|tool| installed(tool))
        || sandbox.perfo(&["doctor"]).status != Some(0)
    {
        skip(&format!("needs perf_event_open on x86-64, and {}", tools.join(", ")));
        return None;
    }
    Some(sandbox)
}

fn shell(sandbox: &Sandbox, script: &str) -> String {
    run(sandbox.command("sh").args(["-ec", script])).success().stdout
}

/// The folded stacks of a command, of which neither recorder nor reader says that they are cut.
#[track_caller]
fn whole_stacks(sandbox: &Sandbox, command: &str) -> String {
    let recorded = sandbox.perfo(&format!("{RECORD} {command}").split(' ').collect::<Vec<_>>()).success();
    assert!(!recorded.stderr.contains("are cut"), "{}", recorded.stderr);
    sandbox.ok("flamegraph -o -")
}

/// The percentage of the stacks that `is_right`.
fn percent(folded: &str, is_right: impl Fn(&str) -> bool) -> u64 {
    100 * folded.lines().filter(|line| is_right(line)).map(|line| weight(line, "")).sum::<u64>() / weight(folded, "")
}

fn has_in_order(stack: &str, functions: &[&str]) -> bool {
    functions.iter().try_fold(stack, |rest, function| Some(rest.split_once(function)?.1)).is_some()
}

fn address_of(sandbox: &Sandbox, file: &str, function: &str) -> String {
    shell(sandbox, &format!("nm {file} | sed -n 's/^0*\\(.*\\) T {function}$/\\1/p'")).trim().to_owned()
}

#[test]
fn a_handler_on_its_own_stack_has_the_callers_of_what_it_interrupted() {
    let Some(sandbox) = with_tools(&["cc"]) else { return };
    sandbox.compile("other_stacks.c", &["-O2", "-fno-omit-frame-pointer"]);
    let folded = sandbox.ok(&format!("{RECORD} ./other_stacks")) + &sandbox.ok("flamegraph -o -");
    assert!(percent(&folded, |it| has_in_order(it, &[";main;interrupted;", ";handler;spin"])) >= 90, "{folded}");
}

#[test]
fn a_coroutine_has_a_whole_stack_of_its_own() {
    let Some(sandbox) = with_tools(&["cc"]) else { return };
    sandbox.compile("other_stacks.c", &["-O2"]);
    let folded = whole_stacks(&sandbox, "./other_stacks coroutine");
    assert!(percent(&folded, |it| it.contains(";coroutine;spin") && !it.contains(";main;")) >= 90, "{folded}");
}

#[test]
fn stacks_lead_through_musl_which_has_no_tables() {
    let Some(sandbox) = with_tools(&["musl-gcc", "strip"]) else { return };
    shell(&sandbox, &format!("musl-gcc -O2 -static {} -o named", program_source("libc_user.c").display()));
    let folded = whole_stacks(&sandbox, "./named");
    let is_whole =
        |stack: &str| has_in_order(stack, &["named;_start;", ";main;work"]) || stack.contains("clone;start;work");
    assert!(percent(&folded, is_whole) >= 98, "{folded}");

    let [work, user] = ["work", "use_libc"].map(|name| format!(";stripped+0x{}", address_of(&sandbox, "named", name)));
    shell(&sandbox, "strip named -o stripped; rm -r .debug");
    let folded = whole_stacks(&sandbox, "./stripped");
    assert!(percent(&folded, |it| has_in_order(it, &[&work, &user])) >= 95, "{folded}");

    // In the stripped library, the code that starts a thread follows `memset`, whose symbol has no size.
    shell(&sandbox, &format!("musl-gcc -O2 {} -o shared", program_source("libc_user.c").display()));
    let folded = whole_stacks(&sandbox, "./shared");
    assert!(percent(&folded, |it| it.contains(";work;use_libc") && !it.contains("memset;")) >= 97, "{folded}");
}

#[test]
fn stripped_go_has_the_names_lines_and_stacks_of_its_own_table() {
    let Some(sandbox) = with_tools(&["go", "strip"]) else { return };
    let source = program_source("goroutines.go");
    shell(&sandbox, &format!("CGO_ENABLED=0 go build -ldflags '-s -w' -o prog {}", source.display()));
    let folded = whole_stacks(&sandbox, "./prog");
    assert!(folded.contains("runtime.main;main.main;main.compute;main.mix"), "{folded}");
    // The allocator's work on the thread's own stack belongs to the goroutine that asked for it.
    assert!(
        folded.lines().any(|it| has_in_order(it, &["main.main;main.allocate;", "runtime.systemstack"])),
        "{folded}"
    );
    assert!(
        !folded.lines().any(|it| has_in_order(it, &["runtime.park_m", "runtime.systemstack", "alloc"])),
        "{folded}"
    );
    let line = fs::read_to_string(source).unwrap().lines().position(|line| line.starts_with("func mix")).unwrap() + 1;
    let lines = sandbox.ok("report --stdio -q --no-children -g none -s srcline --symbols main.compute");
    assert!(lines.contains(&format!("goroutines.go:{line}")), "{lines}");

    // One recording has the same calls by DWARF and by the table, which spells the linker's wrappers otherwise.
    shell(&sandbox, &format!("CGO_ENABLED=0 go build -o prog {}", program_source("goroutines.go").display()));
    let by_dwarf = whole_stacks(&sandbox, "./prog").replace(".abi0", "");
    shell(&sandbox, "strip prog; rm -r .debug");
    let by_table = sandbox.ok("flamegraph --symfs / -o -");
    let stack = |line: &str| line.rsplit_once(' ').unwrap().0.to_owned();
    let known: HashSet<_> = by_dwarf.lines().map(stack).collect();
    assert!(percent(&by_table, |line| known.contains(&stack(line))) >= 95, "{by_table}\n{by_dwarf}");
}

#[test]
fn c_that_go_calls_has_its_go_callers() {
    let Some(sandbox) = with_tools(&["go", "cc"]) else { return };
    shell(&sandbox, &format!("CGO_ENABLED=1 go build -o prog {}", program_source("calls_c.go").display()));
    let folded = whole_stacks(&sandbox, "./prog");
    let truth = ["runtime.main;main.main;main.callNative;", "runtime.cgocall;runtime.asmcgocall", "native_loop"];
    assert!(percent(&folded, |it| has_in_order(it, &truth)) >= 90, "{folded}");
}

#[test]
fn a_stripped_function_is_known_by_its_start() {
    let Some(sandbox) = with_tools(&["cc", "strip"]) else { return };
    sandbox.write("prog.c", LOOPS);
    shell(&sandbox, "cc -O1 prog.c -o named; strip named -o prog");
    let larger = format!("prog+0x{}", address_of(&sandbox, "named", "larger"));
    let folded = whole_stacks(&sandbox, "./prog");
    assert!((60..=90).contains(&percent(&folded, |it| it.contains(&larger))), "{folded}");
    let listing = sandbox.ok(&format!("annotate --stdio -l {larger}"));
    assert!(listing.contains("imul") && listing.contains("no debug information"), "{listing}");
    assert!(!sandbox.ok("report --stdio").contains("prog+0x") && !sandbox.ok("script").contains("prog+0x"));
}

#[test]
fn a_file_without_sections_has_its_exported_names() {
    let Some(sandbox) = with_tools(&["cc"]) else { return };
    sandbox.write("prog.c", LOOPS);
    for style in ["gnu", "sysv"] {
        shell(&sandbox, &format!("cc -O1 -rdynamic -Wl,--hash-style={style} prog.c -o prog"));
        let mut bytes = fs::read(sandbox.path("prog")).unwrap();
        // `e_shoff`, `e_shnum` and `e_shstrndx`
        bytes[0x28..0x30].fill(0);
        bytes[0x3c..0x40].fill(0);
        sandbox.write("prog", bytes);
        let folded = whole_stacks(&sandbox, "./prog");
        assert!(folded.contains(";main;larger ") && folded.contains(";main;smaller "), "{folded}");
    }
}

#[test]
fn a_library_is_named_inside_an_archive() {
    let Some(sandbox) = with_tools(&["cc"]) else { return };
    let library = fs::read(sandbox.compile("unpacker.c", &["-O2", "-shared", "-fPIC", "-DLIBRARY"])).unwrap();
    let function = address_of(&sandbox, "unpacker", "spin");
    sandbox.write("app.apk", [&[b'P'; 8192][..], &library].concat());
    sandbox.compile("unpacker.c", &["-O2", "-ldl"]);
    let folded = whole_stacks(&sandbox, &format!("./unpacker app.apk 8192 {function}"));
    assert!(percent(&folded, |it| it.contains(";main;spin ")) >= 90, "{folded}");
}

#[test]
fn a_binary_without_a_build_id_travels_in_an_archive() {
    let Some(sandbox) = with_tools(&["cc"]) else { return };
    sandbox.write("prog.c", LOOPS);
    shell(&sandbox, "cc -O1 -Wl,--build-id=none prog.c -o prog");
    whole_stacks(&sandbox, "./prog");
    sandbox.ok("archive");
    shell(&sandbox, "rm -r prog .debug");
    assert!(!sandbox.ok("script").contains("larger"));
    sandbox.ok("archive --unpack perf.data.tar.bz2");
    assert!(sandbox.ok("script").contains("larger"));
}

#[test]
fn source_that_was_edited_after_the_build_is_named_and_left_out() {
    let Some(sandbox) = with_tools(&["gcc", "clang"]) else { return };
    let (now, minute) = (SystemTime::now(), Duration::from_secs(60));
    let write = |text: &str, time| {
        File::options().write(true).open(sandbox.write("prog.c", text)).unwrap().set_modified(time).unwrap()
    };
    // clang leaves a checksum, to which times do not matter.
    for (compiler, untouched, edited) in [("gcc", now - minute, now + minute), ("clang", now + minute, now - minute)] {
        write(LOOPS, untouched);
        shell(&sandbox, &format!("{compiler} -w -gdwarf-5 -O0 prog.c -o prog"));
        whole_stacks(&sandbox, "./prog");
        assert!(sandbox.ok("annotate --stdio larger").contains("WORK(90000000)"), "{compiler}");
        write(&LOOPS.replace("WORK", "LATE"), edited);
        let page = "flamegraph --format html -o - {} | grep -o 'H4sI[[:alnum:]+/=]*' | base64 -d | gunzip | tr -cd '[:print:]'";
        for command in ["annotate --stdio larger {}", "script -F ip,sym,srccode {}", "probe -x prog -L larger {}", page]
        {
            let with =
                |option| run(sandbox.command("sh").args(["-c", &format!("{PERFO} {}", command.replace("{}", option))]));
            let usual = with("");
            assert!(
                !usual.stdout.contains("LATE(") && usual.stderr.contains("prog.c"),
                "{compiler} {command}: {}",
                usual.stderr
            );
            assert!(with("--edited-source").stdout.contains("LATE(90000000)"), "{compiler} {command}");
        }
    }
}

#[test]
fn a_function_is_found_without_its_clone_suffix_and_a_call_through_the_got_has_its_name() {
    let Some(sandbox) = with_tools(&["cc"]) else { return };
    let source = r#"int rand(void); __attribute__((noipa)) void roll(void) __asm__("roll.lto_priv.0");
        void roll(void) { for (volatile long i = 0; i < 100000000; i++) if (i % 1000 == 0) rand(); } int main(void) { roll(); }"#;
    sandbox.write("prog.c", source);
    shell(&sandbox, "cc -O1 -fno-plt -Wl,-z,now prog.c -o prog");
    whole_stacks(&sandbox, "./prog");
    let listing = sandbox.ok("annotate --stdio roll");
    assert!(listing.contains("rand@got") && !listing.contains("_GLOBAL_OFFSET_TABLE_"), "{listing}");
}

#[test]
fn d_names_are_spelled_as_binutils_spells_them() {
    let Some(sandbox) = with_tools(&["gdc", "c++filt"]) else { return };
    let names = shell(
        &sandbox,
        "nm $(gdc -print-file-name=libgphobos.a) 2>/dev/null | awk '$2 ~ /[TW]/ && $3 ~ /^_D[0-9]/ { print $3 }' | tee names",
    );
    let truth = shell(&sandbox, "c++filt -s dlang <names");
    let readable = names.lines().zip(truth.lines()).filter(|(name, truth)| name != truth);
    let ours: Vec<_> = readable.map(|(name, truth)| (perfo_binary::demangle(name), truth)).collect();
    let wrong: Vec<_> = ours.iter().filter(|(ours, truth)| ours.as_deref() != Some(truth)).collect();
    assert!(
        ours.len() > 5000 && wrong.is_empty(),
        "{} of {}: {:#?}",
        wrong.len(),
        ours.len(),
        &wrong[..wrong.len().min(8)]
    );
}

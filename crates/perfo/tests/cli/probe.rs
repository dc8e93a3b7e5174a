//! `probe`: places against the symbol table, and hits against what the programs are written to do.

use crate::guest;
use crate::support::{Sandbox, run};

/// The addresses that `nm` gives to the functions whose names contain `name`.
fn addresses(sandbox: &Sandbox, program: &str, name: &str) -> Vec<u64> {
    let symbols = run(sandbox.command("nm").args(["-Cn", program])).success().stdout;
    symbols
        .lines()
        .filter(|line| line.contains(name))
        .map(|line| u64::from_str_radix(&line[..16], 16).unwrap())
        .collect()
}

fn offsets(sandbox: &Sandbox, program: &str, spec: &str) -> Vec<u64> {
    let definitions = sandbox.perfo(&["probe", "-x", program, "-D", spec]).success().stdout;
    definitions.lines().map(|line| u64::from_str_radix(line.rsplit_once(":0x").unwrap().1, 16).unwrap()).collect()
}

#[test]
fn functions_go_by_the_names_in_their_source() {
    let sandbox = Sandbox::new();
    for debug in ["-g", "-g0"] {
        // With GNU ld's layout, addresses are file offsets.
        sandbox.compile("probed_names.cpp", &["-O1", "-pie", "-fPIE", "-fuse-ld=bfd", debug]);
        for (spec, name) in
            [("Cart::add", "::add("), ("shop::Cart::add(int, long)", "add(int, long)"), ("largest", "largest<int>")]
        {
            assert_eq!(
                offsets(&sandbox, "probed_names", spec),
                addresses(&sandbox, "probed_names", name),
                "{spec} {debug}"
            );
        }
    }
    assert_eq!(sandbox.ok("probe -x probed_names -F shop::C*"), "shop::Cart::add(int)\nshop::Cart::add(int, long)\n");
    assert!(sandbox.fails("probe -x probed_names -D main:2").contains("needs debug information"));
    assert!(sandbox.fails("probe -x probed_names -D absent").contains("no function 'absent'"));
}

#[test]
fn lines_and_variables_are_listed() {
    let sandbox = Sandbox::new();
    sandbox.compile("probed.c", &["-O0", "-g"]);
    let lines = sandbox.ok("probe -x probed -L work:2+3");
    let expected = "      2  \tint total = n + 1;\n         \n      4  \tfor (int i = 0; i < n; i++)\n";
    assert!(lines.starts_with("<work@/") && lines.ends_with(&format!("probed.c:2>\n{expected}")), "{lines}");
    let variables = sandbox.ok("probe -x probed -V work:5");
    assert!(
        variables.ends_with("\t\tchar*\ttext\n\t\tint\ti\n\t\tint\tn\n\t\tint\ttotal\n\t\tstruct item*\titem\n"),
        "{variables}"
    );
    let error = sandbox.perfo(&["probe", "-x", "probed", "-D", "work item->absent"]).stderr;
    assert!(error.contains("struct item has no member 'absent'"), "{error}");
}

#[test]
fn the_lines_of_main_in_a_rust_program_are_those_of_its_source() {
    let sandbox = Sandbox::new();
    let source = sandbox.path("hello.rs");
    std::fs::write(&source, "fn main() {\n    std::hint::black_box(1);\n}\n").unwrap();
    run(std::process::Command::new("rustc").arg("-g").arg(source).arg("-o").arg(sandbox.path("hello"))).success();
    assert!(sandbox.ok("probe -x hello -L main").contains("      1      std::hint::black_box(1);\n"));
    assert_eq!(offsets(&sandbox, "hello", "main:1"), offsets(&sandbox, "hello", "hello.rs:2"));
}

#[test]
fn the_markers_of_cached_programs_are_listed() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("probed.c", &["-Wl,--build-id"]);
    assert!(!sandbox.ok("list sdt").contains("sdt_demo:start"));
    sandbox.ok("buildid-cache --add probed");
    let listed = sandbox.ok("list sdt");
    assert!(listed.contains("  sdt_demo:start ") && listed.contains(program.to_str().unwrap()), "{listed}");
}

/// The hits of `events` in `command`, each as its name and fields, without the probe's own address.
fn hits(sandbox: &Sandbox, events: &str, command: &str) -> Vec<String> {
    let text = sandbox.perfo(&["trace", "--libtraceevent_print", "-e", events, command]).success().stderr;
    let hit = |line: &str| {
        let (name, rest) = line.split_once(':')?.1.split_once("((")?;
        Some(name.to_owned() + rest.split_once(')')?.1.strip_suffix(')')?)
    };
    text.lines().map(|line| hit(line).expect(line)).collect()
}

#[test]
fn guest_uprobes_count_calls_and_read_their_arguments() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    for level in ["-O0", "-O2"] {
        sandbox.compile("probed.c", &[level, "-g"]);
        let entry =
            "work n text:string item->name:string item->flags item->values[2] item->next->label:string inlined_calls";
        let specs = [entry, "work%return $retval:s32", "twice", "body=probed.c:24", "%demo:start"];
        sandbox
            .perfo(
                &["probe", "-x", "probed"]
                    .into_iter()
                    .chain(specs.into_iter().flat_map(|spec| ["-a", spec]))
                    .collect::<Vec<_>>(),
            )
            .success();

        let hits = hits(&sandbox, "probe_probed:*,sdt_demo:start", "./probed");
        let of = |prefix: &str| hits.iter().filter(|hit| hit.starts_with(prefix)).cloned().collect::<Vec<_>>();
        let entered = |n: i32| {
            let so_far = 100 + n * (n - 1) / 2;
            format!(r#"work n={n} text="hello" name="first" flags=5 values=30 label="second" inlined_calls={so_far}"#)
        };
        let returned = |n: i32| format!("work__return arg1={}", n + 1 + n * (n - 1) + 7 * n + i32::from(b'h'));
        assert_eq!(of("work "), (0..5).map(entered).collect::<Vec<_>>(), "{level}");
        assert_eq!(of("work__return"), (0..5).map(returned).collect::<Vec<_>>(), "{level}");
        assert_eq!(
            (of("twice").len(), of("body").len(), of("start")),
            (10, 10, vec!["start arg1=-42".into()]),
            "{level}"
        );

        assert!(sandbox.ok("probe -l body").contains("probe_probed:body    (on work:5@"));
        assert!(sandbox.fails("probe -x probed twice").contains("exists already"));
        sandbox.ok("probe -d probe_probed:* -d start");
        assert_eq!(sandbox.ok("probe -l"), "");
    }
}

#[test]
fn guest_kprobes_count_calls_and_a_failure_adds_none() {
    if !guest::is_here() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.compile("system_calls.c", &[]);
    assert!(
        sandbox.perfo(&["probe", "-a", "vfs_read", "-a", "vfs_write %nosuch"]).stderr.contains("Invalid register name")
    );
    assert_eq!(sandbox.ok("probe -l"), "");

    sandbox.perfo(&["probe", "seek=__x64_sys_lseek offset=+104(%di):s64"]).success();
    assert_eq!(sandbox.ok("probe -l"), "  probe:seek           (on __x64_sys_lseek with offset)\n");
    let hits = hits(&sandbox, "probe:seek", "./system_calls");
    assert_eq!(hits, [vec!["seek offset=5"; 100], vec!["seek offset=0"]].concat());
    sandbox.ok("probe -d seek");

    // Without -m, the kernel's own symbols do not say where this is.
    sandbox.ok("probe p9_client_read%return");
    let listed = sandbox.ok("probe -l");
    sandbox.ok("probe -d p9_*");
    assert!(listed.contains("(on p9_client_read%return"), "{listed}");
}

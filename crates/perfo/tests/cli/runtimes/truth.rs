//! For each version: stacks are whole, shares are true, and stacks that never existed are rare.

use regex_lite::Regex;

use super::{Program, RECORD, is_hot, own_frames, share};

const PYTHON: &[&str] = &["fast", "native", "garbage", "generators", "recompile", "threads", "fork"];
const JAVA: &[&str] = &["fast", "garbage", "recompile", "threads"];
const NODE: &[&str] = &["fast", "garbage", "generators", "recompile", "threads", "fork"];

/// At this many samples, chance moves a share by 3 points less than once in 10,000 runs.
const SECONDS: f64 = 3.3;

fn check(program: &Program, modes: &[&str]) {
    let existed =
        "^(run( left( sort| leftitems)?( leftinner( spin)?)?| right( max| rightitems)?( rightinner( spin)?)?)?)?$";
    let existed = Regex::new(existed).unwrap();
    for mode in modes {
        program.sandbox.ok(&format!("{RECORD} -g {}", program.line(mode, SECONDS)));
        let (folded, what) = (program.folded(""), program.line(mode, SECONDS));
        let of = |holds: &dyn Fn(&str) -> bool| share(&folded, holds);
        let under = |name| of(&|stack| own_frames(stack).contains(&name));
        let (left, right) = (under("left"), under("right"));
        let starts = [";_start;", ";_dl_start_user;", "clone", ";start_thread;", "libc.so", ";dotnet+"];
        let whole = of(&|stack| {
            starts.iter().any(|start| stack.split_inclusive(';').take(2).collect::<String>().contains(start))
        });
        let misfits = |stack: &str| {
            let own = own_frames(stack);
            // Python's own start sorts things too.
            own.iter().any(|name| !["sort", "max"].contains(name)) && !existed.is_match(&own.join(" "))
        };
        // A frame that is shown without a name makes its stack incomplete, not false.
        let unnamed = of(&|stack| misfits(stack) && stack.contains(";[JIT];"));
        let (whole, invented) = (whole - unnamed, of(&misfits) - unnamed);
        assert!(whole > 0.95, "{what}: {whole} are whole\n{}", heaviest(&folded));
        assert!(left + right > 0.3, "{what}: {left} and {right} are named\n{}", heaviest(&folded));
        assert!(invented < 0.01 * (left + right), "{what}: {invented} never existed\n{}", heaviest(&folded));
        // Sorting and choosing do not cost the same.
        assert!(*mode == "native" || (left / (left + right) - 0.75).abs() < 0.03, "{what}: {left} against {right}");
    }
}

fn heaviest(folded: &str) -> String {
    let mut lines: Vec<_> = folded.lines().collect();
    lines.sort_by_cached_key(|line| std::cmp::Reverse(line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()));
    lines.iter().take(8).map(|line| format!("{:?} in {line}\n", own_frames(line))).collect()
}

/// Attaches, and finds the line that the source marks as hot.
fn check_attached(program: &Program, source: &str) {
    let service = program.serve("plain");
    program.sandbox.ok(&format!("{RECORD} -g -p {} sleep 1.5", service.0.id()));
    let folded = program.folded("");
    assert!(share(&folded, is_hot) > 0.5, "{}", heaviest(&folded));
    let text = std::fs::read_to_string(program.sandbox.path(source)).unwrap();
    let hot = format!("{source}:{}", text.lines().position(|line| line.ends_with(" hot")).unwrap() + 1);
    let script = program.sandbox.ok("script -F ip,sym,srcline");
    let innermost: Vec<_> = script
        .split("\n\n")
        .filter_map(|it| it.lines().find(|line| line.starts_with(&format!("  {source}:"))))
        .collect();
    let on_it = innermost.iter().filter(|line| line.split_whitespace().next() == Some(&hot)).count();
    assert!(on_it * 2 > innermost.len(), "{on_it} of {} are on {hot}", innermost.len());
}

/// Defines a test for a version that CI has: the oldest and the newest of each.
macro_rules! versions {
    ($($test:ident: $version:literal, $modes:ident, $source:literal;)*) => {$(
        #[test]
        fn $test() {
            let Some(program) = Program::of($version) else { return };
            check(&program, $modes);
            check_attached(&program, $source);
        }
    )*};
}

versions! {
    oldest_python: "python3.9", PYTHON, "truth.py";
    newest_python: "python3.14", PYTHON, "truth.py";
    free_threaded_python: "python3.14t", PYTHON, "truth.py";
    oldest_java: "java8", JAVA, "Truth.java";
    newest_java: "java25", JAVA, "Truth.java";
    oldest_node: "node18", NODE, "truth.cjs";
    newest_node: "node24", NODE, "truth.cjs";
}

#[test]
#[ignore = "takes six minutes, and needs every version"]
fn the_versions_between() {
    let python = ["3.10", "3.11", "3.12", "3.13", "3.13t"].map(|it| (format!("python{it}"), PYTHON, "truth.py"));
    let java = [11, 17, 21].map(|it| (format!("java{it}"), JAVA, "Truth.java"));
    let node = [20, 22].map(|it| (format!("node{it}"), NODE, "truth.cjs"));
    for (version, modes, source) in python.into_iter().chain(java).chain(node) {
        let Some(program) = Program::of(&version) else { continue };
        check(&program, modes);
        check_attached(&program, source);
    }
}

/// It is stripped, and has the frames of 3.11 on Debian 12.
#[test]
fn the_systems_python() {
    let Some(mut program) = Program::of("python3") else { return };
    if std::path::Path::new("/usr/bin/python3").exists() {
        program.words[0] = "/usr/bin/python3".into();
    }
    check(&program, &["fast", "generators"]);
}

#[test]
fn the_interpreter_of_a_jvm_is_seen_through() {
    for version in ["java8", "java25"] {
        let Some(mut program) = Program::of(version) else { return };
        program.words.insert(1, "-Xint".into());
        check(&program, &["fast"]);
    }
}

#[test]
fn dotnet_is_named_when_started_and_when_attached_and_leaves_no_file() {
    for version in ["dotnet8", "dotnet10"] {
        let Some(program) = Program::of(version) else { return };
        check(&program, &["plain"]);
        let service = program.serve("plain");
        let pid = service.0.id();
        let named = |options| {
            program.sandbox.ok(&format!("{RECORD} {options} -g -p {pid} sleep 0.7"));
            share(&program.folded(""), is_hot)
        };
        assert!(named("--no-jit-setup") == 0.0 && named("") > 0.5 && named("") > 0.5);
        let held = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().map(|it| it.unwrap().path());
        let listings =
            held.filter(|it| it.read_link().is_ok_and(|to| to.to_string_lossy().contains(&format!("-{pid}."))));
        assert_eq!(listings.map(|it| it.metadata().unwrap().len()).sum::<u64>(), 0);
        assert!(
            ["jit-", "perf-"]
                .iter()
                .zip(["dump", "map"])
                .all(|(a, b)| !std::path::Path::new(&format!("/tmp/{a}{pid}.{b}")).exists())
        );
        // It removes its socket only if it ends well.
        rustix::process::kill_process(rustix::process::Pid::from_child(&service.0), rustix::process::Signal::TERM)
            .unwrap();
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

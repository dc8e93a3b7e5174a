//! What all subcommands have in common.

use std::process::Stdio;

use perfo_data::SampleType;
use perfo_data::write::Builder;

use crate::made_up::Stage;
use crate::support::{PERFO, Sandbox, run};

#[test]
fn the_version_has_the_form_that_clients_parse() {
    let sandbox = Sandbox::new();
    for line in ["--version", "-v", "version"] {
        assert!(sandbox.ok(line).starts_with("perf version 7.3.perfo-"));
    }
    assert!(sandbox.ok("-vv").contains("zstd: [ on  ]"));
}

#[test]
fn exit_statuses_are_those_of_perf() {
    let sandbox = Sandbox::new();
    for (args, status) in
        [(&["--help"][..], 0), (&[], 1), (&["confg"], 1), (&["--bogus"], 129), (&["config", "-Z"], 129)]
    {
        assert_eq!(sandbox.perfo(args).status, Some(status), "{args:?}");
    }
    assert_eq!(sandbox.fails("confg"), "perfo: unknown command 'confg'; did you mean 'config'?\n");
}

#[test]
fn a_link_named_perf_answers_as_perf() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(PERFO, sandbox.path("perf")).unwrap();
    let help = run(sandbox.command(sandbox.path("perf")).args(["help", "config"])).success().stdout;
    assert!(help.contains("Usage: perf config"), "{help}");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(run(Sandbox::new().command(PERFO).arg("--help").stdout(writer)).success().stderr, "");
}

#[test]
fn bash_completes_the_options_of_a_command() {
    let sandbox = Sandbox::new();
    sandbox.write("perfo.bash", sandbox.ok("completions bash"));
    let ask = ". ./perfo.bash; COMP_WORDS=(perfo $0 $1); COMP_CWORD=2; _perfo perfo $1 $0; echo $COMPREPLY";
    let complete = |words| run(sandbox.command("bash").args(["-c", ask]).args::<[&str; 2], _>(words)).success().stdout;
    assert_eq!(complete(["script", "--show-mm"]), "--show-mmap-events\n");
    assert_eq!(complete(["report", "--no-chi"]), "--no-children\n");
}

#[test]
fn help_for_a_subcommand_has_the_options_that_it_inherits() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.ok("help check feature"), sandbox.ok("check feature --help"));
    assert!(sandbox.ok("help check feature").contains("--quiet"));
}

#[test]
fn colour_is_a_switch_like_any_other() {
    let stage = Stage::default();
    stage.save(stage.recording(SampleType::empty()).sample(&stage.stack("copy")));
    for (value, has_colour) in [("off", false), ("No", false), ("yes", false), ("always", true)] {
        stage.sandbox.write(".perfconfig", format!("[color]\nui = {value}\n"));
        assert_eq!(stage.sandbox.ok("report --stdio").contains('\x1b'), has_colour);
    }
}

#[test]
fn each_command_has_a_manual_page() {
    let sandbox = Sandbox::new();
    sandbox.ok("help --write-man-pages man1");
    for name in sandbox.ok("--list-cmds").split_whitespace() {
        let page = std::fs::read_to_string(sandbox.path(&format!("man1/perfo-{name}.1"))).unwrap();
        assert!(page.contains(".SH SYNOPSIS"), "{page}");
    }
}

#[test]
fn no_command_lets_a_recording_control_the_terminal() {
    const HOSTILE: &str = "a\x1b[31m\x07b";
    let (sandbox, mut recording) = (Sandbox::new(), Builder::with_events(&[HOSTILE], SampleType::CALLCHAIN));
    recording.features.hostname = Some(HOSTILE.into());
    recording.features.command_line = vec![HOSTILE.into()];
    recording.task(7, 7).exec(HOSTILE).mmap(0x1000..0x2000, 0, &format!("/{HOSTILE}")).sample(&[0x1010, 0x1020]);
    recording.save(&sandbox.path("perf.data")).unwrap();
    let commands = "evlist -v, evlist -g, buildid-list -H, archive, report --header-only, report --stats, report --mmaps, \
        report -D, flamegraph -o -, flamegraph -e x, flamegraph --format svg -o -, \
        data convert --to-json -, data convert --to-firefox -";
    for command in commands.split(", ") {
        let outcome = run(sandbox.command(PERFO).args(command.split(' ')).stdin(Stdio::null()));
        let text = outcome.stdout + &outcome.stderr;
        assert!(text.contains("[31m") && !text.contains(['\x1b', '\x07']), "{command}: {text}");
    }
}

//! BPF programs as events.

use perfo_kernel::tracefs::Tracefs;

use crate::guest;
use crate::support::{Sandbox, program_source, run};

const TERMS: &str = "/map:channel.event=out,map:letters.value=46,map:letters.value[0,2...3]=0x41/";

#[test]
fn guest_programs_filter_hits_send_text_and_leave_nothing_behind() {
    if !guest::is_here() {
        return;
    }
    let (sandbox, source) = (Sandbox::new(), program_source("greeter.bpf.c"));
    sandbox.ok(&format!("record -o perf.data -e bpf-output/name=out/ -e {}{TERMS} sync", source.display()));
    let trace = sandbox.perfo(&["trace", "-i", "perf.data", "-e", "*:*"]).success().stderr;
    let events: Vec<_> = trace.lines().filter_map(|line| line.trim().splitn(3, ' ').nth(2)).collect();
    assert!(matches!(events[..], ["out(hello A.AA)", kept] if kept.starts_with("perf_bpf_probe:kept(")), "{trace}");
    let script = sandbox.ok("script");
    assert!(script.contains("BPF output: 0000: 68 65 6c 6c 6f 20 41 2e  hello A.\n"), "{script}");
    assert!(script.contains("BPF string: \"hello A.AA\"\n"), "{script}");

    for (fault, terms, message) in [
        ("-DUNCHECKED", "", "invalid mem access 'map_value_or_null'"),
        ("-DUNDEFINED", "", "cannot relocate 'elsewhere'"),
        ("-DSOUND", "/map:letters.value[4]=1/", "no slot 4"),
    ] {
        let flags = ["-target", "bpf", "-O2", "-c", "-D__NR_CPUS__=2", "-o", "greeter.o", fault];
        run(sandbox.command("clang").args(flags).arg(&source)).success();
        let error = sandbox.fails(&format!("record -e greeter.o{terms} true"));
        assert!(error.contains("greeter.o: ") && error.contains(message), "{error}");
    }
    assert!(Tracefs::find().unwrap().probes().unwrap().is_empty());
}

#[test]
fn another_kind_of_object_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("plain.o", "text");
    assert!(sandbox.fails("record -e plain.o true").contains("plain.o: not a BPF object"));
}

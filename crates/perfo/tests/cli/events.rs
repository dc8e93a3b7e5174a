//! Events and metrics on made-up machines. The expected encodings are those of the vendors' manuals.

use crate::machine::Machine;
use crate::support::run;

/// The `type`, `config` and `config1` of each attribute that `list` gives.
fn encodings(machine: &Machine, list: &str) -> Vec<[u64; 3]> {
    let shown = machine.perfo(&format!("stat -vv -e {list} true")).stderr;
    let field = |attr: &str, name: &str| {
        let value =
            attr.lines().find_map(|line| line.trim().strip_prefix(name)?.split_whitespace().next()).unwrap_or("0");
        value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| u64::from_str_radix(digits, 16)).unwrap()
    };
    let attrs = shown.split("perf_event_attr:").skip(1);
    attrs.map(|attr| ["type ", "config ", "{ bp_addr, config1 }"].map(|name| field(attr, name))).collect()
}

#[test]
fn a_server_encodes_terms_aliases_and_vendor_names() {
    let server = Machine::new("server");
    let cases: &[(&str, &[[u64; 3]])] = &[
        ("cycles,LLC-store-misses,r1a8", &[[0, 0, 0], [3, 0x10102, 0], [4, 0x1a8, 0]]),
        ("cpu/event=0xa8,umask=1,cmask=2,inv/", &[[4, 0x0280_01a8, 0]]),
        ("UOPS_ISSUED.ANY,cpu/uops_issued.any,cmask=1/", &[[4, 0x10e, 0], [4, 0x0100_010e, 0]]),
        ("cpu/mem-loads/", &[[4, 0x1cd, 3]]),
        ("imc/cas_count_read/,energy-pkg", &[[20, 0xf04, 0], [21, 0xf04, 0], [30, 2, 0]]),
        ("unc_m_cas_count.rd", &[[20, 0xf04, 0], [21, 0xf04, 0]]),
        ("topdown-retiring,topdown-be-bound", &[[4, 0x400, 0], [4, 0x8000, 0], [4, 0x8300, 0]]),
    ];
    for (list, expected) in cases {
        assert_eq!(encodings(&server, list), *expected, "{list}");
    }
    assert!(server.perfo("stat -e cpu/event=0x100/ true").stderr.contains("'event' is at most 0xff"));
}

#[test]
fn a_hybrid_has_each_event_and_each_group_on_both_kinds_of_core() {
    let hybrid = Machine::new("hybrid");
    let expected = [[0, 10 << 32, 0], [0, 10 << 32 | 5, 0], [0, 4 << 32, 0], [0, 4 << 32 | 5, 0]];
    assert_eq!(encodings(&hybrid, "{cycles,branch-misses}"), expected);
    let names = |options: &str| {
        let csv = hybrid.perfo(&format!("stat -x; {options} -e cycles:u true")).success().stderr;
        csv.lines().map(|line| line.split(';').nth(2).unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names("--scale"), ["cpu_atom/cycles/u", "cpu_core/cycles/u"]);
    assert_eq!(names("--cputype=core"), ["cpu_core/cycles/u"]);
    assert_eq!(names("--hybrid-merge"), ["cycles:u"]);
}

#[test]
fn amd_splits_its_event_code_over_two_ranges_of_bits() {
    let amd = Machine::new("amd");
    assert_eq!(encodings(&amd, "cpu/event=0x28f,umask=3/,op_cache_hit_miss.op_cache_hit"), [[4, 0x2_0000_038f, 0]; 2]);
}

#[test]
fn topdown_uses_the_formulas_of_the_processor() {
    let figures = |name: &str| Machine::new(name).perfo("stat --topdown -x, true").success().stderr;
    // All counts are equal: each of Intel's four is a quarter, and Zen 4 retires one operation in six slots.
    assert_eq!(figures("server").lines().nth(1), Some("25.0,25.0,25.0,25.0,"));
    let amd = figures("amd");
    let titles_and_values: Vec<_> =
        amd.lines().next().unwrap().split(',').zip(amd.lines().nth(1).unwrap().split(',')).collect();
    assert!(titles_and_values.contains(&("%  tma_retiring", "16.7")), "{amd}");
}

#[test]
fn the_users_tables_add_events_and_metrics() {
    let server = Machine::new("server");
    let write = |name: &str, text: &str| server.sandbox.write(&format!(".local/share/perfo/events/x86/{name}"), text);
    write(
        "mapfile.csv",
        "Family-model,Version,Filename,EventType\r\nGenuineIntel-6-6[AC],v1,icx,core\r\nGenuineIntel-6-55,v1,skx,core\r\n",
    );
    write("skx/other.json", r#"[{"EventName": "MY.EVENT", "EventCode": "0x99"}]"#);
    write(
        "icx/events.json",
        "\u{feff}{\"Events\": [{\"EventName\": \"MY.EVENT\", \"EventCode\": \"0xB7, 0xBB\", \"UMask\": \"0x01\", \"MSRIndex\": \"0x1a6,0x1a7\", \"MSRValue\": \"0x10001\"}]}",
    );
    write(
        "icx/metrics.json",
        r#"[{"MetricName": "half", "MetricExpr": "MY.EVENT / (2 * cpu@instructions\\,cmask\\=1@)"},
            {"MetricName": "mine", "MetricGroup": "Own", "MetricExpr": "half / 2", "ScaleUnit": "100%", "MetricThreshold": "mine > 0.2"},
            {"MetricName": "ping", "MetricExpr": "pong"}, {"MetricName": "pong", "MetricExpr": "ping"}]"#,
    );
    assert_eq!(encodings(&server, "my.event"), [[4, 0x1b7, 0x10001]]);
    let json = server.perfo("stat -j -M own true").success().stderr;
    assert!(
        json.contains(r#""metric-value" : "25.000000", "metric-unit" : "%  mine", "metric-threshold" : "bad""#),
        "{json}"
    );
    assert!(server.perfo("stat -M ping true").stderr.contains("in terms of itself"));
    write("icx/broken.json", "[{");
    assert!(server.perfo("stat -M own true").success().stderr.contains("broken.json: EOF"));
}

#[test]
fn every_listed_event_can_be_used() {
    for name in ["server", "hybrid", "amd"] {
        let machine = Machine::new(name);
        let listed = machine.perfo("list --raw-dump hw cache sw pmu").success().stdout;
        let names: Vec<&str> = listed.split_whitespace().collect();
        assert!(names.len() > 200, "{listed}");
        // The options contradict each other, which is found once every event has been parsed.
        let mut command = machine.command();
        command.arg("stat").args(names.iter().flat_map(|name| ["-e", name])).args(["-p", "1", "--per-core"]);
        let message = run(&mut command).stderr;
        assert!(message.contains("only with -a or -C"), "{name}: {message}");
    }
}

#[test]
fn list_selects_by_kind_and_pattern_and_prints_json() {
    let server = Machine::new("server");
    assert_eq!(
        server.perfo("list --raw-dump --unit imc cas_count_read").success().stdout,
        "uncore_imc/cas_count_read/ "
    );
    let json: serde_json::Value = serde_json::from_str(&server.perfo("list -j energy-pkg").success().stdout).unwrap();
    assert_eq!(json[0]["Encoding"], "power/event=0x02/");
    assert!(server.perfo("list metricgroup").stdout.contains("\nTopdownL1\n"));
}

#[test]
fn iostat_finds_the_root_ports() {
    assert_eq!(Machine::new("server").perfo("iostat list").success().stdout, "S0-uncore_iio_0<0000:16>\n");
    assert!(Machine::new("amd").perfo("iostat list").stderr.contains("needs the uncore_iio PMUs"));
}

#[test]
fn memory_sampling_takes_the_events_of_the_processor() {
    let events = |machine: &Machine, line: &str| {
        let shown = machine.perfo(&format!("{line} -v -- --dry-run true")).success().stderr;
        shown.split_once("sampling ").unwrap().1.trim().to_owned()
    };
    let (server, hybrid, amd) = (Machine::new("server"), Machine::new("hybrid"), Machine::new("amd"));
    assert_eq!(events(&server, "c2c record"), "cpu/mem-loads,ldlat=30/P cpu/mem-stores/P");
    assert_eq!(events(&server, "mem -t store record"), "cpu/mem-stores/P");
    let with_helper = "cpu_atom/mem-loads,ldlat=63/P {cpu_core/mem-loads-aux/,cpu_core/mem-loads,ldlat=63/}:P";
    assert_eq!(events(&hybrid, "mem record -e ldlat-loads --ldlat 63"), with_helper);
    assert_eq!(events(&amd, "mem record"), "ibs_op//");
    assert!(amd.perfo("mem record --ldlat 200 true").stderr.contains("cannot select loads by latency"));
    std::fs::remove_dir_all(amd.sandbox.path("sys/bus")).unwrap();
    assert!(amd.perfo("c2c record true").stderr.contains("needs Intel's PEBS"));
}

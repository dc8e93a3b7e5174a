//! Memory accesses, with false sharing planted at a known line.

use perfo_data::SampleType;
use perfo_data::write::Builder;

use super::{KERNEL, rows};
use crate::support::Sandbox;

const LINE: u64 = 0x7000_0040;
// The bits of `perf_mem_data_src`.
const LOAD_FROM_L1: u64 = 1 << 1 | 1 << 6 | 1 << 8;
const LOAD_OF_MODIFIED: u64 = 1 << 1 | 1 << 6 | 1 << 11 | 1 << 23;
const STORE_TO_L1: u64 = 1 << 2 | 1 << 6 | 1 << 8;

fn planted() -> Sandbox {
    let (sandbox, mut recording) =
        (Sandbox::new(), Builder::new(SampleType::ADDR | SampleType::DATA_SRC | SampleType::WEIGHT));
    for pid in [10, 20] {
        recording.task(pid, pid).comm("app").mmap(0x1000..0x2000, 0, "/none/app").mmap(
            0x7000_0000..0x7001_0000,
            0,
            "/none/data",
        );
    }
    for round in 0..30 {
        for (pid, tid, code, addr, data_src, weight) in [
            (10, 11, 0x1010, LINE, LOAD_OF_MODIFIED, 90),
            (10, 12, 0x1020, LINE + 8, STORE_TO_L1, 1),
            (10, 11, 0x1030, LINE + 0x1000, LOAD_FROM_L1, 8),
            // The same address in another process is another line.
            (20, 20, 0x1020, LINE + 8, STORE_TO_L1, 1),
        ] {
            recording.at(super::MS + round).task(pid, tid).on_cpu(tid % 2);
            recording.sample_with(&[code], |sample| {
                (sample.addr, sample.data_src, sample.weight) = (addr, data_src, weight)
            });
        }
    }
    recording.save(&sandbox.path("perf.data")).unwrap();
    sandbox
}

#[test]
fn c2c_finds_the_line_and_who_touches_each_offset() {
    let text = planted().ok("c2c report --stdio -c tid");
    assert_eq!(rows(&text, "Total Shared Cache Lines"), ["Total Shared Cache Lines : 1"]);
    assert_eq!(rows(&text, "0x70000040")[0], "0 0x70000040 N/A 0 100.00% 30 30 0 60 30 30 30 0 0 0 0 0 0 30 0 0 0 0");
    assert_eq!(rows(&text, " 11:"), ["0.00% 100.00% 0.00% 0.00% 0.00% 0x0 N/A 0 11::11 0 90 0 30 1 0"]);
    assert_eq!(rows(&text, " 12:"), ["0.00% 0.00% 100.00% 0.00% 0.00% 0x8 N/A 0 12::12 0 0 0 30 1 0"]);
}

#[test]
fn mem_weighs_accesses_by_their_latency() {
    let sandbox = planted();
    let report = |options: &str| rows(&sandbox.ok(&format!("mem report --stdio -q {options}")), "%");
    assert_eq!(report("-s mem,snoop"), ["90.00% 30 L3 hit HitM", "10.00% 90 L1 hit N/A"]);
    assert_eq!(
        report("-s dcacheline"),
        ["91.00% 60 [.] 0x0000000070000040", "8.00% 30 [.] 0x0000000070001040", "1.00% 30 [.] 0x0000000070000040"]
    );
    assert_eq!(report("-F op,cache"), ["98.0% 2.0% 10.0% 90.0%"]);
    assert_eq!(
        rows(&sandbox.ok("mem report -D -x,"), "10,11,0x1010")[0],
        "10,11,0x1010,0x70000040,90,0x800842,/none/app:???"
    );
}

#[test]
fn the_tables_of_accesses_have_what_is_asked_for() {
    let sandbox = planted();
    sandbox.effects(
        "perfo c2c report --stdio {}",
        &[
            ("--display rmt", "Remote HITMs"),
            ("--double-cl", "0 0x70000000"),
            ("--show-all", "0x70001040"),
            ("--node-info", "Node{cpus %hitms %stores}"),
        ],
    );
    sandbox.write("kallsyms", "ffffffff81000000 T _text\nffffffff81000010 T a_function_whose_name_is_wider_than_its_column\nffffffff81001000 T _etext\n");
    let mut recording = Builder::new(SampleType::ADDR | SampleType::DATA_SRC | SampleType::WEIGHT);
    recording.mmap(KERNEL..KERNEL + 0x1000, KERNEL, "[kernel.kallsyms]_text").sample_with(&[KERNEL + 0x14], |sample| {
        (sample.addr, sample.data_src) = (LINE, LOAD_OF_MODIFIED);
    });
    recording.save(&sandbox.path("long")).unwrap();
    sandbox.effects(
        "perfo c2c report --stdio -i long --kallsyms kallsyms {}",
        &[("--full-symbols", "[k] a_function_whose_name_is_wider_than_its_column")],
    );
    sandbox.effects("perfo mem {} report -D", &[("--phys-data", "PHYS ADDR"), ("--data-page-size", "DATA PAGE SIZE")]);
    crate::machine::Machine::new("server")
        .effects("perfo c2c record {} -- -vv -o a true", &[("--all-kernel", "exclude_user 1")]);
}

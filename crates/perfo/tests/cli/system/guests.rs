//! KVM guests: their exits, and samples of their kernels.

use perfo_data::write::Builder;
use perfo_data::{CpuMode, SampleType};

use super::Raw::N;
use super::{KERNEL, Trace, rows};
use crate::support::Sandbox;

#[test]
fn exits_have_the_names_that_each_architecture_gives_them() {
    let x86 = ("kvm:kvm_exit", "exit_reason isa", r#""vcpu 0 reason %s rip 0", REC->exit_reason ? "CPUID" : "HLT""#);
    let arm = (
        "kvm:kvm_exit",
        "esr_ec ret",
        r#""TRAP: HSR_EC: 0x%04x (%s), PC: 0", REC->esr_ec, REC->esr_ec ? "HVC64" : "WFx""#,
    );
    let power = ("kvm_hv:kvm_guest_exit", "trap pc", r#""VCPU 0: trap=%s pc=0", REC->trap ? "SYSCALL" : "EXTERNAL""#);
    for (exit, [common, rare]) in [(x86, ["CPUID", "HLT"]), (arm, ["HVC64", "WFx"]), (power, ["SYSCALL", "EXTERNAL"])] {
        let mut trace = Trace::new(&[exit, ("kvm:kvm_entry", "vcpu_id", r#""""#), ("kvm:kvm_pio", "rw port", r#""""#)]);
        for (time, reason) in [(0, 1), (10, 0), (20, 1)] {
            trace.at(time, 0, 5).emit("exit", &[N(reason), N(1)]);
            trace.at(time + 1, 0, 5).emit("pio", &[N(reason), N(0x10)]);
            trace.at(time + 2, 1, 5).emit("entry", &[N(0)]);
        }
        let sandbox = trace.saved();
        let starts = |options: &str| -> Vec<_> {
            let rows = rows(&sandbox.ok(&format!("kvm -i perf.data stat report {options}")), "+-");
            rows.iter().map(|row| row.split(' ').take(5).collect::<Vec<_>>().join(" ")).collect()
        };
        assert_eq!(
            starts(""),
            [format!("{common} 2 66.67% 66.67% 2000.00us"), format!("{rare} 1 33.33% 33.33% 2000.00us")]
        );
        assert_eq!(
            starts("--event ioport"),
            ["0x10:POUT 2 66.67% 66.67% 1000.00us", "0x10:PIN 1 33.33% 33.33% 1000.00us"]
        );
        assert!(starts("--vcpu 1").is_empty());
        assert!(starts("--key mean_t")[0].starts_with(common.min(rare)));
    }
}

#[test]
fn guests_are_named_from_their_own_symbols_and_never_from_the_hosts() {
    const MODULE: u64 = 0xffff_ffff_c000_0000;
    let (sandbox, mut recording) = (Sandbox::new(), Builder::new(SampleType::empty()));
    recording
        .task(70, 70)
        .comm("qemu")
        .mmap(KERNEL..KERNEL + 0x1000, KERNEL, "[kernel.kallsyms]_text")
        .sample(&[KERNEL + 0x110]);
    for address in [KERNEL + 0x110, KERNEL + 0x110, MODULE + 4] {
        recording.sample_with(&[address], |sample| sample.misc = CpuMode::GuestKernel as u16);
    }
    recording.save(&sandbox.path("perf.data.guest")).unwrap();
    let symbols = |side: &str| {
        let kernel = format!("{KERNEL:x} T _text\n{:x} T {side}_work\n{:x} T _etext\n", KERNEL + 0x100, KERNEL + 0x200);
        format!("{kernel}{MODULE:x} t {side}_driver\t[disk]\n")
    };
    sandbox.write("host", symbols("host"));
    sandbox.write("roots/70/proc/kallsyms", symbols("guest"));
    sandbox.write("roots/70/proc/modules", format!("disk 4096 0 - Live {MODULE:#x}\n"));
    let report = |options: &str| {
        let line = format!("kvm {options} report -i perf.data.guest --kallsyms host --stdio -q -F sample,dso,sym");
        rows(&sandbox.ok(&line), "[")
    };
    let by_files = report("--guestkallsyms roots/70/proc/kallsyms --guestmodules roots/70/proc/modules");
    assert_eq!(by_files, ["2 [guest.kernel.kallsyms] [g] guest_work", "1 [disk] [g] guest_driver"]);
    assert_eq!(report("--guestmount roots")[0], "2 [guest.kernel.kallsyms.70] [g] guest_work");
    assert_eq!(report("--host --no-guest --guestmount roots"), ["1 [kernel.kallsyms] [k] host_work"]);
    assert!(report("").iter().all(|row| row.contains("[g] 0x")));
}

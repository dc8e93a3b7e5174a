//! Made-up machines, from the descriptions in `tests/machines`.

use std::path::Path;
use std::process::Command;

use crate::support::{Outcome, PERFO, Sandbox, effects, run};

/// A sandbox with a sysfs tree of two CPUs, whose counters obey their drivers' rules and count page faults.
pub struct Machine {
    /// Where it all is.
    pub sandbox: Sandbox,
    cpuid: String,
    drivers: String,
}

impl Machine {
    /// The machine of `tests/machines/NAME.txt`.
    pub fn new(name: &str) -> Self {
        let sandbox = Sandbox::new();
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/machines/{name}.txt"));
        let [mut pmu, mut cpuid, mut drivers] = [const { String::new() }; 3];
        for line in std::fs::read_to_string(path).unwrap().lines().filter(|line| !line.starts_with('#')) {
            match line.split_once(' ') {
                Some(("cpuid", key)) => cpuid = key.to_owned(),
                Some(("drivers", names)) => drivers = names.to_owned(),
                Some((file, text)) => drop(sandbox.write(&format!("sys/bus/event_source/devices/{pmu}/{file}"), text)),
                None => pmu = line.trim_matches(['[', ']']).to_owned(),
            }
        }
        sandbox.write("sys/devices/system/cpu/online", "0-1");
        sandbox.compile("fake_pmu.c", &["-shared", "-fPIC", "-ldl"]);
        Self { sandbox, cpuid, drivers }
    }

    /// The same with one more of the traits that `fake_pmu.c` knows, such as `clock`.
    pub fn with(self, driver: &str) -> Self {
        Self { drivers: format!("{} {driver}", self.drivers), ..self }
    }

    /// perfo on this machine.
    pub fn command(&self) -> Command {
        self.with_machine(self.sandbox.command(PERFO))
    }

    /// [`effects`] on this machine.
    #[track_caller]
    pub fn effects(&self, script: &str, cases: &[(&str, &str)]) {
        effects(|| self.with_machine(self.sandbox.command("sh")), script, cases);
    }

    fn with_machine(&self, mut command: Command) -> Command {
        command.env("SYSFS_PATH", self.sandbox.path("sys")).env("PERF_CPUID", &self.cpuid);
        command.env("LD_PRELOAD", self.sandbox.path("fake_pmu")).env("PMU_DRIVERS", &self.drivers);
        command
    }

    /// Runs perfo with the words of `line`.
    pub fn perfo(&self, line: &str) -> Outcome {
        run(self.command().args(line.split(' ')))
    }
}

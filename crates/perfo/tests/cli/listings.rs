//! A program whose instructions objdump lists, and hand-made recordings with samples on chosen ones.

use std::path::PathBuf;

use perfo_data::SampleType;
use perfo_data::write::Builder;

use crate::support::{Sandbox, run};

/// Where the program is mapped. Its ELF addresses are its file offsets.
pub const BASE: u64 = 0x10_0000;

/// An instruction as objdump sees it.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// The function that holds it.
    pub function: String,
    /// Its address in the file.
    pub address: u64,
    /// Its text, with single spaces.
    pub text: String,
}

/// A compiled program and its instructions.
pub struct Program {
    /// Its folder.
    pub sandbox: Sandbox,
    /// Its path.
    pub path: PathBuf,
    /// The instructions of its `.text`.
    pub instructions: Vec<Instruction>,
}

/// `text` with single spaces.
pub fn plain(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Program {
    /// `loops.c`, with debug information.
    pub fn loops() -> Self {
        let sandbox = Sandbox::new();
        let path = sandbox.compile("loops.c", &["-O1", "-g", "-fPIE", "-pie", "-fcf-protection=none"]);
        Self::listed(sandbox, path, &["objdump"])
    }

    /// The program at `path`, as the command `objdump` lists it.
    pub fn listed(sandbox: Sandbox, path: PathBuf, objdump: &[&str]) -> Self {
        let mut command = sandbox.command(objdump[0]);
        let listing = run(command.args(&objdump[1..]).args(["-d", "-j", ".text", "--no-show-raw-insn"]).arg(&path));
        let (mut function, mut instructions) = (String::new(), Vec::new());
        for line in listing.success().stdout.lines() {
            if let Some((_, name)) = line.strip_suffix(">:").and_then(|line| line.split_once(" <")) {
                function = name.to_owned();
            } else if let Some((address, text)) = line.split_once(':')
                && let Ok(address) = u64::from_str_radix(address.trim(), 16)
            {
                instructions.push(Instruction { function: function.clone(), address, text: plain(text) });
            }
        }
        Self { sandbox, path, instructions }
    }

    /// The instructions of a function.
    pub fn of(&self, function: &str) -> Vec<&Instruction> {
        self.instructions.iter().filter(|it| it.function == function).collect()
    }

    /// The address in the recording of the last instruction of `function` whose text starts with `start`.
    #[track_caller]
    pub fn at(&self, function: &str, start: &str) -> u64 {
        BASE + self.of(function).iter().rfind(|it| it.text.starts_with(start)).unwrap().address
    }

    /// A recording in which process 7, `app`, has just mapped the program.
    pub fn recording(&self, extra: SampleType) -> Builder {
        self.begin(Builder::new(extra))
    }

    /// Likewise, with events that the caller has set up.
    pub fn begin(&self, mut recording: Builder) -> Builder {
        recording.task(7, 7).exec("app").mmap(BASE..2 * BASE, 0, self.path.to_str().unwrap());
        recording
    }

    /// Saves a recording with, for each pair, that many samples of that stack.
    pub fn save(&self, name: &str, mut recording: Builder, stacks: &[(usize, &[u64])]) {
        stacks.iter().for_each(|(count, stack)| (0..*count).for_each(|_| _ = recording.sample(stack)));
        recording.save(&self.sandbox.path(name)).unwrap();
    }

    /// The lines that a command prints, with single spaces.
    #[track_caller]
    pub fn lines(&self, command: &str) -> Vec<String> {
        self.sandbox.ok(command).lines().map(plain).collect()
    }
}

/// Expects that some line has all of `parts`.
#[track_caller]
pub fn assert_line(lines: &[String], parts: &[&str]) {
    assert!(lines.iter().any(|line| parts.iter().all(|part| line.contains(part))), "no {parts:?} in {lines:#?}");
}

//! What the end-to-end tests share.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

/// The program under test.
pub const PERFO: &str = env!("CARGO_BIN_EXE_perfo");

/// A temporary folder that is both the home and the working folder of the programs run in it.
pub struct Sandbox(TempDir);

/// What a program did.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status, or `None` if a signal ended it.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Sandbox {
    /// An empty sandbox.
    pub fn new() -> Self {
        Self::default()
    }

    /// The full path of `name` in the sandbox.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Creates the file `name`, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A command that runs in the sandbox, with none of the caller's environment but `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.0.path()).env("PERF_CONFIG_NOSYSTEM", "1");
        command
    }

    /// Runs perfo.
    pub fn perfo(&self, args: &[&str]) -> Outcome {
        run(self.command(PERFO).args(args))
    }

    /// Runs perfo with the words of `line`, expects success, and returns its standard output.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.perfo(&line.split_whitespace().collect::<Vec<_>>()).success().stdout
    }

    /// Runs perfo with the words of `line`, expects failure, and returns its standard error.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        let outcome = self.perfo(&line.split_whitespace().collect::<Vec<_>>());
        assert!(outcome.status.is_some_and(|status| status != 0 && status != 101), "{outcome:#?}");
        outcome.stderr
    }

    /// [`effects`] in this sandbox.
    #[track_caller]
    pub fn effects(&self, script: &str, cases: &[(&str, &str)]) {
        effects(|| self.command("sh"), script, cases);
    }

    /// Compiles `tests/programs/SOURCE`, C or C++, into the sandbox, named as the source without its extension.
    #[track_caller]
    pub fn compile(&self, source: &str, flags: &[&str]) -> PathBuf {
        let compiler = if source.ends_with(".c") { "cc" } else { "c++" };
        let program = self.0.path().join(Path::new(source).file_stem().unwrap());
        run(self.command(compiler).arg(program_source(source)).arg("-o").arg(&program).args(flags)).success();
        program
    }
}

impl Outcome {
    /// Expects that the program succeeded.
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, Some(0), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

/// The full path of `tests/programs/NAME`.
pub fn program_source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Runs a shell script that calls `perfo`, once with nothing in place of `{}` and once with each option.
///
/// The text beside an option must be printed with it and not without it or, after a `!`, the other way round. Runs of
/// white space count as one blank.
#[track_caller]
pub fn effects(shell: impl Fn() -> Command, script: &str, cases: &[(&str, &str)]) {
    let printed = |option: &str| {
        let script = format!("perfo() {{ '{PERFO}' \"$@\"; }}; exec 2>&1 </dev/null; {}", script.replace("{}", option));
        run(shell().args(["-c", &script])).stdout
    };
    let holds = |printed: &str, part| printed.split_whitespace().collect::<Vec<_>>().join(" ").contains(part);
    let only_in = |one: &str, other: &str| {
        Vec::from_iter(one.lines().filter(|line| !other.lines().any(|it| it == *line))).join("\n")
    };
    let without = printed("");
    let mut faults = String::new();
    for (option, text) in cases {
        let with = printed(option);
        let (part, has, lacks) =
            text.strip_prefix('!').map_or((*text, &with, &without), |part| (part, &without, &with));
        if !holds(has, part) || holds(lacks, part) || with.contains("unknown option") {
            let changes =
                format!("adds:\n{:.3000}\ndrops:\n{:.3000}", only_in(&with, &without), only_in(&without, &with));
            faults += &format!("{option} should give {text:?}, and {changes}\n");
        }
    }
    assert!(faults.is_empty(), "{script}\n{faults}without:\n{without:.3000}");
}

/// Whether `program` is on the `PATH`.
pub fn installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// Says that the running test lacks something: `return skip("needs a JVM")`. Under CI, nothing may be lacking.
#[track_caller]
pub fn skip(why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(env::var_os("CI").is_none(), "{test} cannot run: {why}");
    // Not `eprintln!`, which the test runner hides.
    io::stderr().write_all(format!("skipped {test}: {why}\n").as_bytes()).unwrap();
}

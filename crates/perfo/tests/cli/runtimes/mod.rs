//! Runtimes that are read from outside, on programs whose truth is known.
//!
//! Each version is looked for on the PATH, as `python3.14t`, `java25`, `node24` or `dotnet10`.

mod damage;
mod recordings;
mod truth;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::{env, fs};

use crate::support::{Sandbox, program_source, run, skip};

const RECORD: &str = "record -o perf.data -e cpu-clock -F 999";

/// The program `truth` of one language, ready to run under one version.
struct Program {
    sandbox: Sandbox,
    /// The command, without its mode and its seconds.
    words: Vec<String>,
}

/// A running one, which ends with this.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Program {
    /// None if that version is absent.
    fn find(version: &str) -> Option<Self> {
        let sandbox = Sandbox::new();
        let language = version.split(|it: char| it.is_ascii_digit()).next()?;
        let query = if language == "java" { "-version" } else { "--version" };
        // A version manager has a stub for every name.
        let works =
            |path: &PathBuf| path.is_file() && run(sandbox.command(path).arg(query).envs(DOTNET)).status == Some(0);
        let runtime = env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(version)).find(works)?;
        let runtime = runtime.canonicalize().ok()?;
        let copy = |name: &str| sandbox.write(name, fs::read(program_source(name)).unwrap());
        let main = match language {
            "python" => copy("truth.py"),
            "node" => copy("truth.cjs"),
            "java" => {
                let mut javac = sandbox.command(runtime.with_file_name("javac"));
                run(javac.arg(copy("Truth.java"))).success();
                "Truth".into()
            }
            _ => compile_csharp(&sandbox, &runtime, &copy("Truth.cs")),
        };
        let words = [runtime, main].map(|word| word.to_str().unwrap().to_owned()).into();
        Some(Self { sandbox, words })
    }

    /// Likewise for a version that CI has.
    fn of(version: &str) -> Option<Self> {
        let program = Self::find(version);
        if program.is_none() {
            skip(&format!("needs {version}"));
        }
        program
    }

    fn line(&self, mode: &str, seconds: f64) -> String {
        format!("{} {mode} {seconds}", self.words.join(" "))
    }

    /// Starts it as a user would have, with no word of a profiler.
    fn serve(&self, mode: &str) -> Service {
        let mut command = self.sandbox.command(&self.words[0]);
        let mut child = command.args(&self.words[1..]).args([mode, "100"]).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Service(child)
    }

    fn folded(&self, options: &str) -> String {
        self.sandbox.ok(&format!("flamegraph -o - {options}"))
    }
}

const DOTNET: [(&str, &str); 2] =
    [("DOTNET_CLI_TELEMETRY_OPTOUT", "1"), ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")];

/// With the compiler alone, which needs no network.
fn compile_csharp(sandbox: &Sandbox, dotnet: &Path, source: &Path) -> PathBuf {
    let only = |folder: &str| fs::read_dir(dotnet.with_file_name(folder)).unwrap().next().unwrap().unwrap().path();
    let libraries = ["Private.CoreLib", "Runtime", "Console"]
        .map(|name| format!("-r:{}/System.{name}.dll", only("shared/Microsoft.NETCore.App").display()));
    let mut compiler = sandbox.command(dotnet);
    compiler.envs(DOTNET).arg(only("sdk").join("Roslyn/bincore/csc.dll")).args(["-optimize", "-out:Truth.dll"]);
    run(compiler.args(libraries).arg(source)).success();
    let framework = r#""rollForward": "Major", "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}"#;
    let settings = r#""configProperties": {"System.Globalization.Invariant": true}"#;
    sandbox.write("Truth.runtimeconfig.json", format!(r#"{{"runtimeOptions": {{{framework}, {settings}}}}}"#));
    "Truth.dll".into()
}

/// The program's own functions in a folded stack, outermost first, and spelled alike in every language.
fn own_frames(stack: &str) -> Vec<&'static str> {
    const OWN: [&str; 8] = ["run", "left", "right", "leftitems", "rightitems", "leftinner", "rightinner", "spin"];
    let own = |frame: &str| {
        let name = match frame.rsplit_once("Truth").or(frame.split_once("py::")).or(frame.split_once("JS:")) {
            Some((_, rest)) if !frame.contains("/lib/") && !frame.contains(" node:") => {
                rest.trim_start_matches(['.', ':'])
            }
            _ if frame.starts_with("builtin_sorted") => return Some("sort"),
            _ => return frame.starts_with("min_max").then_some("max"),
        };
        let name = name.split([':', ' ', '(']).next()?.replace('_', "").to_lowercase();
        OWN.into_iter().find(|own| *own == name)
    };
    let mut frames: Vec<_> = stack.split(';').filter_map(own).collect();
    frames.dedup_by(|a, b| a == b && ["sort", "max"].contains(a));
    frames
}

/// The share of the weight in stacks of which `holds` is true.
fn share(folded: &str, holds: impl Fn(&str) -> bool) -> f64 {
    let stacks = folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|(stack, weight)| (stack, weight.parse::<f64>().unwrap()));
    stacks.clone().filter(|(stack, _)| holds(stack)).map(|it| it.1).sum::<f64>() / stacks.map(|it| it.1).sum::<f64>()
}

/// Whether it has the whole way to the hot function.
fn is_hot(stack: &str) -> bool {
    matches!(own_frames(stack)[..], ["run", "left", "leftinner", "spin"] | ["run", "right", "rightinner", "spin"])
}

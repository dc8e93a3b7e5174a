//! Turns on the symbol output of the runtime that a command starts.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use perfo_kernel::workload::Command;

const DOTNET_STUBS: &str = "DOTNET_PerfMapStubGranularity";
const NODE_OPTIONS: &str = "--perf-prof --perf-basic-prof --interpreted-frames-native-stack";

/// Changes `command` if it starts a known runtime whose output the user has not set up, and says what was added.
/// `jvm_agent` gives the path of perfo's agent.
pub fn turn_on_symbols<E>(
    command: &mut Command,
    jvm_agent: impl FnOnce() -> Result<PathBuf, E>,
) -> Result<Option<String>, E> {
    let Some(program) = command.arguments.first().map(PathBuf::from) else { return Ok(None) };
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let mentions = |variable: &str, part: &str| {
        let mut words = command.arguments[1..].iter().cloned().chain(env::var_os(variable));
        words.any(|word| word.to_string_lossy().replace('_', "-").contains(part))
    };
    let is_unset = |variables: &[&str]| variables.iter().all(|variable| env::var_os(variable).is_none());
    let added = match &*name {
        "node" | "nodejs" if !mentions("NODE_OPTIONS", "--perf-") => {
            // V8 insists on a log in the working folder. If it cannot make one, it prints it.
            if rustix::fs::access(".", rustix::fs::Access::WRITE_OK).is_err() {
                command.arguments.splice(1..1, ["--no-logfile-per-isolate".into(), "--logfile=+".into()]);
            }
            let mut options = OsString::from(NODE_OPTIONS);
            options.extend(env::var_os("NODE_OPTIONS").into_iter().flat_map(|own| [" ".into(), own]));
            command.environment.push(("NODE_OPTIONS".into(), options));
            "node's jitdump and perf map, through NODE_OPTIONS".to_owned()
        }
        "java" if !mentions("JAVA_TOOL_OPTIONS", "jvmti") => {
            let agent = OsString::from_iter(["-agentpath:".into(), jvm_agent()?.into_os_string()]);
            command.arguments.splice(1..1, [agent, "-XX:+PreserveFramePointer".into()]);
            "perfo's JVM agent and -XX:+PreserveFramePointer".to_owned()
        }
        "dotnet" if is_unset(&["DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled"]) => {
            // By default .NET 10 dumps whole blocks of stubs, fails on one that is only reserved, and dumps no more.
            if is_unset(&[DOTNET_STUBS]) {
                command.environment.push((DOTNET_STUBS.into(), "2".into()));
            }
            set(command, "DOTNET_PerfMapEnabled")
        }
        _ if is_recent_python(&program) && is_unset(&["PYTHONPERFSUPPORT", "PYTHON_PERF_JIT_SUPPORT"]) => {
            set(command, "PYTHONPERFSUPPORT")
        }
        _ => return Ok(None),
    };
    Ok(Some(added))
}

fn set(command: &mut Command, variable: &str) -> String {
    command.environment.push((variable.into(), "1".into()));
    format!("{variable}=1")
}

/// Whether it is a Python that is not known to be older than 3.12. Older ones ignore the variable.
fn is_recent_python(program: &Path) -> bool {
    let version = |path: &Path| {
        let version = path.file_name()?.to_str()?.strip_prefix("python")?.trim_end_matches(['t', 'd']);
        version.split_terminator('.').map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()
    };
    let Some(stated) = version(program) else { return false };
    let is_searched = !program.as_os_str().as_bytes().contains(&b'/');
    let folders = env::var_os("PATH").filter(|_| is_searched).unwrap_or_default();
    let found = env::split_paths(&folders).find_map(|folder| folder.join(program).canonicalize().ok());
    matches!(found.and_then(|path| version(&path)).unwrap_or(stated)[..], [] | [3] | [3, (12..), ..] | [(4..), ..])
}

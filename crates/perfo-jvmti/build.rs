//! Compiles the agent into a shared library. Cargo cannot hand one to another crate, and `cargo install` installs none.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=agent");
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["agent/lib.rs", "--crate-name=perfo_jvmti", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=2", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    let target = env::var("TARGET")?;
    if target.contains("musl") {
        rustc.arg("-Ctarget-feature=-crt-static");
    }
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        rustc.arg(OsString::from_iter(["-Clinker=".into(), linker]));
    }
    rustc.args(["--target", &target, "-o"]).arg(Path::new(&env::var("OUT_DIR")?).join("agent.so"));
    if rustc.status()?.success() { Ok(()) } else { Err("the JVM agent does not compile".into()) }
}

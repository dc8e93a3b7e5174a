//! The `perfo` program.

fn main() -> std::process::ExitCode {
    perfo::run(std::env::args_os().collect())
}

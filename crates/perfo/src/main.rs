//! The `perfo` program.

/// It keeps freed memory and asks for huge pages. Faulting in fresh pages is otherwise a fifth of a report's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Binaries are mapped while they are read. Without this guard perfo still works, so its failure is not fatal.
    perfo_kernel::truncation::survive_truncated_files().ok();
    perfo::run(std::env::args_os().collect())
}

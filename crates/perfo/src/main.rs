//! The `perfo` program.

use perfo_kernel::heap::Heap;

#[global_allocator]
static ALLOCATOR: Heap = Heap;

fn main() -> std::process::ExitCode {
    Heap::grow_in_large_steps();
    // Binaries are mapped while they are read. Without this guard perfo still works, so its failure is not fatal.
    perfo_kernel::truncation::survive_truncated_files().ok();
    perfo::run(std::env::args_os().collect())
}

//! The names of sampled registers.

const X86: [&str; 24] = [
    "AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS", "R8", "R9",
    "R10", "R11", "R12", "R13", "R14", "R15",
];
const ARM64: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
    "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "lr", "sp", "pc",
];
const ARM: [&str; 16] =
    ["r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "fp", "ip", "sp", "lr", "pc"];

/// The name of each bit of a register mask, on the architecture that `uname -m` calls `arch`. Empty if unknown.
pub fn register_names(arch: &str) -> &'static [&'static str] {
    match arch {
        "x86_64" | "x86" | "i386" | "i486" | "i586" | "i686" => &X86,
        "aarch64" | "arm64" => &ARM64,
        _ if arch.starts_with("arm") => &ARM,
        _ => &[],
    }
}

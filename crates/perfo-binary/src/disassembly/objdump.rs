//! Any architecture, through GNU's or LLVM's objdump.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Flow, Instruction};

pub(super) fn decode(
    program: &Path,
    style: Option<&str>,
    file: &Path,
    addresses: Range<u64>,
) -> io::Result<Vec<Instruction>> {
    let output = Command::new(program)
        .args(["-d", "-z", "--no-show-raw-insn"])
        .args([format!("--start-address={:#x}", addresses.start), format!("--stop-address={:#x}", addresses.end)])
        .args(style.into_iter().flat_map(|style| ["-M", style]))
        .arg(std::path::absolute(file)?)
        .stdin(Stdio::null())
        .output()?;
    let mut instructions: Vec<Instruction> = Vec::new();
    for (address, text) in String::from_utf8_lossy(&output.stdout).lines().filter_map(parse) {
        // In a kernel module every section starts at zero, and the code that stays loaded comes first.
        if !addresses.contains(&address) || instructions.last().is_some_and(|last| last.address >= address) {
            break;
        }
        if let Some(last) = instructions.last_mut() {
            last.size = (address - last.address) as u32;
        }
        instructions.push(Instruction::new(address, (addresses.end - address) as u32, text));
    }
    if output.status.success() && !instructions.is_empty() {
        return Ok(instructions);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(complaint.lines().next().unwrap_or("it printed no instructions")))
}

/// Takes the address and the text from a line such as `  11d2:\tjle    11f3 <spin+0x24>`.
fn parse(line: &str) -> Option<(u64, String)> {
    let (address, text) = line.strip_prefix(' ').unwrap_or(line).split_once(':')?;
    let address = u64::from_str_radix(address.trim_start(), 16).ok()?;
    let end = [" # ", " <", "//", "\t@ "].iter().filter_map(|comment| text.find(comment)).min();
    let text = text[..end.unwrap_or(text.len())].trim();
    let text = match text.split_once('\t') {
        Some((mnemonic, operands)) => format!("{mnemonic:7} {}", operands.replace('\t', " ")),
        None => text.to_owned(),
    };
    Some((address, text))
}

/// Knows the branches of 32-bit Arm, and those of RISC-V, POWER and s390 whose names cannot be mistaken.
pub(super) fn follow(instruction: &mut Instruction) {
    const CONDITIONS: [&str; 18] = [
        "eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "geu", "ltu", "eqz", "nez",
    ];
    instruction.flow = match instruction.mnemonic().split(['.', '+', '-']).next().unwrap_or_default() {
        "blr" | "ret" => Flow::Return,
        "bl" | "blx" | "jal" | "jalr" | "bctrl" | "brasl" => Flow::Call,
        "b" | "br" | "bx" | "cbz" | "cbnz" | "j" | "jr" => Flow::Jump,
        stem if stem.strip_prefix('b').is_some_and(|rest| CONDITIONS.contains(&rest)) => Flow::Jump,
        _ => Flow::Next,
    };
    let operand = instruction.text[instruction.last_operand()].trim_start_matches("0x");
    if let (Flow::Jump | Flow::Call, Ok(address)) = (instruction.flow, u64::from_str_radix(operand, 16)) {
        instruction.leads_to(address);
    }
}

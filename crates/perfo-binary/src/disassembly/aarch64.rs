//! 64-bit Arm, through Capstone.

use capstone::arch::arm64::{Arm64Insn, Arm64OperandType};
use capstone::arch::{BuildsCapstone, DetailsArchInsn, arm64};
use capstone::{Capstone, Error};

use super::{Flow, Instruction};

/// Capstone writes their last operand as an immediate, and objdump as an address.
const TAKE_AN_ADDRESS: [&str; 8] = ["adr", "adrp", "b", "bl", "cbnz", "cbz", "tbnz", "tbz"];

pub(super) fn decode(address: u64, bytes: &[u8]) -> Result<Vec<Instruction>, Error> {
    let decoder = Capstone::new().arm64().mode(arm64::ArchMode::Arm).build()?;
    let words = bytes.as_chunks::<4>().0.iter().zip((0..).step_by(4));
    let instructions = words.map(|(word, distance)| {
        let address = address.wrapping_add(distance);
        let decoded = decoder.disasm_count(word, address, 1).ok();
        let text = match decoded.as_ref().and_then(|all| all.first()) {
            Some(found) => spell(found.mnemonic().unwrap_or_default(), found.op_str().unwrap_or_default()),
            None => format!(".inst   {:#010x}", u32::from_le_bytes(*word)),
        };
        Instruction::new(address, 4, text)
    });
    Ok(instructions.collect())
}

/// Fills in where each instruction leads, given the bytes that start with it.
pub(super) fn follow<'a>(encodings: impl Iterator<Item = (&'a mut Instruction, &'a [u8])>) -> Result<(), Error> {
    use Arm64Insn as I;
    let decoder = Capstone::new().arm64().mode(arm64::ArchMode::Arm).detail(true).build()?;
    for (instruction, bytes) in encodings {
        let decoded = decoder.disasm_count(bytes, instruction.address, 1)?;
        let Some(decoded) = decoded.first() else { continue };
        let operation = I::from(decoded.id().0);
        instruction.flow = match operation {
            I::ARM64_INS_RET | I::ARM64_INS_RETAA | I::ARM64_INS_RETAB | I::ARM64_INS_ERET => Flow::Return,
            I::ARM64_INS_BL | I::ARM64_INS_BLR | I::ARM64_INS_BLRAA | I::ARM64_INS_BLRAB => Flow::Call,
            I::ARM64_INS_BLRAAZ | I::ARM64_INS_BLRABZ => Flow::Call,
            I::ARM64_INS_B | I::ARM64_INS_BC | I::ARM64_INS_BR | I::ARM64_INS_CBZ | I::ARM64_INS_CBNZ => Flow::Jump,
            I::ARM64_INS_TBZ | I::ARM64_INS_TBNZ => Flow::Jump,
            I::ARM64_INS_ADR => Flow::Next,
            _ => continue,
        };
        let last = decoder.insn_detail(decoded)?.arch_detail().arm64().and_then(|it| it.operands().last());
        if let Some(Arm64OperandType::Imm(address)) = last.map(|operand| operand.op_type) {
            instruction.leads_to(address.cast_unsigned());
        }
    }
    Ok(())
}

fn spell(mnemonic: &str, operands: &str) -> String {
    let takes_address = TAKE_AN_ADDRESS.contains(&mnemonic) || mnemonic.starts_with("b.");
    let text = match operands.rsplit_once('#').filter(|_| takes_address) {
        Some((before, address)) => format!("{mnemonic:7} {before}{}", address.trim_start_matches("0x")),
        None => format!("{mnemonic:7} {operands}"),
    };
    text.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::Flow;

    #[test]
    fn a_loop_reads_as_it_was_assembled() {
        let expected = [
            (0xf100_0400_u32, "subs    x0, x0, #1", Flow::Next, None),
            (0x54ff_ffe1, "b.ne    1000", Flow::Jump, Some(0x1000)),
            (0x9400_0010, "bl      1048", Flow::Call, Some(0x1048)),
            (0x3618_0040, "tbz     w0, #3, 1014", Flow::Jump, Some(0x1014)),
            (0xd63f_0020, "blr     x1", Flow::Call, None),
            (0xffff_ffff, ".inst   0xffffffff", Flow::Next, None),
            (0xd65f_0bff, "retaa", Flow::Return, None),
        ];
        let words = expected.map(|(word, ..)| word.to_le_bytes());
        let mut instructions = super::decode(0x1000, words.as_flattened()).unwrap();
        super::follow(instructions.iter_mut().zip(words.iter().map(|word| &word[..]))).unwrap();
        for (it, (_, text, flow, target)) in instructions.iter().zip(expected) {
            assert_eq!((&*it.text, it.flow, it.reference.as_ref().map(|to| to.address)), (text, flow, target));
        }
    }
}

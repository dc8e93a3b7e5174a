//! 64-bit Arm, through Capstone.

use capstone::arch::{BuildsCapstone, arm64};
use capstone::{Capstone, Error};

use super::Instruction;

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
    #[test]
    fn a_loop_reads_as_it_was_assembled() {
        let words = [0xf100_0400_u32, 0x54ff_ffe1, 0x9400_0010, 0xffff_ffff, 0xd65f_03c0];
        let instructions = super::decode(0x1000, words.map(u32::to_le_bytes).as_flattened()).unwrap();
        let texts: Vec<_> = instructions.iter().map(|it| it.text.as_str()).collect();
        assert_eq!(texts, ["subs    x0, x0, #1", "b.ne    1000", "bl      1048", ".inst   0xffffffff", "ret"]);
    }
}

//! x86 in AT&T and Intel syntax, through iced, with objdump's habits of spelling.

use iced_x86::{
    Decoder, DecoderOptions, Formatter, FormatterOutput, FormatterTextKind, GasFormatter, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpKind, Register,
};

use super::Instruction;

pub(super) fn decode(bitness: u32, intel: bool, address: u64, bytes: &[u8]) -> Vec<Instruction> {
    let mut formatter: Box<dyn Formatter> =
        if intel { Box::new(IntelFormatter::new()) } else { Box::new(GasFormatter::new()) };
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    options.set_show_zero_displacements(true);
    options.set_always_show_scale(true);
    if intel {
        options.set_uppercase_keywords(true);
        options.set_memory_size_options(MemorySizeOptions::Always);
    }

    let mut decoder = Decoder::with_ip(bitness, bytes, address, DecoderOptions::NONE);
    let mut instructions = Vec::with_capacity(bytes.len() / 4);
    let mut words = Words::default();
    while decoder.can_decode() {
        let start = decoder.position();
        let decoded = decoder.decode();
        let encoding = bytes.get(start..decoder.position()).unwrap_or_default();
        words.clear();
        formatter.format(&decoded, &mut words);
        words.respell(&decoded, encoding, intel);
        instructions.push(Instruction::new(decoded.ip(), encoding.len() as u32, words.joined()));
    }
    instructions
}

/// The text of an instruction, in the two parts that objdump aligns.
#[derive(Default)]
struct Words {
    /// The prefixes and the mnemonic.
    head: String,
    operands: String,
    head_is_done: bool,
}

impl FormatterOutput for Words {
    fn write(&mut self, text: &str, kind: FormatterTextKind) {
        match kind {
            _ if !self.head_is_done => {
                self.head.push_str(text);
                self.head_is_done = kind == FormatterTextKind::Mnemonic;
            }
            FormatterTextKind::Text if self.operands.is_empty() => {}
            FormatterTextKind::LabelAddress | FormatterTextKind::FunctionAddress => {
                self.operands.push_str(text.trim_start_matches("0x"));
            }
            _ => self.operands.push_str(text),
        }
    }
}

impl Words {
    fn clear(&mut self) {
        self.head.clear();
        self.operands.clear();
        self.head_is_done = false;
    }

    fn joined(&self) -> String {
        if self.operands.is_empty() { self.head.clone() } else { format!("{:6} {}", self.head, self.operands) }
    }

    fn respell(&mut self, decoded: &iced_x86::Instruction, encoding: &[u8], intel: bool) {
        let _ = (decoded, encoding, intel, Mnemonic::Nop, OpKind::Memory, Register::CS);
    }
}

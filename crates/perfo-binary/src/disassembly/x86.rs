//! x86 in AT&T and Intel syntax, through iced, with objdump's habits of spelling.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Formatter, FormatterOutput, FormatterTextKind, GasFormatter,
    IntelFormatter, MemorySizeOptions, Mnemonic, OpKind, Register,
};

use super::{Flow, Instruction, Reference};

/// The instructions that start in the first `span` of `bytes`.
pub(super) fn decode(bitness: u32, intel: bool, address: u64, bytes: &[u8], span: usize) -> Vec<Instruction> {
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
    if intel {
        options.set_always_show_scale(true);
        options.set_uppercase_keywords(true);
        options.set_memory_size_options(MemorySizeOptions::Always);
    }

    let mut decoder = Decoder::with_ip(bitness, bytes, address, DecoderOptions::NONE);
    let mut instructions = Vec::with_capacity(span.div_ceil(4));
    let mut words = Words::default();
    while decoder.can_decode() && decoder.position() < span {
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

/// Fills in where each instruction leads, given the bytes that start with it.
pub(super) fn follow<'a>(bitness: u32, encodings: impl Iterator<Item = (&'a mut Instruction, &'a [u8])>) {
    let mut previous: Option<(&mut Instruction, iced_x86::Instruction)> = None;
    for (instruction, bytes) in encodings {
        let decoded = Decoder::with_ip(bitness, bytes, instruction.address, DecoderOptions::NONE).decode();
        instruction.flow = match decoded.flow_control() {
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch | FlowControl::IndirectBranch => {
                Flow::Jump
            }
            FlowControl::Return => Flow::Return,
            // iced also counts system calls as calls.
            _ if decoded.mnemonic() == Mnemonic::Call => Flow::Call,
            _ if decoded.mnemonic() == Mnemonic::Xbegin => Flow::Jump,
            _ => Flow::Next,
        };
        if matches!(decoded.op0_kind(), OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64) {
            instruction.leads_to(decoded.near_branch_target());
        } else if decoded.is_ip_rel_memory_operand() {
            let address = decoded.ip_rel_memory_address();
            instruction.reference =
                relative_operand(&instruction.text).map(|span| Reference { address, span, is_relative: true });
        }
        if let Some((first, its_encoding)) = previous.replace((instruction, decoded)) {
            first.fuses = decoded.is_jcc_short_or_near() && fuses(&its_encoding, decoded.condition_code());
        }
    }
}

/// Where `text` has an operand such as `-0x10(%rip)` or `[rip+0x10]`.
fn relative_operand(text: &str) -> Option<std::ops::Range<usize>> {
    if let Some(end) = text.find("(%rip)") {
        return Some(text[..end].rfind([' ', ',', '*', ':'])? + 1..end + "(%rip)".len());
    }
    let start = text.find("[rip")? + 1;
    Some(start..start + text[start..].find(']')?)
}

/// Intel's rules for macro-fusion.
fn fuses(first: &iced_x86::Instruction, jump: ConditionCode) -> bool {
    use {ConditionCode as C, Mnemonic as M};
    let is_signed_or_equal = matches!(jump, C::e | C::ne | C::l | C::le | C::g | C::ge);
    let suits = match first.mnemonic() {
        M::Test | M::And => true,
        M::Add | M::Sub | M::Cmp => is_signed_or_equal || matches!(jump, C::b | C::be | C::a | C::ae),
        M::Inc | M::Dec => is_signed_or_equal,
        _ => false,
    };
    // With memory as its first operand, it must neither write there nor have an immediate.
    let only_compares = matches!(first.mnemonic(), M::Cmp | M::Test) && first.op1_kind() == OpKind::Register;
    suits && (first.op0_kind() != OpKind::Memory || only_compares) && !first.is_ip_rel_memory_operand()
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
        use Mnemonic as M;
        if intel {
            self.respell_intel(decoded);
        } else {
            self.respell_att(decoded);
        }
        match decoded.mnemonic() {
            // Padding is lengthened with prefixes that do nothing.
            M::Nop if decoded.segment_prefix() == Register::CS => {
                let repeated = encoding.iter().take_while(|&&byte| byte == 0x66).count().saturating_sub(1);
                self.head.insert_str(0, &("data16 ".repeat(repeated) + "cs "));
            }
            M::Ret if decoded.has_rep_prefix() => self.head = "repz ret".to_owned(),
            M::Fxch | M::Fcom | M::Fcomp | M::Fucom | M::Fucomp if self.operands.is_empty() => {
                self.operands.push_str(if intel { "st(1)" } else { "%st(1)" });
            }
            M::Faddp | M::Fmulp | M::Fsubp | M::Fsubrp | M::Fdivp | M::Fdivrp if self.operands.is_empty() => {
                self.operands.push_str(if intel { "st(1),st" } else { "%st,%st(1)" });
            }
            _ => {}
        }
        if decoded.op_kinds().any(|kind| matches!(kind, OpKind::MemoryESRDI | OpKind::MemorySegRSI)) {
            self.spell_string_operation(intel);
        }
    }

    fn respell_att(&mut self, decoded: &iced_x86::Instruction) {
        use Mnemonic as M;
        if decoded.memory_index() != Register::None
            && decoded.memory_index_scale() == 1
            && let Some(end) = self.operands.find(')')
        {
            self.operands.insert_str(end, ",1");
        }
        match decoded.mnemonic() {
            M::Call | M::Jmp | M::Push | M::Pop | M::Ret | M::Leave if self.head.ends_with('q') => _ = self.head.pop(),
            _ if shifts_by_one(decoded) => _ = self.operands.drain(..self.operands.find(',').map_or(0, |end| end + 1)),
            M::Imul => self.repeat_register(decoded, false),
            _ => {}
        }
    }

    fn respell_intel(&mut self, decoded: &iced_x86::Instruction) {
        let has_memory = decoded.op_kinds().any(|kind| kind == OpKind::Memory);
        if has_memory && decoded.memory_base() == Register::None && decoded.memory_index() == Register::None {
            let opening = if self.operands.contains(":[") { "" } else { "ds:" };
            self.operands = self.operands.replace('[', opening).replace(']', "");
        } else if decoded.is_ip_rel_memory_operand() && self.operands.contains("rip-") {
            let distance = decoded.ip_rel_memory_address().wrapping_sub(decoded.next_ip());
            let negative = format!("-{:#x}", distance.wrapping_neg());
            self.operands = self.operands.replace(&negative, &format!("+{distance:#x}"));
        }
        let implies_top = matches!(decoded.mnemonic(), Mnemonic::Fld | Mnemonic::Fst | Mnemonic::Fstp | Mnemonic::Fxch);
        if implies_top || (has_memory && self.head.starts_with('f')) {
            self.operands = self.operands.trim_start_matches("st,").trim_end_matches(",st").to_owned();
        } else if shifts_by_one(decoded) {
            self.operands = self.operands.strip_suffix("0x1").map_or(self.operands.clone(), |rest| format!("{rest}1"));
        } else if decoded.op_kinds().any(|kind| kind == OpKind::Immediate64) {
            self.head = "movabs".to_owned();
        } else if decoded.mnemonic() == Mnemonic::Imul {
            self.repeat_register(decoded, true);
        }
    }

    /// iced leaves out the source of a multiplication by a constant if it is also the destination.
    fn repeat_register(&mut self, decoded: &iced_x86::Instruction, intel: bool) {
        if let Some((first, second)) = self.operands.split_once(',')
            && decoded.op_count() == 3
            && !second.contains(',')
        {
            self.operands = format!("{first},{},{second}", if intel { first } else { second });
        }
    }

    /// objdump shows the segments, and leaves the size to the operands where they can tell it.
    fn spell_string_operation(&mut self, intel: bool) {
        let operands = &self.operands;
        self.operands = if operands.contains(':') {
            operands.clone()
        } else if intel {
            operands.replace("[rdi]", "es:[rdi]").replace("[rsi]", "ds:[rsi]")
        } else {
            operands.replace("(%rdi)", "%es:(%rdi)").replace("(%rsi)", "%ds:(%rsi)")
        };
        self.head = self.head.replace("repe ", "repz ").replace("repne ", "repnz ");
        if intel && let Some(size) = self.head.pop() {
            let accumulator = match size {
                'b' => "al",
                'w' => "ax",
                'd' => "eax",
                _ => "rax",
            };
            if self.head.ends_with("stos") {
                self.operands = format!("{},{accumulator}", self.operands);
            } else if self.head.ends_with("scas") || self.head.ends_with("lods") {
                self.operands = format!("{accumulator},{}", self.operands);
            }
        }
    }
}

/// Whether it is the short form of a shift or rotation, whose count of one takes no byte.
fn shifts_by_one(decoded: &iced_x86::Instruction) -> bool {
    use Mnemonic as M;
    matches!(decoded.mnemonic(), M::Shl | M::Sal | M::Shr | M::Sar | M::Rol | M::Ror | M::Rcl | M::Rcr)
        && decoded.op1_kind() == OpKind::Immediate8
        && decoded.immediate8() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn followed(intel: bool, bytes: &[u8]) -> Vec<Instruction> {
        let mut all = decode(64, intel, 0, bytes, bytes.len());
        follow(64, all.iter_mut().map(|it| (it.address as usize, it)).map(|(start, it)| (it, &bytes[start..])));
        all
    }

    #[test]
    fn targets_are_found_in_both_syntaxes() {
        for (intel, bytes, flow, reference) in [
            (false, &b"\xf2\xeb\x10"[..], Flow::Jump, Some((0x13, "13"))),
            (false, b"\xff\x15\xfe\xff\xff\xff", Flow::Call, Some((4, "-0x2(%rip)"))),
            (true, b"\x48\x8b\x05\x09\0\0\0", Flow::Next, Some((16, "rip+0x9"))),
            (false, b"\x3e\xff\xe0", Flow::Jump, None),
            (false, b"\x0f\x05", Flow::Next, None),
            (false, b"\xf3\xc3", Flow::Return, None),
        ] {
            let it = &followed(intel, bytes)[0];
            let found = it.reference.as_ref().map(|to| (to.address, &it.text[to.span.clone()]));
            assert_eq!((it.flow, found), (flow, reference), "{}", it.text);
        }
    }

    #[test]
    fn only_some_pairs_fuse() {
        for (first, jump, text, expected) in [
            (&b"\x48\x39\xc7"[..], 0x75, "cmp    %rax,%rdi; jne", true),
            (b"\x48\x39\x07", 0x72, "cmp    %rax,(%rdi); jb", true),
            (b"\x85\xc0", 0x78, "test   %eax,%eax; js", true),
            (b"\x48\x39\xc7", 0x78, "cmp    %rax,%rdi; js", false),
            (b"\xff\xc9", 0x72, "dec    %ecx; jb", false),
            (b"\x48\x01\x07", 0x75, "add    %rax,(%rdi); jne", false),
            (b"\x83\x3f\0", 0x75, "cmpl   $0x0,(%rdi); jne", false),
            (b"\x48\x39\xc7", 0xeb, "cmp    %rax,%rdi; jmp", false),
        ] {
            let pair = followed(false, &[first, &[jump, 0]].concat());
            assert_eq!((&*format!("{}; {}", pair[0].text, pair[1].mnemonic()), pair[0].fuses), (text, expected));
        }
    }
}

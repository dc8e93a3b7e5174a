//! One instruction, and what its text says about where it leads.

use std::ops::Range;

use crate::Architecture;

/// What an instruction does to the flow of control.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// The next instruction follows.
    #[default]
    Next,
    /// It jumps, or may.
    Jump,
    /// It calls a function.
    Call,
    /// It returns from one.
    Return,
}

/// An address that an instruction spells out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The address.
    pub address: u64,
    /// The part of the instruction's text that stands for it.
    pub span: Range<usize>,
    /// The text gives a distance from the instruction, and so means data rather than a place to go.
    pub is_relative: bool,
}

/// One machine instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes.
    pub size: u32,
    /// Its assembly text, without symbols or comments.
    pub text: String,
    /// Where control goes.
    pub flow: Flow,
    /// Its direct target, or the data that it reaches relative to itself.
    pub reference: Option<Reference>,
    /// Current x86 processors can run it as one operation with the conditional jump that follows.
    pub fuses: bool,
}

const X86_PREFIXES: [&str; 7] = ["addr32", "bnd", "cs", "data16", "ds", "notrack", "repz"];

impl Instruction {
    pub(super) fn new(address: u64, size: u32, text: String) -> Self {
        Self { address, size, text, ..Self::default() }
    }

    /// The first word of its text.
    pub fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    /// Where in its text the words after the first begin.
    pub fn operands_start(&self) -> usize {
        self.text.len() - self.text[self.mnemonic().len()..].trim_start().len()
    }

    /// The first word that is not a prefix.
    fn operation(&self) -> &str {
        let is_prefix = |word: &&str| X86_PREFIXES.contains(word) || word.starts_with("rex");
        self.text.split_ascii_whitespace().find(|word| !is_prefix(word)).unwrap_or_default()
    }

    /// The last operand, if it is a bare hexadecimal number.
    fn trailing_address(&self) -> Option<Reference> {
        let start = self.text.rfind([' ', ','])? + 1;
        let address = u64::from_str_radix(self.text[start..].trim_start_matches("0x"), 16).ok()?;
        Some(Reference { address, span: start..self.text.len(), is_relative: false })
    }

    /// An operand such as `-0x10(%rip)` or `[rip+0x10]`.
    fn relative_address(&self) -> Option<Reference> {
        let text = &self.text;
        let (span, number) = if let Some(end) = text.find("(%rip)") {
            let start = text[..end].rfind([' ', ',', '*', ':'])? + 1;
            (start..end + "(%rip)".len(), &text[start..end])
        } else {
            let start = text.find("[rip")? + 1;
            let end = start + text[start..].find(']')?;
            (start..end, &text[start + "rip".len()..end])
        };
        let distance = u64::from_str_radix(number.split_once("0x")?.1, 16).ok()?;
        let distance = if number.contains('-') { distance.wrapping_neg() } else { distance };
        let address = self.address.wrapping_add(self.size.into()).wrapping_add(distance);
        Some(Reference { address, span, is_relative: true })
    }
}

/// Fills in what follows from the text of each instruction.
pub(super) fn interpret(instructions: &mut [Instruction], architecture: Architecture) {
    let is_x86 = matches!(architecture, Architecture::X86_64 | Architecture::X86);
    let mut condition = None;
    for instruction in instructions.iter_mut().rev() {
        let operation = instruction.operation();
        let flow = if is_x86 { x86_flow(operation) } else { other_flow(operation, &instruction.text) };
        let fuses = condition.is_some_and(|condition| fuses(instruction, condition));
        condition = (is_x86 && flow == Flow::Jump).then(|| Condition::of(operation)).flatten();
        instruction.reference = match flow {
            Flow::Jump | Flow::Call => instruction.trailing_address(),
            _ if operation == "adr" => instruction.trailing_address(),
            _ => None,
        }
        .or_else(|| instruction.relative_address());
        (instruction.flow, instruction.fuses) = (flow, fuses);
    }
}

fn x86_flow(operation: &str) -> Flow {
    match operation {
        "call" | "calll" | "callq" => Flow::Call,
        "ret" | "retl" | "retq" | "iretq" | "sysretq" => Flow::Return,
        "loop" | "loope" | "loopne" | "xbegin" => Flow::Jump,
        _ if operation.starts_with('j') => Flow::Jump,
        _ => Flow::Next,
    }
}

/// The branches of Arm, and those of RISC-V, POWER and s390 whose names cannot be mistaken.
fn other_flow(operation: &str, text: &str) -> Flow {
    const CONDITIONS: [&str; 18] = [
        "eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "geu", "ltu", "eqz", "nez",
    ];
    match operation.split(['.', '+', '-']).next().unwrap_or_default() {
        // With no operand it is POWER's return.
        "blr" if operation == text => Flow::Return,
        "ret" | "retaa" | "retab" | "eret" => Flow::Return,
        "bl" | "blr" | "blraa" | "blrab" | "blraaz" | "blrabz" | "blx" | "jal" | "jalr" | "bctrl" | "brasl" => {
            Flow::Call
        }
        "b" | "br" | "bx" | "cbz" | "cbnz" | "tbz" | "tbnz" | "j" | "jr" => Flow::Jump,
        stem if stem.strip_prefix('b').is_some_and(|rest| CONDITIONS.contains(&rest)) => Flow::Jump,
        _ => Flow::Next,
    }
}

/// The classes of conditional jump that Intel's rules for macro-fusion tell apart.
#[derive(Clone, Copy, PartialEq)]
enum Condition {
    SignedOrEqual,
    Unsigned,
    SingleFlag,
}

impl Condition {
    fn of(jump: &str) -> Option<Self> {
        match jump {
            "je" | "jne" | "jl" | "jle" | "jg" | "jge" => Some(Self::SignedOrEqual),
            "jb" | "jbe" | "ja" | "jae" => Some(Self::Unsigned),
            "js" | "jns" | "jp" | "jnp" | "jo" | "jno" => Some(Self::SingleFlag),
            _ => None,
        }
    }
}

fn fuses(first: &Instruction, condition: Condition) -> bool {
    let (operation, operands) = (first.mnemonic(), &first.text[first.operands_start()..]);
    let is = |names: [&str; 2]| {
        names
            .iter()
            .filter_map(|name| operation.strip_prefix(name))
            .any(|size| ["", "b", "w", "l", "q"].contains(&size))
    };
    let has_memory = operands.contains(['(', '[', ':']);
    let has_immediate = operands.starts_with('$') || (!operands.contains('%') && operands.contains(",0x"));
    let writes_memory = has_memory
        && !is(["cmp", "test"])
        && if operands.contains('%') {
            operands.ends_with(')')
        } else {
            !operands.ends_with(']') || !operands.contains(',')
        };
    let suits = is(["test", "and"])
        || (condition != Condition::SingleFlag && (is(["add", "sub"]) || is(["cmp", "cmp"])))
        || (condition == Condition::SignedOrEqual && is(["inc", "dec"]));
    let is_too_complex = writes_memory || (has_memory && has_immediate) || operands.contains("rip");
    suits && !is_too_complex
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interpreted(architecture: Architecture, texts: &[&str]) -> Vec<Instruction> {
        let mut all: Vec<_> = texts.iter().map(|text| Instruction::new(0x1000, 7, (*text).to_owned())).collect();
        interpret(&mut all, architecture);
        all
    }

    #[test]
    fn targets_are_found_in_both_syntaxes() {
        let texts = [
            "bnd jmp 11f3",
            "call   *-0x7(%rip)",
            "mov    rax,QWORD PTR [rip+0x9]",
            "notrack jmp *%rax",
            "call   rax",
            "repz ret",
        ];
        let all = interpreted(Architecture::X86_64, &texts);
        let found: Vec<_> = all
            .iter()
            .map(|it| (it.flow, it.reference.as_ref().map(|to| (to.address, &it.text[to.span.clone()]))))
            .collect();
        let expected = [
            (Flow::Jump, Some((0x11f3, "11f3"))),
            (Flow::Call, Some((0x1000, "-0x7(%rip)"))),
            (Flow::Next, Some((0x1010, "rip+0x9"))),
            (Flow::Jump, None),
            (Flow::Call, None),
            (Flow::Return, None),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn arm_branches_are_told_from_bit_operations() {
        let all = interpreted(
            Architecture::Aarch64,
            &["b.ne    40", "tbz     w0, #3, 44", "bic     x0, x0, x1", "blr     x1"],
        );
        let found: Vec<_> = all.iter().map(|it| (it.flow, it.reference.as_ref().map(|to| to.address))).collect();
        assert_eq!(found, [(Flow::Jump, Some(0x40)), (Flow::Jump, Some(0x44)), (Flow::Next, None), (Flow::Call, None)]);
    }

    #[test]
    fn only_some_pairs_fuse() {
        for (first, jump, expected) in [
            ("cmp    %rax,%rdi", "jne    10", true),
            ("cmp    %rax,(%rdi)", "jb     10", true),
            ("test   eax,eax", "js     10", true),
            ("cmp    %rax,%rdi", "js     10", false),
            ("dec    %ecx", "jb     10", false),
            ("add    %rax,(%rdi)", "jne    10", false),
            ("cmpl   $0x0,(%rdi)", "jne    10", false),
            ("cmp    DWORD PTR [rdi],0x0", "jne    10", false),
            ("cmpxchg %rax,%rdi", "jne    10", false),
            ("cmp    %rax,%rdi", "jmp    10", false),
        ] {
            assert_eq!(interpreted(Architecture::X86_64, &[first, jump])[0].fuses, expected, "{first}; {jump}");
        }
    }
}

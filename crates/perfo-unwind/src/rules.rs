//! Chooses the rule for an instruction among all that can give one, and remembers it.

use foldhash::HashMap;
use perfo_binary::{Architecture, Binary};

use crate::inference::Inference;
use crate::instructions::{self, Preceding};
use crate::machine::Machine;
use crate::rule::Rule;
use crate::tables::Tables;
use crate::{Code, FrameAddress, go};

/// Rules are forgotten beyond this many, so that a long recording's memory stays flat.
const MOST_RULES: usize = 100_000;

#[derive(Default)]
pub(crate) struct Rules {
    sources: Sources,
    /// By binary, offset, and whether that is a return address.
    known: HashMap<(u32, u64, bool), Rule>,
}

#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) tables: Tables,
    pub(crate) inference: Inference,
}

impl Rules {
    /// The rule of a frame, and the sources for any further question about it.
    #[inline]
    pub(crate) fn at(&mut self, machine: &Machine, code: Code<'_>, frame: FrameAddress) -> (&Rule, &mut Sources) {
        let Some(binary) = code.binary else { return (&Rule::Unknown, &mut self.sources) };
        if self.known.len() >= MOST_RULES {
            self.known.clear();
            self.sources.inference = Inference::default();
        }
        let is_return = matches!(frame, FrameAddress::ReturnAddress(_));
        let look_up = || self.sources.look_up(machine, binary, code.offset, is_return).unwrap_or(Rule::Unknown);
        (self.known.entry((binary.id(), code.offset, is_return)).or_insert_with(look_up), &mut self.sources)
    }
}

/// Whether it is a program or a library, and not what a runtime generated.
pub(crate) fn is_compiled(binary: &Binary) -> bool {
    binary.origin().kind.is_file() && binary.origin().is_laid_out_as_run()
}

impl Sources {
    fn look_up(&mut self, machine: &Machine, binary: &Binary, offset: u64, is_return: bool) -> Option<Rule> {
        let within = binary.address_of(offset.checked_sub(is_return.into())?)?;
        let address = within.checked_add(is_return.into())?;
        if binary.architecture() != Some(machine.architecture) {
            return None;
        }
        if binary.code(offset).is_some_and(|code| instructions::is_signal_return(machine, code)) {
            return Some(Rule::SignalReturn);
        }
        if let rule @ Some(_) = go::rule(machine, binary, within, is_return) {
            return rule;
        }
        let stated = self.tables.rule(machine, binary, within);
        let can_follow_code = machine.architecture == Architecture::X86_64 && is_compiled(binary);
        let preceding = (can_follow_code && is_return).then(|| instructions::preceding(machine, binary, offset));
        // No call leads to such an address, and its code only ends the coroutine.
        if preceding == Some(Preceding::NoCall)
            && !matches!(&stated, Some(Rule::Dwarf(rule)) if rule.is_signal)
            && !instructions::is_entry_code(binary, address)
            && self.inference.is_dead_end(binary, address)
        {
            return Some(Rule::Planted);
        }
        let starts_thread = || can_follow_code && is_return && instructions::is_thread_start(binary, address);
        stated
            .or_else(|| (instructions::is_entry_code(binary, within) || starts_thread()).then_some(Rule::Outermost))
            .or_else(|| instructions::evident_rule(machine, binary, within).filter(|_| !is_return))
            .or_else(|| {
                let inferred = can_follow_code.then(|| self.inference.infer(binary, address, preceding))??;
                Some(Rule::Inferred(Box::new(inferred)))
            })
    }
}

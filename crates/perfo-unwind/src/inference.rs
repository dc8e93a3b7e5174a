//! Works out the frame of x86-64 code that has neither a table nor a frame pointer, from its instructions.
//!
//! From the start of a function, they say exactly what lies on the stack. Without symbols that start is a guess, and so
//! is the path to a return, since a call on the way may never come back. Such a rule is used only if the caller that it
//! finds bears it out.

use std::cell::RefCell;

use foldhash::HashMap;
use iced_x86::{Instruction, OpKind};
use perfo_binary::Binary;

use crate::flow::{Stop, explore};
use crate::instructions::{self, Preceding};
use crate::rule::OffsetRule;
use crate::walk::Walk;
use crate::{AddressSpace, End};

/// Calls to a function, and mentions of its address, are looked for this far from it.
const REACH: u64 = 1 << 20;
/// How many of the addresses that are mentioned before an instruction are tried as the start of its function.
const MOST_STARTS: usize = 4;
const DEEPEST_CALL: u32 = 3;
/// Functions of the C library and of C++'s runtime that never return.
const FINAL: &str = "abort exit _exit _Exit pthread_exit __stack_chk_fail __assert_fail longjmp siglongjmp __cxa_throw \
    _Unwind_Resume";

/// The rules that may hold at an instruction, the likeliest first. There is at least one.
pub(crate) struct Inferred {
    rules: Vec<OffsetRule>,
    /// There is one, and it comes from the start of the function's symbol.
    is_certain: bool,
    /// The ELF address of the instruction.
    address: u64,
}

impl Inferred {
    pub(crate) fn likeliest(&self) -> &OffsetRule {
        &self.rules[0]
    }
}

/// What has been found out about binaries, by their ids.
#[derive(Default)]
pub(crate) struct Inference {
    /// By a multiple of [`REACH`], the addresses in it that look like the start of a function.
    starts: HashMap<(u32, u64), Vec<u64>>,
    returns: RefCell<HashMap<(u32, u64), bool>>,
    /// What a call to the first address means for the second.
    routes: HashMap<(u32, u64, u64), Route>,
}

#[derive(Clone, Copy)]
enum Route {
    Leads(OffsetRule),
    /// It goes through a stub or a computed jump.
    MayLead,
    DoesNotLead,
}

impl Inference {
    /// For the instruction at an ELF address, with what precedes it if it is a return address.
    pub(crate) fn infer(&mut self, binary: &Binary, address: u64, preceding: Option<Preceding>) -> Option<Inferred> {
        let within = address.checked_sub(preceding.is_some().into())?;
        let symbol = binary.offset_of(within).and_then(|offset| binary.symbol(offset));
        let start = symbol.filter(|symbol| !symbol.is_open_ended).and_then(|symbol| binary.address_of(symbol.start));
        // A part that was split off a function is entered with the frame of that.
        let is_entered = symbol.is_none_or(|symbol| memchr::memmem::find(symbol.raw_name(), b".cold").is_none());
        if let Some(Route::Leads(rule)) = start.filter(|_| is_entered).map(|start| self.route(binary, start, address)) {
            return Some(Inferred { rules: vec![rule], is_certain: true, address });
        }

        let mut rules = Vec::new();
        let call = if let Some(Preceding::CallTo(offset)) = preceding { binary.address_of(offset) } else { None };
        if call.is_none_or(|target| self.returns(binary, target, 0)) {
            let may_return = |call: &Instruction| self.may_return(binary, call, 0);
            rules.extend(explore(binary, address, may_return, |stop| match stop {
                Stop::Return(state) | Stop::TailCall(state) => state.rule_before_return(),
                _ => None,
            }));
        }
        if rules.is_empty() && start.is_none() {
            for start in self.starts_before(binary, within) {
                if let Route::Leads(rule) = self.route(binary, start, address) {
                    rules.push(rule);
                }
            }
        }
        (!rules.is_empty()).then_some(Inferred { rules, is_certain: false, address })
    }

    /// Whether no path from an ELF address leads to a return.
    pub(crate) fn is_dead_end(&self, binary: &Binary, address: u64) -> bool {
        !self.returns(binary, address, 0)
    }

    fn route(&mut self, binary: &Binary, start: u64, goal: u64) -> Route {
        if let Some(route) = self.routes.get(&(binary.id(), start, goal)) {
            return *route;
        }
        let mut route = Route::DoesNotLead;
        let may_return = |call: &Instruction| call.next_ip() == goal || self.may_return(binary, call, 0);
        explore(binary, start, may_return, |stop| match stop {
            Stop::At(address, state) if address == goal => {
                route = state.rule_after_entry().map_or(Route::MayLead, Route::Leads);
                Some(())
            }
            Stop::Dispatch | Stop::TailCall(_) => {
                route = Route::MayLead;
                None
            }
            _ => None,
        });
        *self.routes.entry((binary.id(), start, goal)).or_insert(route)
    }

    fn may_return(&self, binary: &Binary, call: &Instruction, depth: u32) -> bool {
        call.op0_kind() != OpKind::NearBranch64 || self.returns(binary, call.near_branch_target(), depth)
    }

    fn returns(&self, binary: &Binary, function: u64, depth: u32) -> bool {
        if let Some(&known) = self.returns.borrow().get(&(binary.id(), function)) {
            return known;
        }
        let symbol =
            binary.offset_of(function).and_then(|offset| binary.symbol(offset).filter(|it| it.start == offset));
        let name = symbol.and_then(|symbol| symbol.raw_name().split(|&byte| byte == b'@').next());
        if name.is_some_and(|name| FINAL.split(' ').any(|known| known.as_bytes() == name)) {
            return false;
        }
        if depth > DEEPEST_CALL {
            return true;
        }
        let may_return = |call: &Instruction| self.may_return(binary, call, depth + 1);
        let returns =
            explore(binary, function, may_return, |stop| (!matches!(stop, Stop::At(..))).then_some(())).is_some();
        // Deeper answers take more for granted, and which came first must not depend on the order of the samples.
        if depth == 0 {
            self.returns.borrow_mut().insert((binary.id(), function), returns);
        }
        returns
    }

    fn starts_before(&mut self, binary: &Binary, address: u64) -> Vec<u64> {
        let part = address / REACH * REACH;
        let starts = self.starts.entry((binary.id(), part)).or_insert_with(|| mentioned(binary, part, address));
        starts[..starts.partition_point(|&start| start <= address)].iter().rev().take(MOST_STARTS).copied().collect()
    }
}

/// The addresses that the code around `part`, which has the address `known`, seems to call or to load.
fn mentioned(binary: &Binary, part: u64, known: u64) -> Vec<u64> {
    let (first, code) = binary.segment_around(known).unwrap_or_default();
    let skipped = part.saturating_sub(REACH).saturating_sub(first);
    let windows = code.get(skipped as usize..).unwrap_or_default().windows(7).take(3 * REACH as usize);
    let targets = windows.zip(first + skipped + 7..).filter_map(|(bytes, next)| match *bytes {
        // call, or lea from the instruction pointer. A distance that fits a byte is more likely part of an operand.
        [_, _, 0xe8, a, b, c, d] if [b, c, d] != [0; 3] => {
            Some(next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        [0x48 | 0x4c, 0x8d, operand, a, b, c, d] if operand & 0xc7 == 5 => {
            Some(next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    });
    let mut starts: Vec<_> =
        targets.filter(|target| target.wrapping_sub(part.wrapping_sub(REACH)) < 2 * REACH).collect();
    starts.sort_unstable();
    starts.dedup();
    starts
}

impl<S: AddressSpace + ?Sized> Walk<'_, S> {
    /// The first of the rules whose return address can be that of a call to the function.
    pub(crate) fn confirm(
        &self,
        inferred: &Inferred,
        binary: &Binary,
        inference: &mut Inference,
    ) -> Result<OffsetRule, End> {
        let mut failure = End::NoTable;
        for rule in &inferred.rules {
            let Some(cfa) = rule.cfa(&self.registers) else { continue };
            let Some(address) = self.stack.read(cfa.wrapping_sub(8)) else {
                failure = if cfa > self.stack.start && std::ptr::eq(rule, inferred.likeliest()) {
                    End::StackCut
                } else {
                    failure
                };
                continue;
            };
            let Some((_, caller)) = self.caller(address).filter(|(_, code)| self.may_return_to(*code)) else {
                continue;
            };
            let preceding =
                caller.binary.map_or(Preceding::Unknown, |it| instructions::preceding(self.machine, it, caller.offset));
            let route = match (preceding, caller.binary) {
                _ if inferred.is_certain => return Ok(*rule),
                (Preceding::Unknown, _) => Route::DoesNotLead,
                (Preceding::CallTo(target), Some(other)) => match other.address_of(target) {
                    Some(target) if other.id() == binary.id() => inference.route(binary, target, inferred.address),
                    Some(target) => inference.route(other, target, 0),
                    None => Route::DoesNotLead,
                },
                _ => Route::MayLead,
            };
            match route {
                Route::Leads(exact) if exact.cfa(&self.registers) == Some(cfa) => return Ok(exact),
                // The ABI aligns every call. Running on past a call that never returns gives just the other remainder.
                Route::MayLead if cfa % 16 == 0 => return Ok(*rule),
                _ => {}
            }
        }
        Err(failure)
    }
}

//! The words of a branch filter.

use perfo_data::BranchSampleType as B;

use crate::Error;

const WORDS: [(&str, B); 20] = [
    ("any", B::ANY),
    ("any_call", B::ANY_CALL),
    ("any_ret", B::ANY_RETURN),
    ("ind_call", B::IND_CALL),
    ("ind_jmp", B::IND_JUMP),
    ("call", B::CALL),
    ("cond", B::COND),
    ("stack", B::CALL_STACK),
    ("u", B::USER),
    ("k", B::KERNEL),
    ("hv", B::HV),
    ("in_tx", B::IN_TX),
    ("no_tx", B::NO_TX),
    ("abort_tx", B::ABORT_TX),
    ("no_flags", B::NO_FLAGS),
    ("no_cycles", B::NO_CYCLES),
    ("hw_index", B::HW_INDEX),
    ("save_type", B::TYPE_SAVE),
    ("priv", B::PRIV_SAVE),
    ("counter", B::COUNTERS),
];

/// Reads a list such as `any_call,u`. One that gives only privilege levels means every branch at those.
pub fn parse_branch_filter(list: &str) -> Result<B, Error> {
    let mut filter = B::empty();
    for word in list.split(',') {
        let Some(&(_, bit)) = WORDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim())) else {
            let known = WORDS.map(|(name, _)| name).join(" ");
            return Err(Error::Invalid(format!("'{word}' is not a branch filter; these are: {known}")));
        };
        filter |= bit;
    }
    Ok(if (B::USER | B::KERNEL | B::HV).contains(filter) { filter | B::ANY } else { filter })
}

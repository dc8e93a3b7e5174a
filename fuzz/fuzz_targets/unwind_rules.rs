//! Fuzzes [`perfo_fuzz::UNWIND_RULES`].
#![no_main]

perfo_fuzz::fuzzer!(UNWIND_RULES);

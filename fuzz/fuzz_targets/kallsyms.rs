//! Fuzzes [`perfo_fuzz::KALLSYMS`].
#![no_main]

perfo_fuzz::fuzzer!(KALLSYMS);

//! Fuzzes [`perfo_fuzz::DEMANGLER`].
#![no_main]

perfo_fuzz::fuzzer!(DEMANGLER);

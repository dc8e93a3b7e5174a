//! Fuzzes [`perfo_fuzz::ELF`].
#![no_main]

perfo_fuzz::fuzzer!(ELF);

//! Fuzzes [`perfo_fuzz::PRINT_FMT`].
#![no_main]

perfo_fuzz::fuzzer!(PRINT_FMT);

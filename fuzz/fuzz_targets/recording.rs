//! Fuzzes [`perfo_fuzz::RECORDING`].
#![no_main]

perfo_fuzz::fuzzer!(RECORDING);

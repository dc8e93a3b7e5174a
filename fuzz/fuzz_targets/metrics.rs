//! Fuzzes [`perfo_fuzz::METRICS`].
#![no_main]

perfo_fuzz::fuzzer!(METRICS);

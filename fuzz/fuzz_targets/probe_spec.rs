//! Fuzzes [`perfo_fuzz::PROBE_SPEC`].
#![no_main]

perfo_fuzz::fuzzer!(PROBE_SPEC);

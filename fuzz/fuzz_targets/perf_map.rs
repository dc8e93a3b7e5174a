//! Fuzzes [`perfo_fuzz::PERF_MAP`].
#![no_main]

perfo_fuzz::fuzzer!(PERF_MAP);

//! Fuzzes [`perfo_fuzz::SCHEDSTAT`].
#![no_main]

perfo_fuzz::fuzzer!(SCHEDSTAT);

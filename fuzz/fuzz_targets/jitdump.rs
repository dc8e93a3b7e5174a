//! Fuzzes [`perfo_fuzz::JITDUMP`].
#![no_main]

perfo_fuzz::fuzzer!(JITDUMP);

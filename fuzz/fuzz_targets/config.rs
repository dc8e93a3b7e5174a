//! Fuzzes [`perfo_fuzz::CONFIG`].
#![no_main]

perfo_fuzz::fuzzer!(CONFIG);

//! Fuzzes [`perfo_fuzz::EVENTS`].
#![no_main]

perfo_fuzz::fuzzer!(EVENTS);

//! Frames that stand for a state of a thread, and not for code.

/// A recording holds one as a kernel function at an address that no kernel uses, so that perf shows it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    /// That address.
    pub address: u64,
    /// What it is called.
    pub name: &'static str,
}

impl Marker {
    /// The thread gave up its processor.
    pub const WAITING: Self = Self { address: 0xffff_ffff_ffff_e000, name: "[waiting]" };
    /// It was ready to run, but had no processor.
    pub const PREEMPTED: Self = Self { address: 0xffff_ffff_ffff_e100, name: "[preempted]" };
    /// Every marker.
    pub const ALL: [Self; 2] = [Self::WAITING, Self::PREEMPTED];
}

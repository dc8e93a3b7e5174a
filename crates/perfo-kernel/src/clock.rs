//! The clocks that can stamp records.
#![expect(unsafe_code, reason = "the clock's number comes from the user, and libc takes any")]

use std::time::Duration;

/// `CLOCK_REALTIME`.
pub const REALTIME: i32 = libc::CLOCK_REALTIME;
/// `CLOCK_MONOTONIC`.
pub const MONOTONIC: i32 = libc::CLOCK_MONOTONIC;

/// The clock that has this name, in any case and with or without `CLOCK_`, or this number.
pub fn by_name(name: &str) -> Option<i32> {
    let name = name.to_ascii_lowercase();
    match name.strip_prefix("clock_").unwrap_or(&name) {
        "monotonic" | "mono" => Some(MONOTONIC),
        "monotonic_raw" | "raw" => Some(libc::CLOCK_MONOTONIC_RAW),
        "realtime" | "real" => Some(REALTIME),
        "boottime" | "boot" => Some(libc::CLOCK_BOOTTIME),
        "tai" => Some(libc::CLOCK_TAI),
        number => number.parse().ok(),
    }
}

/// The time on `clock`, if there is such a clock.
pub fn now(clock: i32) -> Option<Duration> {
    ask(libc::clock_gettime, clock)
}

/// The smallest step of `clock`.
pub fn resolution(clock: i32) -> Option<Duration> {
    ask(libc::clock_getres, clock)
}

/// The time between the kernel's timer ticks.
pub fn tick() -> Duration {
    resolution(libc::CLOCK_MONOTONIC_COARSE).unwrap_or(Duration::from_millis(4))
}

fn ask(call: unsafe extern "C" fn(i32, *mut libc::timespec) -> i32, clock: i32) -> Option<Duration> {
    // SAFETY: zeros are a valid `timespec`, and both calls only fill it in.
    let (result, time) = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (call(clock, &raw mut time), time)
    };
    (result == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// The local time as digits, from the year down to hundredths of a second.
pub fn local_timestamp() -> String {
    let now = now(REALTIME).unwrap_or_default();
    let seconds = now.as_secs() as libc::time_t;
    // SAFETY: zeros are a valid `tm`, and both pointers are to live values.
    let libc::tm { tm_year, tm_mon, tm_mday, tm_hour, tm_min, tm_sec, .. } = unsafe {
        let mut local = std::mem::zeroed();
        libc::localtime_r(&raw const seconds, &raw mut local);
        local
    };
    let (year, month, hundredths) = (tm_year + 1900, tm_mon + 1, now.subsec_millis() / 10);
    format!("{year}{month:02}{tm_mday:02}{tm_hour:02}{tm_min:02}{tm_sec:02}{hundredths:02}")
}

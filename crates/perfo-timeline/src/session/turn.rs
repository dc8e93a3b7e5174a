//! Lets threads act one at a time, in the order of the numbers that they hold.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A turn mostly comes within this time. A thread that slept instead would wake late, and often on a busy processor.
const LONGEST_SPIN: Duration = Duration::from_micros(500);
const FAILED: usize = usize::MAX;

pub(super) struct Turns<T> {
    /// Changes only while `shared` is locked.
    next: AtomicUsize,
    shared: Mutex<T>,
    turned: Condvar,
}

impl<T> Turns<T> {
    pub(super) fn new(shared: T) -> Self {
        Self { next: AtomicUsize::new(0), shared: Mutex::new(shared), turned: Condvar::new() }
    }

    /// Waits for all lower numbers, and calls `act`. None if one of them failed.
    pub(super) fn take<E>(&self, number: usize, act: impl FnOnce(&mut T) -> Result<(), E>) -> Option<Result<(), E>> {
        let next = || self.next.load(Ordering::Relaxed);
        let start = Instant::now();
        while number.checked_sub(1) == Some(next()) && start.elapsed() < LONGEST_SPIN {
            std::thread::yield_now();
        }
        let locked = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let mut shared = self.turned.wait_while(locked, |_| next() < number).unwrap_or_else(PoisonError::into_inner);
        let result = (next() == number).then(|| act(&mut shared))?;
        self.next.store(if result.is_ok() { number + 1 } else { FAILED }, Ordering::Relaxed);
        drop(shared);
        self.turned.notify_all();
        Some(result)
    }
}

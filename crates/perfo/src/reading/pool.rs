//! The threads among which the work on a recording is shared.

use std::num::NonZero;
use std::thread;

/// Makes the main thread one of them. It then neither sleeps through each parallel step nor has to be woken after it.
pub(super) fn join_pool() {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse::<NonZero<usize>>().ok());
    let count = asked.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get);
    // Other threads hand work to the pool too, so it needs a member that is never busy with anything else.
    if count > 1 && thread::current().name() == Some("main") {
        // A pool that has been started already serves as well.
        _ = rayon::ThreadPoolBuilder::new().num_threads(count).use_current_thread().build_global();
    }
}

//! Tests that change the state of the whole kernel run only in the guest that `.ci/guest/test` boots.

use std::io::{self, Write};

/// Whether this is that guest. If not, says that the running test, whose name must contain `guest_`, is skipped.
pub(crate) fn is_here() -> bool {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(test.contains("guest_"), "{test} would never run");
    let is_here = is_emulated();
    if !is_here {
        // Not `eprintln!`, which the test runner hides.
        _ = writeln!(io::stderr(), "skipped {test}: it needs a kernel of its own; .ci/guest/test runs it");
    }
    is_here
}

/// Whether this is that guest, in which any test may run.
pub(crate) fn is_emulated() -> bool {
    std::env::var_os("PERFO_TEST_GUEST").is_some()
}

//! Recordings that are made by hand, so that their true profile is known.

use std::collections::HashMap;
use std::ops::Range;

use perfo_data::SampleType;
use perfo_data::write::Builder;

use crate::support::{Sandbox, run};

/// Where the library is mapped.
pub const LIBRARY: Range<u64> = 0x10_0000..0x20_0000;

/// A sandbox with a library `functions`, which has `start`, `parse`, `solve` and `copy`.
pub struct Stage {
    /// Its folder.
    pub sandbox: Sandbox,
    /// The library's path.
    pub library: String,
    addresses: HashMap<String, u64>,
}

impl Default for Stage {
    fn default() -> Self {
        let sandbox = Sandbox::new();
        let library = sandbox.compile("functions.c", &["-shared", "-fPIC"]);
        let listing = run(sandbox.command("nm").arg("--defined-only").arg(&library)).success().stdout;
        let entry = |line: &str| {
            let (address, name) = line.split_once(" T ")?;
            Some((name.to_owned(), LIBRARY.start + u64::from_str_radix(address, 16).ok()? + 4))
        };
        Self { addresses: listing.lines().filter_map(entry).collect(), library: library.display().to_string(), sandbox }
    }
}

impl Stage {
    /// Addresses inside the named functions.
    pub fn stack(&self, functions: &str) -> Vec<u64> {
        functions.split(' ').map(|name| self.addresses[name]).collect()
    }

    /// A recording in which process 7, `app`, has just mapped the library.
    pub fn recording(&self, extra: SampleType) -> Builder {
        self.begin(Builder::new(extra))
    }

    /// Likewise, with events that the caller has set up.
    pub fn begin(&self, mut recording: Builder) -> Builder {
        recording.task(7, 7).exec("app").mmap(LIBRARY, 0, &self.library);
        recording
    }

    /// Adds, for each pair, that many samples with that stack, innermost first.
    pub fn samples(&self, recording: &mut Builder, stacks: &[(usize, &str)]) {
        for (count, stack) in stacks {
            (0..*count).for_each(|_| _ = recording.sample(&self.stack(stack)));
        }
    }

    /// Saves `recording` as `perf.data`.
    pub fn save(&self, recording: &Builder) {
        recording.save(&self.sandbox.path("perf.data")).unwrap();
    }

    /// The lines that a command prints, without blank ones and with single spaces.
    #[track_caller]
    pub fn lines(&self, command: &str) -> Vec<String> {
        let plain = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        self.sandbox.ok(command).lines().map(plain).filter(|line| !line.is_empty()).collect()
    }
}

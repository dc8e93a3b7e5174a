//! Each parser of perfo as a [`Target`]: sound input, and what must hold whatever is done to it.
//!
//! The tests here damage the sound input from a fixed seed. `fuzz/run` gives the same targets to libFuzzer.
#![allow(clippy::unwrap_used, reason = "a panic is how a fault is reported")]

mod dice;
mod parsers;
mod scratch;

use std::fs;
use std::path::Path;

pub use dice::Dice;
pub use parsers::*;

/// One parser.
pub struct Target {
    /// Input that it understands.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The words of its language, with spaces between; none for a binary format.
    pub words: &'static str,
    /// Parses the input and uses the result. Panics at a fault, and says whether anything was understood.
    pub exercise: fn(&[u8]) -> bool,
}

impl Target {
    /// Writes the seeds and the dictionary where `fuzz/run` looks for those of the fuzzer `name`.
    pub fn prepare(&self, name: &str) {
        let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(name);
        fs::create_dir_all(&corpus).unwrap();
        for (number, seed) in (self.seeds)().iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
        let quoted =
            |word: &str| format!("\"{}\"\n", word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>());
        // libFuzzer refuses an empty dictionary.
        let words = self.words.split_whitespace().chain(["\0"]);
        fs::write(corpus.with_extension("dict"), words.map(quoted).collect::<String>()).unwrap();
    }
}

/// The body of the fuzzer for a [`Target`].
#[macro_export]
macro_rules! fuzzer {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::$target.prepare(env!("CARGO_BIN_NAME")), |input: &[u8]| {
            ($crate::$target.exercise)(input);
        });
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survives(target: &Target, rounds: usize) {
        let (seeds, mut dice) = ((target.seeds)(), Dice::default());
        for seed in &seeds {
            assert!((target.exercise)(seed), "not understood: {}", seed.escape_ascii());
        }
        let is_understood = |seed: &&Vec<u8>| {
            let input = if target.words.is_empty() { dice.corrupt(seed) } else { dice.mistype(seed, target.words) };
            std::panic::catch_unwind(|| (target.exercise)(&input))
                .unwrap_or_else(|_| panic!("{}", input.escape_ascii()))
        };
        let understood = seeds.iter().cycle().take(rounds).filter(is_understood).count();
        assert!(understood > rounds / 100, "only {understood} inputs got past the first check");
    }

    macro_rules! seeded {
        ($($test:ident: $target:ident * $rounds:literal,)*) => {$(
            #[test]
            fn $test() {
                survives(&$target, $rounds);
            }
        )*};
    }

    seeded! {
        damaged_recordings: RECORDING * 2000,
        damaged_scheduler_statistics: SCHEDSTAT * 2000,
        damaged_tracepoint_formats: PRINT_FMT * 5000,
        mistyped_events: EVENTS * 5000,
        mistyped_metrics: METRICS * 3000,
        damaged_jitdumps: JITDUMP * 3000,
        damaged_perf_maps: PERF_MAP * 2000,
        damaged_kallsyms: KALLSYMS * 2000,
        mistyped_configurations: CONFIG * 10_000,
        damaged_unwind_rules: UNWIND_RULES * 2000,
        damaged_binaries: ELF * 1000,
        damaged_symbol_names: DEMANGLER * 20_000,
        mistyped_probes: PROBE_SPEC * 10_000,
    }
}

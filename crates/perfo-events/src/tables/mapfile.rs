//! Which files of a folder of tables are for this processor.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::TableError;
use crate::syntax::parse_number;

/// The files for one processor.
#[derive(Debug, Default)]
pub(super) struct Files {
    /// Each with the PMU that its events are on, if the map says.
    pub(super) tables: Vec<(PathBuf, Option<&'static str>)>,
    /// The events of the whole architecture, which the tables refer to by `ArchStdEvent`.
    pub(super) standard: Vec<PathBuf>,
}

/// Whether the first column of a `mapfile.csv` takes in the processor `key`.
pub(crate) fn is_for(pattern: &str, key: &str) -> bool {
    if key.starts_with("0x") {
        // A MIDR register. A table holds from its own variant and revision on.
        const REVISION: u64 = 0x00f0_000f;
        let both = parse_number(pattern).zip(parse_number(key));
        return both.is_some_and(|(table, own)| table & !REVISION == own & !REVISION && table <= own);
    }
    let same_maker = pattern.get(..7) == key.get(..7);
    // The stepping counts only for patterns that have one.
    same_maker
        && regex_lite::Regex::new(&format!("^(?:{pattern})(?:-[0-9A-F]+)?$")).is_ok_and(|regex| regex.is_match(key))
}

/// Reads the kernel's `pmu-events/arch` folder or one architecture's, Intel's `perfmon`, or a folder without a map.
pub(super) fn files(folder: &Path, key: &str) -> Result<Files, TableError> {
    let own_architecture = folder.join(if key.starts_with("0x") { "arm64" } else { "x86" });
    let folder = if own_architecture.is_dir() { &own_architecture } else { folder };
    let map_path = folder.join("mapfile.csv");
    let map = match fs::read_to_string(&map_path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let tables = json_files(folder)?.into_iter().map(|path| (path, None)).collect();
            return Ok(Files { tables, standard: Vec::new() });
        }
        map => map.map_err(|cause| TableError::new(&map_path, cause))?,
    };
    let mut found = Files { tables: Vec::new(), standard: json_files(folder)? };
    for line in map.trim_start_matches('\u{feff}').lines() {
        let columns: Vec<&str> = line.split(',').map(str::trim).collect();
        let [pattern, _version, name, kind, ref more @ ..] = columns[..] else { continue };
        if !is_for(pattern, key) {
            continue;
        }
        let path = folder.join(name.trim_start_matches('/'));
        let pmu = match more.last() {
            Some(&"Core") => Some("cpu_core"),
            Some(&"Atom") => Some("cpu_atom"),
            Some(&"LowPower_Atom") => Some("cpu_lowpower"),
            _ => None,
        };
        if path.is_dir() {
            found.tables.extend(json_files(&path)?.into_iter().map(|path| (path, pmu)));
        } else if kind == "metrics" {
            // Intel keeps a copy of its metrics in the kernel's format.
            let copy = format!("perf/{}_perf.json", path.file_stem().unwrap_or_default().display());
            found.tables.extend(Some((path.with_file_name(copy), pmu)).filter(|(path, _)| path.exists()));
        } else if kind.contains("core") && kind != "offcore" {
            found.tables.push((path, pmu));
        }
    }
    Ok(found)
}

fn json_files(folder: &Path) -> Result<Vec<PathBuf>, TableError> {
    let entries = fs::read_dir(folder).map_err(|cause| TableError::new(folder, cause))?;
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_fits_whole_models_and_named_steppings() {
        assert!(is_for("GenuineIntel-6-(6A|6C)", "GenuineIntel-6-6A-6"));
        assert!(is_for("GenuineIntel-6-55-[01234]", "GenuineIntel-6-55-4"));
        assert!(!is_for("GenuineIntel-6-55-[01234]", "GenuineIntel-6-55-7"));
        assert!(!is_for("AuthenticAMD-25-[2-5]?[0-9A-F]", "AuthenticAMD-25-11-1"));
        assert!(is_for("0x00000000410fd0c0", "0x00000000413fd0c1"));
        assert!(!is_for("0x00000000410fd0c0", "0x00000000410fd400"));
    }
}

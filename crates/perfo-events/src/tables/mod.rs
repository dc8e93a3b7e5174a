//! Vendor events and metrics, from JSON tables: the user's first, then those built in.

mod built_in;
mod entry;
mod mapfile;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub use entry::Metric;
pub(crate) use entry::VendorEvent;
pub(crate) use mapfile::is_for;
use serde_json::Value;

use crate::Pmu;

/// A table that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read the event table {}: {cause}", path.display())]
pub struct TableError {
    path: PathBuf,
    cause: String,
}

impl TableError {
    fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// A kind of core, as tables know it.
pub(crate) struct Processor {
    /// Such as `GenuineIntel-6-6A-6`.
    pub(crate) key: String,
    /// The PMU of the events that name none, where kinds of cores have tables of their own.
    pub(crate) pmu: Option<String>,
}

/// Everything that the tables say about this machine.
#[derive(Debug, Default)]
pub(crate) struct Tables {
    /// By lower-case name. The same name can be in several units.
    pub(crate) events: HashMap<String, Vec<VendorEvent>>,
    pub(crate) metrics: Vec<Metric>,
    /// Files and entries that were passed over. The rest still applies.
    pub(crate) errors: Vec<TableError>,
}

/// The folder of the user's tables.
pub(crate) fn user_folder() -> Option<PathBuf> {
    let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let own = set("XDG_DATA_HOME").or_else(|| Some(set("HOME")?.join(".local/share")));
    let usual = own.into_iter().chain(["/usr/local/share", "/usr/share"].map(PathBuf::from));
    set("PERFO_EVENT_TABLES").or_else(|| usual.map(|share| share.join("perfo/events")).find(|folder| folder.is_dir()))
}

/// The entries of one of our own tables, but for those whose `Processors` leave out the processor `key`.
fn built_in_entries(table: &str, key: &str) -> Vec<Value> {
    let mut entries: Vec<Value> = serde_json::from_str(table).unwrap_or_default();
    let mut verdicts = HashMap::new();
    entries.retain(|entry| {
        let pattern = entry["Processors"].as_str();
        pattern.is_none_or(|pattern| *verdicts.entry(pattern.to_owned()).or_insert_with(|| is_for(pattern, key)))
    });
    entries
}

fn built_in_metrics(table: &str, key: &str) -> Vec<Metric> {
    built_in_entries(table, key).iter().filter_map(|entry| Metric::from_json(entry, None)).collect()
}

/// The metrics of `stat` without options. They need no other table.
pub(crate) fn generic_metrics() -> Vec<Metric> {
    built_in_metrics(built_in::GENERIC_METRICS, "")
}

/// The built-in metrics that only some processors have events for.
pub(crate) fn pipeline_metrics(key: &str) -> Vec<Metric> {
    built_in_metrics(built_in::PIPELINE_METRICS, key)
}

impl Tables {
    pub(crate) fn load(processors: &[Processor], folder: Option<&Path>) -> Self {
        let mut tables = Self::default();
        for processor in processors {
            if let Some(folder) = folder {
                tables.add_folder(folder, processor);
            }
            let (path, pmu) = (Path::new("vendor"), processor.pmu.as_deref());
            tables.add(&built_in_entries(built_in::USUAL_NAMES, &processor.key), path, pmu);
            for (_, compressed) in built_in::EVENTS.iter().filter(|(pattern, _)| is_for(pattern, &processor.key)) {
                let bytes = zstd::decode_all(*compressed).map_err(|cause| TableError::new(path, cause));
                let entries = tables.noting(bytes.and_then(|bytes| parse(path, &bytes)));
                tables.add(&entries, path, pmu);
            }
        }
        let key = processors.first().map_or("", |processor| &processor.key);
        tables.metrics.extend(generic_metrics().into_iter().chain(pipeline_metrics(key)));
        tables
    }

    pub(crate) fn event(&self, pmu: &Pmu, name: &str) -> Option<&VendorEvent> {
        self.events.get(&name.to_ascii_lowercase())?.iter().find(|event| event.is_on(pmu))
    }

    fn noting<T: Default>(&mut self, result: Result<T, TableError>) -> T {
        result.map_err(|error| self.errors.push(error)).unwrap_or_default()
    }

    fn add_folder(&mut self, folder: &Path, processor: &Processor) {
        let found = self.noting(mapfile::files(folder, &processor.key));
        let standard: Vec<Value> = found.standard.iter().flat_map(|path| self.noting(read(path))).collect();
        for (path, pmu) in &found.tables {
            let mut entries = self.noting(read(path));
            entries.iter_mut().for_each(|entry| entry::inherit(entry, &standard));
            self.add(&entries, path, pmu.or(processor.pmu.as_deref()));
        }
    }

    /// The name of the file at `path` is the topic of the entries that state none.
    fn add(&mut self, entries: &[Value], path: &Path, pmu: Option<&str>) {
        let topic = path.file_stem().unwrap_or_default().to_string_lossy().replace('-', " ");
        for entry in entries {
            self.metrics.extend(Metric::from_json(entry, pmu));
            let event = VendorEvent::from_json(entry, &topic, pmu).map_err(|cause| TableError::new(path, cause));
            let Some(event) = self.noting(event) else { continue };
            let namesakes = self.events.entry(event.name.clone()).or_default();
            if namesakes.iter().all(|known| known.unit != event.unit) {
                namesakes.push(event);
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<Value>, TableError> {
    parse(path, &fs::read(path).map_err(|cause| TableError::new(path, cause))?)
}

/// The kernel's files are lists. Intel's have the list under `Events`.
fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<Value>, TableError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut table: Value = serde_json::from_slice(bytes).map_err(|cause| TableError::new(path, cause))?;
    match table.get_mut("Events").map(Value::take).unwrap_or(table) {
        Value::Array(entries) => Ok(entries),
        entry => Ok(vec![entry]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_that_is_no_number_does_not_become_another_event() {
        let table = br#"[{"EventName": "a", "EventCode": "3C"}, {"EventName": "b", "EventCode": 60, "Invert": true}]"#;
        let (mut tables, path) = (Tables::default(), Path::new("mine.json"));
        tables.add(&parse(path, table).unwrap(), path, None);
        assert_eq!((tables.events.len(), &*tables.events["b"][0].alias.terms), (1, "event=0x3c,inv=0x1"));
        assert!(tables.errors[0].to_string().contains(r#"mine.json: a is left out: its EventCode, "3C", is not"#));
    }

    #[test]
    fn every_built_in_event_is_understood() {
        let (mut tables, path) = (Tables::default(), Path::new("vendor"));
        let packed = built_in::EVENTS.iter().map(|(_, table)| zstd::decode_all(*table).unwrap());
        for table in packed.chain([built_in::USUAL_NAMES.into()]) {
            tables.add(&parse(path, &table).unwrap(), path, None);
        }
        assert_eq!(tables.errors, []);
    }
}

//! perf's configuration files.

mod change;
mod file;
mod syntax;

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs, io};

pub use change::{Change, ChangeError, store};
use syntax::Item;

/// The settings of all configuration files. Keys are `section.name`; letter case is ignored, and `-` equals `_`.
#[derive(Debug, Default, Clone)]
pub struct Config {
    entries: Vec<Entry>,
}

#[derive(Debug, Clone)]
struct Entry {
    key: String,
    value: String,
    file: PathBuf,
    line: usize,
}

/// A setting whose value cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}:{}: bad value '{}' for {}: {cause}", entry.file.display(), entry.line, entry.value, entry.key)]
pub struct ConfigError {
    entry: Entry,
    cause: String,
}

impl Config {
    /// The file of the whole machine.
    pub fn system_file() -> PathBuf {
        "/etc/perfconfig".into()
    }

    /// The file in the home folder, if there is such a folder.
    pub fn user_file() -> Option<PathBuf> {
        Some(env::home_dir()?.join(".perfconfig"))
    }

    /// The file that replaces the other two.
    pub fn chosen_file() -> Option<PathBuf> {
        env::var_os("PERF_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    /// The files that apply, weakest first.
    pub fn default_files() -> Vec<PathBuf> {
        if let Some(file) = Self::chosen_file() {
            return vec![file];
        }
        let wanted = |switch| !env::var(switch).is_ok_and(|value| boolean(&value) == Ok(true));
        let system = wanted("PERF_CONFIG_NOSYSTEM").then(Self::system_file);
        system.into_iter().chain(Self::user_file().filter(|_| wanted("PERF_CONFIG_NOGLOBAL"))).collect()
    }

    /// Reads those of `files` that exist. What cannot be read is skipped, and `warn` is told why.
    pub fn load(files: &[PathBuf], mut warn: impl FnMut(String)) -> Self {
        let mut config = Self::default();
        for file in files {
            match read_trusted(file) {
                Ok(bytes) => config.add(file, &bytes).into_iter().for_each(&mut warn),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => warn(format!("ignoring {}: {error}", file.display())),
            }
        }
        config
    }

    /// Adds the settings in `bytes`, the content of `file`. Returns a message for each line that it skips.
    pub fn add(&mut self, file: &Path, bytes: &[u8]) -> Vec<String> {
        if bytes.contains(&0) {
            return vec![format!("ignoring {}: {}", file.display(), syntax::NOT_TEXT)];
        }
        let text = String::from_utf8_lossy(bytes);
        let mut problems = Vec::new();
        for statement in syntax::parse(&text) {
            let line = statement.line;
            match statement.item {
                // A comment in another encoding does no harm, but a path in one would name another file.
                Item::Setting { value, .. } if value.contains(char::REPLACEMENT_CHARACTER) => {
                    problems.push(format!("{}:{line}: {}", file.display(), syntax::NOT_TEXT));
                }
                Item::Setting { key, value } => self.entries.push(Entry { key, value, file: file.into(), line }),
                Item::Section(_) => {}
                Item::Bad(cause) => problems.push(format!("{}:{line}: {cause}", file.display())),
            }
        }
        problems
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| same_key(&entry.key, key))
    }

    /// The key as the file spells it, and the value in force.
    pub fn setting(&self, key: &str) -> Option<(&str, &str)> {
        self.entry(key).map(|entry| (&*entry.key, &*entry.value))
    }

    /// Every key once, with the value in force.
    pub fn settings(&self) -> Vec<(&str, &str)> {
        let mut settings: Vec<(&str, &str)> = Vec::new();
        let mut places = std::collections::HashMap::new();
        for entry in &self.entries {
            let place = *places.entry(folded(&entry.key).collect::<String>()).or_insert(settings.len());
            match settings.get_mut(place) {
                Some(earlier) => earlier.1 = &entry.value,
                None => settings.push((&entry.key, &entry.value)),
            }
        }
        settings
    }

    /// The value of `key` as text.
    pub fn string(&self, key: &str) -> Option<&str> {
        self.entry(key).map(|entry| &*entry.value)
    }

    /// The value of `key` as `convert` reads it; its error gains the file and the line.
    pub fn with<T, E: Display>(
        &self,
        key: &str,
        convert: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        let Some(entry) = self.entry(key) else { return Ok(None) };
        convert(&entry.value).map(Some).map_err(|cause| ConfigError { entry: entry.clone(), cause: cause.to_string() })
    }

    /// The value of `key` as any type that parses from text.
    pub fn parsed<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        self.with(key, str::parse)
    }

    /// The value of `key` as true, yes, on or 1, or false, no, off or 0.
    pub fn bool(&self, key: &str) -> Result<Option<bool>, ConfigError> {
        self.with(key, boolean)
    }

    /// The value of `key` as a whole number, which may be hexadecimal or end in k, m or g.
    pub fn number<T: TryFrom<i128>>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        self.with(key, |text| T::try_from(number(text).ok_or("expected a whole number")?).map_err(|_| "out of range"))
    }

    /// The value of `key` as a path, in which a leading `~` is the home folder.
    pub fn path(&self, key: &str) -> Result<Option<PathBuf>, ConfigError> {
        self.with(key, |text| match Path::new(text).strip_prefix("~") {
            _ if text.is_empty() => Err("expected a path"),
            Ok(rest) => env::home_dir().map(|home| home.join(rest)).ok_or("there is no home folder"),
            Err(_) => Ok(text.into()),
        })
    }
}

/// Settings can name programs to run, so under `sudo` the calling user's file must not count.
fn read_trusted(file: &Path) -> io::Result<Vec<u8>> {
    let owner = fs::metadata(file)?.uid();
    if Config::user_file().is_some_and(|user| user == file)
        && ![0, rustix::process::geteuid().as_raw()].contains(&owner)
    {
        return Err(io::Error::other("it belongs to another user"));
    }
    file::read(file)
}

fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().map(|letter| if letter == '_' { '-' } else { letter.to_ascii_lowercase() })
}

fn same_key(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

fn boolean(text: &str) -> Result<bool, &'static str> {
    match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" | "" => Ok(false),
        other => number(other).map(|number| number != 0).ok_or("expected true or false"),
    }
}

fn number(text: &str) -> Option<i128> {
    let text = text.to_ascii_lowercase();
    let scaled =
        [('k', 10), ('m', 20), ('g', 30)].into_iter().find_map(|(unit, bits)| Some((text.strip_suffix(unit)?, bits)));
    let (digits, bits) = scaled.unwrap_or((&text, 0));
    let value =
        digits.strip_prefix("0x").map_or_else(|| digits.trim_end().parse(), |hex| i128::from_str_radix(hex, 16));
    value.ok()?.checked_mul(1 << bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> (Config, Vec<String>) {
        let mut config = Config::default();
        let problems = config.add(Path::new("rc"), text.as_bytes());
        (config, problems)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for text in [
            "[report]\nsort_order = comm,dso\n",
            "\u{feff}[report]\r\n\tsort_order=comm,dso\r\n",
            "[report]\rsort_order = comm,dso",
            "# mine\n [ Report ] ; note\nSort-Order = \"comm,dso\" # why\n",
            "[report] sort_order = 'comm,dso'\n",
            "[report]\nsort_order\u{a0}= \u{201c}comm,dso\u{201d}\n",
            "[report]\nsort_order = sym\nsort_order = comm,\\\ndso\n",
            "report.sort_order=comm,dso\n",
        ] {
            let (config, problems) = config(text);
            assert_eq!((config.string("report.sort_order"), problems), (Some("comm,dso"), vec![]), "{text:?}");
        }
    }

    #[test]
    fn values_are_typed() {
        let (config, _) = config("[a]\nbare\noff = No\nsize = 2k\nhex = 0x10\nquoted = \" #\\\"\"");
        assert_eq!((config.bool("a.bare").unwrap(), config.bool("a.off").unwrap()), (Some(true), Some(false)));
        assert_eq!((config.number("a.size").unwrap(), config.number("a.hex").unwrap()), (Some(2048), Some(16)));
        assert_eq!(config.string("a.quoted"), Some(" #\""));
        assert!(config.number::<u8>("a.size").is_err());
    }

    #[test]
    fn quotes_around_part_of_a_value_are_kept() {
        assert_eq!(config("[pager]\nreport = 'my pager' more\n").0.settings(), [("pager.report", "'my pager' more")]);
    }

    #[test]
    fn a_value_in_another_encoding_is_not_garbled() {
        let mut config = Config::default();
        let problems = config.add(Path::new("rc"), b"# gr\xf6\xdfe\n[buildid]\ndir = /home/j\xf6rg\n");
        assert_eq!((config.string("buildid.dir"), problems), (None, vec!["rc:3: it is not UTF-8 text".into()]));
    }

    #[test]
    fn endless_files_and_names_are_refused() {
        let mut warnings = Vec::new();
        Config::load(&["/dev/zero".into()], |warning| warnings.push(warning));
        assert_eq!(warnings, ["ignoring /dev/zero: it is larger than 1 MB"]);
        assert_eq!(config(&format!("[a {}]", "b".repeat(300))).1, ["rc:1: this is not the name of a section"]);
    }

    #[test]
    fn faults_name_the_file_and_the_line() {
        let (config, problems) = config("[a]\n\nb = maybe\n[c\nb = true\n");
        assert_eq!(
            config.bool("a.b").unwrap_err().to_string(),
            "rc:3: bad value 'maybe' for a.b: expected true or false"
        );
        assert_eq!(problems, ["rc:4: the section's name lacks its ']'", "rc:5: this setting is in no section"]);
    }
}

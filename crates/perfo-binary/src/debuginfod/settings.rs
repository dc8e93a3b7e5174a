//! What the variables of debuginfod-client-config(7) ask for.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use ureq::http::{HeaderName, HeaderValue};

/// Several times the debug file of a browser.
const LARGEST_ANSWER: u64 = 32 << 30;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_RETRIES: i64 = 2;

/// A variable that cannot be followed.
#[derive(Debug, thiserror::Error)]
#[error("{variable}: {fault}")]
pub struct BadSetting {
    variable: &'static str,
    fault: String,
}

/// Where and how to ask.
pub(super) struct Settings {
    pub(super) urls: Vec<String>,
    /// The servers whose files may be used only with a valid signature.
    pub(super) enforcing: Vec<String>,
    pub(super) cache: PathBuf,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    /// For how long a server may be silent.
    pub(super) timeout: Option<Duration>,
    /// How long one download may take.
    pub(super) most_time: Option<Duration>,
    pub(super) most_bytes: u64,
    pub(super) retries: u64,
}

impl Settings {
    pub(super) fn read(
        list: &str,
        cache: PathBuf,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, BadSetting> {
        let number = |name: &'static str| {
            let parse = |text: String| text.trim().parse::<i64>().or(Err(format!("'{text}' is not a whole number")));
            variable(name).map(parse).transpose().map_err(|fault| BadSetting { variable: name, fault })
        };
        // Zero or less means no limit.
        let limit = |number: i64| u64::try_from(number).ok().filter(|&number| number > 0);
        let seconds = |number| limit(number).map(|seconds| Duration::from_secs(seconds.min(u32::MAX.into())));
        let headers = variable("DEBUGINFOD_HEADERS_FILE").map(|path| read_headers(path.trim()));
        let (urls, enforcing) = split_by_policy(list)?;
        Ok(Self {
            urls,
            enforcing,
            cache,
            headers: headers.transpose()?.unwrap_or_default(),
            timeout: number("DEBUGINFOD_TIMEOUT")?.map_or(Some(DEFAULT_TIMEOUT), seconds),
            most_time: number("DEBUGINFOD_MAXTIME")?.and_then(seconds),
            most_bytes: number("DEBUGINFOD_MAXSIZE")?.and_then(limit).unwrap_or(LARGEST_ANSWER).min(LARGEST_ANSWER),
            retries: limit(number("DEBUGINFOD_RETRY_LIMIT")?.unwrap_or(DEFAULT_RETRIES)).unwrap_or(0),
        })
    }

    /// For how long a "not found" is believed: ten minutes, unless the cache's control file says otherwise.
    pub(super) fn miss_lifetime(&self) -> Duration {
        let seconds = fs::read_to_string(self.cache.join("cache_miss_s")).ok();
        Duration::from_secs(seconds.and_then(|seconds| seconds.trim().parse().ok()).unwrap_or(600))
    }
}

/// The servers in `list` that need no signatures, and those that do. A policy holds up to the next.
fn split_by_policy(list: &str) -> Result<(Vec<String>, Vec<String>), BadSetting> {
    let (mut plain, mut enforcing) = (Vec::new(), Vec::new());
    let mut is_enforcing = false;
    for word in list.split_whitespace() {
        match word.strip_prefix("ima:") {
            Some("enforcing") => is_enforcing = true,
            Some("ignore") => is_enforcing = false,
            Some(_) => {
                let fault = format!("'{word}' is neither ima:enforcing nor ima:ignore");
                return Err(BadSetting { variable: "DEBUGINFOD_URLS", fault });
            }
            None => {
                // As for curl.
                let scheme = if word.contains("://") { "" } else { "http://" };
                let servers = if is_enforcing { &mut enforcing } else { &mut plain };
                servers.push(format!("{scheme}{}", word.trim_end_matches('/')));
            }
        }
    }
    Ok((plain, enforcing))
}

/// The lines may hold secrets, so no message repeats one.
fn read_headers(path: &str) -> Result<Vec<(HeaderName, HeaderValue)>, BadSetting> {
    let fault = |fault: String| BadSetting { variable: "DEBUGINFOD_HEADERS_FILE", fault: format!("{path}: {fault}") };
    let text = fs::read_to_string(path).map_err(|error| fault(error.to_string()))?;
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        name.trim().parse().ok().zip(value.trim().parse().ok())
    };
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(|(number, line)| header(line).ok_or_else(|| fault(format!("line {number} is not NAME: VALUE")))).collect()
}

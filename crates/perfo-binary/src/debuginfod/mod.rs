//! Downloads debug files from debuginfod servers, into the cache that gdb and elfutils use too.

mod settings;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::{fmt, io};

use foldhash::HashMap;
use perfo_files::{Draft, Folder, ensure_room};
pub use settings::BadSetting;
use settings::Settings;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::bytes::{Bytes, hex};
use crate::context::lock;
use crate::elf::Elf;

/// After each so many bytes, a download looks whether the disk can spare more.
const CHUNK: u64 = 2 << 20;

/// What a server can supply for a build-id.
#[derive(Clone, Copy)]
pub(crate) enum Artifact {
    DebugInfo,
    Executable,
}

/// A client for some debuginfod servers.
#[derive(Clone)]
pub struct Debuginfod(Arc<Client>);

struct Client {
    settings: Settings,
    /// For each server, whether it cannot be reached, so that a dead one costs a single timeout.
    is_dead: Vec<AtomicBool>,
    inform: Box<dyn Fn(fmt::Arguments<'_>) + Send + Sync>,
    told_of_signatures: Once,
    agent: OnceLock<ureq::Agent>,
    /// By resource, so that a thread waits for a file that another is downloading.
    turns: Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

/// One file that is wanted.
struct Wanted<'a> {
    build_id: &'a [u8],
    /// Its path below a server's `buildid`, and below the cache.
    resource: String,
    /// What the user knows its binary as.
    name: &'a Path,
}

/// Why a server gave no file.
enum Failure {
    NotFound,
    /// There is none of this one, but there may be of others.
    Refused(String),
    /// Likewise, and asking again may help.
    Passing(String),
    Unreachable(ureq::Error),
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::StatusCode(404) => Self::NotFound,
            ureq::Error::StatusCode(408 | 429 | 500..) => Self::Passing(error.to_string()),
            ureq::Error::StatusCode(_) => Self::Refused(error.to_string()),
            _ => Self::Unreachable(error),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let is_broken_off = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
        match ureq::Error::from(error) {
            silence @ ureq::Error::Timeout(_) if !matches!(silence, ureq::Error::Timeout(ureq::Timeout::RecvBody)) => {
                Self::Unreachable(silence)
            }
            error if is_broken_off => Self::Passing(error.to_string()),
            error => Self::Refused(error.to_string()),
        }
    }
}

impl Debuginfod {
    /// `urls` is a list as in `DEBUGINFOD_URLS`, and `variable` gives the value of any other of debuginfod's variables.
    /// `inform` is given a line for the user when a download starts or fails.
    pub fn new(
        urls: &str,
        cache: PathBuf,
        variable: &dyn Fn(&str) -> Option<String>,
        inform: impl Fn(fmt::Arguments<'_>) + Send + Sync + 'static,
    ) -> Result<Self, BadSetting> {
        let settings = Settings::read(urls, cache, variable)?;
        Ok(Self(Arc::new(Client {
            is_dead: settings.urls.iter().map(|_| AtomicBool::new(false)).collect(),
            settings,
            inform: Box::new(inform),
            turns: Mutex::default(),
            told_of_signatures: Once::new(),
            agent: OnceLock::new(),
        })))
    }

    /// The file, from the cache or a server. `name` is what the user knows the binary as.
    pub(crate) fn fetch(&self, build_id: &[u8], artifact: Artifact, name: &Path) -> Option<Elf> {
        // A damaged binary can state an empty one, which would make the path below absolute.
        if build_id.is_empty() {
            return None;
        }
        let resource = match artifact {
            Artifact::DebugInfo => format!("{}/debuginfo", hex(build_id)),
            Artifact::Executable => format!("{}/executable", hex(build_id)),
        };
        let turn = Arc::clone(lock(&self.0.turns).entry(resource.clone()).or_default());
        let _turn = lock(&turn);
        let path = self.0.settings.cache.join(&resource);
        let open = || Elf::open(&path).ok().filter(|file| file.build_id.as_deref() == Some(build_id));
        // An empty file stands for a miss.
        let missed = fs::metadata(&path).ok().filter(|about| about.len() == 0).and_then(|about| about.modified().ok());
        if missed.is_some_and(|at| at.elapsed().is_ok_and(|age| age < self.0.settings.miss_lifetime())) {
            return None;
        }
        open().or_else(|| self.0.ask_all(&Wanted { build_id, resource, name }).then(open)?)
    }
}

impl Client {
    /// Says whether the file is in the cache now.
    fn ask_all(&self, wanted: &Wanted<'_>) -> bool {
        let Settings { urls, enforcing, retries, .. } = &self.settings;
        // Other programs trust a miss in the cache, so it must be one on every server.
        let mut is_nowhere = enforcing.is_empty();
        for (url, is_dead) in urls.iter().zip(&self.is_dead) {
            if is_dead.load(Ordering::Relaxed) {
                is_nowhere = false;
                continue;
            }
            let mut retries = 0..*retries;
            let failure = loop {
                match self.download(url, wanted) {
                    Ok(()) => return true,
                    Err(Failure::Passing(_)) if retries.next().is_some() => {}
                    Err(failure) => break failure,
                }
            };
            is_nowhere &= matches!(failure, Failure::NotFound);
            match failure {
                Failure::Refused(why) | Failure::Passing(why) => {
                    (self.inform)(format_args!("no debug information for {:?} from {url}: {why}", wanted.name));
                }
                Failure::Unreachable(error) if !is_dead.swap(true, Ordering::Relaxed) => {
                    (self.inform)(format_args!("giving up on the debuginfod server {url}: {error}"));
                }
                _ => {}
            }
        }
        if is_nowhere {
            _ = self.store(wanted, |_| Ok(()));
        } else if !enforcing.is_empty() {
            let why = "ima:enforcing asks for signatures, which perfo cannot check";
            let tell = || (self.inform)(format_args!("nothing is downloaded from {}: {why}", enforcing.join(" ")));
            self.told_of_signatures.call_once(tell);
        }
        false
    }

    fn download(&self, url: &str, wanted: &Wanted<'_>) -> Result<(), Failure> {
        let address = format!("{url}/buildid/{}", wanted.resource);
        if let Some(path) = address.strip_prefix("file://") {
            let file = File::open(path).or(Err(Failure::NotFound))?;
            return self.store(wanted, |copy| self.receive(file, copy, wanted));
        }
        let mut request = self.agent.get_or_init(|| self.connect()).get(address);
        for (name, value) in &self.settings.headers {
            request = request.header(name, value);
        }
        let body = request.call()?.into_body();
        self.admit_size(body.content_length().unwrap_or(0))?;
        (self.inform)(format_args!("downloading debug information for {:?} from {url}", wanted.name));
        self.store(wanted, |copy| self.receive(body.into_reader(), copy, wanted))
    }

    fn admit_size(&self, bytes: u64) -> Result<(), Failure> {
        let most = self.settings.most_bytes;
        if bytes > most { Err(Failure::Refused(format!("it is larger than {most} bytes"))) } else { Ok(()) }
    }

    fn receive(&self, mut answer: impl Read, mut copy: &File, wanted: &Wanted<'_>) -> Result<(), Failure> {
        while io::copy(&mut answer.by_ref().take(CHUNK), &mut copy)? > 0 {
            self.admit_size(copy.metadata()?.len())?;
            ensure_room(copy, copy.metadata()?.len().min(16 * CHUNK))?;
        }
        // Other programs take what is in the cache unseen.
        let received = Elf::parse(wanted.name, Bytes::of(copy)?.expanded()?).ok();
        match received.is_some_and(|file| file.build_id.as_deref() == Some(wanted.build_id)) {
            true => Ok(()),
            false => Err(Failure::Refused("its answer is not that build".into())),
        }
    }

    fn store(&self, wanted: &Wanted<'_>, fill: impl FnOnce(&File) -> Result<(), Failure>) -> Result<(), Failure> {
        let cache = Folder::create(&self.settings.cache, 0o700)?;
        let copy = Draft::new(&cache, 0o600)?;
        fill(copy.file())?;
        let (build, name) = wanted.resource.split_once('/').unwrap_or_default();
        Ok(copy.commit(&Folder::create(&cache.join(build), 0o700)?.join(name))?)
    }

    fn connect(&self) -> ureq::Agent {
        let trusted = rustls_native_certs::load_native_certs().certs;
        #[expect(
            deprecated,
            reason = "the post-quantum provider takes minutes to build, and debug files are no secret"
        )]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(trusted.iter().map(|der| Certificate::from_der(der).to_owned())))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let limit = self.settings.timeout;
        let config = ureq::Agent::config_builder().tls_config(tls.build());
        config
            .timeout_resolve(limit)
            .timeout_connect(limit)
            .timeout_per_read(limit)
            .timeout_per_write(limit)
            .timeout_recv_body(self.settings.most_time)
            .build()
            .into()
    }
}

impl fmt::Debug for Debuginfod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(&self.0.settings.urls).finish()
    }
}

//! Downloads debug files from debuginfod servers, into the cache that gdb and elfutils use too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::bytes::hex;
use crate::elf::Elf;

/// How long a server's "not found" is believed.
const MISS_LIFETIME: Duration = Duration::from_secs(600);

/// Several times the debug file of a browser.
const LARGEST_ANSWER: u64 = 32 << 30;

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
    /// Each with whether it has failed, so that a dead one costs a single timeout.
    servers: Vec<(String, AtomicBool)>,
    cache: PathBuf,
    timeout: Duration,
    inform: Box<dyn Fn(fmt::Arguments<'_>) + Send + Sync>,
    agent: OnceLock<ureq::Agent>,
}

impl Debuginfod {
    /// `urls` are separated by spaces. A server that stays silent for `timeout` is given up on.
    /// `inform` is given a line for the user when a download starts or fails.
    pub fn new(
        urls: &str,
        cache: PathBuf,
        timeout: Duration,
        inform: impl Fn(fmt::Arguments<'_>) + Send + Sync + 'static,
    ) -> Self {
        // The list may also hold directives, such as `ima:enforcing`.
        let urls = urls.split_whitespace().filter(|word| word.contains("://"));
        let servers = urls.map(|url| (url.trim_end_matches('/').to_owned(), AtomicBool::new(false))).collect();
        Self(Arc::new(Client { servers, cache, timeout, inform: Box::new(inform), agent: OnceLock::new() }))
    }

    /// The file, from the cache or a server. `name` is what the user knows the binary as.
    pub(crate) fn fetch(&self, build_id: &[u8], artifact: Artifact, name: &Path) -> Option<Elf> {
        // A damaged binary can state an empty one, which would make the path below absolute.
        if build_id.is_empty() {
            return None;
        }
        let client = &*self.0;
        let resource = match artifact {
            Artifact::DebugInfo => format!("{}/debuginfo", hex(build_id)),
            Artifact::Executable => format!("{}/executable", hex(build_id)),
        };
        let path = client.cache.join(&resource);
        let open = || Elf::open(&path).ok().filter(|file| file.build_id.as_deref() == Some(build_id));
        // An empty file stands for a miss.
        let is_recent =
            |about: fs::Metadata| about.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age < MISS_LIFETIME));
        if fs::metadata(&path).is_ok_and(|about| about.len() == 0 && is_recent(about)) {
            return None;
        }
        open().or_else(|| {
            let mut all_answered = true;
            for (url, has_failed) in &client.servers {
                if has_failed.load(Ordering::Relaxed) {
                    all_answered = false;
                    continue;
                }
                match client.download(url, &resource, &path, name).map(|()| open()) {
                    Ok(Some(file)) => return Some(file),
                    Ok(None) | Err(ureq::Error::StatusCode(404)) => {}
                    Err(error) => {
                        all_answered = false;
                        if !has_failed.swap(true, Ordering::Relaxed) {
                            (client.inform)(format_args!("giving up on the debuginfod server {url}: {error}"));
                        }
                    }
                }
            }
            if all_answered {
                store(&path, io::empty()).ok();
            }
            None
        })
    }
}

impl Client {
    fn download(&self, url: &str, resource: &str, path: &Path, name: &Path) -> Result<(), ureq::Error> {
        let announce = || (self.inform)(format_args!("downloading debug information for {name:?} from {url}"));
        if let Some(directory) = url.strip_prefix("file://") {
            let file = File::open(format!("{directory}/buildid/{resource}")).or(Err(ureq::Error::StatusCode(404)))?;
            return Ok(store(path, file)?);
        }
        let response = self.agent.get_or_init(|| self.connect()).get(format!("{url}/buildid/{resource}")).call()?;
        if response.body().content_length().is_some_and(|length| length > LARGEST_ANSWER) {
            return Err(ureq::Error::BodyExceedsLimit(LARGEST_ANSWER));
        }
        announce();
        Ok(store(path, response.into_body().into_with_config().limit(LARGEST_ANSWER).reader())?)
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
        let limit = Some(self.timeout);
        let config = ureq::Agent::config_builder().tls_config(tls.build());
        config
            .timeout_resolve(limit)
            .timeout_connect(limit)
            .timeout_per_read(limit)
            .timeout_per_write(limit)
            .build()
            .into()
    }
}

fn store(path: &Path, mut contents: impl io::Read) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    io::copy(&mut contents, &mut file)?;
    file.persist(path)?;
    Ok(())
}

impl fmt::Debug for Debuginfod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.servers.iter().map(|(url, _)| url)).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn an_empty_build_id_is_not_asked_for_and_a_huge_answer_is_not_taken() {
        let (server, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let (url, (say, said)) = (format!("http://{}", server.local_addr().unwrap()), mpsc::channel());
        let serving = std::thread::spawn(move || {
            let (mut client, _) = server.accept().unwrap();
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 1_u64 << 40).unwrap();
            request
        });
        let inform = move |line: fmt::Arguments<'_>| say.send(line.to_string()).unwrap();
        let client = Debuginfod::new(&url, cache.path().into(), Duration::from_secs(60), inform);
        for build_id in [&[][..], &[0xab, 0xcd]] {
            assert!(client.fetch(build_id, Artifact::DebugInfo, Path::new("app")).is_none());
        }
        assert_eq!(serving.join().unwrap()[0], "GET /buildid/abcd/debuginfo HTTP/1.1");
        let said = said.recv().unwrap();
        assert!(said.starts_with("giving up") && said.contains(&LARGEST_ANSWER.to_string()), "{said}");
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
    }
}

//! Downloads of debug files, from a server of the test's own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::{Outcome, PERFO, Sandbox, run};

/// A server that gives the `answers` in turn: each a status, or the name of a file. It notes each request.
struct Scene {
    sandbox: Sandbox,
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Scene {
    /// With the stripped programs `first` and `second`, and their debug files.
    fn new(answers: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        for (name, id) in [("first", "0x1111111111111111"), ("second", "0x2222222222222222")] {
            let whole = sandbox.compile("busy.c", &["-g", "-pthread", &format!("-Wl,--build-id={id}")]);
            run(sandbox.command("strip").arg(&whole).args(["-o", name])).success();
            fs::rename(whole, sandbox.path(&format!("{name}.whole"))).unwrap();
        }
        let answer = |answer: &&str| match fs::read(sandbox.path(answer)) {
            Ok(body) => (format!("200 OK\r\nContent-Length: {}", body.len()), body),
            Err(_) if *answer == "huge" => (format!("200 OK\r\nContent-Length: {}", 1_u64 << 40), Vec::new()),
            Err(_) => (format!("{answer} No\r\nContent-Length: 0"), Vec::new()),
        };
        let answers: Vec<_> = answers.iter().map(answer).collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&requests);
        std::thread::spawn(move || {
            for ((head, body), client) in answers.into_iter().zip(listener.incoming()) {
                let mut client = client.unwrap();
                let lines = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let request = lines.collect::<Vec<_>>().join("\n");
                noted.lock().unwrap().push(request);
                _ = write!(client, "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n")
                    .and_then(|()| client.write_all(&body));
            }
        });
        Self { sandbox, url, requests }
    }

    fn ask(&self, variables: &[(&str, &str)]) -> Outcome {
        let mut command = self.sandbox.command(PERFO);
        command.env("DEBUGINFOD_URLS", &self.url).envs(variables.iter().copied());
        // One recording of both and one thread, so that one client asks for them in turn.
        let mut recording = perfo_data::write::Builder::new(perfo_data::SampleType::empty());
        for (pid, name) in [(1, "first"), (2, "second")] {
            let path = self.sandbox.path(name);
            recording.task(pid, pid).exec(name).mmap(0x1000..0x9000, 0, path.to_str().unwrap()).sample(&[0x2100]);
        }
        recording.save(&self.sandbox.path("perf.data")).unwrap();
        run(command.args(["script", "-F", "ip,sym"]).env("RAYON_NUM_THREADS", "1"))
    }

    /// Which of the two debug files are in the cache that gdb reads too, or are noted there as missing.
    fn cached(&self) -> [Option<bool>; 2] {
        let path = |digit: &str| format!(".cache/debuginfod_client/{}/debuginfo", digit.repeat(16));
        ["1", "2"].map(|digit| self.sandbox.path(&path(digit)).metadata().ok().map(|about| about.len() > 0))
    }
}

#[test]
fn a_refusal_of_one_file_is_neither_a_miss_nor_the_end_of_the_server() {
    for refusal in ["403", "huge", "second.whole"] {
        let scene = Scene::new(&[refusal, "second.whole"]);
        let said = scene.ask(&[]).success().stderr;
        assert_eq!(scene.cached(), [None, Some(true)], "{refusal}: {said}");
        assert!(said.contains("no debug information for"), "{said}");
    }
}

#[test]
fn a_failing_server_is_asked_again_as_often_as_the_limit_says() {
    let scene = Scene::new(&["503", "503", "first.whole", "404"]);
    scene.ask(&[]).success();
    assert_eq!(scene.cached(), [Some(true), Some(false)]);
    let scene = Scene::new(&["503", "second.whole"]);
    scene.ask(&[("DEBUGINFOD_RETRY_LIMIT", "0")]).success();
    assert_eq!(scene.cached(), [None, Some(true)]);
}

#[test]
fn headers_are_sent_and_sizes_are_limited() {
    let scene = Scene::new(&["first.whole", "second.whole"]);
    scene.sandbox.write("headers", "\u{feff}Authorization: Bearer swordfish\r\n \r\nX-Team:tools");
    scene.ask(&[("DEBUGINFOD_HEADERS_FILE", "headers"), ("DEBUGINFOD_MAXSIZE", "1000")]).success();
    let request = scene.requests.lock().unwrap()[0].to_lowercase();
    assert!(request.contains("authorization: bearer swordfish") && request.contains("x-team: tools"), "{request}");
    assert_eq!(scene.cached(), [None, None]);

    scene.sandbox.write("headers", "swordfish");
    let said = scene.ask(&[("DEBUGINFOD_HEADERS_FILE", "headers")]).stderr;
    assert!(said.contains("headers: line 1 is not NAME: VALUE") && !said.contains("swordfish"), "{said}");
}

#[test]
fn nothing_is_taken_from_a_server_whose_signatures_would_have_to_be_checked() {
    let scene = Scene::new(&["first.whole", "second.whole"]);
    let said = scene.ask(&[("DEBUGINFOD_URLS", &format!("ima:enforcing {}", scene.url))]).success().stderr;
    assert!(said.contains("ima:enforcing") && scene.requests.lock().unwrap().is_empty(), "{said}");
    assert_eq!(scene.cached(), [None, None]);
    scene.ask(&[("DEBUGINFOD_URLS", &format!("ima:enforcing file:///nowhere ima:ignore {}", scene.url))]).success();
    assert_eq!(scene.cached(), [Some(true); 2]);
}

#[test]
fn debug_files_are_kept_with_their_binaries_if_that_is_asked_for() {
    for command in ["buildid-cache {} -a first", "record -q -o a {} ./first 50"] {
        let scene = Scene::new(&["first.whole"]);
        let script = format!("perfo {command}; find .debug -name debug");
        scene.sandbox.effects(&script, &[(&format!("--debuginfod={}", scene.url), "1111111111111111/debug")]);
    }
}

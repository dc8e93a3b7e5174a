//! Symbols, source lines and inlined calls, wherever they are kept, against LLVM's and GNU's tools.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use perfo_binary::{Binary, Debuginfod, Kind, Library, Origin, Problem, Provenance, Search, build_id_of, demangle};

use crate::support::{Sandbox, installed, program_source, run, skip};

const TOOLS: [&str; 8] = ["llvm-symbolizer", "llvm-dwp", "clang", "ld.lld", "mold", "objcopy", "dwz", "xz"];

/// Runs a test in a sandbox that has the sources, if the tools are there.
fn with_tools(test: impl FnOnce(&Sandbox)) {
    if let Some(tool) = TOOLS.into_iter().find(|tool| !installed(tool)) {
        return skip(&format!("needs {tool}"));
    }
    let sandbox = Sandbox::new();
    for source in ["inlined.c", "containers.cpp", "iterators.rs"] {
        std::fs::copy(program_source(source), sandbox.path(source)).unwrap();
    }
    test(&sandbox);
}

#[track_caller]
fn shell(sandbox: &Sandbox, script: &str) -> String {
    run(sandbox.command("sh").args(["-ec", script])).success().stdout
}

fn open(search: Search, origin: &Origin) -> Arc<Binary> {
    Library::new(Search { demangle: false, ..search }, Provenance::live()).binary(origin)
}

fn program(sandbox: &Sandbox, name: &str) -> Arc<Binary> {
    open(Search::default(), &Origin::new(Kind::File, sandbox.path(name)))
}

fn recorded(path: &Path) -> Origin {
    Origin { build_id: build_id_of(&File::open(path).unwrap()).unwrap(), ..Origin::new(Kind::File, path) }
}

/// Compares addresses all over the text of `binary` with what llvm-symbolizer reads from the file `whole`.
#[track_caller]
fn agrees_with_llvm(sandbox: &Sandbox, binary: &Binary, whole: &str) {
    let reference = program(sandbox, whole);
    let text = reference.section(".text").unwrap();
    let addresses: Vec<u64> = (text.address..).take(text.bytes.len()).step_by(text.bytes.len() / 1500 + 1).collect();
    sandbox.write("addresses", addresses.iter().map(|address| format!("{address:#x}\n")).collect::<String>());
    let truth = shell(sandbox, &format!("llvm-symbolizer --inlines --no-demangle --basenames -e {whole} <addresses"));
    let mut deepest = 0;
    for (&address, truth) in addresses.iter().zip(truth.split("\n\n")).filter(|(_, truth)| !truth.ends_with(":0:0")) {
        let offset = reference.offset_of(address).unwrap();
        let frames = binary.source_frames(offset);
        let mut ours: Vec<String> = Vec::new();
        for frame in &frames {
            let file = frame.file.as_deref().and_then(|file| file.rsplit('/').next()).unwrap_or("??");
            ours.extend([
                frame.function.as_deref().unwrap_or("??").to_owned(),
                format!("{file}:{}:{}", frame.line, frame.column),
            ]);
        }
        let mut truth: Vec<&str> = truth.lines().collect();
        // LLVM takes the outermost name from the symbol table.
        truth.remove(truth.len() - 2);
        ours.remove(ours.len().checked_sub(2).expect("no source position"));
        assert_eq!(ours, truth, "at {address:#x}");
        assert!(
            binary.inlined(offset).into_iter().eq(frames[..frames.len() - 1].iter().flat_map(|it| it.function.clone()))
        );
        deepest = deepest.max(frames.len());
    }
    assert!(deepest >= 4, "too little was inlined to tell");
}

#[test]
fn optimised_c_from_each_compiler_linker_and_version() {
    with_tools(|sandbox| {
        let builds = [
            "cc -gdwarf-5",
            "cc -gdwarf-4 -no-pie",
            "cc -gdwarf-3 -fuse-ld=mold",
            "cc -g -flto",
            "clang -g -fuse-ld=lld",
        ];
        for build in builds {
            shell(sandbox, &format!("rm -f program; {build} -O2 inlined.c -o program"));
            agrees_with_llvm(sandbox, &program(sandbox, "program"), "program");
        }
    });
}

#[test]
fn optimised_cxx() {
    with_tools(|sandbox| {
        shell(sandbox, "c++ -std=c++17 -O2 -g -ffunction-sections -Wl,--gc-sections containers.cpp -o program");
        agrees_with_llvm(sandbox, &program(sandbox, "program"), "program");
    });
}

#[test]
fn optimised_rust() {
    with_tools(|sandbox| {
        // Not the sandbox's own environment: rustup finds its compilers through the home folder.
        run(std::process::Command::new("rustc")
            .args(["-O", "-g", "-o"])
            .args(["program", "iterators.rs"].map(|it| sandbox.path(it))))
        .success();
        agrees_with_llvm(sandbox, &program(sandbox, "program"), "program");
    });
}

#[test]
fn compressed_linked_and_shared_debug_files() {
    let link = "strip program; objcopy --add-gnu-debuglink=program.dbg program";
    let ways = [
        "objcopy --compress-debug-sections=zlib-gabi program".to_owned(),
        "objcopy --compress-debug-sections=zlib-gnu program".to_owned(),
        "objcopy --compress-debug-sections=zstd program".to_owned(),
        format!("objcopy --only-keep-debug program program.dbg; {link}; mkdir .debug; mv program.dbg .debug"),
        format!("objcopy -R .note.gnu.build-id program; objcopy --only-keep-debug program program.dbg; {link}"),
        "cp program twin; dwz -m common program twin; readelf -S program | grep -q debugaltlink".to_owned(),
        "cp program twin; dwz -5 -m common program twin; readelf -S program | grep -q debug_sup".to_owned(),
    ];
    for way in ways {
        with_tools(|sandbox| {
            shell(sandbox, &format!("cc -O2 -g -Wl,--build-id inlined.c -o whole; cp whole program; {way}"));
            let binary = program(sandbox, "program");
            agrees_with_llvm(sandbox, &binary, "whole");
            assert!(binary.symbol_named("digest").is_some(), "{way}");
        });
    }
}

#[test]
fn split_dwarf_loose_and_packaged() {
    for compiler in ["cc -gdwarf-4", "clang -gdwarf-5"] {
        with_tools(|sandbox| {
            let build = format!(
                "{compiler} -O2 inlined.c -o whole; {compiler} -O2 -gsplit-dwarf -c inlined.c; {compiler} inlined.o -o program"
            );
            shell(sandbox, &build);
            agrees_with_llvm(sandbox, &program(sandbox, "program"), "whole");
            shell(sandbox, "llvm-dwp -e program -o program.dwp; rm inlined.dwo");
            agrees_with_llvm(sandbox, &program(sandbox, "program"), "whole");
        });
    }
}

#[test]
fn a_debug_file_alone_stands_in_for_a_lost_program() {
    for linker in ["bfd", "lld", "mold"] {
        with_tools(|sandbox| {
            shell(sandbox, &format!("cc -O2 -g -Wl,--build-id -fuse-ld={linker} inlined.c -o whole"));
            let origin = recorded(&sandbox.path("whole"));
            let id = origin.build_id.unwrap().to_string();
            let folder = format!("root/usr/lib/debug/.build-id/{}", &id[..2]);
            shell(sandbox, &format!("mkdir -p {folder}; objcopy --only-keep-debug whole {folder}/{}.debug", &id[2..]));
            agrees_with_llvm(
                sandbox,
                &open(Search { symfs: Some(sandbox.path("root")), ..Search::default() }, &origin),
                "whole",
            );
        });
    }
}

#[test]
fn compressed_modules_have_symbols_and_lines() {
    with_tools(|sandbox| {
        shell(sandbox, "cc -O2 -g -r inlined.c -o m.ko; gzip -k m.ko; xz -k m.ko");
        let start = 0xffff_ffff_c000_0000;
        for name in ["m.ko", "m.ko.gz", "m.ko.xz"] {
            let module = open(Search::default(), &Origin::new(Kind::Module { start }, sandbox.path(name)));
            assert_eq!(module.symbol(start).unwrap().name(), "digest");
            // This one is in a later section.
            let main = module.source_frames(module.symbol_named("main").unwrap().start).pop().unwrap();
            assert_eq!((main.function.as_deref(), main.line), (Some("main"), 26));
        }
    });
}

#[test]
fn stubs_are_named_as_their_callers_were_linked() {
    let links = ["cc", "cc -fcf-protection -Wl,-z,ibtplt", "cc -fuse-ld=lld -Wl,-z,force-ibt", "cc -fuse-ld=mold"];
    let arm64 = "clang --target=aarch64-linux-gnu -fuse-ld=lld";
    with_tools(|sandbox| {
        sandbox.write(
            "calls.c",
            "void first(void), second(void); void to_first(void) { first(); } void to_second(void) { second(); }",
        );
        for link in links.into_iter().filter(|_| cfg!(target_arch = "x86_64")).chain([arm64]) {
            shell(sandbox, &format!("rm -f calls.so; {link} -O2 -fPIC -shared -nostdlib calls.c -o calls.so"));
            let library = program(sandbox, "calls.so");
            for callee in ["first", "second"] {
                // Each caller ends in one jump.
                let caller = library.symbol_named(&format!("to_{callee}")).unwrap();
                let end = caller.start + caller.size;
                let last = i32::from_le_bytes(*library.code(end - 4).unwrap().first_chunk().unwrap());
                let distance = if link == arm64 { (last << 6 >> 4) - 4 } else { last };
                let stub = library.symbol(end.wrapping_add_signed(distance.into())).unwrap();
                assert_eq!(stub.name(), format!("{callee}@plt"), "{link}");
            }
        }
    });
}

#[test]
fn cxx_names_are_spelled_as_by_gnu_tools() {
    with_tools(|sandbox| {
        let list =
            "c++ -std=c++17 -c containers.cpp; { nm containers.o; nm -D $(c++ -print-file-name=libstdc++.so); } |
            grep -o '_Z[^@]*' >names; c++filt --no-verbose <names";
        let (truth, names) = (shell(sandbox, list), std::fs::read_to_string(sandbox.path("names")).unwrap());
        assert!(names.lines().count() > 3000);
        for (name, truth) in names.lines().zip(truth.lines()).filter(|(name, truth)| name != truth) {
            assert_eq!(demangle(name).as_deref(), Some(truth), "{name}");
        }
    });
}

#[test]
fn wrong_and_unreadable_files_give_a_reason_and_no_names() {
    with_tools(|sandbox| {
        shell(
            sandbox,
            "cc -O2 -Wl,--build-id inlined.c -o program; strip program -o stripped; mkfifo fifo; head -c 40 program >cut",
        );
        let origin = recorded(&sandbox.path("program"));
        shell(sandbox, "cc -O1 -Wl,--build-id inlined.c -o program");
        let rebuilt = open(Search::default(), &origin);
        assert_eq!((rebuilt.symbols().count(), rebuilt.problem()), (0, Some(Problem::Mismatch { path: origin.path })));
        assert_eq!(program(sandbox, "stripped").problem(), Some(Problem::Stripped));
        assert_eq!(program(sandbox, "absent").problem(), Some(Problem::Missing));
        for name in ["fifo", "cut", "/dev/null"] {
            assert!(matches!(program(sandbox, name).problem(), Some(Problem::Unreadable { .. })), "{name}");
        }
    });
}

#[test]
fn damaged_files_never_panic() {
    with_tools(|sandbox| {
        shell(sandbox, "cc -O2 -g inlined.c -o whole");
        let whole = std::fs::read(sandbox.path("whole")).unwrap();
        let offsets: Vec<u64> =
            program(sandbox, "whole").symbols().map(|symbol| symbol.start + symbol.size / 2).collect();
        for stride in 0..300 {
            let mut damaged = whole.clone();
            for (index, byte) in damaged.iter_mut().skip(16 + stride * 7).step_by(97 + stride).enumerate() {
                *byte = [0xff, 0x80, 0, stride as u8][index % 4];
            }
            sandbox.write("damaged", damaged);
            let binary = program(sandbox, "damaged");
            for &offset in &offsets {
                assert!(binary.symbol(offset).is_none_or(|symbol| symbol.name().len() <= 3 * whole.len()));
                assert!(binary.source_frames(offset).len() >= binary.inlined(offset).len());
            }
        }
    });
}

#[test]
fn debuginfod_serves_once_and_a_silent_server_is_given_up() {
    with_tools(|sandbox| {
        shell(
            sandbox,
            "cc -O2 -g -Wl,--build-id inlined.c -o whole; strip whole -o program; objcopy --only-keep-debug whole debug",
        );
        let origin = recorded(&sandbox.path("program"));
        let [silent, serving] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let urls = format!("http://{} http://{}/", silent.local_addr().unwrap(), serving.local_addr().unwrap());
        let debug = std::fs::read(sandbox.path("debug")).unwrap();
        let server = std::thread::spawn(move || {
            let (mut client, _) = serving.accept().unwrap();
            let request: Vec<_> =
                BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", debug.len()).unwrap();
            client.write_all(&debug).unwrap();
            request
        });
        let said = Arc::new(Mutex::new(Vec::new()));
        // The second time, only the cache can answer.
        for _ in 0..2 {
            let said = Arc::clone(&said);
            let inform = move |line: std::fmt::Arguments<'_>| said.lock().unwrap().push(line.to_string());
            let variable = |name: &str| (name == "DEBUGINFOD_TIMEOUT").then(|| "3".to_owned());
            let debuginfod = Debuginfod::new(&urls, sandbox.path("cache"), &variable, inform).ok();
            agrees_with_llvm(sandbox, &open(Search { debuginfod, ..Search::default() }, &origin), "whole");
        }
        assert_eq!(server.join().unwrap()[0], format!("GET /buildid/{}/debuginfo HTTP/1.1", origin.build_id.unwrap()));
        let said = said.lock().unwrap();
        assert!(
            matches!(&said[..], [first, second] if first.starts_with("giving up") && second.starts_with("downloading")),
            "{said:?}"
        );
    });
}

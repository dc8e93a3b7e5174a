//! Writes the jitdump format, with the addition for inlined methods that docs/jit.md describes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process;

use crate::ffi::{announce, monotonic_time};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: u32 = 40;
const LOAD: u32 = 0;
const DEBUG_INFO: u32 = 2;

macro_rules! put {
    ($out:expr; $($field:expr),+) => {{ $($out.extend_from_slice(&$field.to_ne_bytes());)+ }};
}

/// A line of a method.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Position<'a> {
    pub(crate) method: &'a str,
    pub(crate) file: &'a str,
    pub(crate) line: u32,
}

/// The source of the code from one address up to the next row's.
pub(crate) struct Row<'a> {
    pub(crate) address: usize,
    /// The compiled method, then those that are inlined in it. Never empty.
    pub(crate) stack: Vec<Position<'a>>,
}

pub(crate) struct Dump {
    file: File,
    count: u64,
}

impl Dump {
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("jit-{}.dump", process::id()));
        let named = |error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
        // What is there is left over from an earlier process with this id, or was planted.
        _ = fs::remove_file(&path);
        let mut file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(&path).map_err(named)?;

        let mut program = [0; 20];
        File::open("/proc/self/exe")?.read_exact(&mut program)?;
        let machine = u32::from(u16::from_ne_bytes([program[18], program[19]]));
        let mut header = Vec::new();
        put!(header; MAGIC, 1_u32, HEADER_SIZE, machine, 0_u32, process::id(), monotonic_time(), 0_u64);
        file.write_all(&header).and_then(|()| announce(&file)).map_err(named)?;
        Ok(Self { file, count: 0 })
    }

    /// Appends one function in one write, so that a JVM that is killed leaves whole records.
    pub(crate) fn add(&mut self, name: &str, code: &[u8], rows: &[Row<'_>]) -> io::Result<()> {
        let (address, mut out) = (code.as_ptr().addr() as u64, Vec::new());
        if !rows.is_empty() {
            record(&mut out, DEBUG_INFO, |out| {
                put!(out; address, rows.len() as u64);
                for (row, innermost) in rows.iter().filter_map(|row| Some((row, row.stack.last()?))) {
                    put!(out; row.address as u64, innermost.line, 0_u32);
                    text(out, innermost.file);
                }
                if rows.iter().any(|row| row.stack.len() > 1) {
                    inlined_calls(out, rows);
                }
            });
        }
        self.count += 1;
        record(&mut out, LOAD, |out| {
            put!(out; process::id(), process::id(), address, address, code.len() as u64, self.count);
            text(out, name);
            out.extend_from_slice(code);
        });
        self.file.write_all(&out)
    }
}

fn record(out: &mut Vec<u8>, kind: u32, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    put!(out; kind, 0_u32, monotonic_time());
    body(out);
    let size = (out.len() - start) as u32;
    out[start + 4..start + 8].copy_from_slice(&size.to_ne_bytes());
}

fn text(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes().chain([0]));
}

fn inlined_calls(out: &mut Vec<u8>, rows: &[Row<'_>]) {
    let (mut numbers, mut strings, mut calls) = (HashMap::new(), Vec::new(), Vec::new());
    let mut number = |string| {
        let next = numbers.len() as u32;
        *numbers.entry(string).or_insert_with(|| {
            text(&mut strings, string);
            next
        })
    };
    for row in rows {
        put!(calls; row.stack.len() as u32 - 1);
        for (site, callee) in row.stack.iter().zip(&row.stack[1..]) {
            put!(calls; number(callee.method), number(site.file), site.line);
        }
    }
    text(out, "INLINES");
    put!(out; numbers.len() as u32);
    out.extend(strings.iter().chain(&calls));
}

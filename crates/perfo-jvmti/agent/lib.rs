//! A JVMTI agent that writes each piece of code that the JVM generates to a jitdump, with its source lines and
//! inlined methods. It depends on the standard library alone, so that one call of rustc builds it.

pub mod descriptor;
mod dump;
mod ffi;
pub mod names;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use dump::{Dump, Position, Row};
use ffi::{Environment, MethodId, Scope};

/// None before the start, and after a write has failed.
static DUMP: Mutex<Option<Dump>> = Mutex::new(None);

/// Opens the dump in `folder`. False if the agent is at work already.
fn open(folder: &Path) -> io::Result<bool> {
    let mut dump = DUMP.lock().unwrap_or_else(PoisonError::into_inner);
    if dump.is_some() {
        return Ok(false);
    }
    *dump = Some(Dump::create(folder)?);
    Ok(true)
}

fn complain(error: &io::Error) {
    _ = writeln!(io::stderr(), "perfo's JVM agent: {error}");
}

fn write(name: &str, code: &[u8], rows: &[Row<'_>]) {
    let mut dump = DUMP.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(Err(error)) = dump.as_mut().map(|dump| dump.add(name, code, rows)) {
        complain(&error);
        *dump = None;
    }
}

/// What the JVM knows of a method.
struct Method {
    name: String,
    file: String,
    /// The first bytecode of each line, in order.
    lines: Vec<(i64, u32)>,
}

impl Method {
    fn new(environment: Environment, id: MethodId) -> Self {
        let (class, source) = environment.class_of(id);
        let (name, descriptor) = environment.name_of(id);
        let mut lines = environment.lines_of(id);
        lines.sort_unstable();
        Self { name: names::method(&class, &name, &descriptor), file: names::source_path(&class, &source), lines }
    }

    /// The method's entry has a negative index, and counts as its first line.
    fn position(&self, bytecode: i32) -> Position<'_> {
        let row = self.lines.partition_point(|&(start, _)| start <= bytecode.into()).saturating_sub(1);
        Position { method: &self.name, file: &self.file, line: self.lines.get(row).map_or(0, |&(_, line)| line) }
    }
}

fn describe_method(environment: Environment, id: MethodId, code: &[u8], scopes: &[Scope<'_>]) {
    // An id is valid only while its class is loaded, so nothing is remembered from one event to the next.
    let mut methods = HashMap::new();
    for &id in scopes.iter().flat_map(|scope| scope.methods).chain([&id]) {
        methods.entry(id).or_insert_with(|| Method::new(environment, id));
    }
    let (mut rows, mut start) = (Vec::<Row<'_>>::new(), code.as_ptr().addr());
    // HotSpot gives each scope the address at which its instructions end.
    for scope in scopes {
        let stack = scope.methods.iter().zip(scope.bytecodes).map(|(id, &bytecode)| methods[id].position(bytecode));
        let stack: Vec<_> = stack.rev().collect();
        if scope.end > start && rows.last().is_none_or(|last| last.stack != stack) && !stack.is_empty() {
            rows.push(Row { address: start, stack });
        }
        start = start.max(scope.end);
    }
    if !rows.is_empty() && start < code.as_ptr_range().end.addr() {
        rows.push(Row { address: start, stack: vec![Position { line: 0, ..methods[&id].position(0) }] });
    }
    write(&methods[&id].name, code, &rows);
}

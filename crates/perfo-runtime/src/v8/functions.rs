//! A `SharedFunctionInfo` and its script: the name of a function, and the lines of its source.

use std::sync::Arc;

use super::heap::{Heap, object};
use crate::Line;
use crate::cache::{Cache, Fingerprint};

/// Fields of a `Script`.
const SOURCE: u64 = 8;
const NAME: u64 = 16;
const LINE_OFFSET: u64 = 24;
const ID: u64 = 64;
/// The field of a `DebugInfo`, which stands in for the script of a function that has been debugged.
const DEBUGGED_SCRIPT: u64 = 24;
/// The largest bundles have a tenth of this.
const LONGEST_SOURCE: u64 = 256 << 20;
/// Words of a `ScopeInfo`, counted from the one after its map.
const LOCAL_COUNT: u64 = 2;
const EARLY_POSITION: u64 = 3;
/// From so many on, the names of its locals are in a table of their own.
const MOST_INLINE_LOCALS: u64 = 75;

struct Script {
    file: Arc<str>,
    first_line: i32,
    /// Where each line starts; none if the source cannot be read. The source itself is not kept.
    starts: Vec<u32>,
}

pub(super) struct JsFunction {
    pub(super) name: Arc<str>,
    /// Where in its script it starts.
    start: Option<u32>,
    script: Arc<Script>,
}

#[derive(Default)]
pub(super) struct Functions {
    functions: Cache<JsFunction>,
    scripts: Cache<Script>,
}

impl Functions {
    pub(super) fn get(&mut self, heap: &mut Heap<'_>, address: u64) -> Option<Arc<JsFunction>> {
        let layout = heap.layout;
        self.functions.get_or_read(heap.memory, address, |memory, fingerprint| {
            let mut field = |offset| object(fingerprint.word(memory, address + offset)?);
            let (_map, scope, holder) = (field(0)?, field(layout.function_name)?, field(layout.function_script)?);
            let heap = &mut Heap::new(layout, memory);
            (heap.type_of(address)? == layout.types.function && heap.type_of(scope)? == layout.types.scope)
                .then_some(())?;
            let script = match heap.type_of(holder)? == layout.types.script {
                true => holder,
                false => heap.typed(holder + DEBUGGED_SCRIPT, layout.types.script)?,
            };
            let script = self.scripts.get_or_read(heap.memory, script, |memory, fingerprint| {
                Script::read(&mut Heap::new(layout, memory), script, fingerprint)
            })?;
            let (name, start) = name_and_start(heap, scope)?;
            let (line, column) = start.and_then(|start| script.line_and_column(start)).unwrap_or_default();
            Some(JsFunction { name: format!("JS:{name} {}:{line}:{column}", script.file).into(), start, script })
        })
    }
}

impl JsFunction {
    /// The line at an offset of its script, or else its first.
    pub(super) fn line(&self, offset: Option<u32>) -> Line {
        let number = offset.or(self.start).and_then(|offset| self.script.line_and_column(offset)).map_or(0, |it| it.0);
        Line { function: self.name.clone(), file: self.script.file.clone(), number }
    }
}

/// A function that has no name of its own has the one that it was assigned to.
fn name_and_start(heap: &mut Heap<'_>, scope: u64) -> Option<(String, Option<u32>)> {
    let word = |index: u64| scope + 8 + 8 * index;
    let locals = u64::try_from(heap.integer(word(LOCAL_COUNT))?).ok()?;
    let own = heap.layout.scope_variables + locals + if locals < MOST_INLINE_LOCALS { locals } else { 1 };
    let inferred = heap.object(word(own + 2)).is_some().then_some(own + 2);
    let name =
        [Some(own), inferred].into_iter().flatten().filter_map(|it| heap.text(word(it))).find(|it| !it.is_empty());
    let late_position = inferred.map_or(own + 2, |inferred| inferred + 1);
    let position = if heap.layout.scope_variables > EARLY_POSITION { EARLY_POSITION } else { late_position };
    let start = heap.integer(word(position)).and_then(|start| start.try_into().ok());
    Some((name.unwrap_or_else(|| "(anonymous)".into()), start))
}

impl Script {
    fn read(heap: &mut Heap<'_>, address: u64, fingerprint: &mut Fingerprint) -> Option<Self> {
        fingerprint.word(heap.memory, address)?;
        fingerprint.word(heap.memory, address + ID)?;
        let (mut starts, mut offset, mut previous) = (vec![0], 0, 0);
        let each = |unit: u16| {
            offset += 1;
            match (previous, unit) {
                (0x0d, 0x0a) => starts.last_mut().into_iter().for_each(|start| *start = offset),
                (_, 0x0a | 0x0d | 0x2028 | 0x2029) => starts.push(offset),
                _ => {}
            }
            previous = unit;
        };
        if heap.object(address + SOURCE).and_then(|source| heap.read_string(source, LONGEST_SOURCE, each)).is_none() {
            starts.clear();
        }
        let name = heap.text(address + NAME).unwrap_or_default();
        // A module is named by its URL, and one of `data:` is the program's own text.
        let file = if name.starts_with("data:") { "data:" } else { name.strip_prefix("file://").unwrap_or(&name) };
        Some(Self { file: file.into(), first_line: heap.integer(address + LINE_OFFSET)?, starts })
    }

    /// Both count from one.
    fn line_and_column(&self, offset: u32) -> Option<(u32, u32)> {
        let line = self.starts.partition_point(|&start| start <= offset);
        Some(((line as u32).saturating_add_signed(self.first_line), offset - self.starts[..line].last()? + 1))
    }
}

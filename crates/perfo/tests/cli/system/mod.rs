//! `sched`, `lock`, `kmem`, `kwork`, `kvm`, `timechart`, `mem` and `c2c`, on recordings whose content is known.

mod calls;
mod guests;
mod kernel;
mod memory;
mod sched;
mod stats;

use perfo_data::write::Builder;
use perfo_data::{Attr, RecordKind, SampleType};
use perfo_tracepoint::{Abi, Format, TracingData};

use crate::support::Sandbox;

const MS: u64 = 1_000_000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// A field's value. Every field takes 16 bytes.
#[derive(Clone, Copy)]
enum Raw<'a> {
    N(u64),
    T(&'a str),
}

/// A made-up recording of tracepoints.
struct Trace {
    recording: Builder,
    names: Vec<&'static str>,
}

impl Trace {
    /// Each tracepoint is its name, its fields, of which those that end in `comm` or `name` are text, and its format.
    fn new(tracepoints: &[(&'static str, &str, &str)]) -> Self {
        let names: Vec<_> = tracepoints.iter().map(|(name, ..)| *name).collect();
        let mut recording = Builder::with_events(&names, SampleType::RAW | SampleType::CALLCHAIN);
        let mut data = TracingData::new(Abi::NATIVE, 4096, String::new());
        for ((event, (name, fields, print)), id) in recording.events.iter_mut().zip(tracepoints).zip(1..) {
            (event.attr.kind, event.attr.config) = (Attr::TRACEPOINT, id);
            let (system, name) = name.split_once(':').unwrap();
            let mut text = format!("name: {name}\nID: {id}\nformat:\n");
            for (field, offset) in fields.split(' ').zip((0..).step_by(16)) {
                let (declaration, size) = match field {
                    "cpus" => ("__data_loc cpumask_t cpus".to_owned(), 4),
                    _ if field.ends_with("comm") || field.ends_with("name") => (format!("char {field}[16]"), 16),
                    _ => (format!("long long {field}"), 8),
                };
                text += &format!(
                    "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{};\n",
                    u8::from(size == 8)
                );
            }
            data.add(Format::parse(system, &format!("{text}\nprint fmt: {print}\n"), Abi::NATIVE).unwrap());
        }
        recording.features.tracing_data = Some(data.to_bytes());
        recording.at(1).mmap(KERNEL..KERNEL + 0x10000, KERNEL, "[kernel.kallsyms]_text");
        Self { recording, names }
    }

    /// Later events come from this thread on this processor, this many milliseconds after the first second.
    fn at(&mut self, milliseconds: u64, cpu: i32, tid: i32) -> &mut Self {
        self.recording.at((1000 + milliseconds) * MS).on_cpu(cpu).task(tid, tid);
        self
    }

    fn emit(&mut self, name: &str, fields: &[Raw<'_>]) -> &mut Self {
        self.emit_from(name, fields, &[])
    }

    fn emit_from(&mut self, name: &str, fields: &[Raw<'_>], stack: &[u64]) -> &mut Self {
        let mut raw = Vec::new();
        for field in fields {
            match field {
                Raw::N(number) => raw.extend(number.to_ne_bytes()),
                Raw::T(text) => raw.extend(text.bytes()),
            }
            raw.resize(raw.len().next_multiple_of(16), 0);
        }
        let event = self.names.iter().position(|known| known.ends_with(name)).unwrap();
        self.recording.event(event).sample_with(stack, |sample| sample.raw = raw);
        self
    }

    /// Says that records of the current processor were lost.
    fn lose(&mut self) -> &mut Self {
        self.recording.encode(|encoder| encoder.kernel_record(RecordKind::LOST, 0, &[&[0; 16]]));
        self
    }

    /// A sandbox in which it is `perf.data`.
    fn saved(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        self.recording.save(&sandbox.path("perf.data")).unwrap();
        sandbox
    }
}

/// The lines of `text` that have `part`, each with single spaces and no bars.
fn rows(text: &str, part: &str) -> Vec<String> {
    let plain = |line: &str| line.split([' ', '|']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    text.lines().filter(|line| line.contains(part)).map(plain).collect()
}

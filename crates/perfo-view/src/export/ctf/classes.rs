//! The kinds of event: the fields that each declares, and how a record fills them.

use std::fmt::Write;

use foldhash::HashSet;
use perfo_data::{Attr, Header, RawRecord, Record, RecordKind, Sample, SampleType, TaskChange};
use perfo_timeline::SampleView;
use perfo_tracepoint::{Field, Format};

use super::quoted;
use crate::export::{Error, tracepoint_formats};
use crate::text::printable;

/// The software event through which BPF programs write data.
const BPF_OUTPUT: u64 = 10;

/// An integer type: its size in bytes, whether it has a sign, and the base in which it is shown.
#[derive(Clone, Copy)]
struct Int(usize, bool, u8);

const PID: Int = Int(4, true, 10);
const U32: Int = Int(4, false, 10);
const U64: Int = Int(8, false, 10);
const ADDRESS: Int = Int(8, false, 16);

impl Int {
    fn of(field: &Field) -> Self {
        let is_hex = field.is_pointer() || (field.type_name().contains("long") && !field.is_signed());
        Self(field.element_size().max(4), field.is_signed(), if is_hex { 16 } else { 10 })
    }

    fn put(self, value: u64, out: &mut Vec<u8>) {
        out.extend(value.to_le_bytes().iter().take(self.0));
    }

    fn declare(self, name: &str) -> String {
        let Self(size, signed, base) = self;
        format!("integer {{ size = {}; align = 8; signed = {signed}; base = {base}; }} _{name};", 8 * size)
    }

    /// A length, and that many integers.
    fn declare_list(self, length: &str, name: &str) -> String {
        format!("{} {}", U32.declare(length), self.declare(&format!("{name}[_{length}]")))
    }

    fn put_list(self, values: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
        let start = out.len();
        U32.put(0, out);
        let count = values.map(|value| self.put(value, out)).count() as u32;
        out[start..start + 4].copy_from_slice(&count.to_le_bytes());
    }
}

type SampleField = (SampleType, &'static str, Int, fn(&Sample<'_>) -> u64);

const SAMPLE_FIELDS: [SampleField; 9] = [
    (SampleType::IP, "perf_ip", ADDRESS, |sample| sample.ip),
    (SampleType::TID, "perf_tid", PID, |sample| sample.id.tid as u64),
    (SampleType::TID, "perf_pid", PID, |sample| sample.id.pid as u64),
    (SampleType::ID.union(SampleType::IDENTIFIER), "perf_id", U64, |sample| sample.id.id),
    (SampleType::STREAM_ID, "perf_stream_id", U64, |sample| sample.id.stream_id),
    (SampleType::PERIOD, "perf_period", U64, |sample| sample.period),
    (SampleType::WEIGHT.union(SampleType::WEIGHT_STRUCT), "perf_weight", U64, |sample| sample.weight),
    (SampleType::DATA_SRC, "perf_data_src", U64, |sample| sample.data_src),
    (SampleType::TRANSACTION, "perf_transaction", U64, |sample| sample.transaction),
];

const TASK: &str = "u32 pid; u32 ppid; u32 tid; u32 ptid; u64 _time;";
const MAPPING: &str = "u32 pid; u32 tid; integer { size = 64; align = 8; base = 16; } start; string filename;";
const SIDE_BAND: [(RecordKind, &str, &str); 5] = [
    (RecordKind::COMM, "perf_comm", "u32 pid; u32 tid; string comm;"),
    (RecordKind::EXIT, "perf_exit", TASK),
    (RecordKind::FORK, "perf_fork", TASK),
    (RecordKind::MMAP, "perf_mmap", MAPPING),
    (RecordKind::MMAP2, "perf_mmap2", MAPPING),
];

/// The samples of one event.
struct Class {
    name: String,
    present: SampleType,
    is_bpf_output: bool,
    format: Option<Format>,
}

impl Class {
    fn sample_fields(&self) -> impl Iterator<Item = &SampleField> {
        SAMPLE_FIELDS.iter().filter(|(needs, ..)| self.present.intersects(*needs))
    }

    fn trace_fields(&self) -> impl Iterator<Item = &Field> {
        self.format.iter().flat_map(|format| format.common_fields().iter().chain(format.fields()))
    }

    /// Readers drop one underscore from the start of each name, which keeps it from being a keyword.
    fn declarations(&self) -> Vec<String> {
        let mut fields: Vec<_> = self.sample_fields().map(|(_, name, int, _)| int.declare(name)).collect();
        if self.present.contains(SampleType::CALLCHAIN) {
            fields.push(ADDRESS.declare_list("perf_callchain_size", "perf_callchain"));
        }
        if self.is_bpf_output {
            fields.push(Int(4, false, 16).declare_list("raw_len", "raw_data"));
        }
        let mut taken = HashSet::default();
        let mut unique = |name: &str| {
            let mut name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            name
        };
        fields.extend(self.trace_fields().map(|field| match unique(field.name()) {
            name if field.is_text() => format!("string _{name};"),
            name if field.is_number() => Int::of(field).declare(&name),
            name => match fixed_length(field) {
                Some(length) => Int::of(field).declare(&format!("{name}[{length}]")),
                None => Int::of(field).declare_list(&unique(&format!("{name}_length")), &name),
            },
        }));
        fields
    }
}

/// A class for each event, numbered alike, and then those of side-band records.
pub(super) struct Classes(Vec<Class>);

impl Classes {
    pub(super) fn new(header: &Header) -> Result<Self, Error> {
        let classes = header.events.iter().zip(tracepoint_formats(header)?).map(|(event, format)| Class {
            name: event.name.clone(),
            present: event.attr.sample_type,
            is_bpf_output: (event.attr.kind, event.attr.config) == (Attr::SOFTWARE, BPF_OUTPUT),
            format,
        });
        Ok(Self(classes.collect()))
    }

    pub(super) fn declarations(&self, with_side_band: bool) -> String {
        let samples = self.0.iter().map(|class| (&*class.name, class.declarations().join("\n        ")));
        let side_band = SIDE_BAND.iter().filter(|_| with_side_band).map(|&(_, name, fields)| (name, fields.into()));
        samples.chain(side_band).enumerate().fold(String::new(), |mut text, (id, (name, fields))| {
            _ = writeln!(text, "\nevent {{\n    name = {};\n    id = {id};\n    stream_id = 0;", quoted(name));
            _ = writeln!(text, "    fields := struct {{\n        {fields}\n    }};\n}};");
            text
        })
    }

    /// Appends the fields of a sample, and returns its class.
    pub(super) fn encode_sample(&self, view: &SampleView<'_>, out: &mut Vec<u8>) -> u32 {
        let (class, sample) = (&self.0[view.event], view.sample);
        class.sample_fields().for_each(|(.., int, value)| int.put(value(sample), out));
        if class.present.contains(SampleType::CALLCHAIN) {
            ADDRESS.put_list(sample.callchain.iter(), out);
        }
        if class.is_bpf_output {
            let endian = view.record.map_or(perfo_data::Endian::NATIVE, |record| record.endian);
            U32.put_list(sample.raw.as_chunks().0.iter().map(|&word| endian.u32(word).into()), out);
        }
        for field in class.trace_fields() {
            if field.is_text() {
                put_text(field.text(sample.raw).unwrap_or_default(), out);
            } else if field.is_number() {
                Int::of(field).put(field.u64(sample.raw).unwrap_or(0), out);
            } else if let Some(length) = fixed_length(field) {
                let elements = field.elements(sample.raw).chain(std::iter::repeat(0));
                elements.take(length).for_each(|element| Int::of(field).put(element, out));
            } else {
                Int::of(field).put_list(field.elements(sample.raw), out);
            }
        }
        view.event as u32
    }

    /// Likewise for another record, if it has a class.
    pub(super) fn encode_side_band(&self, record: &RawRecord<'_>, out: &mut Vec<u8>) -> Option<u32> {
        let class = SIDE_BAND.iter().position(|(kind, ..)| *kind == record.kind)?;
        let ids = |ids: &[i32], out: &mut Vec<u8>| out.extend(ids.iter().flat_map(|id| id.to_le_bytes()));
        match Record::parse(record).ok()? {
            Record::Comm(comm) => {
                ids(&[comm.pid, comm.tid], out);
                put_text(comm.name, out);
            }
            Record::Fork { task, .. } | Record::Exit(task) => {
                let TaskChange { pid, parent_pid, tid, parent_tid, time } = task;
                ids(&[pid, parent_pid, tid, parent_tid], out);
                U64.put(time, out);
            }
            Record::Mmap(mmap) => {
                ids(&[mmap.pid, mmap.tid], out);
                ADDRESS.put(mmap.start, out);
                put_text(mmap.path, out);
            }
            _ => return None,
        }
        Some((self.0.len() + class) as u32)
    }
}

/// The number of elements of an array that always has as many, and that a record has room for.
fn fixed_length(field: &Field) -> Option<usize> {
    let is_dynamic = ["__data_loc", "__rel_loc"].iter().any(|mark| field.type_name().starts_with(mark));
    field.size().checked_div(field.element_size()).filter(|length| !is_dynamic && (1..1 << 16).contains(length))
}

fn put_text(text: &[u8], out: &mut Vec<u8>) {
    out.extend(printable(text).bytes().chain([0]));
}

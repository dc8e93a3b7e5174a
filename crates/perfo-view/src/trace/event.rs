//! Events other than system calls, printed as if they were calls: `sched:sched_wakeup(comm: "ls", pid: 7 (ls))`.

use std::sync::Arc;

use perfo_analysis::trace::captured_strings;
use perfo_analysis::trace_text::push_kernel_function;
use perfo_data::Event;
use perfo_timeline::SampleView;
use perfo_tracepoint::syscalls::{Arguments, Scene, Style, Syscall, Table};
use perfo_tracepoint::text::push_quoted;
use perfo_tracepoint::{Field, FieldValue, Format, Printer, TracingData, bpf_output};

use super::Layout;
use crate::text::{Append, printable};

pub(super) struct EventText {
    pub(super) name: String,
    body: Body,
}

enum Body {
    Empty,
    BpfOutput,
    PrintFmt(Printer),
    /// The entry to one system call, with its arguments' fields and those of its captured strings.
    Call(Arc<Syscall>, Vec<Field>, Vec<(usize, Field)>),
    Fields {
        fields: Vec<Field>,
        bitmask_list: bool,
    },
}

impl EventText {
    pub(super) fn new(event: &Event, formats: Option<&TracingData>, table: &Table, layout: &Layout) -> Self {
        let format = formats.and_then(|data| data.format_of(&event.attr));
        let body = match formats.zip(format) {
            Some((data, format)) if layout.print_fmt => Body::PrintFmt(data.printer(format)),
            Some((_, format)) => Body::of_tracepoint(format, table, layout.bitmask_list),
            None if bpf_output::is_event(&event.attr) => Body::BpfOutput,
            None => Body::Empty,
        };
        Self { name: printable(&format.map_or_else(|| event.name.clone(), Format::full_name)).into_owned(), body }
    }

    pub(super) fn print(&self, view: &SampleView<'_>, style: Style, scene: &impl Scene, out: &mut Vec<u8>) {
        let raw = view.sample.raw;
        out.text(&self.name).text("(");
        match &self.body {
            Body::Empty => {}
            Body::BpfOutput => bpf_output::print_line(raw, out),
            Body::PrintFmt(printer) => {
                printer.print(raw, &mut |address, out: &mut Vec<u8>| push_kernel_function(view, address, out), out);
            }
            Body::Call(syscall, fields, strings) => {
                let values = std::array::from_fn(|at| fields.get(at).and_then(|field| field.u64(raw)).unwrap_or(0));
                let strings = strings.iter().filter_map(|(at, field)| Some((*at, field.text(raw)?.into()))).collect();
                syscall.print_arguments(&Arguments { values, strings }, style, scene, out);
            }
            Body::Fields { fields, bitmask_list } => {
                let start = out.len();
                for field in fields {
                    if style.zeros || !field.is_number() || field.u64(raw) != Some(0) {
                        style.push_label(&printable(field.name()), start, out);
                        print_field(field, raw, *bitmask_list, scene, out);
                    }
                }
            }
        }
        out.text(")");
    }
}

impl Body {
    fn of_tracepoint(format: &Format, table: &Table, bitmask_list: bool) -> Self {
        match table.with_entry_tracepoint(&format.name).filter(|_| format.system == "syscalls") {
            // The first field is the call's number.
            Some(call) => {
                let arguments = format.fields().iter().skip(1).cloned().collect();
                Self::Call(Arc::clone(call), arguments, captured_strings(format, table))
            }
            None => Self::Fields { fields: format.fields().to_vec(), bitmask_list },
        }
    }
}

fn print_field(field: &Field, raw: &[u8], bitmask_list: bool, scene: &impl Scene, out: &mut Vec<u8>) {
    /// A `long` this large is an address in the kernel.
    const KERNEL: u64 = 0xff << 56;
    match field.value(raw) {
        Some(FieldValue::Text(text)) => push_quoted(out, text),
        Some(FieldValue::Signed(tid)) if field.type_name() == "pid_t" => scene.push_task(tid as i32, out.decimal(tid)),
        Some(FieldValue::Unsigned(value @ ..KERNEL)) if !field.is_pointer() => {
            out.decimal(value);
        }
        Some(FieldValue::Bytes(_))
            if field.type_name().ends_with("cpumask_t") || field.type_name().ends_with("long[]") =>
        {
            field.print_bitmap(raw, bitmask_list, out);
        }
        _ => field.print(raw, out),
    }
}

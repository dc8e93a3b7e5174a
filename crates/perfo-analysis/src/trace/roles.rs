//! What each event of a recording is to a trace.

use perfo_data::{Attr, Event};
use perfo_tracepoint::syscalls::Table;
use perfo_tracepoint::{Field, Format, TracingData};

const MINOR_FAULTS: u64 = 5;
const MAJOR_FAULTS: u64 = 6;

/// Whether `attr` counts major or minor page faults, and if so whether major ones.
pub fn is_major_fault(attr: &Attr) -> Option<bool> {
    (attr.kind == Attr::SOFTWARE && matches!(attr.config, MINOR_FAULTS | MAJOR_FAULTS))
        .then_some(attr.config == MAJOR_FAULTS)
}

/// The strings that a system call's own tracepoint holds, from Linux 6.19 on, each with its parameter's position.
pub fn captured_strings(format: &Format, table: &Table) -> Vec<(usize, Field)> {
    let call = format.name.strip_prefix("sys_enter_").and_then(|_| table.with_entry_tracepoint(&format.name));
    let captured = |field: &Field| {
        let parameter = field.name().strip_prefix("__")?.strip_suffix("_val")?;
        Some((call?.string_parameter(parameter)?, field.clone()))
    };
    format.fields().iter().filter_map(captured).collect()
}

#[derive(Clone, Debug)]
pub(super) enum Role {
    Enter {
        number: Field,
        arguments: Field,
    },
    Exit {
        number: Field,
        result: Field,
    },
    /// The strings of the call that is being entered.
    Strings(Vec<(usize, Field)>),
    /// A probe in the kernel's lookup of paths: a path of the running call, and perhaps the argument that it came from.
    Path {
        text: Field,
        address: Option<Field>,
    },
    Runtime(Field),
    Fault {
        major: bool,
    },
    Other,
}

impl Role {
    pub(super) fn of(event: &Event, formats: Option<&TracingData>, table: &Table) -> Self {
        let fault = is_major_fault(&event.attr).map(|major| Self::Fault { major });
        fault.or_else(|| Self::of_tracepoint(formats?.format_of(&event.attr)?, table)).unwrap_or(Self::Other)
    }

    fn of_tracepoint(format: &Format, table: &Table) -> Option<Self> {
        let field = |name| format.field(name).cloned();
        Some(match (format.system.as_str(), format.name.as_str()) {
            // Old kernels have these two under `syscalls`.
            ("raw_syscalls" | "syscalls", "sys_enter") => {
                Self::Enter { number: field("id")?, arguments: field("args")? }
            }
            ("raw_syscalls" | "syscalls", "sys_exit") => Self::Exit { number: field("id")?, result: field("ret")? },
            ("syscalls", _) => Self::Strings(Some(captured_strings(format, table)).filter(|it| !it.is_empty())?),
            ("sched", "sched_stat_runtime") => Self::Runtime(field("runtime")?),
            (_, name) if name.starts_with("vfs_getname") => {
                Self::Path { text: field("pathname")?, address: field("uptr") }
            }
            _ => return None,
        })
    }
}

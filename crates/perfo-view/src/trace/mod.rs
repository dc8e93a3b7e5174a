//! The text of `trace`: a line for each system call, fault or event, and tables of totals.

mod event;
mod summary;

use std::io::Write;

use event::EventText;
use perfo_analysis::trace::{Files, Line, Outcome, Subject};
use perfo_data::Event;
use perfo_stacks::{Code, Descriptions, Detail, StackBuilder, Unnamed};
use perfo_timeline::{Frame, Moment, NameId, SampleView, Timeline};
use perfo_tracepoint::TracingData;
use perfo_tracepoint::syscalls::{Scene, Style, Table};
pub use summary::{SummaryStyle, write_summary};

use crate::system::figures::push_milliseconds;
use crate::text::Append;

const STACK_INDENT: usize = 39;
const PROT_EXEC: u32 = 4;

/// Which parts a line has.
#[derive(Clone, Debug)]
pub struct Layout {
    /// How arguments are spelled.
    pub style: Style,
    /// Starts with the time.
    pub time: bool,
    /// That is the clock's own time, not the time since the first sample.
    pub absolute_time: bool,
    /// Has the processor.
    pub cpu: bool,
    /// Has a column for durations.
    pub duration: bool,
    /// Has the thread's id.
    pub thread: bool,
    /// Has its name too.
    pub name: bool,
    /// The width to which a call is padded before its result.
    pub call_width: usize,
    /// Shows tracepoints as their `print fmt` says.
    pub print_fmt: bool,
    /// Shows bit masks as lists.
    pub bitmask_list: bool,
    /// Shows both the module and the symbol of a fault's addresses.
    pub verbose: bool,
    /// Lines whose call stacks are shorter than the start are dropped, and frames past the end.
    pub stack_depth: std::ops::Range<usize>,
}

/// Writes the lines of one trace.
pub struct Printer {
    layout: Layout,
    events: Vec<EventText>,
    /// The time that is shown as zero.
    origin: Option<u64>,
    frame_lines: Descriptions<Vec<u8>>,
}

/// What the numbers in a line stand for.
struct Surroundings<'a> {
    files: &'a Files,
    pid: i32,
    timeline: &'a Timeline,
    moment: Moment,
}

impl Scene for Surroundings<'_> {
    fn push_file(&self, fd: i32, out: &mut Vec<u8>) {
        if let Some(path) = self.files.get(self.pid, fd) {
            out.text("<").name(path).text(">");
        }
    }

    fn push_task(&self, tid: i32, out: &mut Vec<u8>) {
        if tid > 0
            && let name @ NameId::Known(_) = self.timeline.thread(tid, tid, self.moment).0.name
        {
            out.text(" (").name(&*self.timeline.name(name)).text(")");
        }
    }
}

impl Printer {
    /// Prepares for samples of `events`, recorded on the architecture of `table`.
    pub fn new(events: &[Event], formats: Option<&TracingData>, table: &Table, layout: Layout) -> Self {
        let events = events.iter().map(|event| EventText::new(event, formats, table, &layout)).collect();
        let origin = layout.absolute_time.then_some(0);
        let frame_lines = Descriptions::new(Detail { inlined: true, unnamed: Unnamed::ByOffset, ..Detail::SYMBOL });
        Self { layout, events, origin, frame_lines }
    }

    /// Counts times from `time`, unless a start is set already.
    pub fn start_at(&mut self, time: u64) {
        self.origin.get_or_insert(time);
    }

    /// Appends `line`, which `view` gave rise to, unless its call stack is too short. Says whether it did.
    pub fn print(&mut self, line: &Line, view: &SampleView<'_>, stacks: &mut StackBuilder, out: &mut Vec<u8>) -> bool {
        let is_unfinished = matches!(line.subject, Subject::Call(_, _, Outcome::Unfinished));
        let frames = if is_unfinished { &[] } else { stacks.of(view) };
        if frames.len() < self.layout.stack_depth.start {
            return false;
        }
        self.print_head(line, view.timeline, out);
        let (style, width, start) = (self.layout.style, self.layout.call_width, out.len());
        let scene =
            Surroundings { files: line.files, pid: line.thread.pid, timeline: view.timeline, moment: view.moment };
        match line.subject {
            Subject::Call(syscall, arguments, outcome) => {
                out.text(if arguments.is_some() { "" } else { " ... [continued]: " }).text(&*syscall.name).text("(");
                match arguments {
                    Some(arguments) => syscall.print_arguments(arguments, style, &scene, out),
                    None => out.push(b')'),
                }
                out.text(")");
                let column = if outcome == Outcome::Unfinished { width.saturating_sub(3) } else { width };
                out.repeated(b' ', column.saturating_sub(out.len() - start).max(1));
                match outcome {
                    Outcome::Returned(result) => syscall.print_result(arguments, result, style, &scene, out.text("= ")),
                    Outcome::NeverReturns => out.extend_from_slice(b"= ?"),
                    Outcome::Unfinished => out.extend_from_slice(b"..."),
                }
            }
            Subject::Fault { major } => self.print_fault(major, view, out),
            Subject::Event => {
                if let Some(event) = self.events.get(view.event) {
                    event.print(view, style, &scene, out);
                }
            }
        }
        out.push(b'\n');
        for frame in frames.iter().take(self.layout.stack_depth.end) {
            out.text(self.frame_lines.of(frame, view.timeline, frame_lines));
        }
        true
    }

    /// Appends which event `view` is of, and when and where it was taken.
    pub fn print_sample(&self, view: &SampleView<'_>, out: &mut Vec<u8>) {
        let id = view.sample.id;
        out.right(self.events.get(view.event).map_or("", |event| &event.name), 22).text(" ");
        push_milliseconds(out, id.time, 10);
        out.text(" ").name(&*view.timeline.name(view.task.thread.name));
        // Writing to a vector cannot fail.
        let _ = writeln!(out, " {}/{} [{}]", id.pid, id.tid, id.cpu);
    }

    fn print_head(&self, line: &Line, timeline: &Timeline, out: &mut Vec<u8>) {
        let layout = &self.layout;
        match line.time.filter(|_| layout.time) {
            Some(time) => push_milliseconds(out, time.saturating_sub(self.origin.unwrap_or(time)), 10).text(" "),
            None => out.text(if layout.time { "         ? " } else { "" }),
        };
        if layout.cpu && line.cpu >= 0 {
            out.text("[").decimal_zeros(line.cpu.unsigned_abs().into(), 3).text("] ");
        }
        let is_fault = matches!(line.subject, Subject::Fault { .. });
        match line.duration.or(is_fault.then_some(0)).filter(|_| layout.duration) {
            Some(duration) => push_milliseconds(out.text("("), duration, 6).text(" ms): "),
            None => out.text(if layout.duration { "(         ): " } else { "" }),
        };
        if layout.thread {
            if layout.name {
                let name = timeline.name(line.thread.name);
                out.name(&name[..name.floor_char_boundary(14)]).text("/");
            }
            out.decimal(line.thread.tid).text(" ");
        }
    }

    fn print_fault(&self, major: bool, view: &SampleView<'_>, out: &mut Vec<u8>) {
        let (code, data, verbose) = (view.leaf(), view.locate_anywhere(view.sample.addr), self.layout.verbose);
        print_location(code, verbose, true, view.timeline, out.text(if major { "majfault [" } else { "minfault [" }));
        print_location(data, true, verbose, view.timeline, out.text("] => "));
        let mapping = view.maps(data.mode).find(data.address);
        let kind = mapping.map_or("?", |mapping| if mapping.protection & PROT_EXEC != 0 { "x" } else { "d" });
        out.text(" (").text(kind).text(if data.mode == perfo_data::CpuMode::Kernel { "k)" } else { ".)" });
    }
}

fn print_location(frame: Frame, with_module: bool, symbol: bool, timeline: &Timeline, out: &mut Vec<u8>) {
    let code = Code::at(frame, Detail { symbol, ..Detail::default() }, timeline);
    if with_module && frame.place.module != Default::default() {
        out.name(&code.module.long_name).text("@");
    }
    match code.name() {
        Some(name) => out.name(name).text("+0x").hex(code.offset()),
        None => out.text("0x").hex(frame.place.offset),
    };
}

fn frame_lines(code: &Code<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    for call in code.calls() {
        out.repeated(b' ', STACK_INDENT);
        match call.name() {
            Some(name) => out.name(name),
            None => out.text("[").hex_prefixed(code.frame.place.offset).text("]"),
        };
        out.text(" (").name(if call.is_inlined() { "inlined" } else { &code.module.long_name }).text(")\n");
    }
    out
}

//! A sample as perf's text.

use perfo_data::{CpuMode, DataSource, RecordKind, Registers, SampleId, misc};
use perfo_timeline::{Frame, RecordView, SampleView, Timeline};
use perfo_tracepoint::bpf_output;

use super::counters::GroupReading;
use super::fields::Fields as F;
use super::frames::Look;
use super::{EventStyle, Worker};
use crate::describe::local_time;
use crate::text::{Append, page_size};

/// What the lines of samples and of other records both start with.
pub(super) struct Start<'a> {
    pub(super) fields: F,
    pub(super) id: SampleId,
    /// The kind of the record, and its `misc` bits.
    pub(super) raw: (RecordKind, u16),
    /// The thread's name.
    pub(super) name: &'a str,
    /// The time as it is shown.
    pub(super) time: u64,
}

impl Worker<'_> {
    /// Call it once for each record, since times may count from the one before.
    #[inline]
    pub(super) fn start<'a>(&mut self, fields: F, id: SampleId, raw: (RecordKind, u16), name: &'a str) -> Start<'a> {
        Start { fields, id, raw, name, time: if fields.contains(F::TIME) { self.shown_time(id.time) } else { 0 } }
    }

    #[inline]
    pub(super) fn start_line(&self, start: &Start<'_>, before_stack: bool, out: &mut Vec<u8>) {
        let (Start { fields, id, raw, name, time }, settings) = (start, &self.script.settings);
        if fields.contains(F::COMM) {
            let (name, width) = match (settings.narrow, before_stack) {
                (true, _) => (&name[..name.floor_char_boundary(8)], 8_usize),
                (_, true) => (*name, 0),
                _ => (*name, 16),
            };
            out.repeated(b' ', width.saturating_sub(name.len())).name(name);
            out.push(b' ');
        }
        match (fields.contains(F::PID), fields.contains(F::TID)) {
            (true, true) => out.decimal_right(id.pid, 7).text("/").decimal_left(id.tid, 7).text(" "),
            (true, false) => out.decimal_right(id.pid, 7).text(" "),
            (false, true) => out.decimal_right(id.tid, 7).text(" "),
            (false, false) => out,
        };
        if fields.contains(F::CPU) {
            match u64::try_from(id.cpu) {
                _ if settings.narrow => out.decimal_right(id.cpu, 3).text(" "),
                Ok(cpu) => out.text("[").decimal_zeros(cpu, 3).text("] "),
                Err(_) => out.text("[-01] "),
            };
        }
        if fields.contains(F::MISC) {
            out.left(misc_letters(*raw), 6);
        }
        if fields.contains(F::TOD) {
            self.time_of_day(id.time, out);
            out.push(b' ');
        }
        if fields.contains(F::TIME) {
            out.seconds(*time, 5, settings.nanoseconds).text(": ");
        }
    }

    pub(super) fn time_of_day(&self, time: u64, out: &mut Vec<u8>) {
        let Some((shift, zone)) = &self.script.wall_clock else { return };
        let time = time.wrapping_add(*shift);
        let (unit, digits) = if self.script.settings.nanoseconds { (1, 9) } else { (1000, 6) };
        out.text(local_time(time / 1_000_000_000, zone)).text(".").decimal_zeros(time % 1_000_000_000 / unit, digits);
    }

    #[inline]
    pub(super) fn sample_as_text(
        &mut self,
        view: &SampleView<'_>,
        stack: &[Frame],
        cookie: Option<u64>,
        style: &EventStyle,
        out: &mut Vec<u8>,
    ) {
        let (sample, timeline, fields) = (view.sample, view.timeline, style.fields);
        let name = &timeline.name(view.task.thread.name);
        let start = self.start(fields, sample.id, (RecordKind::SAMPLE, sample.misc), name);
        self.start_line(&start, style.shows_stack, out);
        if fields.contains(F::PERIOD) {
            out.decimal_right(sample.period, 10).text(" ");
        }
        if fields.contains(F::EVENT) {
            out.text(&style.label);
        }
        if fields.contains(F::FLAGS) {
            // Only samples decoded from a hardware trace have any.
            out.repeated(b' ', 24);
        }
        if let Some((_, printer)) = style.tracepoint.as_ref().filter(|_| fields.contains(F::TRACE)) {
            out.text(self.trace_texts.of(printer, view));
        }
        self.memory_access(view, fields, out);
        if style.shows_stack {
            self.stack_lines(stack, cookie, fields, timeline, out);
        } else if fields.contains(F::IP) {
            out.text(" ").address(sample.ip).text(self.frames.single(&view.leaf(), Look::single(fields), timeline));
        }
        self.after_location(view, fields, out);
        out.push(b'\n');
        if fields.contains(F::SRCCODE) {
            self.source_code(view.leaf(), view, out);
        }
        if fields.contains(F::METRIC) {
            self.note_member(view, &start);
        }
    }

    fn note_member(&mut self, view: &SampleView<'_>, start: &Start<'_>) {
        let mut reading = std::mem::take(&mut self.reading);
        if reading.moment.replace(view.moment).is_none() {
            reading.start.clear();
            self.start_line(start, false, &mut reading.start);
            // A member that did not advance never comes.
            reading.changes = vec![None; self.script.events.len()];
            let members = view.sample.counts.iter().filter_map(|count| self.script.layout.event_of_id(count.id));
            members.for_each(|event| reading.changes[event] = Some(0));
        }
        reading.changes[view.event] = Some(view.sample.period);
        self.reading = GroupReading { last_member: view.event, ..reading };
    }

    #[inline]
    fn stack_lines(&mut self, stack: &[Frame], cookie: Option<u64>, fields: F, timeline: &Timeline, out: &mut Vec<u8>) {
        out.push(b'\n');
        let start = |out: &mut Vec<u8>, address| _ = out.text("\t").address(address);
        self.frames.stack(stack, Look::in_stack(fields), timeline, out, start, |out| out.push(b'\n'));
        if let Some(cookie) = cookie {
            let shown = |field, text| if fields.contains(field) { text } else { "" };
            out.text("\t")
                .address(cookie)
                .text(shown(F::SYM, " (cookie)"))
                .text(shown(F::DSO, " ([unknown])"))
                .text("\n");
        }
    }

    /// The user frames that the kernel wrote after their samples.
    pub(super) fn deferred_stack(&mut self, view: &RecordView<'_>, cookie: u64, stack: &[Frame], out: &mut Vec<u8>) {
        let RecordView { id, timeline, ref record, .. } = *view;
        let style = &self.script.events[view.event.unwrap_or(0)];
        let name = timeline.name(timeline.thread(id.pid, id.tid, view.moment).0.name);
        let start = self.start(style.fields, id, (record.kind, record.misc), &name);
        self.start_line(&start, style.shows_stack, out);
        out.text("DEFERRED CALLCHAIN [cookie: ").hex(cookie).text("]");
        if style.shows_stack {
            self.stack_lines(stack, None, style.fields, timeline, out);
        }
        out.push(b'\n');
    }

    #[inline]
    fn memory_access(&mut self, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) {
        let sample = view.sample;
        if fields.contains(F::ADDR) {
            out.address(sample.addr);
            if view.attr.addr_has_symbol() {
                let look = Look::single(fields - F::SRCLINE);
                out.text(self.frames.single(&view.locate_anywhere(sample.addr), look, view.timeline));
            }
        }
        if fields.contains(F::DATA_SRC) {
            let text =
                self.data_sources.entry(sample.data_src).or_insert_with(|| DataSource(sample.data_src).to_string());
            self.carry.data_source_width = self.carry.data_source_width.max(text.len());
            out.address(sample.data_src).text(" ").left(text, self.carry.data_source_width);
        }
        let weights = [sample.weight, sample.weight2.into(), sample.weight3.into()];
        for (field, weight) in [F::WEIGHT, F::INS_LAT, F::RETIRE_LAT].into_iter().zip(weights) {
            if fields.contains(field) {
                out.decimal_right(weight, 16);
            }
        }
        if fields.contains(F::CGROUP) {
            out.text(" ").name(view.timeline.cgroup(sample.cgroup).unwrap_or("unknown"));
        }
    }

    #[inline]
    fn after_location(&mut self, view: &SampleView<'_>, fields: F, out: &mut Vec<u8>) {
        let sample = view.sample;
        if fields.contains(F::IREGS) {
            self.registers(&sample.interrupt_registers, out);
        }
        if fields.contains(F::UREGS) {
            self.registers(&sample.user_registers, out);
        }
        if fields.intersects(F::BRSTACK | F::BRSTACKSYM | F::BRSTACKOFF) {
            self.branch_stack(view, fields, out);
        }
        if fields.contains(F::BPF_OUTPUT) && bpf_output::is_event(view.attr) {
            out.push(b'\n');
            bpf_output::print_dump(sample.raw, out);
        }
        if fields.intersects(F::INSN | F::INSNLEN | F::DISASM | F::BLOCKS) {
            self.instructions(view, fields, out);
        }
        if fields.contains(F::PHYS_ADDR) {
            out.address(sample.phys_addr);
        }
        for (field, size) in [(F::DATA_PAGE_SIZE, sample.data_page_size), (F::CODE_PAGE_SIZE, sample.code_page_size)] {
            if fields.contains(field) {
                out.text(" ").text(page_size(size));
            }
        }
    }

    fn registers(&self, registers: &Registers<'_>, out: &mut Vec<u8>) {
        if registers.abi != 0 {
            out.text(" ABI:").decimal(registers.abi).text(" ");
        }
        for (number, value) in registers.iter() {
            out.right(self.register_name(number), 5).text(":0x").hex(value).text(" ");
        }
    }

    pub(super) fn register_name(&self, number: u32) -> &'static str {
        self.script.register_names.get(number as usize).unwrap_or(&"unknown")
    }
}

pub(super) fn misc_letters((kind, bits): (RecordKind, u16)) -> String {
    let mode = ["", "K", "U", "H", "G", "g"].get(CpuMode::from_misc(bits) as usize).unwrap_or(&"");
    let has = |bit| bits & bit != 0;
    let detail =
        match kind {
            RecordKind::MMAP | RecordKind::MMAP2 if has(misc::MMAP_DATA) => "M",
            RecordKind::COMM if has(misc::COMM_EXEC) => "E",
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE if has(misc::SWITCH_OUT) => {
                if has(misc::SWITCH_OUT_PREEMPT) { "Sp" } else { "S" }
            }
            _ => "",
        };
    [mode, detail].concat()
}

//! The text of `-D`: every record as bytes and as fields.

use std::io::Write;

use perfo_data::{Attr, Header, Layout, RawRecord, ReadFormat, RecordKind, Registers, Sample, SampleType, context};
use perfo_timeline::Item;

use super::side_band;
use crate::text::{Append, page_size};

/// Spells out the records of one recording.
pub struct Dump {
    file: String,
    layout: Layout,
    register_names: &'static [&'static str],
}

impl Dump {
    /// For the recording that is called `file`.
    pub fn new(file: &str, header: &Header) -> Self {
        let register_names = perfo_data::register_names(header.features.arch.as_deref().unwrap_or_default());
        Self { file: file.to_owned(), layout: Layout::new(&header.events), register_names }
    }

    /// Appends a record of a stream; for a sample, its thread and binary too.
    pub fn item(&self, item: Item<'_>, out: &mut Vec<u8>) {
        match item {
            Item::Other(view) => self.record(&view.record, view.moment.position, out),
            Item::Sample(view) => {
                view.record.inspect(|record| self.record(record, view.moment.position, out));
                let (thread, module) = (&view.task.thread, view.timeline.module(view.leaf().place.module));
                out.text(" ... thread: ").name(&*view.timeline.name(thread.name)).text(":").decimal(thread.tid);
                out.text("\n ...... dso: ").name(module.long_name.replace("[unknown]", "<not found>")).text("\n");
            }
        }
    }

    /// Appends the record that lies at `position`.
    pub fn record(&self, raw: &RawRecord<'_>, position: u64, out: &mut Vec<u8>) {
        let bytes = &raw.as_bytes()[..RawRecord::HEADER_SIZE + raw.body().len()];
        out.text("\n").hex_prefixed(position).text("@").name(&self.file).text(" [").hex_prefixed(bytes.len() as u64);
        out.text("]: event: ").decimal(raw.kind.0).text("\n.\n. ... raw event: size ");
        out.decimal(bytes.len()).text(" bytes\n");
        hex_dump(bytes, out);

        let attr = self.layout.event_of(raw).map(|(_, attr)| attr).filter(|_| raw.kind == RecordKind::SAMPLE);
        let sample = attr.and_then(|attr| Some((Sample::parse(raw, attr).ok()?, attr)));
        let id = sample.as_ref().map_or_else(|| self.layout.trailer(raw), |(sample, _)| sample.id);
        let any_has = |field| self.layout.attrs().iter().any(|attr| attr.sample_type.contains(field));
        out.text("\n");
        if any_has(SampleType::CPU) {
            out.decimal(id.cpu.max(0)).text(" ");
        }
        if any_has(SampleType::TIME) {
            out.decimal(id.time).text(" ");
        }
        out.hex_prefixed(position).text(" [").hex_prefixed(bytes.len() as u64).text("]: ");
        match sample {
            Some((sample, attr)) => self.sample(&sample, attr, out),
            None => side_band(raw, &self.layout, out),
        }
    }

    fn sample(&self, sample: &Sample<'_>, attr: &Attr, out: &mut Vec<u8>) {
        use SampleType as S;
        let has = |fields| attr.sample_type.intersects(fields);
        out.text("PERF_RECORD_SAMPLE(IP, 0x").hex(sample.misc.into()).text("): ").decimal(sample.id.pid).text("/");
        out.decimal(sample.id.tid).text(": ").hex_prefixed(sample.ip).text(" period: ").decimal(sample.period);
        out.text(" addr: ").hex_prefixed(sample.addr).text("\n");
        if has(S::CALLCHAIN) {
            callchain(sample, out);
        }
        if has(S::BRANCH_STACK) {
            branches(sample, out);
        }
        if has(S::REGS_USER) {
            self.registers("user", &sample.user_registers, out);
        }
        if has(S::REGS_INTR) {
            self.registers("intr", &sample.interrupt_registers, out);
        }
        let mut line = |fields, text: &dyn Fn() -> String| _ = has(fields).then(|| out.text(text()).text("\n"));
        line(S::STACK_USER, &|| format!("... ustack: size {}", sample.user_stack.len()));
        line(S::WEIGHT, &|| format!("... weight: {}", sample.weight));
        line(S::WEIGHT_STRUCT, &|| {
            format!("... weight: {},{:#x},{:#x}", sample.weight, sample.weight2, sample.weight3)
        });
        line(S::DATA_SRC, &|| format!(" . data_src: {:#x}", sample.data_src));
        line(S::PHYS_ADDR, &|| format!(" .. phys_addr: {:#x}", sample.phys_addr));
        line(S::DATA_PAGE_SIZE, &|| format!(" .. data page size: {}", page_size(sample.data_page_size)));
        line(S::CODE_PAGE_SIZE, &|| format!(" .. code page size: {}", page_size(sample.code_page_size)));
        line(S::TRANSACTION, &|| format!("... transaction: {:x}", sample.transaction));
        if has(S::READ) {
            counts(sample, attr.read_format, out);
        }
    }

    fn registers(&self, side: &str, registers: &Registers<'_>, out: &mut Vec<u8>) {
        let abi = ["none", "32-bit", "64-bit"].get(registers.abi as usize).unwrap_or(&"unknown");
        _ = writeln!(out, "... {side} regs: mask {:#x} ABI {abi}", registers.mask);
        for (number, value) in registers.iter() {
            let name = self.register_names.get(number as usize).unwrap_or(&"unknown");
            out.text(".... ").left(name, 5).text(" 0x").hex_zeros(value, 16).text("\n");
        }
    }
}

fn hex_dump(bytes: &[u8], out: &mut Vec<u8>) {
    for (offset, row) in (0..).step_by(16).zip(bytes.chunks(16)) {
        let mut line = [b' '; 3 * 16 + 2 + 16];
        for (column, &byte) in row.iter().enumerate() {
            let digits = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
            line[3 * column + 1..][..2].copy_from_slice(&digits);
            line[3 * 16 + 2 + column] = if (b' '..=b'~').contains(&byte) { byte } else { b'.' };
        }
        out.text(".  ").hex_zeros(offset, 4).text(": ").text(line).text("\n");
    }
}

fn callchain(sample: &Sample<'_>, out: &mut Vec<u8>) {
    out.text("... FP chain: nr:").decimal(sample.callchain.len()).text("\n");
    for (index, address) in sample.callchain.iter().enumerate() {
        out.text("..... ").decimal_right(index, 2).text(": ").hex_zeros(address, 16).text(match address {
            context::HYPERVISOR => " (PERF_CONTEXT_HV)\n",
            context::KERNEL => " (PERF_CONTEXT_KERNEL)\n",
            context::USER => " (PERF_CONTEXT_USER)\n",
            context::USER_DEFERRED => " (PERF_CONTEXT_USER_DEFERRED)\n",
            context::GUEST_KERNEL => " (PERF_CONTEXT_GUEST_KERNEL)\n",
            context::GUEST_USER => " (PERF_CONTEXT_GUEST_USER)\n",
            _ => "\n",
        });
    }
}

fn branches(sample: &Sample<'_>, out: &mut Vec<u8>) {
    out.text("... branch stack: nr:").decimal(sample.branches.len()).text("\n");
    for (index, it) in sample.branches.iter().enumerate() {
        let flags = [(it.mispredicted, b'M'), (it.predicted, b'P'), (it.abort, b'A'), (it.in_transaction, b'T')];
        out.text("..... ").decimal_right(index, 2).text(": ").hex_zeros(it.from, 16).text(" -> ").hex_zeros(it.to, 16);
        out.text(" ").decimal(it.cycles).text(" cycles ").text(flags.map(|(set, flag)| if set { flag } else { b' ' }));
        out.text(" 0 ").text(it.kind_name()).text(" ").text(it.speculation_name().unwrap_or_default()).text("\n");
    }
}

fn counts(sample: &Sample<'_>, format: ReadFormat, out: &mut Vec<u8>) {
    out.text("... sample_read:\n");
    if format.contains(ReadFormat::TOTAL_TIME_ENABLED) {
        _ = writeln!(out, "...... time enabled {:016x}", sample.counts.time_enabled);
    }
    if format.contains(ReadFormat::TOTAL_TIME_RUNNING) {
        _ = writeln!(out, "...... time running {:016x}", sample.counts.time_running);
    }
    if format.contains(ReadFormat::GROUP) {
        _ = writeln!(out, ".... group nr {}", sample.counts.iter().len());
    }
    for count in sample.counts.iter() {
        out.text("..... id ").hex_zeros(count.id, 16).text(", value ").hex_zeros(count.value, 16);
        if format.contains(ReadFormat::LOST) {
            out.text(", lost ").decimal(count.lost);
        }
        out.text("\n");
    }
}

//! The dictionary that describes a sample to a Python script.

use std::collections::hash_map::Entry;

use perfo_data::{DataSource, ReadFormat, SampleType};
use perfo_timeline::{Frame, ModuleId, SampleView, Timeline};

use super::pickle::Pickle;
use super::python::Python;
use perfo_data::text::Append;

/// The `data_src` that says of every part that it is not known, and its text.
const NO_DATA_SOURCE: (u64, &str) = (0x1e_0508_0021, "|OP N/A|LVL N/A|SNP N/A|TLB N/A|LCK N/A|BLK  N/A");

/// What scripts get for the `data_src`, `id` and `stream_id` of a sample, whether it has them or not.
pub(super) fn optional_fields(view: &SampleView<'_>) -> [u64; 3] {
    let or = |field, value, absent| if view.attr.sample_type.intersects(field) { value } else { absent };
    [
        or(SampleType::DATA_SRC, view.sample.data_src, NO_DATA_SOURCE.0),
        or(SampleType::ID | SampleType::IDENTIFIER | SampleType::READ, view.sample.id.id, u64::MAX),
        or(SampleType::STREAM_ID, view.sample.id.stream_id, u64::MAX),
    ]
}

impl Python<'_> {
    pub(super) fn sample_dict(&mut self, view: &SampleView<'_>, stack: &[Frame]) {
        let (source, sample, out) = (&self.sources[view.event], view.sample, &mut self.out);
        out.open().name("ev_name").name(&source.name).name("attr").bytes(&source.attr_bytes).name("sample");
        numbers(view, out);
        out.name("raw_buf").bytes(sample.raw).name("comm").name(&view.timeline.name(view.task.thread.name));
        let keys = ["dso", "dso_bid", "dso_map_start", "dso_map_end", "map_pgoff", "symbol", "symoff"];
        location(view.leaf(), keys, view, out);
        out.name("callchain");
        self.callchain(stack, view.timeline);
        branches(view, &mut self.out);
        for (key, registers) in [("iregs", sample.interrupt_registers), ("uregs", sample.user_registers)] {
            if registers.abi != 0 {
                let mut text = Vec::new();
                for (number, value) in registers.iter() {
                    let name = self.register_names.get(number as usize).unwrap_or(&"unknown");
                    text.right(name, 5).text(":0x").hex(value).text(" ");
                }
                self.out.name(key).text(text);
            }
        }
        self.out.end_dict();
    }

    /// The list of the frames of `stack`.
    #[inline]
    pub(super) fn callchain(&mut self, stack: &[Frame], timeline: &Timeline) {
        if stack.is_empty() {
            self.out.empty_list();
            return;
        }
        let out = self.out.open();
        for frame @ &Frame { address, place, .. } in stack {
            let slot = match self.frames.entry((address, place)) {
                Entry::Vacant(slot) => slot.insert(Vec::new()),
                Entry::Occupied(known) => {
                    known.get().iter().for_each(|&memo| _ = out.recall(memo));
                    continue;
                }
            };
            let functions = self.entries.of(frame, timeline);
            for function in functions.iter().map(Some).chain(functions.is_empty().then_some(None)) {
                out.open().name("ip").int(address);
                if let Some(it) = function {
                    out.name("sym").open().name("start").int(it.start).name("end").int(it.end);
                    out.name("binding").int(it.binding).name("name").name(&it.name).end_dict();
                    out.name("sym_off").int(it.offset);
                    it.line.as_ref().inspect(|line| _ = out.name("sym_srcline").text(line));
                }
                if place.module != ModuleId::UNKNOWN {
                    out.name("dso").name(&timeline.module(place.module).long_name);
                }
                slot.push(out.end_dict().remember());
            }
        }
        out.end_list();
    }
}

fn numbers(view: &SampleView<'_>, out: &mut Pickle) {
    let (sample, format, [data_source, id, stream_id]) = (view.sample, view.attr.read_format, optional_fields(view));
    out.open().name("id").int(id).name("stream_id").int(stream_id).name("pid").int(sample.id.pid);
    out.name("tid").int(sample.id.tid).name("cpu").int(sample.id.cpu.cast_unsigned()).name("ip").int(sample.ip);
    out.name("time").int(sample.id.time).name("period").int(sample.period);
    out.name("phys_addr").int(sample.phys_addr).name("addr").int(sample.addr);
    if format.contains(ReadFormat::TOTAL_TIME_ENABLED) {
        out.name("time_enabled").int(sample.counts.time_enabled);
    }
    if format.contains(ReadFormat::TOTAL_TIME_RUNNING) {
        out.name("time_running").int(sample.counts.time_running);
    }
    out.name("values").open();
    for count in sample.counts.iter().chain((sample.counts.iter().len() == 0).then(Default::default)) {
        out.open().int(count.id).int(count.value).int(count.lost).end_tuple();
    }
    out.end_list().name("weight").int(sample.weight).name("ins_lat").int(sample.weight2);
    out.name("transaction").int(sample.transaction).name("datasrc").int(data_source).name("datasrc_decode");
    if data_source == NO_DATA_SOURCE.0 {
        out.name(NO_DATA_SOURCE.1);
    } else {
        out.name(&DataSource(data_source).to_string());
    }
    out.name("cpumode").int(sample.cpu_mode() as u8);
    if view.attr.sample_type.contains(SampleType::ADDR) && view.attr.addr_has_symbol() {
        let keys = [
            "addr_dso",
            "addr_dso_bid",
            "addr_dso_map_start",
            "addr_dso_map_end",
            "addr_map_pgoff",
            "addr_symbol",
            "addr_symoff",
        ];
        location(view.locate_anywhere(sample.addr), keys, view, out.name("addr_correlates_sym").bool(true));
    }
    out.end_dict();
}

/// Those of the binary, its build-id, its mapping and the symbol that are known.
fn location(frame: Frame, keys: [&str; 7], view: &SampleView<'_>, out: &mut Pickle) {
    let [binary, build_id, start, end, file_offset, symbol, offset] = keys;
    let Some(map) = view.maps(frame.mode).find(frame.address) else { return };
    let module = view.timeline.module(map.module);
    out.name(binary).name(&module.long_name).name(build_id);
    let mut digits = Vec::new();
    module.build_id.iter().flat_map(|id| id.as_bytes()).for_each(|&byte| _ = digits.hex_zeros(byte.into(), 2));
    out.text(digits).name(start).int(map.start).name(end).int(map.end);
    out.name(file_offset).int(if module.is_kernel() { 0 } else { map.offset });
    if let Some(found) = module.symbol(frame.place) {
        out.name(symbol).name(found.name()).name(offset).int(frame.place.offset.wrapping_sub(found.start));
    }
}

fn branches(view: &SampleView<'_>, out: &mut Pickle) {
    let place = |address| view.locate_anywhere(address).place;
    out.name("brstack").open();
    for it in view.sample.branches.iter() {
        let [from, to] = [it.from, it.to].map(|address| &view.timeline.module(place(address).module).long_name);
        out.open().name("from").int(it.from).name("to").int(it.to).name("mispred").bool(it.mispredicted);
        out.name("predicted").bool(it.predicted).name("in_tx").bool(it.in_transaction).name("abort").bool(it.abort);
        out.name("cycles").int(it.cycles).name("from_dsoname").name(from).name("to_dsoname").name(to).end_dict();
    }
    out.end_list().name("brstacksym").open();
    for it in view.sample.branches.iter() {
        out.open();
        for (key, place) in [("from", place(it.from)), ("to", place(it.to))] {
            let symbol = view.timeline.symbol(place);
            let name = symbol.map(|symbol| format!("{}+{:#x}", symbol.name(), place.offset.wrapping_sub(symbol.start)));
            out.name(key).name(name.as_deref().unwrap_or("[unknown]"));
        }
        let flag = |is_set, letter| if is_set { letter } else { "-" };
        out.name("pred").name(if it.predicted { "P" } else { flag(it.mispredicted, "M") });
        out.name("in_tx").name(flag(it.in_transaction, "X")).name("abort").name(flag(it.abort, "A")).end_dict();
    }
    out.end_list();
}

//! The calls that a Python script gets if it sets `perf_db_export_mode`: rows of tables, each before its first use.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;
use perfo_data::{Record, Switch};
use perfo_stacks::StackBuilder;
use perfo_timeline::{Frame, ModuleId, Moment, NameId, RecordView, SampleView, Thread, Timeline};

use super::pickle::Pickle;
use super::python::Python;
use super::sample::optional_fields;
use super::stacks::stack_of;
use super::{Encoder, Tracepoint};

/// Every row belongs to the host.
const MACHINE: u64 = 1;

/// The ids of the rows of one table. They count from 1, and 0 stands for none.
struct Table<K>(HashMap<K, u64>);

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + Hash> Table<K> {
    /// The id for `key`, and whether it is new.
    fn id(&mut self, key: K) -> (u64, bool) {
        let next = self.0.len() as u64 + 1;
        match self.0.entry(key) {
            Entry::Occupied(known) => (*known.get(), false),
            Entry::Vacant(slot) => (*slot.insert(next), true),
        }
    }
}

#[derive(Default)]
struct Tables {
    machines: Table<()>,
    events: Table<usize>,
    threads: Table<(i32, u64)>,
    names: Table<(u64, NameId)>,
    named_threads: Table<(u64, u64)>,
    modules: Table<ModuleId>,
    symbols: Table<(ModuleId, u32)>,
    /// By parent, symbol and, where there is no symbol, address.
    call_paths: Table<[u64; 3]>,
    samples: u64,
    switches: u64,
    /// When each thread last got a name, and whether by an exec.
    namings: HashMap<i32, (u64, bool)>,
}

pub(super) struct Database<'f> {
    python: Python<'f>,
    tables: Tables,
}

impl<'f> Database<'f> {
    pub(super) fn new(python: Python<'f>) -> Self {
        Self { python, tables: Tables::default() }
    }

    /// Sends a row, if the script wants its table.
    fn row(&mut self, table: &str, columns: impl FnOnce(&mut Pickle) -> &mut Pickle) {
        if self.python.feed.offer.has(table) {
            columns(self.python.out.call(table)).end_call();
        }
    }

    /// Sends a row of numbers. Databases have no unsigned type, so large ones wrap.
    fn numbers(&mut self, table: &str, columns: &[u64]) {
        self.row(table, |out| columns.iter().fold(out, |out, column| out.int(column.cast_signed())));
    }

    /// The ids of a thread and of the name of its process.
    fn task(&mut self, thread: &Thread, moment: Moment, timeline: &Timeline) -> [u64; 2] {
        if self.tables.machines.id(()).1 {
            self.row("machine_table", |out| out.int(MACHINE).int(-1).text(""));
            self.row("branch_type_table", |out| out.int(0).text("no branch"));
        }
        let leader = timeline.task(thread.pid, thread.pid, moment).thread;
        let process = self.thread(&leader, None);
        let (name, is_new) = self.tables.names.id((process, leader.name));
        if is_new {
            let (time, exec) = self.tables.namings.get(&leader.tid).copied().unwrap_or_default();
            let text = timeline.name(leader.name);
            self.row("comm_table", |out| out.int(name).text(&*text).int(process).int(time).int(u8::from(exec)));
        }
        let own = self.thread(thread, Some(process));
        if let (link, true) = self.tables.named_threads.id((name, own)) {
            self.numbers("comm_thread_table", &[link, name, own]);
        }
        [own, name]
    }

    fn thread(&mut self, thread: &Thread, process: Option<u64>) -> u64 {
        let (id, is_new) = self.tables.threads.id((thread.tid, thread.birth));
        if is_new {
            let process = process.unwrap_or(id);
            self.row("thread_table", |out| out.int(id).int(MACHINE).int(process).int(thread.pid).int(thread.tid));
        }
        id
    }

    /// The ids of the binary and the symbol, and the offset in that.
    fn location(&mut self, frame: Frame, timeline: &Timeline) -> [u64; 3] {
        let (place, module) = (frame.place, timeline.module(frame.place.module));
        if place.module == ModuleId::UNKNOWN {
            return [0; 3];
        }
        let (binary, is_new) = self.tables.modules.id(place.module);
        if is_new {
            let build_id = module.build_id.map(|id| id.to_string()).unwrap_or_default();
            let (short, long) = (&module.short_name, &module.long_name);
            self.row("dso_table", |out| out.int(binary).int(MACHINE).text(short).text(long).text(build_id));
        }
        let Some(symbol) = module.symbol(place) else { return [binary, 0, 0] };
        let (id, is_new) = self.tables.symbols.id((place.module, symbol.index));
        if is_new {
            let [start, end] = [symbol.start, symbol.start.wrapping_add(symbol.size)].map(u64::cast_signed);
            let (binding, name) = (symbol.binding.number(), symbol.name());
            self.row("symbol_table", |out| out.int(id).int(binary).int(start).int(end).int(binding).text(name));
        }
        [binary, id, place.offset.wrapping_sub(symbol.start)]
    }

    fn call_path(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder) -> u64 {
        let frames = stack_of(view, stacks);
        let mut path = if frames.is_empty() { 0 } else { self.extend_path([0; 3]) };
        for frame in frames.iter().rev() {
            let [_, symbol, _] = self.location(*frame, view.timeline);
            path = self.extend_path([path, symbol, if symbol == 0 { frame.address } else { 0 }]);
        }
        path
    }

    fn extend_path(&mut self, step @ [parent, symbol, address]: [u64; 3]) -> u64 {
        let (id, is_new) = self.tables.call_paths.id(step);
        if is_new {
            self.numbers("call_path_table", &[id, parent, symbol, address]);
        }
        id
    }

    fn sample_row(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder) {
        let (sample, timeline, (event, is_new)) = (view.sample, view.timeline, self.tables.events.id(view.event));
        if is_new {
            let name = &self.python.sources[view.event].name;
            self.row("evsel_table", |out| out.int(event).text(name));
        }
        let task = self.task(&view.task.thread, view.moment, timeline);
        let code = self.location(view.leaf(), timeline);
        let path =
            if self.python.feed.offer.has("perf_db_export_callchains") { self.call_path(view, stacks) } else { 0 };
        let data = if view.attr.addr_has_symbol() {
            self.location(view.locate_anywhere(sample.addr), timeline)
        } else {
            [0; 3]
        };
        let [data_source, id, stream_id] = optional_fields(view);
        self.tables.samples += 1;
        // The zeros are for what only a hardware trace knows.
        let columns: [&[u64]; _] = [
            &[self.tables.samples, event, MACHINE],
            &task,
            &code,
            &[sample.ip, sample.id.time, i64::from(sample.id.cpu).cast_unsigned()],
            &data,
            &[sample.addr, sample.period, sample.weight, sample.transaction, data_source, 0, 0, path, 0, 0, 0],
            &[id, stream_id, sample.weight2.into()],
        ];
        self.numbers("sample_table", &columns.concat());
    }

    fn switch(&mut self, switch: Switch, view: &RecordView<'_>) {
        let mut task =
            |(pid, tid)| self.task(&view.timeline.task(pid, tid, view.moment).thread, view.moment, view.timeline);
        let (own, other) = (task((view.id.pid, view.id.tid)), switch.other.map_or([0; 2], task));
        let (from, to) = if switch.out { (own, other) } else { (other, own) };
        self.tables.switches += 1;
        let when = [self.tables.switches, MACHINE, view.id.time, i64::from(view.id.cpu).cast_unsigned()];
        let flags = u64::from(switch.out) | u64::from(switch.preempted) << 1;
        self.numbers("context_switch_table", &[&when[..], &from, &to, &[flags]].concat());
    }
}

impl Encoder for Database<'_> {
    fn clear(&mut self) {
        self.python.clear();
    }

    fn define_names(&mut self, tracepoint: &Tracepoint) {
        self.python.define_names(tracepoint);
    }

    fn sample(&mut self, view: &SampleView<'_>, stacks: &mut StackBuilder) {
        match self.python.sources[view.event].tracepoint {
            None => self.sample_row(view, stacks),
            Some(_) => self.python.sample(view, stacks),
        }
    }

    fn record(&mut self, view: &RecordView<'_>) {
        match Record::parse(&view.record) {
            Ok(Record::Switch(switch)) => self.switch(switch, view),
            Ok(Record::Comm(comm)) => _ = self.tables.namings.insert(comm.tid, (view.id.time, comm.exec)),
            Ok(Record::Fork { task, .. }) => _ = self.tables.namings.insert(task.tid, (task.time, false)),
            _ => self.python.record(view),
        }
    }

    fn message(&mut self) -> &[u8] {
        self.python.message()
    }
}

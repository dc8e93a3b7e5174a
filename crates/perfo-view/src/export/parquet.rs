//! A Parquet table with a row for each sample, for querying the recordings of many machines together.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnPath;
use perfo_analysis::profile::{Kind, Naming, Numbered, stack_of};
use perfo_data::{AcrossCores, SampleId};
use perfo_timeline::{Frame, Item, NameId, Place, SampleView, Session, Slice, Timeline};

use super::{Error, Selection, wall_clock_offset};

/// Signed numbers and microseconds, because Spark reads neither unsigned numbers nor nanoseconds as they are.
const SCHEMA: &str = "message sample {
    optional binary host (STRING);
    optional int64 time (TIMESTAMP(MICROS, true));
    optional int64 clock_ns;
    required binary event (STRING);
    optional binary pmu (STRING);
    required int64 period;
    optional int32 cpu;
    optional int32 pid;
    optional int32 tid;
    required binary process (STRING);
    required binary thread (STRING);
    required binary function (STRING);
    required binary module (STRING);
    optional binary build_id (STRING);
    required int64 module_offset;
    required group stack (LIST) { repeated group list { required binary element (STRING); } }
    required group stack_modules (LIST) { repeated group list { required binary element (STRING); } }
}";

/// A row group ends at this many frames, which bounds the memory in use.
const GROUP_FRAMES: usize = 2 << 20;
const GROUP_ROWS: usize = 128 << 10;
/// How many rows are turned into the writer's values at once.
const BATCH: usize = 512;

/// How samples become rows.
pub struct Parquet<'a> {
    /// Which samples.
    pub selection: &'a Selection,
    /// How their frames are named.
    pub naming: Naming,
    /// The machine's name, in place of the recorded one.
    pub host: Option<&'a str>,
}

/// A sample, as far as it can be worked out in parallel.
struct Taken {
    id: SampleId,
    period: u64,
    event: usize,
    process: NameId,
    thread: NameId,
    stack: Range<usize>,
}

#[derive(Default)]
struct Prepared {
    samples: Vec<Taken>,
    places: Vec<Place>,
    frames: Vec<Frame>,
}

impl Prepared {
    fn add(&mut self, view: &mut SampleView<'_, '_>) {
        let (id, timeline, start) = (view.sample.id, view.timeline, self.places.len());
        stack_of(view, &mut self.frames);
        self.places.extend(self.frames.iter().map(|frame| frame.place));
        let thread = timeline.first_name(&view.task.thread);
        let leader = (id.pid != id.tid).then(|| timeline.task(id.pid, id.pid, view.moment).thread);
        let process = leader.map_or(thread, |leader| timeline.first_name(&leader));
        let (period, event, stack) = (view.sample.period, view.event, start..self.places.len());
        self.samples.push(Taken { id, period, event, process, thread, stack });
    }
}

/// The number of a string in [`Table::texts`].
type Text = u32;

/// A function, and the module that it lies in.
#[derive(Clone, Copy, Default)]
struct Call {
    function: Text,
    module: Text,
}

/// What is known of one address.
struct Site {
    /// The functions there, innermost first.
    calls: Vec<Call>,
    /// The one that is not inlined, to which a report charges the sample.
    symbol: Call,
    build_id: Option<Text>,
}

struct Row {
    taken: Taken,
    process: Text,
    thread: Text,
    leaf: Place,
    calls: Range<usize>,
}

/// The row group that is being filled.
#[derive(Default)]
struct Table {
    host: Option<Text>,
    /// The name of each event, and the kind of core if that is left out of it.
    events: Vec<(Text, Option<Text>)>,
    wall_clock_offset: Option<i64>,
    known: Numbered<Box<str>>,
    texts: Vec<ByteArray>,
    sites: HashMap<Place, Site>,
    rows: Vec<Row>,
    calls: Vec<Call>,
}

impl Parquet<'_> {
    /// Writes the table in time order, and returns the number of its rows.
    pub fn write(&self, session: &mut Session, out: impl Write + Send) -> Result<u64, Error> {
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for list in ["stack", "stack_modules"] {
            let path = ColumnPath::new([list, "list", "element"].map(String::from).into());
            properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
        }
        let mut file =
            SerializedFileWriter::new(out, Arc::new(parse_message_type(SCHEMA)?), properties.build().into())?;

        let header = session.header();
        let mut table = Table { wall_clock_offset: wall_clock_offset(header), ..Table::default() };
        table.host = self.host.or(header.features.hostname.as_deref()).map(|host| table.text(host));
        table.events = header.events.iter().map(|event| (table.text(&event.name), None)).collect();
        for AcrossCores { name, events } in AcrossCores::all(&header.events) {
            for event in events {
                table.events[event] = (table.text(&name), header.events[event].core_pmu().map(|pmu| table.text(pmu)));
            }
        }

        let prepare = |prepared: &mut Prepared, slice: &mut Slice<'_>| {
            slice.for_each(|item| match item {
                Item::Sample(view) if self.selection.admits(view) => prepared.add(view),
                _ => {}
            });
        };
        session.stream(Prepared::default, prepare, |prepared, slice| {
            for taken in prepared.samples.drain(..) {
                let places = &prepared.places[taken.stack.clone()];
                table.add(taken, places, self.naming, slice.timeline());
                if table.calls.len() >= GROUP_FRAMES || table.rows.len() >= GROUP_ROWS {
                    table.flush(&mut file)?;
                }
            }
            prepared.places.clear();
            Ok::<_, Error>(())
        })?;
        if !table.rows.is_empty() {
            table.flush(&mut file)?;
        }
        Ok(file.close()?.file_metadata().num_rows().cast_unsigned())
    }
}

impl Table {
    fn text(&mut self, text: &str) -> Text {
        let add = |table: &mut Self| {
            table.texts.push(text.into());
            table.known.insert_full(text.into()).0
        };
        self.known.get_index_of(text).unwrap_or_else(|| add(self)) as Text
    }

    fn site(&mut self, place: Place, naming: Naming, timeline: &Timeline) -> Site {
        let build_id = timeline.module(place.module).build_id.map(|build_id| self.text(&build_id.to_string()));
        let mut site = Site { calls: Vec::new(), symbol: Call::default(), build_id };
        for call in naming.calls(place, timeline).into_iter().rev() {
            let names = Call { function: self.text(&call.function.name), module: self.text(&call.function.module) };
            site.calls.push(names);
            if call.function.kind != Kind::Inlined {
                site.symbol = names;
            }
        }
        site
    }

    fn add(&mut self, taken: Taken, places: &[Place], naming: Naming, timeline: &Timeline) {
        let start = self.calls.len();
        for &place in places {
            if let Some(site) = self.sites.get(&place) {
                self.calls.extend(&site.calls);
            } else {
                let site = self.site(place, naming, timeline);
                self.calls.extend(&site.calls);
                self.sites.insert(place, site);
            }
        }
        let (process, thread) = (self.text(&timeline.name(taken.process)), self.text(&timeline.name(taken.thread)));
        let Some(&leaf) = places.first() else { return };
        self.rows.push(Row { taken, process, thread, leaf, calls: start..self.calls.len() });
    }

    /// Writes the columns in the order of the schema.
    fn flush(&mut self, file: &mut SerializedFileWriter<impl Write + Send>) -> Result<()> {
        let mut group = file.next_row_group()?;
        let out = &mut group;
        let text = |text: Text| self.texts[text as usize].clone();
        let clock = |row: &Row| Some(row.taken.id.time.cast_signed()).filter(|&time| time != 0);
        let known = |number: i32| Some(number).filter(|&number| number != -1);

        self.column::<ByteArrayType, _>(out, |_| self.host.map(text))?;
        self.column::<Int64Type, _>(out, |row| Some(clock(row)?.checked_add(self.wall_clock_offset?)? / 1000))?;
        self.column::<Int64Type, _>(out, clock)?;
        self.column::<ByteArrayType, _>(out, |row| [text(self.events[row.taken.event].0)])?;
        self.column::<ByteArrayType, _>(out, |row| self.events[row.taken.event].1.map(text))?;
        self.column::<Int64Type, _>(out, |row| [row.taken.period.cast_signed()])?;
        self.column::<Int32Type, _>(out, |row| known(row.taken.id.cpu))?;
        self.column::<Int32Type, _>(out, |row| known(row.taken.id.pid))?;
        self.column::<Int32Type, _>(out, |row| known(row.taken.id.tid))?;
        self.column::<ByteArrayType, _>(out, |row| [text(row.process)])?;
        self.column::<ByteArrayType, _>(out, |row| [text(row.thread)])?;
        self.column::<ByteArrayType, _>(out, |row| [text(self.sites[&row.leaf].symbol.function)])?;
        self.column::<ByteArrayType, _>(out, |row| [text(self.sites[&row.leaf].symbol.module)])?;
        self.column::<ByteArrayType, _>(out, |row| self.sites[&row.leaf].build_id.map(text))?;
        self.column::<Int64Type, _>(out, |row| [row.leaf.offset.cast_signed()])?;
        let calls = |row: &Row| self.calls[row.calls.clone()].iter();
        self.column::<ByteArrayType, _>(out, |row| calls(row).map(|call| text(call.function)))?;
        self.column::<ByteArrayType, _>(out, |row| calls(row).map(|call| text(call.module)))?;
        group.close()?;
        self.rows.clear();
        self.calls.clear();
        Ok(())
    }

    /// Writes the next column, for which a row has one value, at most one, or a list.
    fn column<T: DataType, I: IntoIterator<Item = T::T>>(
        &self,
        group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
        values_of: impl Fn(&Row) -> I,
    ) -> Result<()> {
        let mut column =
            group.next_column()?.ok_or_else(|| ParquetError::General("the schema has too few columns".into()))?;
        let (mut values, mut defined, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
        for rows in self.rows.chunks(BATCH) {
            for row in rows {
                let before = values.len();
                values.extend(values_of(row));
                let count = values.len() - before;
                defined.extend(std::iter::repeat_n(i16::from(count > 0), count.max(1)));
                repeated.extend((0..count.max(1)).map(|place| i16::from(place > 0)));
            }
            column.typed::<T>().write_batch(&values, Some(&defined), Some(&repeated))?;
            values.clear();
            defined.clear();
            repeated.clear();
        }
        column.close()
    }
}

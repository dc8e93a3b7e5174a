//! A Parquet table with a row for each sample, for querying the recordings of many machines together.

use std::borrow::Borrow;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescPtr, ColumnPath};
use perfo_data::{AcrossCores, Header, SampleId};
use perfo_stacks::{Choice, Code, Descriptions, Detail, Interner, Part, RecentIds, Sink, Step};
use rayon::prelude::*;

use super::{Error, Export, wall_clock_offset};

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

/// The number of a [`Text`].
type TextId = u32;

struct Text(ByteArray);

impl Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        self.0.data()
    }
}

fn number(texts: &Interner<Text>, text: &str) -> TextId {
    texts.intern(text.as_bytes(), |text| Text(text.into()))
}

/// A function, and the module that it lies in.
#[derive(Clone, Copy)]
struct Call {
    function: TextId,
    module: TextId,
}

/// What is known of one address.
struct Site {
    /// The functions there, innermost first. A report charges a sample to the last.
    calls: Vec<Call>,
    build_id: Option<TextId>,
}

struct Row {
    id: SampleId,
    period: u64,
    event: usize,
    process: TextId,
    thread: TextId,
    leaf: Call,
    build_id: Option<TextId>,
    offset: u64,
    calls: Range<usize>,
}

/// The rows of one slice.
pub struct Rows {
    texts: Arc<Interner<Text>>,
    recent: RecentIds,
    sites: Descriptions<Site>,
    rows: Vec<Row>,
    calls: Vec<Call>,
}

impl Part for Rows {
    fn step(&mut self, step: Step<'_>) {
        let Step::Sample(view, Choice::Kept, stacks) = step else { return };
        let site = |code: &Code<'_>| {
            let text = |text: &str| number(&self.texts, text);
            let calls =
                code.calls().map(|call| Call { function: text(&call.label()), module: text(call.module_name()) });
            Site { calls: calls.collect(), build_id: code.module.build_id.map(|build_id| text(&build_id.to_string())) }
        };
        let timeline = view.timeline;
        let start = self.calls.len();
        for frame in stacks.of(view) {
            self.calls.extend(&self.sites.of(frame, timeline, site).calls);
        }
        let leaf = view.leaf();
        let Site { calls, build_id } = self.sites.of(&leaf, timeline, site);
        let id = view.sample.id;
        let leader = if id.pid == id.tid { view.task.thread } else { timeline.thread(id.pid, id.pid, view.moment).0 };
        let [process, thread] = [leader, view.task.thread].map(|thread| {
            let name = timeline.name(timeline.first_name(&thread));
            self.texts.intern_often(name.as_bytes(), |text| Text(text.into()), &mut self.recent)
        });
        self.rows.push(Row {
            id,
            period: view.sample.period,
            event: view.event,
            process,
            thread,
            leaf: calls[calls.len() - 1],
            build_id: *build_id,
            offset: leaf.place.offset,
            calls: start..self.calls.len(),
        });
    }
}

/// A table that is being written, in time order.
pub struct Parquet<W: Write + Send> {
    file: SerializedFileWriter<W>,
    detail: Detail,
    table: Table,
}

/// The row group that is being filled.
#[derive(Default)]
struct Table {
    host: Option<TextId>,
    /// The name of each event, and the kind of core if that is left out of it.
    events: Vec<(TextId, Option<TextId>)>,
    wall_clock_offset: Option<i64>,
    texts: Arc<Interner<Text>>,
    rows: Vec<Row>,
    calls: Vec<Call>,
}

impl<W: Write + Send> Parquet<W> {
    /// `detail` says how frames are named, and `host` takes the place of the machine's recorded name.
    pub fn new(header: &Header, detail: Detail, host: Option<&str>, out: W) -> Result<Self, Error> {
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for list in ["stack", "stack_modules"] {
            let path = ColumnPath::new([list, "list", "element"].map(String::from).into());
            properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
        }
        let file = SerializedFileWriter::new(out, Arc::new(parse_message_type(SCHEMA)?), properties.build().into())?;

        let mut table = Table { wall_clock_offset: wall_clock_offset(header), ..Table::default() };
        let text = |text: &str| number(&table.texts, text);
        table.host = host.or(header.features.hostname.as_deref()).map(text);
        table.events = header.events.iter().map(|event| (text(&event.name), None)).collect();
        for AcrossCores { name, events } in AcrossCores::all(&header.events) {
            for event in events {
                table.events[event] = (text(&name), header.events[event].core_pmu().map(text));
            }
        }
        Ok(Self { file, detail, table })
    }
}

impl<W: Write + Send> Sink for Parquet<W> {
    type Part = Rows;
    type Error = Error;

    fn part(&self) -> Rows {
        let texts = Arc::clone(&self.table.texts);
        Rows {
            texts,
            recent: RecentIds::default(),
            sites: Descriptions::new(self.detail),
            rows: Vec::new(),
            calls: Vec::new(),
        }
    }

    fn commit(&mut self, part: &mut Rows) -> Result<(), Error> {
        let table = &mut self.table;
        for row in part.rows.drain(..) {
            let start = table.calls.len();
            table.calls.extend_from_slice(&part.calls[row.calls]);
            table.rows.push(Row { calls: start..table.calls.len(), ..row });
            if table.calls.len() >= GROUP_FRAMES || table.rows.len() >= GROUP_ROWS {
                table.flush(&mut self.file)?;
            }
        }
        part.calls.clear();
        Ok(())
    }
}

impl<W: Write + Send> Export for Parquet<W> {
    fn finish(mut self) -> Result<u64, Error> {
        if !self.table.rows.is_empty() {
            self.table.flush(&mut self.file)?;
        }
        Ok(self.file.close()?.file_metadata().num_rows().cast_unsigned())
    }
}

/// Makes one column of a row group: its pages, and what the file's footer says of them.
type Encoder<'t> = Box<dyn Fn(ColumnDescPtr, WriterPropertiesPtr) -> Result<(Bytes, ColumnCloseResult)> + Sync + 't>;

impl Table {
    fn flush(&mut self, file: &mut SerializedFileWriter<impl Write + Send>) -> Result<()> {
        let properties = file.properties();
        let columns = file.schema_descr().columns();
        let encoders = self.encoders();
        let jobs = encoders.par_iter().zip(columns).with_max_len(1);
        let chunks: Vec<_> = jobs.map(|(encode, column)| encode(column.clone(), properties.clone())).collect();
        drop(encoders);
        let mut group = file.next_row_group()?;
        for chunk in chunks {
            let (pages, about) = chunk?;
            group.append_column(&pages, about)?;
        }
        group.close()?;
        self.rows.clear();
        self.calls.clear();
        Ok(())
    }

    /// In the order of the schema.
    fn encoders(&self) -> Vec<Encoder<'_>> {
        let text = |text: TextId| self.texts[text].0.clone();
        let clock = |row: &Row| Some(row.id.time.cast_signed()).filter(|&time| time != 0);
        let known = |number: i32| Some(number).filter(|&number| number != -1);
        let calls = |row: &Row| self.calls[row.calls.clone()].iter();
        vec![
            self.column::<ByteArrayType, _>(move |_| self.host.map(text)),
            self.column::<Int64Type, _>(move |row| Some(clock(row)?.checked_add(self.wall_clock_offset?)? / 1000)),
            self.column::<Int64Type, _>(clock),
            self.column::<ByteArrayType, _>(move |row| [text(self.events[row.event].0)]),
            self.column::<ByteArrayType, _>(move |row| self.events[row.event].1.map(text)),
            self.column::<Int64Type, _>(|row| [row.period.cast_signed()]),
            self.column::<Int32Type, _>(move |row| known(row.id.cpu)),
            self.column::<Int32Type, _>(move |row| known(row.id.pid)),
            self.column::<Int32Type, _>(move |row| known(row.id.tid)),
            self.column::<ByteArrayType, _>(move |row| [text(row.process)]),
            self.column::<ByteArrayType, _>(move |row| [text(row.thread)]),
            self.column::<ByteArrayType, _>(move |row| [text(row.leaf.function)]),
            self.column::<ByteArrayType, _>(move |row| [text(row.leaf.module)]),
            self.column::<ByteArrayType, _>(move |row| row.build_id.map(text)),
            self.column::<Int64Type, _>(|row| [row.offset.cast_signed()]),
            self.column::<ByteArrayType, _>(move |row| calls(row).map(move |call| text(call.function))),
            self.column::<ByteArrayType, _>(move |row| calls(row).map(move |call| text(call.module))),
        ]
    }

    /// A column for which a row has one value, at most one, or a list.
    fn column<'t, T: DataType, I: IntoIterator<Item = T::T>>(
        &'t self,
        values_of: impl Fn(&Row) -> I + Sync + 't,
    ) -> Encoder<'t> {
        Box::new(move |column, properties| {
            let mut pages = TrackedWrite::new(Vec::new());
            let writer = get_column_writer(column, properties, Box::new(SerializedPageWriter::new(&mut pages)));
            let mut writer = get_typed_column_writer::<T>(writer);
            let mut values = Vec::new();
            let mut defined = Vec::new();
            let mut repeated = Vec::new();
            for rows in self.rows.chunks(BATCH) {
                for row in rows {
                    let before = values.len();
                    values.extend(values_of(row));
                    let count = values.len() - before;
                    defined.extend(std::iter::repeat_n(i16::from(count > 0), count.max(1)));
                    repeated.extend((0..count.max(1)).map(|place| i16::from(place > 0)));
                }
                writer.write_batch(&values, Some(&defined), Some(&repeated))?;
                values.clear();
                defined.clear();
                repeated.clear();
            }
            let about = writer.close()?;
            Ok((pages.into_inner()?.into(), about))
        })
    }
}

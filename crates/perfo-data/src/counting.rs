//! The records that `stat record` writes: what was counted where, and rounds of readings.

use crate::file_format::update;
use crate::write::{push_record, words};
use crate::{Cursor, RawRecord, RecordKind, TooShort, until_nul};

/// The running totals of one counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CounterValue {
    /// The count.
    pub value: u64,
    /// Nanoseconds for which it was meant to count.
    pub enabled: u64,
    /// Nanoseconds for which it did.
    pub running: u64,
}

/// Where one counter of an event counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Its processor; none if it follows its thread.
    pub cpu: Option<u32>,
    /// Its thread, as an index into [`StatRecord::Threads`]; none if it takes all.
    pub thread: Option<u32>,
}

/// A record of a recording of counts.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum StatRecord {
    /// The id and name of each thread. One entry with the id -1 stands for all.
    Threads(Vec<(i64, Vec<u8>)>),
    /// The processors; none if counters followed their threads.
    Cpus(Option<Vec<u32>>),
    /// The options, each a tag and a value.
    Settings(Vec<(u64, u64)>),
    /// The unit of the event of counter `id`.
    Unit { id: u64, unit: String },
    /// What to multiply its counts by.
    Scale { id: u64, scale: f64 },
    /// The only processors that it counts on.
    OwnCpus { id: u64, cpus: Option<Vec<u32>> },
    /// A reading. `thread` is an index into the threads.
    Reading { id: u64, cpu: Option<u32>, thread: u32, totals: CounterValue },
    /// The readings so far belong together, and were taken `time` nanoseconds after the start.
    Round { is_final: bool, time: u64 },
}

impl StatRecord {
    /// The setting that says how counts were summed.
    pub const AGGREGATION: u64 = 0;
    /// The setting that holds the interval in milliseconds.
    pub const INTERVAL: u64 = 1;
    /// The setting that says whether multiplexed counts are scaled.
    pub const SCALE: u64 = 2;
    /// The setting that holds the level of `--per-cache`.
    pub const CACHE_LEVEL: u64 = 3;

    /// Decodes `record`, if it is one of these.
    pub fn parse(record: &RawRecord<'_>) -> Result<Option<Self>, TooShort> {
        let fields = &mut record.fields();
        Ok(Some(match record.kind {
            RecordKind::THREAD_MAP => {
                let count = fields.u64()?;
                let thread = |_| Ok((fields.u64()?.cast_signed(), until_nul(fields.bytes(16)?).to_vec()));
                Self::Threads((0..count).map(thread).collect::<Result<_, _>>()?)
            }
            RecordKind::CPU_MAP => Self::Cpus(read_cpus(fields)?),
            RecordKind::STAT_CONFIG => {
                let count = fields.u64()?;
                Self::Settings((0..count).map(|_| Ok((fields.u64()?, fields.u64()?))).collect::<Result<_, _>>()?)
            }
            RecordKind::EVENT_UPDATE => match (fields.u64()?, fields.u64()?) {
                (update::UNIT, id) => {
                    Self::Unit { id, unit: String::from_utf8_lossy(until_nul(fields.rest())).into_owned() }
                }
                (update::SCALE, id) => Self::Scale { id, scale: f64::from_bits(fields.u64()?) },
                (update::CPUS, id) => Self::OwnCpus { id, cpus: read_cpus(fields)? },
                _ => return Ok(None),
            },
            RecordKind::STAT => Self::Reading {
                id: fields.u64()?,
                cpu: u32::try_from(fields.i32()?).ok(),
                thread: fields.u32()?,
                totals: CounterValue { value: fields.u64()?, enabled: fields.u64()?, running: fields.u64()? },
            },
            RecordKind::STAT_ROUND => Self::Round { is_final: fields.u64()? == 1, time: fields.u64()? },
            _ => return Ok(None),
        }))
    }

    /// Appends the record to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (kind, body) = match self {
            Self::Threads(threads) => {
                let mut body = words([threads.len() as u64]);
                for (id, name) in threads {
                    body.extend(id.to_ne_bytes());
                    body.extend(name.iter().copied().take(15).chain(std::iter::repeat(0)).take(16));
                }
                (RecordKind::THREAD_MAP, body)
            }
            Self::Cpus(cpus) => (RecordKind::CPU_MAP, encode_cpus(cpus.as_deref())),
            Self::Settings(settings) => {
                let pairs = settings.iter().flat_map(|&(tag, value)| words([tag, value]));
                (RecordKind::STAT_CONFIG, words([settings.len() as u64]).into_iter().chain(pairs).collect())
            }
            Self::Unit { id, unit } => {
                (RecordKind::EVENT_UPDATE, [&words([update::UNIT, *id]), unit.as_bytes(), &[0]].concat())
            }
            Self::Scale { id, scale } => (RecordKind::EVENT_UPDATE, words([update::SCALE, *id, scale.to_bits()])),
            Self::OwnCpus { id, cpus } => {
                (RecordKind::EVENT_UPDATE, [words([update::CPUS, *id]), encode_cpus(cpus.as_deref())].concat())
            }
            Self::Reading { id, cpu, thread, totals } => {
                let place = [cpu.unwrap_or(u32::MAX), *thread].map(u32::to_ne_bytes).concat();
                (
                    RecordKind::STAT,
                    [words([*id]), place, words([totals.value, totals.enabled, totals.running])].concat(),
                )
            }
            Self::Round { is_final, time } => (RecordKind::STAT_ROUND, words([(*is_final).into(), *time])),
        };
        push_record(out, kind, 0, &[&body]);
    }
}

const ANY_CPU: u16 = u16::MAX;

/// A set of CPUs is stored as a list, a bit mask or a range.
fn read_cpus(fields: &mut Cursor<'_>) -> Result<Option<Vec<u32>>, TooShort> {
    let cpus: Vec<u32> = match fields.u16()? {
        0 => (0..fields.u16()?).map(|_| fields.u16().map(u32::from)).collect::<Result<_, _>>()?,
        1 => {
            let (count, bits) = (u32::from(fields.u16()?), if fields.u16()? == 4 { 32 } else { 64 });
            fields.bytes(if bits == 64 { 4 } else { 0 })?;
            let mut cpus = Vec::new();
            for index in 0..count {
                let word = if bits == 64 { fields.u64()? } else { fields.u32()?.into() };
                cpus.extend((0..bits).filter(|bit| word >> bit & 1 == 1).map(|bit| index * bits + bit));
            }
            cpus
        }
        _ => match (fields.array::<2>()?, fields.u16()?, fields.u16()?) {
            ([0, _], first, last) => (first.into()..=last.into()).collect(),
            _ => Vec::new(),
        },
    };
    Ok(Some(cpus).filter(|cpus| cpus.first().is_some_and(|&cpu| cpu != ANY_CPU.into())))
}

/// As a list, which every version of perf reads.
fn encode_cpus(cpus: Option<&[u32]>) -> Vec<u8> {
    let cpus: Vec<u16> = cpus.map_or(vec![ANY_CPU], |cpus| cpus.iter().map(|&cpu| cpu as u16).collect());
    [0, cpus.len() as u16].into_iter().chain(cpus).flat_map(u16::to_ne_bytes).collect()
}

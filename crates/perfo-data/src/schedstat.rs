//! The recordings of `sched stats`: no events, but each line of /proc/schedstat from before and after a workload.

use crate::write::push_record;
use crate::{RawRecord, RecordKind, TooShort};

/// A processor has this many counters of 32 bits, and then the rest of 64.
const NARROW_CPU_COUNTERS: usize = 6;
const CPU_COUNTERS: usize = 9;
/// A domain's record has room for the counters of any version, and ends on a multiple of eight bytes.
const DOMAIN_SLOTS: usize = 46;

/// The counters of a processor, or of one of its scheduling domains, at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// That time.
    pub jiffies: u64,
    /// The processor.
    pub cpu: u32,
    /// The number of the domain, the narrowest first.
    pub domain: Option<u16>,
    /// The version of /proc/schedstat, which says what the counters are.
    pub version: u16,
    /// In the kernel's order. Those of a domain may be followed by zeros.
    pub counters: Vec<u64>,
}

impl Reading {
    /// The reading in `record`, if it is of that kind.
    pub fn parse(record: &RawRecord<'_>) -> Result<Option<Self>, TooShort> {
        if !matches!(record.kind, RecordKind::SCHEDSTAT_CPU | RecordKind::SCHEDSTAT_DOMAIN) {
            return Ok(None);
        }
        let mut fields = record.fields();
        let (jiffies, cpu, version, domain) = (fields.u64()?, fields.u32()?, fields.u16()?, fields.u16()?);
        let domain = (record.kind == RecordKind::SCHEDSTAT_DOMAIN).then_some(domain);
        let mut reading = Self { jiffies, cpu, domain, version, counters: Vec::new() };
        for index in 0..if domain.is_some() { fields.rest().len() / 4 } else { CPU_COUNTERS } {
            reading.counters.push(if reading.is_wide(index) { fields.u64()? } else { fields.u32()?.into() });
        }
        Ok(Some(reading))
    }

    /// Appends its record.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (kind, slots) = match self.domain {
            Some(_) => (RecordKind::SCHEDSTAT_DOMAIN, DOMAIN_SLOTS),
            None => (RecordKind::SCHEDSTAT_CPU, CPU_COUNTERS),
        };
        let mut body = self.jiffies.to_ne_bytes().to_vec();
        body.extend(self.cpu.to_ne_bytes());
        body.extend([self.version, self.domain.unwrap_or(0)].into_iter().flat_map(u16::to_ne_bytes));
        for index in 0..slots {
            match self.counters.get(index).copied().unwrap_or(0) {
                value if self.is_wide(index) => body.extend(value.to_ne_bytes()),
                value => body.extend((value as u32).to_ne_bytes()),
            }
        }
        push_record(out, kind, 0, &[&body]);
    }

    /// How far each counter has gone since `earlier`. Most wrap at 32 bits.
    pub fn since(&self, earlier: &Self) -> Vec<u64> {
        let changes = self.counters.iter().zip(&earlier.counters).map(|(now, then)| now.wrapping_sub(*then));
        changes
            .enumerate()
            .map(|(index, change)| if self.is_wide(index) { change } else { change & 0xffff_ffff })
            .collect()
    }

    fn is_wide(&self, index: usize) -> bool {
        self.domain.is_none() && index >= NARROW_CPU_COUNTERS
    }
}

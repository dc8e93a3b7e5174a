//! The scheduling domains of each processor.

use super::Features;
use super::stored::Stored;
use crate::{Cursor, Endian, TooShort};

const FEATURE: u32 = 32;

/// Processors among which the scheduler balances load.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Domain {
    /// Its place among the domains of one processor, the narrowest first.
    pub number: u32,
    /// Such as `SMT` or `MC`, where the kernel gives it.
    pub name: Option<String>,
    /// The processors, as a mask in hexadecimal.
    pub mask: String,
    /// The same, as a list.
    pub list: String,
}

/// The feature `CPU_DOMAIN_INFO`. Only `sched stats` has a use for it, so it is decoded on demand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Domains {
    /// The version of /proc/schedstat.
    pub version: u32,
    /// Each processor, with its domains.
    pub cpus: Vec<(u32, Vec<Domain>)>,
}

impl Domains {
    /// The first version in which domains have names.
    pub const NAMED_FROM: u32 = 17;

    /// Those in `features`, if it has any.
    pub fn of(features: &Features, endian: Endian) -> Result<Option<Self>, TooShort> {
        let Some(bytes) = features.opaque.get(&FEATURE) else { return Ok(None) };
        let fields = &mut Cursor::new(bytes, endian);
        let (version, _most_domains, mut cpus) = (fields.u32()?, fields.u32()?, Vec::new());
        while !fields.rest().is_empty() {
            let (cpu, count) = (fields.u32()?, fields.u32()?);
            let domain = |_| {
                let (number, name) = (fields.u32()?, (version >= Self::NAMED_FROM).then(|| String::read(fields)));
                Ok(Domain { number, name: name.transpose()?, mask: String::read(fields)?, list: String::read(fields)? })
            };
            cpus.push((cpu, (0..count).map(domain).collect::<Result<_, _>>()?));
        }
        Ok(Some(Self { version, cpus }))
    }

    /// Puts them into `features`.
    pub fn store(&self, features: &mut Features) {
        let (mut out, most_domains) = (Vec::new(), self.cpus.iter().map(|(_, domains)| domains.len()).max());
        [self.version, most_domains.unwrap_or(0) as u32].iter().for_each(|number| number.write(&mut out));
        for (cpu, domains) in &self.cpus {
            [*cpu, domains.len() as u32].iter().for_each(|number| number.write(&mut out));
            for Domain { number, name, mask, list } in domains {
                number.write(&mut out);
                name.iter().chain([mask, list]).for_each(|text| text.write(&mut out));
            }
        }
        features.opaque.insert(FEATURE, out);
    }
}

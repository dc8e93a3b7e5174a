//! Which PCIe root ports there are, and the events that count their traffic.

use crate::{Catalog, Error, Group};

/// Why the traffic of ports cannot be counted.
#[derive(Debug, thiserror::Error)]
pub enum PortError {
    /// See the message.
    #[error("iostat needs the uncore_iio PMUs of an Intel Xeon from Skylake on, and this machine has none")]
    NoPmu,
    /// Likewise.
    #[error("there is no root port '{0}'; 'iostat list' shows them")]
    Unknown(String),
    /// The PMU lacks a field.
    #[error(transparent)]
    Event(#[from] Error),
}

/// The event and unit mask, in Intel's uncore manuals, of memory reads and writes by devices and then by cores.
const DIRECTIONS: [(u8, u8); 4] = [(0x83, 0x04), (0x83, 0x01), (0xc0, 0x04), (0xc0, 0x01)];
/// Those events count words of four bytes.
const MEGABYTES_PER_COUNT: f64 = 4.0 / (1 << 20) as f64;

/// A PCIe root port. Displays as its die, its PMU, and its domain and bus.
pub struct Port {
    /// Such as `0000:3a`.
    name: String,
    pmu: String,
    die: usize,
    /// Where the PMU of that die is read.
    cpu: u32,
}

impl std::fmt::Display for Port {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "S{}-{}<{}>", self.die, self.pmu, self.name)
    }
}

fn address(port: &str) -> Option<(u32, u8)> {
    let (domain, bus) = port.trim().split_once(':')?;
    u32::from_str_radix(domain, 16).ok().zip(u8::from_str_radix(bus, 16).ok())
}

impl Catalog {
    /// Every root port.
    pub fn io_ports(&self) -> Result<Vec<Port>, PortError> {
        let mut ports = Vec::new();
        for dir in self.pmus().iter().filter(|pmu| pmu.family() == "uncore_iio").filter_map(|pmu| pmu.dir()) {
            for (die, cpu) in dir.cpu_mask().unwrap_or_default().iter().enumerate() {
                ports.extend(dir.file(&format!("die{die}")).map(|name| Port { name, pmu: dir.name.clone(), die, cpu }));
            }
        }
        if ports.is_empty() { Err(PortError::NoPmu) } else { Ok(ports) }
    }

    /// Four events for each of the ports in the list `wanted`, or for every port if it is empty.
    pub fn io_port_events(&self, wanted: &str) -> Result<Vec<Group>, PortError> {
        let ports = self.io_ports()?;
        let find = |name: &str| {
            let found = ports.iter().find(|port| address(name).is_some() && address(&port.name) == address(name));
            found.ok_or_else(|| PortError::Unknown(name.into()))
        };
        let chosen: Vec<&Port> = if wanted.is_empty() {
            ports.iter().collect()
        } else {
            wanted.split(',').map(find).collect::<Result<_, _>>()?
        };
        let mut groups = Vec::new();
        for Port { name, pmu, cpu, .. } in chosen {
            for (event, mask) in DIRECTIONS {
                let terms = format!("event={event},umask={mask},ch_mask=0xff,fc_mask=7,cpu={cpu},name='{name}'");
                groups.extend(self.parse(&format!("{pmu}/{terms}/"))?);
            }
        }
        groups
            .iter_mut()
            .flat_map(|group| &mut group.events)
            .for_each(|event| event.measure.scale = MEGABYTES_PER_COUNT);
        Ok(groups)
    }
}

//! `stat --iostat`: which PCIe root ports there are, and the events that count their traffic.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use perfo_events::{Catalog, Group};

use crate::{Context, options};

/// The event and unit mask, in Intel's uncore manuals, of memory reads and writes by devices and then by cores.
const DIRECTIONS: [(u8, u8); 4] = [(0x83, 0x04), (0x83, 0x01), (0xc0, 0x04), (0xc0, 0x01)];
/// Those events count words of four bytes.
const MEGABYTES_PER_COUNT: f64 = 4.0 / (1 << 20) as f64;

struct Port {
    /// Its domain and bus, such as `0000:3a`.
    name: String,
    pmu: String,
    die: usize,
    /// Where the PMU of that die is read.
    cpu: u32,
}

fn all(catalog: &Catalog) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for dir in catalog.pmus().iter().filter(|pmu| pmu.family() == "uncore_iio").filter_map(|pmu| pmu.dir()) {
        for (die, cpu) in dir.cpu_mask().unwrap_or_default().iter().enumerate() {
            ports.extend(dir.file(&format!("die{die}")).map(|name| Port { name, pmu: dir.name.clone(), die, cpu }));
        }
    }
    if ports.is_empty() {
        bail!("iostat needs the uncore_iio PMUs of an Intel Xeon from Skylake on, and this machine has none");
    }
    Ok(ports)
}

fn address(port: &str) -> Option<(u32, u8)> {
    let (domain, bus) = port.trim().split_once(':')?;
    u32::from_str_radix(domain, 16).ok().zip(u8::from_str_radix(bus, 16).ok())
}

pub(super) fn list(context: &Context, catalog: &Catalog) -> Result<ExitCode> {
    let mut out = context.stdout()?;
    for Port { name, pmu, die, .. } in all(catalog)? {
        writeln!(out, "S{die}-{pmu}<{name}>")?;
    }
    out.finish()?;
    Ok(ExitCode::SUCCESS)
}

/// Four events for each of the ports in the list `wanted`, or for every port if it is empty.
pub(super) fn events(catalog: &Catalog, wanted: &str) -> Result<Vec<Group>> {
    let ports = all(catalog)?;
    let find = |name: &str| {
        let found = ports.iter().find(|port| address(name).is_some() && address(&port.name) == address(name));
        found.ok_or_else(|| options::usage(format!("there is no root port '{name}'; 'iostat list' shows them")))
    };
    let chosen: Vec<&Port> =
        if wanted.is_empty() { ports.iter().collect() } else { wanted.split(',').map(find).collect::<Result<_>>()? };
    let mut groups = Vec::new();
    for (Port { name, pmu, cpu, .. }, (event, mask)) in
        chosen.into_iter().flat_map(|port| DIRECTIONS.map(|direction| (port, direction)))
    {
        groups.extend(
            catalog
                .parse(&format!("{pmu}/event={event},umask={mask},ch_mask=0xff,fc_mask=7,cpu={cpu},name='{name}'/"))?,
        );
    }
    groups.iter_mut().flat_map(|group| &mut group.events).for_each(|event| event.measure.scale = MEGABYTES_PER_COUNT);
    Ok(groups)
}

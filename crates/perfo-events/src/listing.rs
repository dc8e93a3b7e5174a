//! Every event that this machine has, for `list`.

use perfo_kernel::tracefs::{Tracefs, TracefsError};

use crate::generic::{CACHE_OPERATIONS, CACHES, HARDWARE, Named, SOFTWARE, TOOLS};
use crate::{Catalog, Measure, Pmu, Tool};

/// Where an event's name comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    /// A PMU's driver.
    #[default]
    Driver,
    /// tracefs.
    Tracepoint,
    /// The generic hardware events.
    Hardware,
    /// The generic cache events.
    Cache,
    /// A vendor's table.
    Vendor,
    /// The kernel's software events.
    Software,
    /// What `stat` finds out itself.
    Tool,
}

/// An event that has a name.
#[derive(Clone, Debug, Default)]
pub struct Listed {
    /// As `-e` takes it.
    pub name: String,
    /// Where the name comes from.
    pub category: Category,
    /// The heading that it goes under; empty for none.
    pub topic: String,
    /// Its PMU, or the family of PMUs that all have it.
    pub pmu: String,
    /// One line about it.
    pub summary: String,
    /// More about it.
    pub description: String,
    /// The same event, written with terms.
    pub encoding: String,
    /// How to read a count.
    pub measure: Measure,
    /// Its vendor advises against it.
    pub deprecated: bool,
}

impl Catalog {
    /// Every event but the tracepoints. The boxes of an uncore PMU count as one, unless `each_box`.
    pub fn events(&self, each_box: bool) -> Vec<Listed> {
        let mut all = named(&SOFTWARE, Category::Software, "software", "software", "config");
        let exists = |tool: Tool| tool.is_time() || self.fact(tool, false, false).is_some();
        all.extend(TOOLS.iter().filter(|(tool, ..)| exists(*tool)).map(|&(tool, name, summary)| Listed {
            name: name.to_owned(),
            category: Category::Tool,
            topic: "tool".to_owned(),
            pmu: "tool".to_owned(),
            summary: summary.to_owned(),
            encoding: format!("tool/config={:#x}/", tool as u64),
            ..Listed::default()
        }));
        for core in self.core_pmus().into_iter().filter(|pmu| pmu.dir().is_some()) {
            all.extend(named(&HARDWARE, Category::Hardware, "legacy hardware", &core.name, "legacy-hardware-config"));
            all.extend(cache_events(&core.name));
        }
        let mut families = Vec::new();
        for pmu in self.pmus() {
            let label = if each_box || pmu.class() == crate::PmuClass::Core { &pmu.name } else { pmu.family() };
            if !families.contains(&label) {
                families.push(label);
                all.extend(driver_events(pmu, label).chain(self.vendor_events(pmu, label)));
            }
        }
        all
    }

    fn vendor_events(&self, pmu: &Pmu, label: &str) -> Vec<Listed> {
        if !pmu.takes_vendor_events() {
            return Vec::new();
        }
        let events =
            self.tables().events.values().filter_map(|namesakes| namesakes.iter().find(|event| event.is_on(pmu)));
        let list = |event: &crate::tables::VendorEvent| Listed {
            name: event.name.clone(),
            category: Category::Vendor,
            topic: event.topic.clone(),
            pmu: label.to_owned(),
            summary: event.summary.clone(),
            description: event.description.clone(),
            encoding: format!("{label}/{}/", event.alias.terms),
            measure: event.alias.measure.clone(),
            deprecated: event.deprecated,
        };
        events.map(list).collect()
    }
}

/// Every tracepoint. Its encoding and, as its description, its format take a file each, so they are optional.
pub fn tracepoints(wanted: impl Fn(&str) -> bool, in_detail: bool) -> Result<Vec<Listed>, TracefsError> {
    let tracefs = Tracefs::find()?;
    let mut all = Vec::new();
    for system in tracefs.systems()? {
        for event in tracefs.events(&system)? {
            let name = format!("{system}:{event}");
            if !wanted(&name) {
                continue;
            }
            let mut listed =
                Listed { name, category: Category::Tracepoint, pmu: "tracepoint".to_owned(), ..Listed::default() };
            if in_detail && let Ok(id) = tracefs.id(&system, &event) {
                listed.encoding = format!("tracepoint/config={id:#x}/");
                listed.description = tracefs.format(&system, &event).unwrap_or_default();
            }
            all.push(listed);
        }
    }
    Ok(all)
}

fn named(table: &[Named], category: Category, topic: &str, pmu: &str, field: &str) -> Vec<Listed> {
    let spellings =
        table.iter().enumerate().flat_map(|(config, entry)| entry.0.iter().map(move |name| (config, *name, entry)));
    let list = |(config, name, (names, summary)): (usize, &str, &Named)| Listed {
        name: name.to_owned(),
        category,
        topic: topic.to_owned(),
        pmu: pmu.to_owned(),
        summary: names
            .iter()
            .find(|other| **other != name)
            .map_or((*summary).to_owned(), |other| format!("{summary} (also {other})")),
        encoding: format!("{pmu}/{field}={config}/"),
        ..Listed::default()
    };
    spellings.map(list).collect()
}

fn cache_events(pmu: &str) -> Vec<Listed> {
    let mut all = Vec::new();
    for (cache, (names, possible)) in CACHES.iter().enumerate() {
        for (operation, words) in CACHE_OPERATIONS.iter().enumerate().filter(|(operation, _)| possible[*operation]) {
            let (owner, one, many) = (names[0], words[0], words[1]);
            let results = [
                (format!("{owner}-{many}"), format!("All {many} of {owner}")),
                (format!("{owner}-{one}-misses"), format!("The {many} of {owner} that missed")),
            ];
            all.extend(results.into_iter().enumerate().map(|(result, (name, summary))| Listed {
                name,
                category: Category::Cache,
                topic: "legacy cache".to_owned(),
                pmu: pmu.to_owned(),
                summary,
                encoding: format!("{pmu}/legacy-cache-config={:#x}/", cache | operation << 8 | result << 16),
                ..Listed::default()
            }));
        }
    }
    all
}

fn driver_events<'a>(pmu: &'a Pmu, label: &'a str) -> impl Iterator<Item = Listed> + 'a {
    pmu.event_names().iter().filter_map(move |name| {
        let alias = pmu.driver_event(name)?;
        let open_terms: String =
            alias.terms.split(',').filter(|term| term.ends_with("=?")).flat_map(|term| [",", term]).collect();
        Some(Listed {
            name: format!("{label}/{name}{open_terms}/"),
            pmu: label.to_owned(),
            encoding: format!("{label}/{}/", alias.terms),
            measure: alias.measure,
            ..Listed::default()
        })
    })
}

impl Pmu {
    /// Each field of its encoding, with its largest value.
    pub fn fields(&self) -> Vec<(String, u64)> {
        let names = self.dir().map(|dir| dir.format_names()).unwrap_or_default();
        names.into_iter().filter_map(|name| self.field(&name).map(|field| (name, field.largest()))).collect()
    }
}

//! Plans the events that metrics need, so that metrics share counters where that keeps them accurate.

use perfo_kernel::CpuModel;

use super::{Bound, DURATION, MetricError, PlanOptions, PlannedMetric};
use crate::{Catalog, EventSpec, Group, Metric, PmuClass, Tool, glob_matches, tables};

/// Events to count, and the metrics that they give.
#[derive(Debug, Default)]
pub struct Plan {
    /// The events.
    pub groups: Vec<Group>,
    /// The metrics.
    pub metrics: Vec<PlannedMetric>,
    /// The hardware events that were planned together, by name and origin, for later metrics to share.
    sets: Vec<Vec<(String, usize)>>,
}

impl Plan {
    /// A recording holds no metrics, so this finds those that the names of its events allow.
    pub fn for_recorded<'a>(
        catalog: &Catalog,
        events: impl Iterator<Item = &'a mut EventSpec>,
        options: PlanOptions,
    ) -> Self {
        let recognise = |spec: &'a mut EventSpec| {
            let parsed = catalog.parse(&spec.name).into_iter().flatten().flat_map(|group| group.events).next();
            if let Some(EventSpec { generic: generic @ Some(_), pmu, class, .. }) = parsed {
                (spec.generic, spec.pmu, spec.class) = (generic, pmu, class);
            }
            &*spec
        };
        let mut plan = Self::default();
        plan.derive(catalog, &events.map(recognise).collect::<Vec<_>>(), options, |_| true);
        plan
    }

    /// Adds the metrics and groups of metrics in `names`, which may have wildcards.
    pub fn add_named(&mut self, catalog: &Catalog, names: &[&str], options: PlanOptions) -> Result<(), MetricError> {
        let all = &catalog.tables().metrics;
        for name in names {
            let fits = |metric: &&Metric| metric.groups.iter().chain([&metric.name]).any(|own| glob_matches(name, own));
            let chosen: Vec<&Metric> = all.iter().filter(|metric| *name == "all" || fits(metric)).collect();
            if chosen.is_empty() {
                return Err(MetricError::Unknown((*name).to_owned()));
            }
            self.add(catalog, &chosen, all, options).map_err(|error| match error {
                MetricError::Unusable(first, cause) if first != *name => {
                    MetricError::Unusable((*name).to_owned(), format!("for {first}, {cause}"))
                }
                error => error,
            })?;
        }
        Ok(())
    }

    /// Adds a group of the metrics that need only generic events: `Default`, or `Default2` to `Default4`.
    pub fn add_generic(&mut self, catalog: &Catalog, group: &str, options: PlanOptions) -> Result<(), MetricError> {
        let all = tables::generic_metrics();
        let first = self.groups.len();
        self.add(catalog, &all.iter().filter(|metric| metric.is_in(group)).collect::<Vec<_>>(), &all, options)?;
        // Rows go in the order of the metrics that stand beside them.
        let place = |group: &Group| {
            let hosts =
                |metric: &PlannedMetric| group.events.iter().any(|event| metric.inputs.first() == Some(&event.origin));
            self.metrics.iter().position(hosts).unwrap_or(usize::MAX)
        };
        self.groups[first..].sort_by_key(place);
        Ok(())
    }

    /// Adds the first level of top-down metrics if a register holds them, so that they cost no counter.
    pub fn add_free_topdown(&mut self, catalog: &Catalog, options: PlanOptions) -> Result<(), MetricError> {
        let has_register =
            |pmu: &&crate::Pmu| ["slots", "topdown-retiring"].iter().all(|name| pmu.driver_event(name).is_some());
        let Some(core) = catalog.core_pmus().into_iter().find(has_register) else { return Ok(()) };
        let mut all = tables::pipeline_metrics(catalog.processor_key());
        all.retain(|metric| metric.is_in("TopdownL1") && metric.expression.contains(r"topdown\-retiring"));
        all.iter_mut().for_each(|metric| metric.pmu = Some(core.name.clone()));
        self.add(catalog, &all.iter().collect::<Vec<_>>(), &all, PlanOptions { no_group: false, ..options })
    }

    /// Adds the generic metrics whose events are all among `counted`, and that `wanted` accepts.
    pub fn derive(
        &mut self,
        catalog: &Catalog,
        counted: &[&EventSpec],
        options: PlanOptions,
        wanted: impl Fn(&[EventSpec]) -> bool,
    ) {
        let all = tables::generic_metrics();
        let cores = catalog.core_pmus();
        for (metric, core) in all.iter().flat_map(|metric| cores.iter().map(move |core| (metric, &core.name))) {
            let Ok(bound) = catalog.bind(metric, core, &all, options) else { continue };
            let Some(first) = bound.events.first().filter(|_| wanted(&bound.events)) else { continue };
            let same = |a: &EventSpec, b: &EventSpec| {
                (a.attr.is_clock() && b.attr.is_clock())
                    || (a.generic.is_some() && (a.generic, &a.pmu) == (b.generic, &b.pmu))
            };
            for host in counted.iter().filter(|event| same(event, first)) {
                // `instructions:u` goes with `cycles:u`. A clock runs in every mode.
                let partner = |input: &EventSpec| match input.tool() {
                    Some(Tool::DurationTime) => Some(DURATION),
                    _ if same(input, host) => Some(host.origin),
                    _ => {
                        let fits = |event: &&&EventSpec| input.attr.is_clock() || event.attr.flags == host.attr.flags;
                        counted.iter().filter(fits).find(|event| same(event, input)).map(|event| event.origin)
                    }
                };
                let Some(inputs) = bound.events.iter().map(partner).collect::<Option<Vec<_>>>() else { continue };
                let pmu = own_core(catalog, &bound.events, options);
                if !self
                    .metrics
                    .iter()
                    .any(|known| (&known.metric, &known.pmu, &known.inputs) == (metric, &pmu, &inputs))
                {
                    let value = bound.value.clone();
                    self.metrics.push(PlannedMetric { metric: metric.clone(), pmu, value, threshold: None, inputs });
                }
            }
        }
    }

    /// Adds those of `chosen` that this machine has events for. It is an error if there is none.
    /// Their formulas may refer to `all`.
    pub fn add(
        &mut self,
        catalog: &Catalog,
        chosen: &[&Metric],
        all: &[Metric],
        options: PlanOptions,
    ) -> Result<(), MetricError> {
        let (mut bound, mut failure) = (Vec::new(), None);
        for (metric, core) in
            chosen.iter().flat_map(|&metric| catalog.core_pmus().into_iter().map(move |core| (metric, core)))
        {
            if !metric.is_for(&core.name) {
                continue;
            }
            match catalog.bind(metric, &core.name, all, options) {
                Ok(found) => bound.push((metric, own_core(catalog, &found.events, options), found)),
                Err(cause) => failure = failure.or(Some(MetricError::Unusable(metric.name.clone(), cause))),
            }
        }
        if let Some(failure) = failure.filter(|_| bound.is_empty()) {
            return Err(failure);
        }
        let mut seen: Vec<_> =
            self.metrics.iter().map(|known| (known.metric.name.clone(), known.pmu.clone())).collect();
        bound.retain(|(metric, pmu, _)| {
            let key = (metric.name.clone(), pmu.clone());
            let is_new = !seen.contains(&key);
            seen.push(key);
            is_new
        });
        if !options.no_group {
            // Large groups first, so that small ones can share them.
            bound.sort_by_key(|(.., found)| {
                std::cmp::Reverse(found.events.iter().filter(|event| is_hardware(event)).count())
            });
        }
        for (metric, pmu, found) in bound {
            let options = PlanOptions { no_group: options.no_group || !fits_in_group(catalog, metric), ..options };
            let inputs = self.origins(catalog, &found, pmu.as_deref(), options);
            let inputs = inputs.map_err(|error| MetricError::Unusable(metric.name.clone(), error.message))?;
            let Bound { value, threshold, .. } = found;
            self.metrics.push(PlannedMetric { metric: metric.clone(), pmu, value, threshold, inputs });
        }
        Ok(())
    }

    /// Plans the events of `bound`, unless they can be shared, and gives the origin of each.
    fn origins(
        &mut self,
        catalog: &Catalog,
        bound: &Bound,
        core: Option<&str>,
        options: PlanOptions,
    ) -> Result<Vec<usize>, crate::Error> {
        let inputs = || bound.inputs.iter().zip(&bound.events);
        let grouped = |event: &EventSpec| is_hardware(event) && (!options.no_group || event.needs_leader());
        let members: Vec<&String> = inputs().filter(|(_, event)| grouped(event)).map(|(text, _)| text).collect();
        let mut member_origins = self.set(catalog, &members, core, options.no_merge)?.into_iter();
        let origin = |(text, event): (&String, &EventSpec)| match event.tool() {
            // A metric needs a row to stand beside.
            Some(Tool::DurationTime) if bound.inputs.len() > 1 => Ok(DURATION),
            _ if grouped(event) => Ok(member_origins.next().unwrap_or_default()),
            _ => {
                let core = core.filter(|_| event.class == PmuClass::Core);
                Ok(self.set(catalog, &[text], core, options.no_merge)?.first().copied().unwrap_or_default())
            }
        };
        inputs().map(origin).collect()
    }

    /// The origins of `members`, which are counted together on `core`.
    fn set(
        &mut self,
        catalog: &Catalog,
        members: &[&String],
        core: Option<&str>,
        own: bool,
    ) -> Result<Vec<usize>, crate::Error> {
        let keys: Vec<String> =
            members.iter().map(|text| format!("{} {text}", core.unwrap_or_default()).to_lowercase()).collect();
        let within = |set: &Vec<(String, usize)>| {
            keys.iter().map(|key| set.iter().find(|(known, _)| known == key).map(|(_, origin)| *origin)).collect()
        };
        if let Some(origins) = self.sets.iter().filter(|_| !own).find_map(within).or(members.is_empty().then(Vec::new))
        {
            return Ok(origins);
        }
        let list = members.iter().map(|text| text.as_str()).collect::<Vec<_>>().join(",");
        let first = catalog.next_origin();
        let mut groups = catalog.parse(&if members.len() > 1 { format!("{{{list}}}:W") } else { list })?;
        groups.retain(|group| {
            group.events.iter().all(|event| event.class != PmuClass::Core || core.is_none_or(|core| event.pmu == core))
        });
        self.groups.extend(groups);
        let origins: Vec<usize> = (first..).take(members.len()).collect();
        self.sets.push(keys.into_iter().zip(origins.iter().copied()).collect());
        Ok(origins)
    }
}

fn fits_in_group(catalog: &Catalog, metric: &Metric) -> bool {
    match metric.constraint.as_str() {
        "NO_GROUP_EVENTS" => false,
        "NO_GROUP_EVENTS_NMI" | "NO_NMI_WATCHDOG" | "NO_THRESHOLD_AND_NMI" => !CpuModel::watchdog_holds_a_counter(),
        "NO_GROUP_EVENTS_SMT" => catalog.fact(Tool::SmtOn, false, false) == Some(0.0),
        _ => true,
    }
}

fn is_hardware(event: &EventSpec) -> bool {
    event.class != PmuClass::Software
}

/// The core PMU that `events` are on, on a machine that has several.
fn own_core(catalog: &Catalog, events: &[EventSpec], options: PlanOptions) -> Option<String> {
    let on_core = events.iter().find(|event| event.class == PmuClass::Core);
    on_core.filter(|_| !options.merge_cores && catalog.core_pmus().len() > 1).map(|event| event.pmu.clone())
}

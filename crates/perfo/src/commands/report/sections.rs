//! Which events are shown together, and under which heading.

use perfo_analysis::histogram::{Arrangement, Histogram};
use perfo_data::Header;
use perfo_view::report::Section;

use super::histogram::has_stacks;

/// How events are laid out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grouping {
    /// `Some(true)` also joins events that were not recorded as a group.
    pub(crate) group: Option<bool>,
    /// Events without samples are left out.
    pub(crate) skip_empty: bool,
    /// Events without stacks of their own show those that they were read with.
    pub(crate) reference_graphs: bool,
    /// The argument of `--time`, which headings repeat.
    pub(crate) time_slices: Option<String>,
    /// All but the events, for every table.
    pub(crate) arrangement: Arrangement,
}

impl Grouping {
    /// A section for each event or group.
    pub(crate) fn sections<'p>(&self, profile: &'p Histogram, header: &Header) -> Vec<Section<'p>> {
        let (events, groups) = (&header.events, &header.features.groups);
        let is_forced = self.group == Some(true) && groups.is_empty() && events.len() > 1;
        let slices = self.time_slices.as_ref().map(|time| format!(" (time slices: {time})")).unwrap_or_default();
        let (mut sections, mut leader) = (Vec::new(), 0);
        while leader < events.len() {
            let group = groups.iter().find(|group| group.leader as usize == leader && group.members > 1);
            let size = match group {
                _ if is_forced => events.len(),
                Some(group) if self.group != Some(false) => group.members as usize,
                _ => 1,
            };
            let members = leader..events.len().min(leader + size);
            leader = members.end;
            let has_samples = |&event: &usize| !self.skip_empty || profile.totals()[event].samples() > 0;
            let named = |event| Some((event, profile.query().event_name(events, event)?.to_owned()));
            let (members, names): (Vec<_>, Vec<_>) = members.filter(has_samples).filter_map(named).unzip();
            let Some(first) = members.first().map(|&first| &events[first]) else { continue };

            let borrows_graphs = self.reference_graphs && !has_stacks(&first.attr);
            let sort_member = Some(self.arrangement.sort_member).filter(|&member| member < members.len()).unwrap_or(0);
            let reference = if borrows_graphs { ", show reference callgraph" } else { "" };
            sections.push(Section {
                events: names,
                group: group.filter(|_| size > 1).map(|group| group.name.replace("{anon_group}", "anon group")),
                leads_group: is_forced || group.is_some(),
                has_graphs: has_stacks(&first.attr)
                    || borrows_graphs
                    || profile.query().call_graph.is_some_and(|graph| graph.branch_history),
                remark: [reference, &slices].concat(),
                table: profile.table(Arrangement { events: members, sort_member, ..self.arrangement.clone() }),
            });
        }
        sections
    }
}

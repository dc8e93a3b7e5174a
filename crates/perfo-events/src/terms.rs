//! The terms that any event takes, whatever its PMU.

use crate::error::Fault;
use crate::syntax::Term;

/// Settings for one event, which win over the command's options. `None` leaves the choice to those.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// `name=`. [`EventSpec::name`](crate::EventSpec::name) already has it.
    pub name: Option<String>,
    /// `period=`: events between samples.
    pub period: Option<u64>,
    /// `freq=`: samples a second.
    pub frequency: Option<u64>,
    /// The period that the vendor's table suggests, for when neither a term nor an option gives a rate.
    pub suggested_period: Option<u64>,
    /// `time=`: whether samples carry a timestamp.
    pub time: Option<bool>,
    /// `call-graph=`: `fp`, `dwarf`, `lbr` or `no`.
    pub call_graph: Option<String>,
    /// `stack-size=`: bytes of user stack to copy.
    pub stack_size: Option<u32>,
    /// `max-stack=`: the most frames in a callchain.
    pub max_stack: Option<u16>,
    /// `nr=`: stop after this many samples.
    pub max_events: Option<u64>,
    /// `inherit` or `no-inherit`.
    pub inherit: Option<bool>,
    /// `overwrite` or `no-overwrite`.
    pub overwrite: Option<bool>,
    /// `branch_type=`: a branch filter as `record -j` takes it, or `no`.
    pub branch_type: Option<String>,
    /// `cpu=`, whose value is in [`EventSpec::cpus`](crate::EventSpec::cpus).
    pub chooses_cpus: bool,
    /// `percore`: counts are summed over the threads of a core.
    pub per_core: bool,
}

impl Terms {
    /// Takes `term` if it is one of these, and says whether it was.
    pub(crate) fn take(&mut self, term: &Term<'_>) -> Result<bool, Fault> {
        let key = term.key.text;
        let text = || {
            term.value.map(|value| value.text.to_owned()).ok_or_else(|| term.fault(format!("'{key}' needs a value")))
        };
        let switch = || match term.number()? {
            value @ (0 | 1) => Ok(value == 1),
            _ => Err(term.fault(format!("'{key}' is 0 or 1"))),
        };
        let too_large = |_| term.fault(format!("too large for '{key}'"));
        match key {
            "name" => self.name = Some(text()?),
            "metric-id" => self.name = self.name.take().or(Some(text()?)),
            "period" => (self.period, self.frequency) = (Some(term.number()?), None),
            "freq" => (self.period, self.frequency) = (None, Some(term.number()?)),
            "time" => self.time = Some(switch()?),
            "call-graph" => match text()? {
                mode if ["fp", "dwarf", "lbr", "no"].contains(&mode.as_str()) => self.call_graph = Some(mode),
                _ => return Err(term.fault("'call-graph' is fp, dwarf, lbr or no")),
            },
            "stack-size" => self.stack_size = Some(term.number()?.try_into().map_err(too_large)?),
            "max-stack" => self.max_stack = Some(term.number()?.try_into().map_err(too_large)?),
            "nr" => self.max_events = Some(term.number()?),
            "inherit" => self.inherit = Some(switch()?),
            "no-inherit" => self.inherit = Some(!switch()?),
            "overwrite" => self.overwrite = Some(switch()?),
            "no-overwrite" => self.overwrite = Some(!switch()?),
            "branch_type" => self.branch_type = Some(text()?),
            "percore" => self.per_core = switch()?,
            "aux-output" | "aux-action" | "aux-sample-size" => {
                return Err(term.key.fault(format!("'{key}' is for hardware tracing, which is not supported")));
            }
            "ratio-to-prev" => {
                return Err(term
                    .key
                    .fault("'ratio-to-prev' is not supported: give both events 'period' and 'acr_mask'"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

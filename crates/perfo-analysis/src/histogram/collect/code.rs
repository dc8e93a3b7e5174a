//! From functions to key values and call-tree nodes.

use foldhash::HashMap;
use perfo_binary::SourceFrame;
use perfo_data::CpuMode;
use perfo_stacks::{Call, Code, Detail, Symbolizer, Unnamed};
use perfo_timeline::{Frame, FrameKind, ModuleId, Timeline};
use regex_lite::Regex;

use super::plan::Plan;
use crate::histogram::cells::Step;
use crate::histogram::columns::keys::{Facet, Source, Subject};
use crate::histogram::dictionary::{CallIdentity, Values};
use crate::histogram::glossary::Glossary;
use crate::histogram::{CallKey, Function, FunctionId, Value};

const UNKNOWN_LINE: &str = "??:0";

/// What the query makes of a frame.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// Its own packed step.
    pub(super) step: u64,
    /// Where the steps of the functions inlined there start in [`Numbering::inlined`], and how many they are.
    first_inlined: u32,
    inlined: u16,
    /// None if it has no symbol.
    pub(super) matches: Option<Matches>,
}

/// Which of the query's patterns a function's name matches.
#[derive(Clone, Copy)]
pub(super) struct Matches {
    pub(super) parent: bool,
    pub(super) ignore_callees: bool,
}

/// One thread's answers so far.
pub(super) struct Resolved {
    spots: Symbolizer<u32>,
    sites: Symbolizer<Site>,
    /// For each key that is not about code.
    facets: Vec<Symbolizer<Value>>,
    pub(super) numbering: Numbering,
}

#[derive(Default)]
pub(super) struct Numbering {
    pub(super) glossary: Glossary,
    /// By binary and symbol, to spare the dictionary's locks.
    functions: HashMap<(u32, u32), FunctionId>,
    inlined: Vec<u64>,
}

/// A call, and what stands for it in a key.
#[derive(Clone, Copy)]
struct Named<'a> {
    call: Call<'a>,
    function: Option<FunctionId>,
    /// The address or offset to show in want of a function.
    address: u64,
}

impl Resolved {
    pub(super) fn new(plan: &Plan) -> Self {
        let facet = |source: &Source| match *source {
            Source::Address(subject, facet) if is_by_address(subject) && facet != Facet::Module => {
                Detail { unnamed: Unnamed::ByAddress, ..plan.detail(&[facet]) }
            }
            Source::Address(_, facet) => plan.detail(&[facet]),
            _ => Detail::default(),
        };
        Self {
            spots: Symbolizer::new(plan.detail(&plan.code_facets)),
            sites: Symbolizer::new(plan.stack_detail()),
            facets: plan.sample_sources.iter().map(facet).map(Symbolizer::new).collect(),
            numbering: Numbering::default(),
        }
    }

    /// The spot of an instruction that ran.
    #[inline]
    pub(super) fn spot(&mut self, frame: &Frame, plan: &Plan, timeline: &Timeline) -> u32 {
        self.spots.of(frame, timeline, |code| {
            let named = self.numbering.named(code.outermost(), code.frame.place.offset, plan);
            self.numbering.spot(named, plan)
        })
    }

    #[inline]
    pub(super) fn site(&mut self, frame: &Frame, plan: &Plan, timeline: &Timeline) -> Site {
        self.sites.of(frame, timeline, |code| self.numbering.site(code, plan))
    }

    /// The packed steps of the functions that are inlined at `site`, innermost first.
    #[inline]
    pub(super) fn inlined(&self, site: &Site) -> &[u64] {
        &self.numbering.inlined[site.first_inlined as usize..][..site.inlined.into()]
    }

    /// The value of source number `key`, which is about a data address or one end of a branch.
    pub(super) fn facet(&mut self, key: usize, frame: &Frame, plan: &Plan, timeline: &Timeline) -> Value {
        let Source::Address(subject, facet) = plan.sample_sources[key] else { return Value::None };
        self.facets[key].of(frame, timeline, |code| {
            let address = if is_by_address(subject) { code.frame.address } else { code.frame.place.offset };
            self.numbering.named(code.outermost(), address, plan).facet(facet, plan)
        })
    }
}

fn is_by_address(subject: Subject) -> bool {
    matches!(subject, Subject::Instruction | Subject::Data)
}

impl Numbering {
    fn named<'a>(&mut self, call: Call<'a>, address: u64, plan: &Plan) -> Named<'a> {
        let code = call.code;
        let function = code.symbol.zip(code.module.binary()).map(|(symbol, binary)| {
            let intern = || {
                let function = Function {
                    name: call.label(),
                    module: code.frame.place.module,
                    start: symbol.start,
                    inlined: call.is_inlined(),
                    is_generated: code.module.frame_kind == FrameKind::Jit,
                };
                FunctionId(plan.dictionary.functions.intern(&function, Function::clone))
            };
            match code.is_whole_function || call.is_inlined() {
                true => intern(),
                false => *self.functions.entry((binary.id(), symbol.index)).or_insert_with(intern),
            }
        });
        Named { call, function, address }
    }

    fn site(&mut self, code: &Code<'_>, plan: &Plan) -> Site {
        let query = &plan.query;
        let first_inlined = self.inlined.len();
        for call in code.calls() {
            let named = self.named(call, code.frame.address, plan);
            let spot = if query.children { self.spot(named, plan) } else { 0 };
            let call = query.call_graph.map_or(0, |graph| self.call(named, graph.key, plan));
            self.inlined.push(Step { spot, call }.pack());
        }
        let matches = |name: &str| {
            let is_match = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|it| it.is_match(name));
            Matches { parent: is_match(&query.parent), ignore_callees: is_match(&query.ignore_callees) }
        };
        Site {
            step: self.inlined.pop().unwrap_or(0),
            first_inlined: first_inlined as u32,
            inlined: (self.inlined.len() - first_inlined).try_into().unwrap_or(u16::MAX),
            matches: code.name().map(matches),
        }
    }

    fn spot(&mut self, named: Named<'_>, plan: &Plan) -> u32 {
        let values: Values = plan.code_facets.iter().map(|&facet| named.facet(facet, plan)).collect();
        let Call { code, source, .. } = named.call;
        // The symbolizer remembers its answers, so an address seldom comes up again.
        let is_new = |(value, facet): (&Value, &Facet)| match value {
            Value::Function(..) => code.is_whole_function,
            Value::Address(..) | Value::Within(..) => true,
            // An offset stands in for the line.
            _ => *facet == Facet::SourceLine && source.is_empty() && code.frame.place.module != ModuleId::UNKNOWN,
        };
        if values.iter().zip(&plan.code_facets).any(is_new) {
            self.glossary.new_spot(&values)
        } else {
            self.glossary.spot(values)
        }
    }

    fn call(&mut self, named: Named<'_>, key: CallKey, plan: &Plan) -> u32 {
        let Some(function) = named.function else {
            return self.glossary.new_call(CallIdentity::Unnamed(named.address));
        };
        let code = named.call.code;
        let line = match key {
            CallKey::Function => None,
            CallKey::Address => Some(named.source_line(plan).unwrap_or_else(|| format!("+{}", code.offset()))),
            CallKey::SourceLine => Some(named.source_line(plan).unwrap_or_else(|| UNKNOWN_LINE.to_owned())),
        };
        let line = line.map(|line| plan.dictionary.line(&line));
        let offset = if key == CallKey::Address { code.offset() } else { 0 };
        let call = CallIdentity::Named { function, line, offset };
        if code.is_whole_function { self.glossary.new_call(call) } else { self.glossary.call(call) }
    }
}

impl Named<'_> {
    fn facet(self, facet: Facet, plan: &Plan) -> Value {
        let code = self.call.code;
        let Frame { place, mode, .. } = code.frame;
        let text = |text: &str| plan.dictionary.text(text.as_bytes());
        match (facet, self.function) {
            (Facet::Module, _) if plan.query.full_module_path => Value::Module(place.module),
            (Facet::Module, _) => Value::Module(code.module.namesake),
            (Facet::ModuleSize, _) if place.module == ModuleId::UNKNOWN => text("unknown"),
            (Facet::ModuleSize, _) => Value::Number(code.module.size),
            (Facet::Symbol, Some(function)) => Value::Function(mode, function),
            (Facet::SymbolOffset, Some(function)) => Value::Within(mode, function, code.offset()),
            (Facet::Symbol | Facet::SymbolOffset, None) => Value::Address(mode, self.address),
            (Facet::SymbolSize, _) => code.symbol.map_or_else(|| text("unknown"), |symbol| Value::Number(symbol.size)),
            (Facet::SourceLine, _) => text(&self.source_line(plan).unwrap_or_else(|| match code.name() {
                Some(name) => format!("{name}+{}", code.offset()),
                None if place.module == ModuleId::UNKNOWN => UNKNOWN_LINE.to_owned(),
                None => code.place_in_binary(),
            })),
            (Facet::SourceFile, _) => text(
                self.call.source.last().and_then(|it| it.file_name(plan.query.full_source_path)).unwrap_or_default(),
            ),
        }
    }

    fn source_line(self, plan: &Plan) -> Option<String> {
        let own = plan.query.own_source.as_ref();
        let is_own = |source: &&SourceFrame| own.zip(source.file.as_deref()).is_some_and(|(own, file)| own.holds(file));
        self.call.source.iter().find(is_own).or(self.call.source.first())?.label(plan.query.full_source_path)
    }
}

/// perf's mark for the end of a branch that lies in neither the program nor the kernel.
pub(super) fn branch_end(frame: Frame) -> Frame {
    if frame.place.module == ModuleId::UNKNOWN { Frame { mode: CpuMode::Unknown, ..frame } } else { frame }
}

//! From addresses to key values and call-tree nodes, once per thread and distinct address.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use perfo_binary::{SourceFrame, Symbol};
use perfo_data::CpuMode;
use perfo_timeline::{Frame, ModuleId, Place, Timeline};

use super::Shared;
use super::cells::Step;
use super::glossary::Glossary;
use crate::histogram::columns::keys::{Facet, Subject};
use crate::histogram::profile::{CallIdentity, Values};
use crate::histogram::{CallKey, Function, FunctionId, Value, short_name};

/// A place and a mode, in two words that hash quickly.
type PlaceKey = (u64, u64);

#[inline]
fn key_of(frame: &Frame) -> PlaceKey {
    let Place { offset, module, is_return } = frame.place;
    (offset, u64::from(module.0) << 32 | (frame.mode as u64) << 1 | u64::from(is_return))
}

/// What the query makes of the instruction that ran.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub(super) spot: u32,
    pub(super) has_symbol: bool,
    pub(super) is_admitted: bool,
}

/// What the query makes of a frame.
#[derive(Clone)]
pub(super) struct Site {
    /// Its steps in [`Resolved::steps`]: the functions inlined there, then its own.
    pub(super) steps: Range<u32>,
    pub(super) has_symbol: bool,
    /// The number of its name, if that matches the parent pattern.
    pub(super) as_parent: Option<u32>,
    pub(super) hides_callees: bool,
}

/// One of the functions at an address: the symbol, or one that is inlined there.
#[derive(Clone, Copy)]
struct Code<'a> {
    frame: &'a Frame,
    /// What stands for the address if it has no symbol.
    unnamed: u64,
    symbol: Option<&'a Symbol<'a>>,
    function: Option<FunctionId>,
    /// The source positions from this function outward. Empty if unknown or not wanted.
    source: &'a [SourceFrame],
}

/// One thread's answers so far.
#[derive(Default)]
pub(super) struct Resolved {
    leaves: HashMap<PlaceKey, Leaf>,
    sites: HashMap<PlaceKey, Site>,
    /// Frames without a symbol are shown by their address, which differs from process to process.
    unnamed_sites: HashMap<(PlaceKey, u64), Site>,
    facets: HashMap<(PlaceKey, u64, Facet), Value>,
    functions: HashMap<(ModuleId, u32), FunctionId>,
    pub(super) steps: Vec<u64>,
    pub(super) glossary: Glossary,
}

impl Resolved {
    #[inline]
    pub(super) fn leaf(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Leaf {
        match self.leaves.get(&key_of(frame)) {
            Some(leaf) => *leaf,
            None => self.new_leaf(frame, shared, timeline),
        }
    }

    fn new_leaf(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Leaf {
        let query = &shared.query;
        let symbol = shared.needs_symbols.then(|| timeline.symbol(frame.place)).flatten();
        let source = if shared.keys_need_source {
            timeline.module(frame.place.module).source_frames(frame.place)
        } else {
            Vec::new()
        };
        let function = symbol.as_ref().map(|symbol| self.function(frame.place.module, symbol, shared));
        let code = Code { frame, unnamed: frame.place.offset, symbol: symbol.as_ref(), function, source: &source };
        let has_text = |text: &String| symbol.as_ref().is_some_and(|symbol| symbol.name().contains(text));
        let leaf = Leaf {
            spot: shared.spot(&code, timeline, &mut self.glossary),
            has_symbol: symbol.is_some(),
            is_admitted: query.symbol_text.as_ref().is_none_or(has_text)
                && (query.places.is_empty() || query.places.admits(frame.place, timeline)),
        };
        self.leaves.insert(key_of(frame), leaf);
        leaf
    }

    #[inline]
    pub(super) fn site(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Site {
        let known = if frame.place.module == ModuleId::UNKNOWN { None } else { self.sites.get(&key_of(frame)) };
        match known.or_else(|| self.unnamed_sites.get(&(key_of(frame), frame.address))) {
            Some(site) => site.clone(),
            None => self.new_site(frame, shared, timeline),
        }
    }

    fn new_site(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Site {
        let (query, place) = (&shared.query, frame.place);
        let module = timeline.module(place.module);
        let symbol = module.symbol(place);
        let function = symbol.as_ref().map(|symbol| self.function(place.module, symbol, shared));
        let calls_need_source = query.call_graph.is_some_and(|graph| graph.key != CallKey::Function);
        let needs_source = calls_need_source || (query.children && shared.keys_need_source);
        let source = if needs_source { module.source_frames(place) } else { Vec::new() };
        let own = Code { frame, unnamed: frame.address, symbol: symbol.as_ref(), function, source: &source };

        let start = self.steps.len() as u32;
        let host = symbol.as_ref().filter(|_| query.inline);
        let inlined = host.into_iter().flat_map(|host| {
            module.inlined(place).into_iter().map(|name| Some(shared.function(name, place.module, host.start, true)))
        });
        for (depth, function) in inlined.chain([function]).enumerate() {
            let code = Code { function, source: source.get(depth..).unwrap_or_default(), ..own };
            self.steps.push(shared.step(&code, timeline, &mut self.glossary));
        }

        let matching = |pattern: &Option<regex_lite::Regex>| {
            pattern.as_ref().and_then(|pattern| Some(symbol.as_ref()?.name()).filter(|name| pattern.is_match(name)))
        };
        let site = Site {
            steps: start..self.steps.len() as u32,
            has_symbol: symbol.is_some(),
            as_parent: matching(&query.parent).map(|name| shared.dictionary.text(name)),
            hides_callees: matching(&query.ignore_callees).is_some(),
        };
        match function {
            Some(_) => self.sites.insert(key_of(frame), site.clone()),
            None => self.unnamed_sites.insert((key_of(frame), frame.address), site.clone()),
        };
        site
    }

    /// The value of a key that is about a data address or one end of a branch.
    pub(super) fn facet(
        &mut self,
        frame: &Frame,
        subject: Subject,
        facet: Facet,
        shared: &Shared,
        timeline: &Timeline,
    ) -> Value {
        let by_address = matches!(subject, Subject::Instruction | Subject::Data) && facet != Facet::Module;
        let unnamed = if by_address { frame.address } else { frame.place.offset };
        if let Some(value) = self.facets.get(&(key_of(frame), unnamed, facet)) {
            return *value;
        }
        let module = timeline.module(frame.place.module);
        let symbol = (facet != Facet::Module).then(|| module.symbol(frame.place)).flatten();
        let function = symbol.as_ref().map(|symbol| self.function(frame.place.module, symbol, shared));
        let source = if facet == Facet::SourceLine { module.source_frames(frame.place) } else { Vec::new() };
        let value =
            shared.facet(&Code { frame, unnamed, symbol: symbol.as_ref(), function, source: &source }, facet, timeline);
        self.facets.insert((key_of(frame), unnamed, facet), value);
        value
    }

    fn function(&mut self, module: ModuleId, symbol: &Symbol<'_>, shared: &Shared) -> FunctionId {
        let known = self.functions.entry((module, symbol.index));
        *known.or_insert_with(|| shared.function(symbol.name().into(), module, symbol.start, false))
    }
}

impl Shared {
    fn function(&self, name: Arc<str>, module: ModuleId, start: u64, inlined: bool) -> FunctionId {
        let name = if self.query.short_names { short_name(&name).into() } else { name };
        FunctionId(self.dictionary.functions.intern(&Function { name, module, start, inlined }, Function::clone))
    }

    fn spot(&self, code: &Code<'_>, timeline: &Timeline, glossary: &mut Glossary) -> u32 {
        let values: Values = self.code_facets.iter().map(|&facet| self.facet(code, facet, timeline)).collect();
        // An address comes up again only in the rare case that the callers' caches tell it apart by something else.
        if values.iter().any(|value| matches!(value, Value::Address(..))) {
            glossary.new_spot(&values)
        } else {
            glossary.spot(values)
        }
    }

    fn step(&self, code: &Code<'_>, timeline: &Timeline, glossary: &mut Glossary) -> u64 {
        let spot = if self.query.children { self.spot(code, timeline, glossary) } else { 0 };
        let call = self.query.call_graph.map_or(0, |graph| self.call(code, graph.key, glossary));
        Step { spot, call }.pack()
    }

    fn call(&self, code: &Code<'_>, key: CallKey, glossary: &mut Glossary) -> u32 {
        match code.function.zip(code.symbol) {
            None => glossary.new_call(CallIdentity::Unnamed(code.frame.address)),
            Some((function, symbol)) => {
                let offset = code.frame.place.offset.wrapping_sub(symbol.start);
                let line = match key {
                    CallKey::Function => None,
                    CallKey::Address => Some(self.source_line(code).unwrap_or_else(|| format!("+{offset}"))),
                    CallKey::SourceLine => Some(self.source_line(code).unwrap_or_else(|| UNKNOWN_LINE.to_owned())),
                };
                let line = line.map(|line| self.dictionary.text(&line));
                glossary.call(CallIdentity::Named {
                    function,
                    line,
                    offset: if key == CallKey::Address { offset } else { 0 },
                })
            }
        }
    }

    fn facet(&self, code: &Code<'_>, facet: Facet, timeline: &Timeline) -> Value {
        let Frame { place, mode, .. } = *code.frame;
        let module = timeline.module(place.module);
        let offset = code.symbol.map_or(0, |symbol| place.offset.wrapping_sub(symbol.start));
        let text = |text: &str| Value::Text(self.dictionary.text(text));
        match (facet, code.function) {
            (Facet::Module, _) => {
                Value::Module(if self.query.full_module_path { place.module } else { module.namesake })
            }
            (Facet::ModuleSize, _) if place.module == ModuleId::UNKNOWN => text("unknown"),
            (Facet::ModuleSize, _) => Value::Number(module.size),
            (Facet::Symbol, Some(function)) => Value::Function(mode, function),
            (Facet::SymbolOffset, Some(function)) => Value::Within(mode, function, offset),
            (Facet::Symbol | Facet::SymbolOffset, None) => Value::Address(mode, code.unnamed),
            (Facet::SymbolSize, _) => code.symbol.map_or_else(|| text("unknown"), |symbol| Value::Number(symbol.size)),
            (Facet::SourceLine, _) => text(&self.source_line(code).unwrap_or_else(|| match code.symbol {
                Some(symbol) => format!("{}+{offset}", symbol.name()),
                None if place.module == ModuleId::UNKNOWN => UNKNOWN_LINE.to_owned(),
                None => {
                    let address = module.binary().and_then(|binary| binary.address_of(place.offset));
                    format!("{}[{:x}]", module.short_name, address.unwrap_or(place.offset))
                }
            })),
            (Facet::SourceFile, _) => {
                text(code.source.last().and_then(|outermost| self.file_of(outermost)).unwrap_or_default())
            }
        }
    }

    fn source_line(&self, code: &Code<'_>) -> Option<String> {
        let own = self.query.own_source.as_ref();
        let is_own = |source: &&SourceFrame| own.zip(source.file.as_deref()).is_some_and(|(own, file)| own.holds(file));
        let source = code.source.iter().find(is_own).or(code.source.first())?;
        Some(format!("{}:{}", self.file_of(source)?, source.line))
    }

    fn file_of<'a>(&self, source: &'a SourceFrame) -> Option<&'a str> {
        let path = source.file.as_deref()?;
        if self.query.full_source_path { Some(path) } else { path.rsplit('/').next() }
    }
}

const UNKNOWN_LINE: &str = "??:0";

/// perf's mark for the end of a branch that lies in neither the program nor the kernel.
pub(super) fn branch_end(frame: Frame) -> Frame {
    if frame.place.module == ModuleId::UNKNOWN { Frame { mode: CpuMode::Unknown, ..frame } } else { frame }
}

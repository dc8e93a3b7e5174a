//! From addresses to key values and call-tree nodes, once per thread and distinct address.

use std::sync::Arc;

use foldhash::HashMap;
use perfo_binary::{SourceFrame, Symbol};
use perfo_data::CpuMode;
use perfo_timeline::{Frame, Memo, Module, ModuleId, Place, Scope, Timeline};
use regex_lite::Regex;

use super::Shared;
use super::cells::Step;
use super::glossary::Glossary;
use crate::histogram::columns::keys::{Facet, Subject};
use crate::histogram::profile::{CallIdentity, Values};
use crate::histogram::{CallKey, Function, FunctionId, Value, short_name};

/// What the query makes of the instruction that ran.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub(super) spot: u32,
    pub(super) has_symbol: bool,
    pub(super) is_admitted: bool,
}

/// What the query makes of a frame.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// Its own packed step.
    pub(super) step: u64,
    /// Where the steps of the functions inlined there start in [`Resolved::inlined`], and how many they are.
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

/// One of the functions at an address: the symbol, or one that is inlined there.
#[derive(Clone, Copy)]
struct Code<'a> {
    frame: &'a Frame,
    /// What stands for the address if it has no symbol.
    unnamed: u64,
    symbol: Option<&'a Symbol<'a>>,
    function: Option<FunctionId>,
    /// It stands for its whole function, which so will not come up again.
    is_whole_function: bool,
    /// The source positions from this function outward. Empty if unknown or not wanted.
    source: &'a [SourceFrame],
}

/// One thread's answers so far.
#[derive(Default)]
pub(super) struct Resolved {
    leaves: Memo<Leaf>,
    sites: Memo<Site>,
    /// For each key that is not about code.
    facets: Vec<Memo<Value>>,
    functions: Functions,
    inlined: Vec<u64>,
    pub(super) glossary: Glossary,
}

#[derive(Default)]
struct Functions(HashMap<(ModuleId, u32), FunctionId>);

impl Functions {
    fn code<'a>(
        &mut self,
        (frame, scope): (&'a Frame, &Scope),
        symbol: Option<&'a Symbol<'a>>,
        source: &'a [SourceFrame],
        shared: &Shared,
    ) -> Code<'a> {
        let (module, is_whole_function) = (frame.place.module, matches!(scope, Scope::Function { .. }));
        let function = symbol.map(|symbol| {
            let find = || shared.function(symbol.name().into(), module, symbol.start, false);
            if is_whole_function { find() } else { *self.0.entry((module, symbol.index)).or_insert_with(find) }
        });
        Code { frame, unnamed: frame.place.offset, symbol, function, is_whole_function, source }
    }
}

impl Resolved {
    #[inline]
    pub(super) fn leaf(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Leaf {
        self.leaves.recent(frame).unwrap_or_else(|| self.find_leaf(frame, shared, timeline))
    }

    fn find_leaf(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Leaf {
        let (query, module) = (&shared.query, timeline.module(frame.place.module));
        if shared.keys_need_source || (query.inline && shared.needs_stacks) {
            module.expect_source();
        }
        let (symbol, around) = if shared.needs_symbols { module.symbol_around(frame.place) } else { (None, 0..0) };
        let scope = match &symbol {
            _ if shared.keys_need_offsets || !query.places.symbols.is_empty() => Scope::Place,
            Some(symbol) => Scope::Function { index: symbol.index, around },
            None if shared.needs_symbols => Scope::Place,
            None => Scope::MODULE,
        };
        self.leaves.kept(frame, scope.clone(), || {
            let source = if shared.keys_need_source { shared.source(module, frame.place) } else { Vec::new() };
            let code = self.functions.code((frame, &scope), symbol.as_ref(), &source, shared);
            let has_text = |text: &String| symbol.as_ref().is_some_and(|symbol| symbol.name().contains(text));
            Leaf {
                spot: shared.spot(&code, timeline, &mut self.glossary),
                has_symbol: symbol.is_some(),
                is_admitted: query.symbol_text.as_ref().is_none_or(has_text)
                    && (query.places.is_empty() || query.places.admits(frame.place, timeline)),
            }
        })
    }

    #[inline]
    pub(super) fn site(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Site {
        self.sites.recent(frame).unwrap_or_else(|| self.find_site(frame, shared, timeline))
    }

    fn find_site(&mut self, frame: &Frame, shared: &Shared, timeline: &Timeline) -> Site {
        let (query, place) = (&shared.query, frame.place);
        let module = timeline.module(place.module);
        if query.inline {
            module.expect_source();
        }
        let (symbol, around) = module.symbol_around(place);
        let calls_need_source = query.call_graph.is_some_and(|graph| graph.key != CallKey::Function);
        let may_be_inlined = || query.inline && module.has_debug_information();
        let scope = match &symbol {
            // Frames without a symbol are shown by their address, which differs from process to process.
            None => Scope::Address,
            Some(_) if calls_need_source || shared.keys_need_offsets || may_be_inlined() => Scope::Place,
            Some(symbol) => Scope::Function { index: symbol.index, around },
        };
        self.sites.kept(frame, scope.clone(), || {
            let needs_source = calls_need_source || (query.children && shared.keys_need_source);
            let source = if needs_source { module.source_frames(place) } else { Vec::new() };
            let mut code = Code {
                unnamed: frame.address,
                ..self.functions.code((frame, &scope), symbol.as_ref(), &source, shared)
            };
            let first_inlined = self.inlined.len();
            if let Some(host) = symbol.as_ref().filter(|_| query.inline) {
                for name in module.inlined(place) {
                    let function = Some(shared.function(name, place.module, host.start, true));
                    self.inlined.push(shared.step(&Code { function, ..code }, timeline, &mut self.glossary));
                    code.source = code.source.get(1..).unwrap_or_default();
                }
            }
            let matches = |symbol: &Symbol<'_>| {
                let is_match = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|it| it.is_match(symbol.name()));
                Matches { parent: is_match(&query.parent), ignore_callees: is_match(&query.ignore_callees) }
            };
            Site {
                step: shared.step(&code, timeline, &mut self.glossary),
                first_inlined: first_inlined as u32,
                inlined: (self.inlined.len() - first_inlined).try_into().unwrap_or(u16::MAX),
                matches: symbol.as_ref().map(matches),
            }
        })
    }

    /// The packed steps of the functions that are inlined at `site`, innermost first.
    #[inline]
    pub(super) fn inlined(&self, site: &Site) -> &[u64] {
        &self.inlined[site.first_inlined as usize..][..site.inlined.into()]
    }

    /// The value of source number `key`, which is about a data address or one end of a branch.
    pub(super) fn facet(
        &mut self,
        key: usize,
        frame: &Frame,
        (subject, facet): (Subject, Facet),
        shared: &Shared,
        timeline: &Timeline,
    ) -> Value {
        if self.facets.len() <= key {
            self.facets.resize_with(key + 1, Memo::default);
        }
        let scope = match (subject, facet) {
            (_, Facet::Module) => Scope::MODULE,
            (Subject::Instruction | Subject::Data, _) => Scope::Address,
            _ => Scope::Place,
        };
        self.facets[key].recent(frame).unwrap_or_else(|| {
            self.facets[key].kept(frame, scope.clone(), || {
                let module = timeline.module(frame.place.module);
                let symbol = (facet != Facet::Module).then(|| module.symbol(frame.place)).flatten();
                let source = if facet == Facet::SourceLine { shared.source(module, frame.place) } else { Vec::new() };
                let code = self.functions.code((frame, &scope), symbol.as_ref(), &source, shared);
                let unnamed = if scope == Scope::Address { frame.address } else { code.unnamed };
                shared.facet(&Code { unnamed, ..code }, facet, timeline)
            })
        })
    }
}

impl Shared {
    /// As much as the keys need of the source positions of an instruction.
    fn source(&self, module: &Module, place: Place) -> Vec<SourceFrame> {
        let needs_callers = self.query.own_source.is_some() || self.code_facets.contains(&Facet::SourceFile);
        if needs_callers { module.source_frames(place) } else { Vec::from_iter(module.source_line(place)) }
    }

    fn function(&self, name: Arc<str>, module: ModuleId, start: u64, inlined: bool) -> FunctionId {
        let name = if self.query.short_names { short_name(&name).into() } else { name };
        FunctionId(self.dictionary.functions.intern(&Function { name, module, start, inlined }, Function::clone))
    }

    fn spot(&self, code: &Code<'_>, timeline: &Timeline, glossary: &mut Glossary) -> u32 {
        let values: Values = self.code_facets.iter().map(|&facet| self.facet(code, facet, timeline)).collect();
        // The callers remember their answers, so an address seldom comes up again.
        let is_new = |(value, facet): (&Value, &Facet)| match value {
            Value::Function(..) => code.is_whole_function,
            Value::Address(..) | Value::Within(..) => true,
            // An offset stands in for the line.
            _ => *facet == Facet::SourceLine && code.source.is_empty() && code.frame.place.module != ModuleId::UNKNOWN,
        };
        if values.iter().zip(&self.code_facets).any(is_new) {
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
                let line = line.map(|line| self.dictionary.line(&line));
                let offset = if key == CallKey::Address { offset } else { 0 };
                let call = CallIdentity::Named { function, line, offset };
                if code.is_whole_function { glossary.new_call(call) } else { glossary.call(call) }
            }
        }
    }

    fn facet(&self, code: &Code<'_>, facet: Facet, timeline: &Timeline) -> Value {
        let Frame { place, mode, .. } = *code.frame;
        let module = timeline.module(place.module);
        let offset = code.symbol.map_or(0, |symbol| place.offset.wrapping_sub(symbol.start));
        let text = |text: &str| self.dictionary.text(text.as_bytes());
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

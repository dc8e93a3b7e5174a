//! A binary's symbols: where they come from, and which one holds an offset.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Binary, Image, Placement};
use crate::elf::{self, Elf, Section, plt};
use crate::jit::catalog;
use crate::locate::without_deleted_mark;
use crate::symbols::{Entry, Table, Text};
use crate::{Binding, Kind, Problem, kernel};

/// The indexes of symbols that come from the bounds of functions start here.
const FIRST_BY_BOUNDS: u32 = 1 << 31;

pub(super) struct Symbols {
    pub(super) table: Table,
    placement: Placement,
    /// Whether it holds only the exported names.
    stripped: bool,
}

/// A function or variable.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// Its number within the binary. Numbers are stable.
    pub index: u32,
    /// The offset of its first byte.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// It is a label without a stated size, and is taken to reach to the next symbol.
    pub is_open_ended: bool,
    /// How widely it is visible.
    pub binding: Binding,
    name: Name<'a>,
}

#[derive(Clone, Copy)]
enum Name<'a> {
    Listed(&'a Table, u32),
    Plain(&'a Arc<str>),
}

impl<'a> Symbol<'a> {
    fn of_catalog((index, function): (u32, &'a catalog::Function)) -> Self {
        let Range { start, end } = function.offsets;
        let name = Name::Plain(&function.name);
        Self { index, start, size: end - start, is_open_ended: false, binding: Binding::Global, name }
    }

    /// The name as it is shown: demangled at the first call, unless the settings say not to.
    pub fn name(&self) -> &'a str {
        match self.name {
            Name::Listed(table, index) => table.name(index),
            Name::Plain(name) => name,
        }
    }

    /// The name as the linker knew it.
    pub fn raw_name(&self) -> &'a [u8] {
        match self.name {
            Name::Listed(table, index) => table.raw_name(index),
            Name::Plain(name) => name.as_bytes(),
        }
    }
}

impl Binary {
    /// Loads the symbols now, so that a later question need not wait.
    pub fn preload(&self) {
        self.loaded_symbols();
    }

    /// Whether its names came from a perf map that has changed since.
    pub fn is_outdated(&self) -> bool {
        let (Kind::Jit { .. }, Some(symbols)) = (&self.origin.kind, self.symbols.get()) else { return false };
        let read = symbols.as_ref().map_or(0, |symbols| symbols.table.text().len() as u64);
        self.context.rooted(&self.origin.path).metadata().is_ok_and(|now| now.len() != read)
    }

    /// Whether anyone has yet asked for the symbol at an offset.
    pub fn was_asked_for_names(&self) -> bool {
        self.was_asked_for_names.load(Ordering::Relaxed)
    }

    /// The symbol that holds `offset`.
    pub fn symbol(&self, offset: u64) -> Option<Symbol<'_>> {
        self.symbol_around(offset).0
    }

    /// Likewise, with the offsets nearby that are sure to have the same answer.
    pub fn symbol_around(&self, offset: u64) -> (Option<Symbol<'_>>, Range<u64>) {
        // Writing each time would pass the flag's cache line from thread to thread.
        if !self.was_asked_for_names() {
            self.was_asked_for_names.store(true, Ordering::Relaxed);
        }
        if let Some(catalog) = &self.catalog {
            let symbol = catalog.function_at(offset).map(Symbol::of_catalog);
            return (symbol, symbol.map_or(offset..offset, |it| it.start..it.start + it.size));
        }
        let Some(Symbols { table, placement, .. }) = self.loaded_symbols() else { return (None, 0..u64::MAX) };
        let Some(address) = self.to_address(*placement, offset) else { return (None, offset..offset) };
        let (mut around, mut stub) = (0..u64::MAX, None);
        if let Placement::Segments = placement {
            // Within a section of code, offsets and addresses keep in step.
            let section = self.image().and_then(|image| image.elf.code_section_at(address));
            around = section.map_or(address..address, Section::addresses);
            let stubs = section.filter(|section| plt::is_stub_section(section)).and_then(|_| self.stubs());
            stub = stubs.and_then(|stubs| Some(table.len() + stubs.find_around(address, &mut around)?));
        }
        let index = stub.or_else(|| table.find_around(address, &mut around));
        let around = offset.saturating_sub(address - around.start)..offset.saturating_add(around.end - address);
        (index.and_then(|index| self.symbol_at_index(index)), around)
    }

    /// As [`Self::symbol_around`], but a function without a symbol gets one by its bounds, called `FILE+ADDRESS`.
    pub fn function_around(&self, offset: u64) -> (Option<Symbol<'_>>, Range<u64>) {
        let (symbol, nameless) = self.symbol_around(offset);
        let Some((bounds, address)) = symbol.is_none().then(|| self.bounds().zip(self.address_of(offset))).flatten()
        else {
            return (symbol, nameless);
        };
        let mut around = 0..u64::MAX;
        let index = bounds.find_around(address, &mut around).and_then(|index| index.checked_add(FIRST_BY_BOUNDS));
        let start = nameless.start.max(offset.saturating_sub(address - around.start));
        let end = nameless.end.min(offset.saturating_add(around.end - address));
        (index.and_then(|index| self.symbol_at_index(index)), start..end)
    }

    /// The symbol with this [`Symbol::index`].
    pub fn symbol_at_index(&self, index: u32) -> Option<Symbol<'_>> {
        if let Some(catalog) = &self.catalog {
            return Some(Symbol::of_catalog((index, catalog.function(index)?)));
        }
        let symbols = self.loaded_symbols()?;
        let (table, index_in_table) = match index.checked_sub(symbols.table.len()) {
            _ if index >= FIRST_BY_BOUNDS => (self.bounds()?, index - FIRST_BY_BOUNDS),
            Some(stub) => (self.stubs()?, stub),
            None => (&symbols.table, index),
        };
        let entry = table.entry(index_in_table)?;
        let start = self.to_offset(symbols.placement, entry.start)?;
        let (size, is_open_ended, binding) = (entry.size.into(), entry.open_ended, entry.binding);
        Some(Symbol { index, start, size, is_open_ended, binding, name: Name::Listed(table, index_in_table) })
    }

    /// The first symbol with this linker name, even one that [`Self::symbol`] passes over for an alias.
    pub fn symbol_named(&self, raw_name: &str) -> Option<Symbol<'_>> {
        self.symbol_at_index(self.loaded_symbols()?.table.named(raw_name.as_bytes())?)
    }

    /// All the linker's names for the symbol that starts at `offset`.
    pub fn names_at(&self, offset: u64) -> impl Iterator<Item = &[u8]> {
        let place = self.loaded_symbols().and_then(|it| Some((&it.table, self.to_address(it.placement, offset)?)));
        place.into_iter().flat_map(|(table, address)| table.starting_at(address).map(|index| table.raw_name(index)))
    }

    /// Every symbol that [`Self::symbol`] can return.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let indexes = self.loaded_symbols().into_iter().flat_map(|Symbols { table, .. }| {
            table.chosen().chain(self.stubs().into_iter().flat_map(Table::chosen).map(|stub| stub + table.len()))
        });
        indexes.chain(0..self.catalog.as_ref().map_or(0, |it| it.len())).filter_map(|index| self.symbol_at_index(index))
    }

    /// Why offsets in this binary may have no symbol.
    pub fn problem(&self) -> Option<Problem> {
        self.loaded_symbols();
        match self.symbols.get()? {
            Ok(symbols) => symbols.stripped.then_some(Problem::Stripped),
            Err(problem) => Some(problem.clone()),
        }
    }

    pub(super) fn loaded_symbols(&self) -> Option<&Symbols> {
        self.symbols.get_or_init(|| self.load_symbols()).as_ref().ok()
    }

    fn load_symbols(&self) -> Result<Symbols, Problem> {
        let (context, origin) = (&self.context, &self.origin);
        let listed = |table, shift| Symbols { table, placement: Placement::Shifted(shift), stripped: false };
        match &origin.kind {
            Kind::File | Kind::Vdso | Kind::JitDump { .. } => self.symbols_of_image(),
            Kind::Jit { pid } => Ok(listed(context.perf_map(*pid)?, 0)),
            Kind::Catalog { .. } => Ok(listed(Table::nested(Vec::new(), Vec::new(), false), 0)),
            Kind::Generated { start, size } => {
                let name = Text::nul_terminated(origin.path.as_os_str().as_bytes().to_vec().into());
                Ok(listed(Table::nested(vec![Entry::new(*start, *size, 0, 0)], vec![name], false), 0))
            }
            Kind::Kernel { .. } if context.search.vmlinux.is_some() && context.search.kallsyms.is_none() => {
                self.symbols_of_image()
            }
            Kind::Kernel { reference } => match context.kernel_from_kallsyms(origin) {
                Ok(table) => {
                    let shift = kernel::displacement(&table, reference.as_ref());
                    Ok(listed(table, shift))
                }
                Err(problem) if context.search.kallsyms.is_some() || reference.is_none() => Err(problem),
                Err(problem) => self.symbols_of_image().or(Err(problem)),
            },
            Kind::Module { start } => {
                let from_kallsyms =
                    || context.module_from_kallsyms(origin, *start).map(|(table, shift)| listed(table, shift));
                match context.search.kallsyms {
                    Some(_) => from_kallsyms().map_or_else(|| self.symbols_of_image(), Ok),
                    None => self.symbols_of_image().or_else(|problem| from_kallsyms().ok_or(problem)),
                }
            }
        }
    }

    fn symbols_of_image(&self) -> Result<Symbols, Problem> {
        let Image { elf, placement } = self.found_image().as_ref().map_err(Problem::clone)?;
        let separate = || {
            self.context
                .find_debug_file(elf, &self.origin.path, Elf::has_symbol_table)
                .or_else(|| elf.mini_debug_info())
        };
        let separate = if elf.has_symbol_table() { None } else { separate() };
        let files: Vec<&Elf> = separate.iter().chain([&**elf]).collect();
        let lacks_table = !files.iter().any(|file| file.has_symbol_table());
        let go = lacks_table.then(|| self.go()).flatten();
        let table = elf::symbols::table(&files, go, self.demangles());
        Ok(Symbols { table, placement: *placement, stripped: lacks_table && go.is_none() })
    }

    fn bounds(&self) -> Option<&Table> {
        let load = || {
            let name = without_deleted_mark(&self.origin.path).file_name()?;
            elf::bounds::table(&self.image()?.elf, name.as_bytes())
        };
        matches!(self.origin.kind, Kind::File | Kind::Vdso).then(|| self.bounds.get_or_init(load).as_ref())?
    }

    fn stubs(&self) -> Option<&Table> {
        let load = || {
            let symbols = self.loaded_symbols().filter(|symbols| matches!(symbols.placement, Placement::Segments))?;
            Some(plt::table(&self.image()?.elf, &symbols.table, self.demangles()))
        };
        self.stubs.get_or_init(load).as_ref()
    }
}

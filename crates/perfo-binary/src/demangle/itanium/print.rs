//! Prints names and types.
//!
//! C++ writes a type around the thing that it declares, as in `void (*f)(int)`, so each type has a part that goes
//! before and a part that goes after.

use std::fmt::Write;

use super::tree::{Id, List, Node, Qualifiers, Trailer, Tree};
use super::{MOST_DEPTH, vocabulary};

/// References to earlier parts let a short name stand for an exponentially long one.
const MOST_STEPS: u32 = 1 << 20;
const MOST_BYTES: usize = 4 << 20;

/// The template arguments that parameters stand for: an index into [`Printer::scopes`].
pub(super) type Scope = Option<usize>;

pub(super) struct Printer<'t, 'a> {
    pub(super) tree: &'t Tree<'a>,
    pub(super) out: String,
    /// Arguments, and the scope in which they were written.
    scopes: Vec<(List, Scope)>,
    /// The scope in which each parameter under a reference was first seen. It keeps that meaning when referred back to.
    first_scopes: Vec<(Id, Scope)>,
    /// The parameters whose arguments are being printed.
    open_parameters: Vec<Id>,
    /// Which element of a pack its parameter stands for; `None` for all of them.
    pub(super) pack_index: Option<usize>,
    /// In a closure's signature, parameters are its own `auto` ones.
    pub(super) in_closure: bool,
    /// The length of the output when an empty pack last ended a list.
    after_empty_pack: usize,
    depth: u32,
    steps: u32,
}

pub(super) fn print(tree: &Tree<'_>, root: Id) -> Option<String> {
    let mut printer = Printer {
        tree,
        out: String::with_capacity(256),
        scopes: Vec::new(),
        first_scopes: Vec::new(),
        open_parameters: Vec::new(),
        pack_index: Some(0),
        in_closure: false,
        after_empty_pack: 0,
        depth: 0,
        steps: 0,
    };
    printer.whole(root, None)?;
    Some(printer.out)
}

impl Printer<'_, '_> {
    pub(super) fn text(&mut self, text: &str) -> Option<()> {
        self.out.push_str(text);
        (self.out.len() < MOST_BYTES).then_some(())
    }

    /// Every recursion passes through here.
    pub(super) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps += 1;
        self.depth += 1;
        let result = if self.depth < 2 * MOST_DEPTH && self.steps < MOST_STEPS { work(self) } else { None };
        self.depth -= 1;
        result
    }

    pub(super) fn whole(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.before(id, scope)?;
        self.after(id, scope)
    }

    pub(super) fn commas(&mut self, list: List, scope: Scope) -> Option<()> {
        let tree = self.tree;
        let mut last_item_end = self.out.len();
        for (index, &item) in tree[list].iter().enumerate() {
            self.text(if index == 0 { "" } else { ", " })?;
            let start = self.out.len();
            self.whole(item, scope)?;
            if self.out.len() > start {
                last_item_end = self.out.len();
            }
        }
        if last_item_end < self.out.len() {
            self.out.truncate(last_item_end);
            self.after_empty_pack = last_item_end;
        }
        Some(())
    }

    /// The argument, which may be a pack, that a template parameter stands for.
    pub(super) fn argument(&self, index: usize, scope: Scope) -> Option<(Id, Scope)> {
        let &(arguments, outer) = self.scopes.get(scope?)?;
        Some((*self.tree[arguments].get(index)?, outer))
    }

    /// What `id` stands for, if it is a template parameter.
    fn resolve(&self, mut id: Id, mut scope: Scope) -> Option<(Id, Scope)> {
        while let (Node::TemplateParameter(index), false) = (self.tree[id], self.in_closure) {
            (id, scope) = self.argument(index, scope)?;
            if let (Node::Pack(elements), Some(index)) = (self.tree[id], self.pack_index) {
                id = *self.tree[elements].get(index)?;
            }
        }
        Some((id, scope))
    }

    /// The opening parenthesis that a pointer to this type needs, if it needs one.
    fn opening(&mut self, id: Id, scope: Scope) -> Option<&'static str> {
        let (id, scope) = self.resolve(id, scope)?;
        match self.tree[id] {
            Node::Array { .. } => Some(" ("),
            Node::Function { .. } => Some("("),
            Node::Qualified(inner, _) => self.nested(|printer| printer.opening(inner, scope)),
            _ => None,
        }
    }

    /// What a pointer or reference leads to, and its sign. References to references collapse.
    fn indirection(&mut self, id: Id, mut scope: Scope) -> Option<(Id, Scope, &'static str)> {
        let (to, mut is_rvalue) = match self.tree[id] {
            Node::Pointer(to) => return Some((to, scope, "*")),
            Node::MemberPointer { member, .. } => return Some((member, scope, "::*")),
            Node::Reference { to, is_rvalue } => (to, is_rvalue),
            _ => return None,
        };
        if matches!(self.tree[to], Node::TemplateParameter(_)) && !self.in_closure {
            match self.first_scopes.iter().find(|(parameter, _)| *parameter == to) {
                Some(&(_, first)) if !self.open_parameters.contains(&to) => scope = first,
                Some(_) => {}
                None => self.first_scopes.push((to, scope)),
            }
        }
        let mut target = (to, scope);
        let (resolved, resolved_scope) = self.resolve(to, scope)?;
        if let Node::Reference { to: inner, is_rvalue: inner_is_rvalue } = self.tree[resolved] {
            is_rvalue &= inner_is_rvalue;
            target = (inner, resolved_scope);
        }
        Some((target.0, target.1, if is_rvalue { "&&" } else { "&" }))
    }

    fn through_parameter(&mut self, id: Id, scope: Scope, print: fn(&mut Self, Id, Scope) -> Option<()>) -> Option<()> {
        let (argument, scope) = self.resolve(id, scope)?;
        self.open_parameters.push(id);
        print(self, argument, scope)?;
        self.open_parameters.pop().map(drop)
    }

    fn before(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.nested(|printer| match printer.tree[id] {
            Node::TemplateParameter(index) if printer.in_closure => write!(printer.out, "auto:{}", index + 1).ok(),
            Node::TemplateParameter(_) => printer.through_parameter(id, scope, Self::before),
            Node::Qualified(inner, qualifiers) => {
                printer.before(inner, scope)?;
                printer.qualifiers(qualifiers)
            }
            Node::Suffixed(inner, suffix) => {
                printer.before(inner, scope)?;
                printer.text(" ")?;
                printer.whole(suffix, scope)
            }
            Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                let (target, target_scope, sign) = printer.indirection(id, scope)?;
                printer.before(target, target_scope)?;
                let opening = printer.opening(target, target_scope);
                printer.text(opening.unwrap_or_default())?;
                if let Node::MemberPointer { class, .. } = printer.tree[id] {
                    printer.text(if opening.is_some() { "" } else { " " })?;
                    printer.whole(class, scope)?;
                }
                printer.text(sign)
            }
            Node::Array { element, .. } => printer.before(element, scope),
            Node::Function { returns: Some(returns), .. } => {
                printer.before(returns, scope)?;
                if printer.surrounds(returns, scope) == Some(true) { Some(()) } else { printer.text(" ") }
            }
            Node::Function { returns: None, .. } => Some(()),
            _ => printer.name(id, scope),
        })
    }

    /// Whether a type has a part that goes after.
    fn surrounds(&mut self, id: Id, scope: Scope) -> Option<bool> {
        let (id, scope) = self.resolve(id, scope)?;
        let (inner, scope) = match self.tree[id] {
            Node::Array { .. } | Node::Function { .. } => return Some(true),
            Node::Qualified(inner, _) => (inner, scope),
            _ => self.indirection(id, scope).map(|(inner, scope, _)| (inner, scope))?,
        };
        self.nested(|printer| printer.surrounds(inner, scope))
    }

    fn after(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.nested(|printer| match printer.tree[id] {
            Node::TemplateParameter(_) if !printer.in_closure => printer.through_parameter(id, scope, Self::after),
            Node::Qualified(inner, _) | Node::Suffixed(inner, _) => printer.after(inner, scope),
            Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                let (target, scope, _) = printer.indirection(id, scope)?;
                let closing = printer.opening(target, scope).map_or("", |_| ")");
                printer.text(closing)?;
                printer.after(target, scope)
            }
            Node::Array { element, length } => {
                printer.text(if printer.out.ends_with(']') { "[" } else { " [" })?;
                length.map_or(Some(()), |length| printer.whole(length, scope))?;
                printer.text("]")?;
                printer.after(element, scope)
            }
            Node::Function { returns, parameters, trailer } => {
                printer.text("(")?;
                printer.commas(parameters, scope)?;
                printer.text(")")?;
                printer.trailer(trailer, scope)?;
                returns.map_or(Some(()), |returns| printer.after(returns, scope))
            }
            _ => Some(()),
        })
    }

    /// An argument may bring the same qualifier that its parameter is given.
    fn qualifiers(&mut self, qualifiers: Qualifiers) -> Option<()> {
        let words = [
            (qualifiers.is_const, " const"),
            (qualifiers.is_volatile, " volatile"),
            (qualifiers.is_restrict, " restrict"),
        ];
        words
            .into_iter()
            .try_for_each(|(holds, word)| if holds && !self.out.ends_with(word) { self.text(word) } else { Some(()) })
    }

    fn trailer(&mut self, trailer: Trailer, scope: Scope) -> Option<()> {
        if let Some(exceptions) = trailer.exceptions {
            self.text(" ")?;
            self.whole(exceptions, scope)?;
        }
        self.qualifiers(trailer.qualifiers)?;
        self.text(trailer.for_rvalue.map_or("", |is_rvalue| if is_rvalue { " &&" } else { " &" }))
    }

    fn enter(&mut self, name: Id, scope: Scope) -> Scope {
        let Some((_, arguments)) = self.tree.arguments_of(name) else { return scope };
        self.scopes.push((arguments, scope));
        Some(self.scopes.len() - 1)
    }

    fn name(&mut self, id: Id, scope: Scope) -> Option<()> {
        let tree = self.tree;
        match tree[id] {
            Node::Identifier(text) | Node::Text(text) | Node::Constructor(text) => self.text(text),
            Node::Builtin(letter) => self.text(vocabulary::builtin_type(letter)?),
            Node::Sequence(parts) => tree[parts].iter().try_for_each(|&part| self.whole(part, scope)),
            Node::Commas(items) | Node::Pack(items) => self.commas(items, scope),
            Node::Member(outer, inner) | Node::Local { function: outer, entity: inner } => {
                self.whole(outer, scope)?;
                self.text("::")?;
                self.whole(inner, scope)
            }
            Node::Template(template, arguments) => {
                let converts = |id| matches!(tree[id], Node::Conversion(_));
                let is_conversion =
                    converts(template) || matches!(tree[template], Node::Member(_, last) if converts(last));
                let template_scope = if is_conversion { self.enter(id, scope) } else { scope };
                self.whole(template, template_scope)?;
                self.text(if self.out.ends_with('<') { " <" } else { "<" })?;
                self.commas(arguments, scope)?;
                self.text(if self.out.ends_with('>') && self.after_empty_pack != self.out.len() { " >" } else { ">" })
            }
            Node::Encoding { name, signature } => {
                let inner = self.enter(name, scope);
                self.before(signature, inner)?;
                self.whole(name, scope)?;
                self.after(signature, inner)
            }
            Node::Conversion(target) => self.text("operator ").and_then(|()| self.whole(target, scope)),
            Node::Closure { parameters, number } => {
                self.text("{lambda(")?;
                let was_in_closure = std::mem::replace(&mut self.in_closure, true);
                self.commas(parameters, scope)?;
                self.in_closure = was_in_closure;
                write!(self.out, ")#{number}}}").ok()
            }
            Node::Tagged(name, tag) => self.whole(name, scope).and_then(|()| write!(self.out, "[abi:{tag}]").ok()),
            Node::Destructor(class) => self.text("~").and_then(|()| self.text(class)),
            Node::Operator(sign) => {
                self.text(if sign.starts_with(char::is_alphabetic) { "operator " } else { "operator" })?;
                self.text(sign)
            }
            _ => self.expression(id, scope),
        }
    }
}

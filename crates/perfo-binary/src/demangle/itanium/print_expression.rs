//! Prints expressions and pack expansions.

use std::fmt::Write;

use super::print::{Printer, Scope};
use super::tree::{Id, List, Node};

impl Printer<'_, '_> {
    pub(super) fn expression(&mut self, id: Id, scope: Scope) -> Option<()> {
        match self.tree[id] {
            Node::Number(number) => write!(self.out, "{number}").ok(),
            Node::FunctionParameter(0) => self.text("this"),
            Node::FunctionParameter(number) => write!(self.out, "{{parm#{number}}}").ok(),
            Node::Literal { of_type, is_negative, digits } => {
                self.literal(of_type, if is_negative { "-" } else { "" }, digits, scope)
            }
            Node::Operand(operand) => self.operand(operand, scope),
            Node::Braced(of_type, items) => {
                of_type.map_or(Some(()), |of_type| self.whole(of_type, scope))?;
                self.text("{")?;
                self.commas(items, scope)?;
                self.text("}")
            }
            Node::PackSize(pattern) => {
                let length = self.pack_length(pattern, scope).unwrap_or(0);
                write!(self.out, "{length}").ok()
            }
            Node::Fold(fold) => {
                let outer_index = self.pack_index.take();
                self.whole(fold, scope).map(|()| self.pack_index = outer_index)
            }
            Node::Expansion(pattern) => {
                let Some(length) = self.pack_length(pattern, scope) else {
                    return self.operand(pattern, scope).and_then(|()| self.text("..."));
                };
                let outer_index = self.pack_index;
                for index in 0..length {
                    self.pack_index = Some(index);
                    self.text(if index == 0 { "" } else { ", " })?;
                    self.whole(pattern, scope)?;
                }
                self.pack_index = outer_index;
                Some(())
            }
            _ => None,
        }
    }

    fn operand(&mut self, id: Id, scope: Scope) -> Option<()> {
        if matches!(
            self.tree[id],
            Node::Identifier(_) | Node::Member(..) | Node::Braced(..) | Node::FunctionParameter(_) | Node::Text("auto")
        ) {
            return self.whole(id, scope);
        }
        self.text("(")?;
        self.whole(id, scope)?;
        self.text(")")
    }

    fn literal(&mut self, of_type: Id, sign: &str, digits: &str, scope: Scope) -> Option<()> {
        let letter = if let Node::Builtin(letter) = self.tree[of_type] { letter } else { 0 };
        let suffix = match (letter, sign, digits) {
            (b'b', "", "0") => return self.text("false"),
            (b'b', "", "1") => return self.text("true"),
            (b'i', ..) => "",
            (b'j', ..) => "u",
            (b'l', ..) => "l",
            (b'm', ..) => "ul",
            (b'x', ..) => "ll",
            (b'y', ..) => "ull",
            _ => {
                self.text("(")?;
                self.whole(of_type, scope)?;
                // A floating-point number is given as its bytes.
                let (open, close) = if matches!(letter, b'd'..=b'g') { ("[", "]") } else { ("", "") };
                return write!(self.out, "){sign}{open}{digits}{close}").ok();
            }
        };
        write!(self.out, "{sign}{digits}{suffix}").ok()
    }

    /// The length of the first pack that a pattern mentions.
    fn pack_length(&mut self, id: Id, scope: Scope) -> Option<usize> {
        let (first, second, rest) = match self.tree[id] {
            Node::TemplateParameter(index) if !self.in_closure => {
                let Node::Pack(elements) = self.tree[self.argument(index, scope)?.0] else { return None };
                return Some(self.tree[elements].len());
            }
            Node::Sequence(items) | Node::Commas(items) | Node::Pack(items) => (None, None, items),
            Node::Template(first, items) => (Some(first), None, items),
            Node::Braced(first, items) | Node::Function { returns: first, parameters: items, .. } => {
                (first, None, items)
            }
            Node::Array { element, length } => (length, Some(element), List::default()),
            Node::Member(first, second)
            | Node::Local { function: first, entity: second }
            | Node::Encoding { name: first, signature: second }
            | Node::MemberPointer { class: first, member: second }
            | Node::Suffixed(first, second) => (Some(first), Some(second), List::default()),
            Node::Qualified(inner, _)
            | Node::Pointer(inner)
            | Node::Reference { to: inner, .. }
            | Node::Conversion(inner)
            | Node::Operand(inner)
            | Node::Fold(inner)
            | Node::PackSize(inner)
            | Node::Literal { of_type: inner, .. } => (Some(inner), None, List::default()),
            _ => return None,
        };
        let tree = self.tree;
        let mut parts = first.into_iter().chain(second).chain(tree[rest].iter().copied());
        parts.find_map(|part| self.nested(|printer| printer.pack_length(part, scope)))
    }
}

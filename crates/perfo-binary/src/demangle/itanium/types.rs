//! The grammar of types.

use super::parser::{Parser, sequence};
use super::tree::{Id, Node, Qualifiers, Trailer};
use super::vocabulary;

impl Parser<'_> {
    pub(super) fn qualifiers(&mut self) -> Qualifiers {
        Qualifiers { is_restrict: self.eat("r"), is_volatile: self.eat("V"), is_const: self.eat("K") }
    }

    pub(super) fn type_(&mut self) -> Option<Id> {
        let (first, second) = (self.peek(0), self.peek(1));
        // Fundamental types and earlier parts are not remembered again.
        if vocabulary::builtin_type(first).is_some() {
            self.take(1);
            return Some(self.add(Node::Builtin(first)));
        }
        if let Some(name) = vocabulary::extended_type(second).filter(|_| first == b'D') {
            self.take(2);
            return Some(self.add(Node::Text(name)));
        }
        if self.eat("DF") {
            let bits = self.take_while(u8::is_ascii_digit);
            return Some(match self.take(1)? {
                "b" => self.add(Node::Text("std::bfloat16_t")),
                "x" => sequence!(self, "_Float", bits, "x"),
                _ => sequence!(self, "_Float", bits),
            });
        }
        let parsed = if first == b'S' && second != b't' {
            let earlier = self.substitution()?;
            if self.peek(0) != b'I' {
                return Some(earlier);
            }
            self.nested(|parser| parser.with_arguments(earlier))?
        } else {
            self.nested(Self::compound_type)?
        };
        self.substitutions.push(parsed);
        Some(parsed)
    }

    fn is_at_function_type(&self) -> bool {
        matches!([self.peek(0), self.peek(1)], [b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x'])
    }

    fn compound_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        if self.is_at_function_type() {
            return self.function_type(qualifiers);
        }
        let node = if qualifiers != Qualifiers::default() {
            Node::Qualified(self.type_()?, qualifiers)
        } else if self.eat("P") {
            Node::Pointer(self.type_()?)
        } else if let Some(is_rvalue) = self.reference_qualifier() {
            Node::Reference { to: self.type_()?, is_rvalue }
        } else if self.eat("M") {
            Node::MemberPointer { class: self.type_()?, member: self.type_()? }
        } else if self.eat("A") {
            let length = if self.eat("_") { None } else { Some(self.dimension()?) };
            Node::Array { element: self.type_()?, length }
        } else if self.eat("Dp") {
            Node::Expansion(self.type_()?)
        } else if self.peek(0) == b'T' && !self.peek(1).is_ascii_lowercase() {
            let parameter = self.template_parameter()?;
            if self.peek(0) != b'I' || self.in_conversion {
                return Some(parameter);
            }
            self.substitutions.push(parameter);
            return self.with_arguments(parameter);
        } else {
            return self.named_or_rare_type();
        };
        Some(self.add(node))
    }

    fn named_or_rare_type(&mut self) -> Option<Id> {
        let suffix = if self.eat("Dt") || self.eat("DT") {
            return Some(sequence!(self, "decltype (", self.expression().filter(|_| self.eat("E"))?, ")"));
        } else if self.eat("u") {
            let name = self.source_name()?;
            return self.with_arguments(name);
        } else if let Some(sign) = self.eat("DB").then_some("").or_else(|| self.eat("DU").then_some("unsigned ")) {
            return Some(sequence!(self, sign, "_BitInt(", self.dimension()?, ")"));
        } else if self.eat("Dv") {
            self.eat("_");
            sequence!(self, "__vector(", self.dimension()?, ")")
        } else if self.eat("C") {
            self.add(Node::Text("_Complex"))
        } else if self.eat("G") {
            self.add(Node::Text("_Imaginary"))
        } else if self.peek(1).is_ascii_digit() && self.eat("U") {
            let name = self.source_name()?;
            self.with_arguments(name)?
        } else {
            // `struct`, `union` and `enum` are not shown.
            ["Ts", "Tu", "Te"].iter().any(|keyword| self.eat(keyword));
            return Some(self.name()?.0);
        };
        let base = self.type_()?;
        Some(self.add(Node::Suffixed(base, suffix)))
    }

    fn dimension(&mut self) -> Option<Id> {
        let digits = self.take_while(u8::is_ascii_digit);
        let length = if digits.is_empty() { self.expression()? } else { self.add(Node::Text(digits)) };
        self.expect("_").map(|()| length)
    }

    fn function_type(&mut self, qualifiers: Qualifiers) -> Option<Id> {
        let mut exceptions = if self.eat("Do") {
            Some(self.add(Node::Text("noexcept")))
        } else if self.eat("DO") {
            Some(sequence!(self, "noexcept(", self.expression().filter(|_| self.eat("E"))?, ")"))
        } else if self.eat("Dw") {
            let types = self.closed_list(Self::type_)?;
            Some(sequence!(self, "throw(", self.add(Node::Commas(types)), ")"))
        } else {
            None
        };
        if self.eat("Dx") {
            exceptions = exceptions.or_else(|| Some(self.add(Node::Text("transaction_safe"))));
        }
        self.expect("F")?;
        self.eat("Y");
        self.signature(true, Trailer { qualifiers, for_rvalue: None, exceptions }).filter(|_| self.eat("E"))
    }
}

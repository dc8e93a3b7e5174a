//! The grammar of the expressions in template arguments and `decltype`.

use super::parser::{Parser, sequence};
use super::tree::{Id, Node};
use super::vocabulary;

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| match [parser.peek(0), parser.peek(1)] {
            [b'L', _] => parser.take(1).and_then(|_| parser.literal()),
            [b'T', _] => parser.template_parameter(),
            [b'0'..=b'9', _] | [b'o' | b'd', b'n'] => parser.simple_name(None),
            [b'u', _] => {
                let name = parser.take(1).and_then(|_| parser.source_name())?;
                Some(sequence!(parser, name, parser.parenthesized(Self::template_argument)?))
            }
            _ => parser.operation(),
        })
    }

    /// What follows an `L`.
    pub(super) fn literal(&mut self) -> Option<Id> {
        let literal = if self.eat("_Z") || self.eat("Z") {
            self.encoding()?
        } else {
            let (of_type, is_negative) = (self.type_()?, self.eat("n"));
            match self.take_while(|&byte| byte != b'E') {
                "" => of_type,
                digits => self.add(Node::Literal { of_type, is_negative, digits }),
            }
        };
        self.expect("E").map(|()| literal)
    }

    fn operand(&mut self) -> Option<Id> {
        let operand = self.expression()?;
        Some(self.add(Node::Operand(operand)))
    }

    /// Items up to and including an `E`, in parentheses.
    fn parenthesized(&mut self, item: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let items = self.closed_list(item)?;
        Some(sequence!(self, "(", self.add(Node::Commas(items)), ")"))
    }

    fn simple_name(&mut self, scope: Option<Id>) -> Option<Id> {
        let mut name = if !self.eat("dn") {
            self.unqualified_name()?
        } else if self.peek(0).is_ascii_digit() {
            sequence!(self, "~", self.source_name()?)
        } else {
            sequence!(self, "~", self.type_()?)
        };
        if let Some(scope) = scope {
            name = self.add(Node::Member(scope, name));
        }
        self.with_arguments(name)
    }

    fn operation(&mut self) -> Option<Id> {
        let code = self.take(2)?;
        Some(match code {
            "sr" => {
                let is_list =
                    !self.old_qualified_names && matches!(self.peek(0), b'0'..=b'9' | b'a'..=b'z' | b'C' | b'U' | b'L');
                let scope = if is_list { self.qualified_name(false)? } else { self.type_()? };
                self.simple_name(Some(scope))?
            }
            "fp" => self.function_parameter()?,
            "fL" if self.peek(0).is_ascii_digit() => {
                self.number().and_then(|_| self.expect("p")).and_then(|()| self.function_parameter())?
            }
            "fl" | "fr" | "fL" | "fR" => {
                let (operator, _) = vocabulary::operator(self.take(2)?)?;
                let first = self.operand()?;
                let fold = match code {
                    "fl" => sequence!(self, "(...", operator, first, ")"),
                    "fr" => sequence!(self, "(", first, operator, "...)"),
                    _ => sequence!(self, "(", first, operator, "...", operator, self.operand()?, ")"),
                };
                self.add(Node::Fold(fold))
            }
            "sp" | "sZ" => {
                let pattern = self.expression()?;
                self.add(if code == "sp" { Node::Expansion(pattern) } else { Node::PackSize(pattern) })
            }
            "sP" => {
                let count = self.closed_list(Self::template_argument).map(|arguments| self.tree[arguments].len())?;
                self.add(Node::Number(count))
            }
            "il" | "tl" => {
                let of_type = if code == "tl" { Some(self.type_()?) } else { None };
                let items = self.closed_list(Self::expression)?;
                self.add(Node::Braced(of_type, items))
            }
            "di" => sequence!(self, ".", self.source_name()?, "=", self.operand()?),
            "dx" => sequence!(self, "[", self.expression()?, "]=", self.operand()?),
            "cl" => {
                let callee = self.expression()?;
                let callee = if let Node::Encoding { name, .. } = self.tree[callee] { name } else { callee };
                sequence!(self, self.add(Node::Operand(callee)), self.parenthesized(Self::expression)?)
            }
            "cv" => {
                let target = self.type_()?;
                let value = if self.eat("_") { self.parenthesized(Self::expression)? } else { self.operand()? };
                sequence!(self, "(", target, ")", value)
            }
            "dc" => self.cast("dynamic_cast<")?,
            "sc" => self.cast("static_cast<")?,
            "cc" => self.cast("const_cast<")?,
            "rc" => self.cast("reinterpret_cast<")?,
            "st" => sequence!(self, "sizeof (", self.type_()?, ")"),
            "at" => sequence!(self, "alignof (", self.type_()?, ")"),
            "ti" => sequence!(self, "typeid (", self.type_()?, ")"),
            "sz" => sequence!(self, "sizeof ", self.operand()?),
            "az" => sequence!(self, "alignof ", self.operand()?),
            "te" => sequence!(self, "typeid ", self.operand()?),
            "nx" => sequence!(self, "noexcept(", self.expression()?, ")"),
            "tw" => sequence!(self, "throw ", self.operand()?),
            "tr" => self.add(Node::Text("throw")),
            "gs" => sequence!(self, "::", self.expression()?),
            "nw" | "na" => self.new_expression()?,
            "ix" => sequence!(self, self.operand()?, "[", self.expression()?, "]"),
            "qu" => sequence!(self, self.operand()?, "?", self.operand()?, " : ", self.operand()?),
            // A bare `>` would end the template arguments.
            "gt" => sequence!(self, "(", self.operand()?, ">", self.operand()?, ")"),
            "ad" => {
                let mut object = self.expression()?;
                if let Node::Encoding { name, signature } = self.tree[object]
                    && matches!(self.tree[name], Node::Member(..))
                    && matches!(self.tree[signature], Node::Function { trailer, .. } if trailer.qualifiers == Default::default() && trailer.for_rvalue.is_none())
                {
                    object = name;
                }
                sequence!(self, "&", self.add(Node::Operand(object)))
            }
            _ => match vocabulary::operator(code)? {
                (operator @ ("++" | "--"), _) if !self.eat("_") => sequence!(self, self.operand()?, operator),
                (word @ ("delete" | "delete[]" | "co_await"), _) => sequence!(self, word, " ", self.operand()?),
                (operator, 1) => sequence!(self, operator, self.operand()?),
                (operator, _) => sequence!(self, self.operand()?, operator, self.operand()?),
            },
        })
    }

    fn cast(&mut self, keyword: &'static str) -> Option<Id> {
        Some(sequence!(self, keyword, self.type_()?, ">(", self.expression()?, ")"))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        self.qualifiers();
        let number = if self.eat("T") { 0 } else { self.index(10)? + 1 };
        Some(self.add(Node::FunctionParameter(number)))
    }

    fn new_expression(&mut self) -> Option<Id> {
        let placement = self.list(Self::expression, |parser| parser.eat("_"))?;
        let keyword = match self.tree[placement] {
            [] => self.add(Node::Text("new ")),
            _ => sequence!(self, "new (", self.add(Node::Commas(placement)), ") "),
        };
        let made = self.type_()?;
        Some(if self.eat("E") {
            sequence!(self, keyword, made)
        } else if self.eat("pi") {
            sequence!(self, keyword, made, self.parenthesized(Self::expression)?)
        } else {
            sequence!(self, keyword, made, self.expression()?)
        })
    }
}

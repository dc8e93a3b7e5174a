//! The grammar of names.

use super::parser::{Parser, sequence};
use super::tree::{Id, List, Node, Trailer};
use super::vocabulary;

impl<'a> Parser<'a> {
    /// A name, and the qualifiers that it carries for a member function.
    pub(super) fn name(&mut self) -> Option<(Id, Trailer)> {
        if self.eat("N") {
            self.eat("H");
            let trailer =
                Trailer { qualifiers: self.qualifiers(), for_rvalue: self.reference_qualifier(), exceptions: None };
            return Some((self.qualified_name(true)?, trailer));
        }
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        let is_substitution = self.peek(0) == b'S' && self.peek(1) != b't';
        let mut name = if is_substitution {
            self.substitution()?
        } else if self.eat("St") {
            let member = Node::Member(self.add(Node::Identifier("std")), self.unqualified_name()?);
            self.add(member)
        } else {
            self.unqualified_name()?
        };
        if self.peek(0) == b'I' {
            self.substitutions.extend((!is_substitution).then_some(name));
            name = self.with_arguments(name)?;
        }
        Some((name, Trailer::default()))
    }

    /// Parts up to and including an `E`. Each proper prefix can be referred back to, if `remembered`.
    pub(super) fn qualified_name(&mut self, remembered: bool) -> Option<Id> {
        let mut name = None;
        while !self.eat("E") {
            let mut is_new = true;
            name = Some(match (name, self.peek(0), self.peek(1)) {
                (None, b'S', letter) => {
                    is_new = false;
                    if letter == b't' {
                        self.take(2).map(|_| self.add(Node::Identifier("std")))?
                    } else {
                        self.substitution()?
                    }
                }
                (None, b'T', _) => self.template_parameter()?,
                (None, b'D', b't' | b'T') => self.type_()?,
                (None, ..) => self.unqualified_name()?,
                // What follows is in the initializer of the variable just named.
                (Some(_), b'M', _) => {
                    self.take(1);
                    continue;
                }
                (Some(template), b'I', _) => self.with_arguments(template)?,
                (Some(scope), ..) => {
                    let member = self.unqualified_name()?;
                    self.add(Node::Member(scope, member))
                }
            });
            if remembered && is_new && self.peek(0) != b'E' {
                self.substitutions.extend(name);
            }
        }
        name
    }

    fn local_name(&mut self) -> Option<(Id, Trailer)> {
        let mut function = self.encoding()?;
        self.expect("E")?;
        if let Node::Encoding { name, signature } = self.tree[function]
            && let Node::Function { returns: Some(_), parameters, trailer } = self.tree[signature]
        {
            let signature = self.add(Node::Function { returns: None, parameters, trailer });
            function = self.add(Node::Encoding { name, signature });
        }
        if self.eat("d") {
            let number = Node::Number(self.index(10)? + 1);
            function = sequence!(self, function, "::{default arg#", self.add(number), "}");
        }
        let (entity, trailer) =
            if self.eat("s") { (self.add(Node::Text("string literal")), Trailer::default()) } else { self.name()? };
        self.skip_discriminator();
        Some((self.add(Node::Local { function, entity }), trailer))
    }

    fn skip_discriminator(&mut self) {
        if self.eat("__") {
            self.index(10);
        } else if self.peek(0) == b'_' && self.peek(1).is_ascii_digit() {
            self.take(1);
            self.number();
        }
    }

    pub(super) fn identifier(&mut self) -> Option<&'a str> {
        let length = self.number().filter(|&length| length > 0)?;
        self.take(length)
    }

    pub(super) fn source_name(&mut self) -> Option<Id> {
        let name = self.identifier()?;
        self.class_name = if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name };
        Some(self.add(Node::Identifier(self.class_name)))
    }

    pub(super) fn unqualified_name(&mut self) -> Option<Id> {
        let mut module = None;
        while self.eat("W") {
            let separator = if self.eat("P") { ":" } else { "." };
            let part = self.source_name()?;
            module = Some(module.map_or(part, |outer| sequence!(self, outer, separator, part)));
            self.substitutions.extend(module);
        }
        let is_friend = self.eat("F");
        let mut name = self.untagged_name()?;
        if let Some(module) = module {
            name = sequence!(self, name, "@", module);
        }
        if is_friend {
            name = sequence!(self, name, "[friend]");
        }
        self.with_tags(name)
    }

    fn with_tags(&mut self, mut name: Id) -> Option<Id> {
        while self.eat("B") {
            let tag = self.identifier()?;
            name = self.add(Node::Tagged(name, tag));
        }
        Some(name)
    }

    fn untagged_name(&mut self) -> Option<Id> {
        if self.peek(0).is_ascii_digit() {
            return self.source_name();
        }
        if self.eat("L") {
            return self.source_name().inspect(|_| self.skip_discriminator());
        }
        let node = match self.take(2)? {
            "C1" | "C2" | "C3" | "C4" | "C5" => Node::Constructor(self.class_name),
            // An inherited constructor is named after the base.
            "CI" => self.take(1).and_then(|_| self.type_()).map(|_| Node::Constructor(self.class_name))?,
            "D0" | "D1" | "D2" | "D4" | "D5" => Node::Destructor(self.class_name),
            "DC" => {
                let names = self.closed_list(Self::source_name)?;
                return Some(sequence!(self, "[", self.add(Node::Commas(names)), "]"));
            }
            "Ut" => {
                let number = Node::Number(self.index(10)? + 1);
                return Some(sequence!(self, "{unnamed type#", self.add(number), "}"));
            }
            "Ul" => {
                while self.skip_parameter_declaration()? {}
                let parameters = self.parameters()?;
                if self.eat("Q") {
                    self.expression()?;
                }
                self.expect("E")?;
                Node::Closure { parameters, number: self.index(10)? + 1 }
            }
            "cv" => {
                let was_in_conversion = std::mem::replace(&mut self.in_conversion, true);
                let target = self.type_()?;
                self.in_conversion = was_in_conversion;
                Node::Conversion(target)
            }
            "li" => return Some(sequence!(self, "operator\"\" ", self.source_name()?)),
            "on" => return self.nested(Self::untagged_name),
            code if code.starts_with('v') => Node::Operator(self.identifier()?),
            code => Node::Operator(vocabulary::operator(code)?.0),
        };
        Some(self.add(node))
    }

    pub(super) fn substitution(&mut self) -> Option<Id> {
        self.expect("S")?;
        let Some([usual, in_full, class_name]) = vocabulary::standard_name(self.peek(0)) else {
            let index = self.index(36)?;
            return self.substitutions.get(index).copied();
        };
        self.take(1);
        self.class_name = class_name;
        let before_constructor = matches!([self.peek(0), self.peek(1)], [b'C' | b'D', b'0'..=b'5']);
        let plain = self.add(Node::Text(if before_constructor { in_full } else { usual }));
        let name = self.with_tags(plain)?;
        self.substitutions.extend((name != plain).then_some(name));
        Some(name)
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        if self.eat("L") {
            self.index(10)?;
        }
        let index = self.index(10)?;
        Some(self.add(Node::TemplateParameter(index)))
    }

    /// `template`, with the arguments that follow if any do.
    pub(super) fn with_arguments(&mut self, template: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(template);
        }
        let arguments = self.template_arguments()?;
        Some(self.add(Node::Template(template, arguments)))
    }

    fn template_arguments(&mut self) -> Option<List> {
        let outer = (self.class_name, std::mem::take(&mut self.in_conversion));
        let arguments = self.list(Self::template_argument, |parser| matches!(parser.peek(0), b'E' | b'Q'))?;
        // Constraints are not shown.
        if self.eat("Q") {
            self.expression()?;
        }
        (self.class_name, self.in_conversion) = outer;
        self.expect("E").map(|()| arguments)
    }

    pub(super) fn template_argument(&mut self) -> Option<Id> {
        self.skip_parameter_declaration()?;
        if self.eat("X") {
            self.expression().filter(|_| self.eat("E"))
        } else if self.eat("J") || self.eat("I") {
            let arguments = self.nested(Self::template_arguments)?;
            Some(self.add(Node::Pack(arguments)))
        } else if self.eat("L") {
            self.literal()
        } else {
            self.type_()
        }
    }

    /// Whether the declaration of a template parameter came next. It only tells overloads apart.
    fn skip_parameter_declaration(&mut self) -> Option<bool> {
        if self.eat("Tn") {
            self.type_()?;
        } else if self.eat("Tk") {
            self.nested(Self::name)?;
        } else if self.eat("Tp") {
            self.nested(Self::skip_parameter_declaration)?;
        } else if self.eat("Tt") {
            while self.nested(Self::skip_parameter_declaration)? {}
            self.expect("E")?;
        } else {
            return Some(self.eat("Ty"));
        }
        Some(true)
    }
}

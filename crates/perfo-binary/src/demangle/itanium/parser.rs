//! The parser's state, and the grammar's top: functions, variables and the compiler's own objects.

use super::MOST_DEPTH;
use super::tree::{Id, List, Node, Trailer, Tree};

pub(super) struct Parser<'a> {
    pub(super) rest: &'a str,
    pub(super) tree: Tree<'a>,
    /// The parts that later ones can refer back to.
    pub(super) substitutions: Vec<Id>,
    /// The name that a constructor would have here.
    pub(super) class_name: &'a str,
    /// In the type of a conversion operator, template arguments after a parameter are the operator's own.
    pub(super) in_conversion: bool,
    pub(super) old_qualified_names: bool,
    /// The items of the lists that are being read.
    pending: Vec<Id>,
    depth: u32,
}

/// A piece of text or a parsed part.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Text(&'a str),
    Node(Id),
}

impl<'a> From<&'a str> for Part<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl From<Id> for Part<'_> {
    fn from(id: Id) -> Self {
        Self::Node(id)
    }
}

/// Adds a node that prints as the given texts and nodes in turn. They are evaluated in order.
macro_rules! sequence {
    ($parser:expr, $($part:expr),+) => {{
        let parts = [$(super::parser::Part::from($part)),+];
        $parser.sequence(parts)
    }};
}
pub(super) use sequence;

pub(super) fn parse(mangled: &str, old_qualified_names: bool) -> Option<(Tree<'_>, Id)> {
    let mut parser = Parser {
        rest: mangled.strip_prefix("_Z")?,
        tree: Tree::with_capacity(mangled.len() / 2),
        substitutions: Vec::with_capacity(32),
        class_name: "",
        in_conversion: false,
        old_qualified_names,
        pending: Vec::with_capacity(16),
        depth: 0,
    };
    let mut root = parser.encoding()?;
    let mut clones = Vec::new();
    while !parser.rest.is_empty() {
        clones.push(sequence!(parser, " [clone ", parser.clone_suffix()?, "]"));
    }
    if !clones.is_empty() {
        let parts = parser.tree.add_list([root].into_iter().chain(clones));
        root = parser.add(Node::Sequence(parts));
    }
    Some((parser.tree, root))
}

impl<'a> Parser<'a> {
    pub(super) fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    pub(super) fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    pub(super) fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(wanted).count()).unwrap_or_default()
    }

    pub(super) fn eat(&mut self, prefix: &str) -> bool {
        self.expect(prefix).is_some()
    }

    pub(super) fn expect(&mut self, prefix: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(prefix)?;
        Some(())
    }

    pub(super) fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit).parse().ok()
    }

    /// `_` is zero, `0_` is one, and so on.
    pub(super) fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|&byte| char::from(byte).is_digit(radix));
        self.expect("_")?;
        if digits.is_empty() {
            Some(0)
        } else {
            usize::try_from(u32::from_str_radix(digits, radix).ok()?).ok()?.checked_add(1)
        }
    }

    pub(super) fn add(&mut self, node: Node<'a>) -> Id {
        self.tree.add(node)
    }

    pub(super) fn sequence<const N: usize>(&mut self, parts: [Part<'a>; N]) -> Id {
        let parts = parts.map(|part| match part {
            Part::Text(text) => self.add(Node::Text(text)),
            Part::Node(id) => id,
        });
        let parts = self.tree.add_list(parts);
        self.add(Node::Sequence(parts))
    }

    /// Items up to the point where `is_end` holds.
    pub(super) fn list(&mut self, item: fn(&mut Self) -> Option<Id>, is_end: fn(&mut Self) -> bool) -> Option<List> {
        let start = self.pending.len();
        while !is_end(self) {
            let id = item(self)?;
            self.pending.push(id);
        }
        Some(self.tree.add_list(self.pending.drain(start..)))
    }

    /// Items up to and including an `E`.
    pub(super) fn closed_list(&mut self, item: fn(&mut Self) -> Option<Id>) -> Option<List> {
        self.list(item, |parser| parser.eat("E"))
    }

    /// Every cycle in the grammar passes through here.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth < MOST_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    pub(super) fn encoding(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if matches!(parser.peek(0), b'T' | b'G') {
                return parser.special_name();
            }
            let (name, trailer) = parser.name()?;
            if matches!(parser.peek(0), 0 | b'E' | b'.') {
                return Some(name);
            }
            let has_return_type =
                parser.tree.arguments_of(name).is_some_and(|(template, _)| !parser.is_special_member(template));
            let signature = parser.signature(has_return_type, trailer)?;
            if parser.eat("Q") {
                parser.expression()?;
            }
            Some(parser.add(Node::Encoding { name, signature }))
        })
    }

    fn is_special_member(&self, mut name: Id) -> bool {
        while let Node::Member(_, inner) | Node::Tagged(inner, _) = self.tree[name] {
            name = inner;
        }
        matches!(self.tree[name], Node::Constructor(_) | Node::Destructor(_) | Node::Conversion(_))
    }

    pub(super) fn signature(&mut self, has_return_type: bool, mut trailer: Trailer) -> Option<Id> {
        let returns = if has_return_type { Some(self.type_()?) } else { None };
        let parameters = self.parameters()?;
        trailer.for_rvalue = trailer.for_rvalue.or_else(|| self.reference_qualifier());
        Some(self.add(Node::Function { returns, parameters, trailer }))
    }

    pub(super) fn parameters(&mut self) -> Option<List> {
        let is_end = |parser: &mut Self| {
            matches!([parser.peek(0), parser.peek(1)], [0 | b'E' | b'.' | b'Q', _] | [b'R' | b'O', b'E'])
        };
        let parameters = self.list(Self::type_, is_end)?;
        match self.tree[parameters] {
            [] => None,
            [only] if matches!(self.tree[only], Node::Builtin(b'v')) => Some(List::default()),
            _ => Some(parameters),
        }
    }

    pub(super) fn reference_qualifier(&mut self) -> Option<bool> {
        if self.eat("R") { Some(false) } else { self.eat("O").then_some(true) }
    }

    fn special_name(&mut self) -> Option<Id> {
        let name = |parser: &mut Self| Some(parser.name()?.0);
        let thunk = |parser: &mut Self, numbers| {
            parser.thunk_offsets(numbers)?;
            parser.encoding()
        };
        let (what, subject) = match self.take(2)? {
            "TV" => ("vtable for ", self.type_()),
            "TT" => ("VTT for ", self.type_()),
            "TI" => ("typeinfo for ", self.type_()),
            "TS" => ("typeinfo name for ", self.type_()),
            "TH" => ("TLS init function for ", name(self)),
            "TW" => ("TLS wrapper function for ", name(self)),
            "TA" => ("template parameter object for ", self.template_argument()),
            "GV" => ("guard variable for ", name(self)),
            "GA" => ("hidden alias for ", self.encoding()),
            "GT" if self.eat("t") => ("transaction clone for ", self.encoding()),
            "GT" if self.eat("n") => ("non-transaction clone for ", self.encoding()),
            "Th" => ("non-virtual thunk to ", thunk(self, 1)),
            "Tv" => ("virtual thunk to ", thunk(self, 2)),
            "Tc" => {
                for _ in 0..2 {
                    let numbers = if self.take(1)? == "v" { 2 } else { 1 };
                    self.thunk_offsets(numbers)?;
                }
                ("covariant return thunk to ", self.encoding())
            }
            "TC" => {
                let derived = self.type_()?;
                self.thunk_offsets(1)?;
                ("construction vtable for ", Some(sequence!(self, self.type_()?, "-in-", derived)))
            }
            "GR" => {
                let (variable, number) = (name(self)?, self.index(36).unwrap_or(0));
                ("reference temporary #", Some(sequence!(self, self.add(Node::Number(number)), " for ", variable)))
            }
            _ => return None,
        };
        Some(sequence!(self, what, subject?))
    }

    fn thunk_offsets(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| {
            self.eat("n");
            self.index(10).map(drop)
        })
    }

    /// A word such as `.isra` with the numbers that follow it.
    fn clone_suffix(&mut self) -> Option<&'a str> {
        let whole = self.rest;
        self.expect(".")?;
        self.take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        while self.peek(0) == b'.' && self.peek(1).is_ascii_digit() {
            self.take(1);
            self.take_while(u8::is_ascii_digit);
        }
        whole.get(..whole.len() - self.rest.len()).filter(|suffix| suffix.len() > 1)
    }
}

//! A parsed name.

use std::ops::Index;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(u32);

/// A run of [`Tree::items`].
#[derive(Clone, Copy, Default)]
pub(super) struct List {
    start: u32,
    len: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Qualifiers {
    pub(super) is_const: bool,
    pub(super) is_volatile: bool,
    pub(super) is_restrict: bool,
}

/// What follows the parameters of a function.
#[derive(Clone, Copy, Default)]
pub(super) struct Trailer {
    pub(super) qualifiers: Qualifiers,
    /// Whether it is for `&&` objects, if it is only for one kind.
    pub(super) for_rvalue: Option<bool>,
    pub(super) exceptions: Option<Id>,
}

#[derive(Clone, Copy)]
pub(super) enum Node<'a> {
    Identifier(&'a str),
    /// Fixed text that is not an identifier.
    Text(&'a str),
    /// Its parts, one after the other.
    Sequence(List),
    /// Its parts, with commas between.
    Commas(List),
    Number(usize),
    /// `scope::member`
    Member(Id, Id),
    /// An entity inside a function.
    Local {
        function: Id,
        entity: Id,
    },
    Template(Id, List),
    Tagged(Id, &'a str),
    Operator(&'a str),
    Conversion(Id),
    Constructor(&'a str),
    Destructor(&'a str),
    Closure {
        parameters: List,
        number: usize,
    },
    /// A function's name and type.
    Encoding {
        name: Id,
        signature: Id,
    },

    /// A fundamental type, by its letter.
    Builtin(u8),
    Qualified(Id, Qualifiers),
    /// A type and a word that follows it, such as `_Complex`.
    Suffixed(Id, Id),
    Pointer(Id),
    Reference {
        to: Id,
        is_rvalue: bool,
    },
    MemberPointer {
        class: Id,
        member: Id,
    },
    Array {
        element: Id,
        length: Option<Id>,
    },
    Function {
        returns: Option<Id>,
        parameters: List,
        trailer: Trailer,
    },
    TemplateParameter(usize),
    Pack(List),
    Expansion(Id),

    Literal {
        of_type: Id,
        is_negative: bool,
        digits: &'a str,
    },
    /// Counted from one; zero is `this`.
    FunctionParameter(usize),
    /// An expression that needs parentheses inside another, unless it is simple.
    Operand(Id),
    Braced(Option<Id>, List),
    PackSize(Id),
    /// An expression in which a pack stands for all its elements.
    Fold(Id),
}

#[derive(Default)]
pub(super) struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    items: Vec<Id>,
}

impl<'a> Tree<'a> {
    pub(super) fn with_capacity(nodes: usize) -> Self {
        Self { nodes: Vec::with_capacity(nodes), items: Vec::with_capacity(nodes) }
    }

    pub(super) fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        Id(self.nodes.len() as u32 - 1)
    }

    pub(super) fn add_list(&mut self, items: impl IntoIterator<Item = Id>) -> List {
        let start = self.items.len() as u32;
        self.items.extend(items);
        List { start, len: self.items.len() as u32 - start }
    }

    /// The template arguments that the parameters in the signature of the function `name` stand for.
    pub(super) fn arguments_of(&self, name: Id) -> Option<(Id, List)> {
        match self[name] {
            Node::Template(template, arguments) => Some((template, arguments)),
            Node::Local { entity, .. } => self.arguments_of(entity),
            _ => None,
        }
    }
}

impl<'a> Index<Id> for Tree<'a> {
    type Output = Node<'a>;

    fn index(&self, id: Id) -> &Node<'a> {
        &self.nodes[id.0 as usize]
    }
}

impl Index<List> for Tree<'_> {
    type Output = [Id];

    fn index(&self, list: List) -> &[Id] {
        &self.items[list.start as usize..][..list.len as usize]
    }
}

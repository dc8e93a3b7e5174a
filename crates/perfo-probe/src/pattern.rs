//! Matches names against what people write for them.

use perfo_binary::program::{Program, Subprogram};

use crate::{Error, Result};

/// Whether `text` is `pattern`, or fits it as a shell pattern.
pub fn matches(pattern: &str, text: &str) -> bool {
    pattern == text
        || (pattern.contains(['*', '?', '[']) && glob::Pattern::new(pattern).is_ok_and(|it| it.matches(text)))
}

/// A function's name without its version, its result type and its parameters.
pub(crate) fn bare_name(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    let tail = name.rfind(')').filter(|&end| !name[end..].contains("::"));
    let name = tail.and_then(|end| opening(&name[..=end], b'(', b')')).map_or(name, |start| &name[..start]);
    // Only a template has its result type in its name.
    let start =
        if name.ends_with('>') && !name.contains("operator") { last_outside_brackets(name, b' ') } else { None };
    start.map_or(name, |space| &name[space + 1..])
}

/// Where the bracket that ends `text` opens.
fn opening(text: &str, open: u8, close: u8) -> Option<usize> {
    let mut depth = 0;
    text.bytes().rposition(|byte| {
        depth += i32::from(byte == close) - i32::from(byte == open);
        depth == 0
    })
}

fn last_outside_brackets(text: &str, wanted: u8) -> Option<usize> {
    let mut depth = 0;
    text.bytes().rposition(|byte| {
        depth += i32::from(b")>".contains(&byte)) - i32::from(b"(<".contains(&byte));
        depth == 0 && byte == wanted
    })
}

/// A function as people name it: in full, or without parameters, template arguments or outer namespaces.
pub(crate) struct FunctionName {
    text: String,
    wildcard: Option<glob::Pattern>,
}

impl FunctionName {
    pub(crate) fn new(text: &str) -> Self {
        // In a list of parameters a star is a pointer.
        let has_wildcard = bare_name(text).contains(['*', '?', '[']) && !text.contains("operator");
        Self { text: text.replace(' ', ""), wildcard: glob::Pattern::new(text).ok().filter(|_| has_wildcard) }
    }

    /// The functions that match, unit by unit.
    pub(crate) fn functions_in(&self, program: &Program<'_>) -> impl Iterator<Item = Vec<Subprogram>> {
        program.functions(|plain, full| self.may_match(plain) && self.matches(&full()))
    }

    /// False if no function whose last name is `plain` can match. That saves demangling.
    fn may_match(&self, plain: &str) -> bool {
        self.wildcard.is_some() || self.text.contains(plain.split(['<', ' ']).next().unwrap_or(plain))
    }

    /// A word that the linker name of every match holds. Looking for it first saves demangling.
    pub(crate) fn keyword(&self) -> &str {
        let bare = bare_name(&self.text);
        let last = bare.rsplit([':', '~']).next().filter(|_| self.wildcard.is_none() && !bare.contains("operator"));
        last.filter(|word| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')).unwrap_or_default()
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let bare = bare_name(name);
        if let Some(wildcard) = &self.wildcard {
            // The parts that compilers split off a function are not called as it is.
            return wildcard.matches(bare) && !name.contains(".cold");
        }
        let plain = bare
            .ends_with('>')
            .then(|| opening(bare, b'<', b'>'))
            .flatten()
            .map(|start| bare[..start].trim_end_matches(':'));
        let is_clone = name.contains(" [clone ");
        [Some(name), Some(bare).filter(|_| !is_clone), plain.filter(|_| !is_clone)].into_iter().flatten().any(|form| {
            let form = if form.contains(' ') { &form.replace(' ', "") } else { form };
            form.strip_suffix(&self.text).is_some_and(|outer| outer.is_empty() || outer.ends_with("::"))
        })
    }
}

/// Patterns joined by `&`, `|`, `!` and parentheses.
#[derive(Clone, Debug)]
pub enum Filter {
    /// Names that fit the pattern.
    Pattern(String),
    /// Names that the filter refuses.
    Not(Box<Filter>),
    /// Names that every filter accepts.
    All(Vec<Filter>),
    /// Names that any accepts.
    Any(Vec<Filter>),
}

impl Filter {
    /// Reads a filter.
    pub fn parse(text: &str) -> Result<Self> {
        let mut rest = text;
        let filter = Self::joined(&mut rest, '|', 0).filter(|_| rest.trim().is_empty());
        filter.ok_or_else(|| Error::Syntax { text: text.into(), why: "a filter is patterns joined by &, |, ! and ( )" })
    }

    fn eat(rest: &mut &str, mark: char) -> bool {
        rest.trim_start().strip_prefix(mark).map(|after| *rest = after).is_some()
    }

    fn joined(rest: &mut &str, mark: char, depth: u8) -> Option<Self> {
        let mut parts = Vec::new();
        while parts.is_empty() || Self::eat(rest, mark) {
            parts.push(if mark == '|' {
                Self::joined(rest, '&', depth)?
            } else {
                Self::operand(rest, depth.checked_add(1)?)?
            });
        }
        Some(if mark == '|' { Self::Any(parts) } else { Self::All(parts) })
    }

    fn operand(rest: &mut &str, depth: u8) -> Option<Self> {
        if Self::eat(rest, '!') {
            return Some(Self::Not(Self::operand(rest, depth.checked_add(1)?)?.into()));
        }
        if Self::eat(rest, '(') {
            return Self::joined(rest, '|', depth).filter(|_| Self::eat(rest, ')'));
        }
        let (pattern, after) = rest.split_at(rest.find(['&', '|', ')']).unwrap_or(rest.len()));
        *rest = after;
        Some(pattern.trim()).filter(|pattern| !pattern.is_empty()).map(|pattern| Self::Pattern(pattern.into()))
    }

    /// Whether it accepts something that goes by any of `names`.
    pub fn accepts(&self, names: &[&str]) -> bool {
        match self {
            Self::Pattern(pattern) => names.iter().any(|name| matches(pattern, name)),
            Self::Not(filter) => !filter.accepts(names),
            Self::All(filters) => filters.iter().all(|filter| filter.accepts(names)),
            Self::Any(filters) => filters.iter().any(|filter| filter.accepts(names)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_goes_by_its_shorter_names_too() {
        for (written, name, expected) in [
            ("add", "ns::Sum::add(int, char*) const", true),
            ("Sum::add(int,char*)", "ns::Sum::add(int, char*)", true),
            ("add(int)", "ns::Sum::add(long)", false),
            ("add", "ns::readd(int)", false),
            ("largest", "int ns::largest<int, std::less<int> >(int, int)", true),
            ("parse", "app::parse::<u8>", true),
            ("fmt", "<app::Id as core::fmt::Debug>::fmt", true),
            ("app::*", "app::run", true),
            ("malloc", "malloc@@GLIBC_2.2.5", true),
            ("f", "f(int) [clone .cold]", false),
        ] {
            assert_eq!(FunctionName::new(written).matches(name), expected, "{written} and {name}");
        }
    }

    #[test]
    fn filters_combine() {
        let filter = Filter::parse("!foo* & (*bar | x[!a])").unwrap();
        assert_eq!(["fizzbar", "foobar", "xb", "xa"].map(|name| filter.accepts(&[name])), [true, false, true, false]);
        assert!(Filter::parse("(a").is_err() && Filter::parse("a &").is_err());
    }
}

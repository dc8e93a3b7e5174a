//! The shape of an event list, before any name is looked up.
//!
//! ```text
//! list  = item {"," item}
//! item  = event | [name] "{" event {"," event} "}" [":" modifiers]
//! event = head [":" modifiers] | head "/" [term {"," term}] "/" [modifiers]
//! head  = name | system ":" name | type ":" config | "mem:" address ["/" length] [":" access]
//! term  = name ["=" value]
//! ```

use crate::error::Fault;
use crate::modifiers::Modifiers;

/// A piece of the list, and the byte at which it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Word<'a> {
    pub(crate) text: &'a str,
    pub(crate) at: usize,
}

impl Word<'_> {
    pub(crate) fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(self.at, message)
    }

    pub(crate) fn number(&self) -> Result<u64, Fault> {
        parse_number(self.text).ok_or_else(|| self.fault(format!("'{}' is not a number of up to 64 bits", self.text)))
    }
}

/// Decimal, or hexadecimal after `0x`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Term<'a> {
    pub(crate) key: Word<'a>,
    pub(crate) value: Option<Word<'a>>,
}

impl Term<'_> {
    /// A term without a value means 1.
    pub(crate) fn number(&self) -> Result<u64, Fault> {
        self.value.map_or(Ok(1), |value| value.number())
    }

    /// A fault in the value, or in the term if it has none.
    pub(crate) fn fault(&self, message: impl Into<String>) -> Fault {
        self.value.unwrap_or(self.key).fault(message)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Head<'a> {
    /// An event or, before terms, a PMU.
    Name(Word<'a>),
    /// A tracepoint, or a numeric type and config.
    Pair(Word<'a>, Word<'a>),
    Breakpoint {
        address: Word<'a>,
        length: Option<Word<'a>>,
        access: Option<Word<'a>>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Event<'a> {
    /// All of it, modifiers included.
    pub(crate) text: &'a str,
    pub(crate) head: Head<'a>,
    /// `None` without slashes.
    pub(crate) terms: Option<Vec<Term<'a>>>,
    pub(crate) term_text: &'a str,
    pub(crate) modifiers: Modifiers,
    pub(crate) modifier_text: &'a str,
}

/// A group, or one event on its own.
#[derive(Clone, Debug)]
pub(crate) struct Item<'a> {
    pub(crate) braced: bool,
    pub(crate) name: Option<&'a str>,
    pub(crate) events: Vec<Event<'a>>,
    pub(crate) modifiers: Modifiers,
}

pub(crate) fn parse_list(text: &str) -> Result<Vec<Item<'_>>, Fault> {
    let mut scanner = Scanner { text, at: 0 };
    let items = scanner.separated(Scanner::item)?;
    scanner.end().map(|()| items)
}

/// Reads terms without their slashes, as sysfs and event tables give them.
pub(crate) fn parse_terms(text: &str) -> Result<Vec<Term<'_>>, Fault> {
    let mut scanner = Scanner { text, at: 0 };
    let terms = scanner.separated(Scanner::term)?;
    scanner.end().map(|()| terms)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-*?[]!".contains(c)
}

#[derive(Clone, Copy)]
struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn skip_space(&mut self) {
        self.at = self.text.len() - self.rest().trim_start().len();
    }

    fn eat(&mut self, sign: char) -> bool {
        let after = self.rest().trim_start().strip_prefix(sign);
        after.inspect(|after| self.at = self.text.len() - after.len()).is_some()
    }

    fn expected(&mut self, what: &str) -> Fault {
        self.skip_space();
        let found = self.rest().chars().next().map_or("the end".to_owned(), |c| format!("{c:?}"));
        Fault::new(self.at, format!("expected {what}, found {found}"))
    }

    fn end(&mut self) -> Result<(), Fault> {
        if self.rest().trim().is_empty() { Ok(()) } else { Err(self.expected("',' or the end")) }
    }

    fn take(&mut self, accept: impl Fn(char) -> bool) -> Word<'a> {
        self.skip_space();
        let rest = self.rest();
        let word = Word { text: &rest[..rest.find(|c| !accept(c)).unwrap_or(rest.len())], at: self.at };
        self.at += word.text.len();
        word
    }

    fn name(&mut self, what: &str) -> Result<Word<'a>, Fault> {
        let word = self.take(is_name_char);
        if word.text.is_empty() { Err(self.expected(what)) } else { Ok(word) }
    }

    /// The name after `sign`, if both come next and `accept` likes it.
    fn name_after(&mut self, sign: char, accept: impl Fn(&str, Self) -> bool) -> Option<Word<'a>> {
        let mut ahead = *self;
        let word = ahead.eat(sign).then(|| ahead.take(is_name_char))?;
        (!word.text.is_empty() && accept(word.text, ahead)).then(|| {
            *self = ahead;
            word
        })
    }

    fn separated<T>(&mut self, one: impl Fn(&mut Self) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        let mut all = vec![one(self)?];
        while self.eat(',') {
            all.push(one(self)?);
        }
        Ok(all)
    }

    fn modifiers(&mut self) -> Result<(Modifiers, &'a str), Fault> {
        let letters = self.take(|c| c.is_ascii_alphanumeric());
        Ok((Modifiers::parse(letters.text, letters.at)?, letters.text))
    }

    fn item(&mut self) -> Result<Item<'a>, Fault> {
        let mut ahead = *self;
        let name = ahead.take(is_name_char).text;
        if !ahead.eat('{') {
            return Ok(Item {
                braced: false,
                name: None,
                events: vec![self.event()?],
                modifiers: Modifiers::default(),
            });
        }
        *self = ahead;
        let events = self.separated(Self::event)?;
        if !self.eat('}') {
            return Err(self.expected("',' or '}'"));
        }
        let modifiers = if self.eat(':') { self.modifiers()?.0 } else { Modifiers::default() };
        Ok(Item { braced: true, name: (!name.is_empty()).then_some(name), events, modifiers })
    }

    fn event(&mut self) -> Result<Event<'a>, Fault> {
        let first = self.name("an event")?;
        let head = self.head(first);
        let (mut terms, mut term_text) = (None, "");
        if self.eat('/') {
            let start = self.at;
            let empty = self.rest().trim_start().starts_with('/');
            terms = Some(if empty { Vec::new() } else { self.separated(Self::term)? });
            term_text = &self.text[start..self.at];
            if !self.eat('/') {
                return Err(self.expected("',' or the closing '/'"));
            }
        }
        let has_modifiers = self.eat(':') || terms.is_some();
        let (modifiers, modifier_text) = if has_modifiers { self.modifiers()? } else { Default::default() };
        Ok(Event { text: self.text[first.at..self.at].trim_end(), head, terms, term_text, modifiers, modifier_text })
    }

    fn head(&mut self, first: Word<'a>) -> Head<'a> {
        let starts_with_digit = |text: &str, _: Self| text.starts_with(|c: char| c.is_ascii_digit());
        if first.text == "mem"
            && let Some(address) = self.name_after(':', starts_with_digit)
        {
            let length = self.name_after('/', starts_with_digit);
            let access = self.name_after(':', |text, _| text.starts_with(['r', 'w', 'x']));
            return Head::Breakpoint { address, length, access };
        }
        // In `probe:up`, the second word could be modifiers. It is a name if more follows it.
        let is_name = |text: &str, after: Self| !Modifiers::could_be(text) || after.rest().starts_with([':', '/']);
        self.name_after(':', is_name).map_or(Head::Name(first), |second| Head::Pair(first, second))
    }

    fn term(&mut self) -> Result<Term<'a>, Fault> {
        let key = self.name("a term")?;
        let value = if self.eat('=') { Some(self.value()?) } else { None };
        Ok(Term { key, value })
    }

    fn value(&mut self) -> Result<Word<'a>, Fault> {
        if self.eat('\'') {
            let word = self.take(|c| c != '\'');
            return if self.eat('\'') { Ok(word) } else { Err(self.expected("the closing quote")) };
        }
        let word = self.take(|c| is_name_char(c) || c == ':');
        if word.text.is_empty() { Err(self.expected("a value")) } else { Ok(word) }
    }
}

//! The syntax of a configuration file, which is that of git's.

use std::ops::Range;

pub(crate) const NOT_TEXT: &str = "it is not UTF-8 text";
const COMMENT: [char; 2] = ['#', ';'];
/// Each key repeats the name of its section.
const LONGEST_NAME: usize = 256;

pub(crate) enum Item {
    Section(String),
    Setting { key: String, value: String },
    Bad(&'static str),
}

pub(crate) struct Statement {
    pub(crate) item: Item,
    pub(crate) line: usize,
    /// Its place in the text, without the indentation before it or a comment after it.
    pub(crate) span: Range<usize>,
}

pub(crate) fn parse(text: &str) -> Vec<Statement> {
    let mut parser = Parser { rest: text, line: 1, section: None };
    let mut statements = Vec::new();
    while parser.skip_to_statement() {
        let (start, line) = (text.len() - parser.rest.len(), parser.line);
        let item = if parser.rest.starts_with('[') { parser.section() } else { parser.setting() };
        let item = item.unwrap_or_else(|cause| {
            parser.take_until(|_| false);
            Item::Bad(cause)
        });
        let end = text[..text.len() - parser.rest.len()].trim_end().len();
        statements.push(Statement { item, line, span: start..end });
    }
    statements
}

pub(crate) fn is_name(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}')
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    section: Option<String>,
}

impl<'a> Parser<'a> {
    /// Takes text up to the first character that `stop` accepts, or the end of the line.
    fn take_until(&mut self, stop: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|letter| matches!(letter, '\n' | '\r') || stop(letter));
        let (taken, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn eat_line_end(&mut self) -> bool {
        let found = self.eat("\r\n") || self.eat("\n") || self.eat("\r");
        self.line += usize::from(found);
        found
    }

    fn skip_to_statement(&mut self) -> bool {
        loop {
            self.take_until(|letter| !is_blank(letter));
            if self.rest.starts_with(COMMENT) {
                self.take_until(|_| false);
            }
            if !self.eat_line_end() {
                return !self.rest.is_empty();
            }
        }
    }

    fn section(&mut self) -> Result<Item, &'static str> {
        self.section = None;
        self.eat("[");
        let header = self.take_until(|letter| letter == ']').trim_matches(is_blank);
        if !self.eat("]") {
            return Err("the section's name lacks its ']'");
        }
        let (name, subsection) = header.split_once(is_blank).unwrap_or((header, ""));
        if !is_name(name) || header.len() > LONGEST_NAME {
            return Err("this is not the name of a section");
        }
        let name = match subsection.trim_start().trim_matches('"') {
            "" => name.to_owned(),
            subsection => format!("{name}.{subsection}"),
        };
        self.section = Some(name.clone());
        Ok(Item::Section(name))
    }

    fn setting(&mut self) -> Result<Item, &'static str> {
        let name = self.take_until(|letter| letter == '=' || COMMENT.contains(&letter)).trim_matches(is_blank);
        if !is_name(name) {
            return Err("expected 'name = value'");
        }
        let value = if self.eat("=") { self.value()? } else { "true".to_owned() };
        let key = match &self.section {
            // The form that `config --list` prints.
            _ if name.contains('.') => name.to_owned(),
            Some(section) => format!("{section}.{name}"),
            None => return Err("this setting is in no section"),
        };
        Ok(Item::Setting { key, value })
    }

    fn value(&mut self) -> Result<String, &'static str> {
        self.take_until(|letter| !is_blank(letter));
        // Quotes that git does not know count only around a whole value.
        for (open, close) in [("'", '\''), ("\u{201c}", '\u{201d}'), ("\u{2018}", '\u{2019}')] {
            let before = self.rest;
            if self.eat(open) {
                let value = self.take_until(|letter| letter == close);
                let ends = |rest: &str| {
                    let next = rest.chars().find(|&letter| matches!(letter, '\n' | '\r') || !is_blank(letter));
                    next.is_none_or(|letter| matches!(letter, '\n' | '\r') || COMMENT.contains(&letter))
                };
                if self.eat(close.encode_utf8(&mut [0; 4])) && ends(self.rest) {
                    return Ok(value.to_owned());
                }
            }
            self.rest = before;
        }
        let (mut value, mut quoted) = (String::new(), false);
        loop {
            let plain =
                self.take_until(|letter| matches!(letter, '"' | '\\') || (!quoted && COMMENT.contains(&letter)));
            if self.eat("\"") {
                value.push_str(plain);
                quoted = !quoted;
            } else if self.eat("\\") {
                value.push_str(plain);
                if !self.eat_line_end() {
                    let escapes = [("n", '\n'), ("t", '\t'), ("\"", '"'), ("\\", '\\')];
                    value.push(escapes.into_iter().find(|(code, _)| self.eat(code)).map_or('\\', |(_, meant)| meant));
                }
            } else if quoted {
                return Err("the value lacks its closing '\"'");
            } else {
                return Ok(value + plain.trim_end_matches(is_blank));
            }
        }
    }
}

/// `value` written so that [`parse`] gives it back.
pub(crate) fn quote(value: &str) -> String {
    let plain = |letter: char| letter.is_ascii_graphic() && !"#;\"'\\".contains(letter);
    if value.split(' ').all(|word| !word.is_empty() && word.chars().all(plain)) {
        return value.to_owned();
    }
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace(['\n', '\r'], "\\n"))
}

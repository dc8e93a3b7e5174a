//! The written forms: `[[GROUP:]EVENT=]POINT [ARGUMENT...]`, and the ranges of `-L`.

use std::fmt;

use perfo_data::text::parse_number;

use crate::{Error, Result};

/// Where in a function or file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Position {
    /// At the function's entry.
    #[default]
    Entry,
    /// Where it returns.
    Return,
    /// This many bytes after its entry.
    Offset(u64),
    /// At a line, counted from the function's first or in the file.
    Line(u32),
    /// At the lines whose text fits a pattern, blanks aside.
    Pattern(String),
}

/// What to probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    /// A function, an address, or with no function, a file.
    Code {
        /// A name, a pattern, or an address that starts with `0x`.
        function: Option<String>,
        /// The end of a source file's path.
        file: Option<String>,
        /// Where in it.
        position: Position,
    },
    /// An SDT marker.
    Marker {
        /// Without `sdt_`.
        provider: Option<String>,
        /// A name or a pattern.
        name: String,
    },
}

/// A value to record: `[NAME=]EXPRESSION[:TYPE][@user]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// The name of its field.
    pub name: Option<String>,
    /// A variable with members and indexes, or a fetch in the kernel's syntax.
    pub expression: String,
    /// How to show it.
    pub cast: Option<String>,
    /// A kernel probe reads it from the program's memory.
    pub in_user_memory: bool,
}

/// A probe as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The group of its event.
    pub group: Option<String>,
    /// The name of its event.
    pub event: Option<String>,
    /// What to probe.
    pub point: Point,
    /// What to record there.
    pub arguments: Vec<Argument>,
}

/// The source to list: `FUNCTION[@FILE][:LINES]` or `FILE[:LINES]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRange {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) lines: std::ops::RangeInclusive<u32>,
}

fn syntax(text: &str, why: &'static str) -> Error {
    Error::Syntax { text: text.to_owned(), why }
}

/// Splits at the first of `marks` that is no part of a name: outside quotes and brackets, not after a backslash or
/// `operator`, and not in `::`.
fn split_name<'a>(text: &'a str, marks: &str) -> (&'a str, &'a str) {
    let (mut depth, mut quoted, mut at) = (0, false, 0);
    while let Some(letter) = text[at..].chars().next() {
        let (before, rest) = text.split_at(at);
        at += letter.len_utf8();
        match letter {
            '\\' => at += text[at..].chars().next().map_or(0, char::len_utf8),
            '"' => quoted = !quoted,
            _ if quoted => {}
            ':' if rest.starts_with("::") => at += 1,
            '+' | '-' | '<' | '>' | '=' | '%' | '!' if before.ends_with("operator") => {
                at += text[at..].bytes().take(2).take_while(|byte| b"+-<>=".contains(byte)).count();
            }
            '(' | '<' => depth += 1,
            ')' | '>' if !before.ends_with('-') => depth -= 1,
            _ if depth <= 0 && marks.contains(letter) => return (before, rest),
            _ => {}
        }
    }
    (text, "")
}

fn unescape(name: &str) -> String {
    let mut letters = name.chars().filter(|&letter| letter != '"');
    std::iter::from_fn(|| letters.next().and_then(|letter| if letter == '\\' { letters.next() } else { Some(letter) }))
        .collect()
}

impl Spec {
    /// Reads a probe.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let (head, pattern) = split_name(text, " \t;");
        // A pattern is source text, whose brackets need not pair up.
        let (point, arguments) = text.split_at(head.len() + pattern.find([' ', '\t']).unwrap_or(pattern.len()));
        let (label, point) = match split_name(point, "=;") {
            (label, rest) if rest.starts_with('=') => (Some(label), &rest[1..]),
            _ => (None, point),
        };
        let (group, event) =
            label.and_then(|label| label.split_once(':')).map_or((None, label), |(a, b)| (Some(a), Some(b)));
        let is_identifier = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if !group.into_iter().chain(event).all(is_identifier) {
            return Err(syntax(text, "the names of a group and an event take letters, digits and _"));
        }
        let arguments = arguments.split_whitespace().map(Argument::parse).collect();
        Ok(Self {
            group: group.map(str::to_owned),
            event: event.map(str::to_owned),
            point: Point::parse(point)?,
            arguments,
        })
    }
}

impl Point {
    fn parse(text: &str) -> Result<Self> {
        let is_marker = |name: &str| {
            name.split_once(':').is_some_and(|(_, name)| name.starts_with(|c: char| c != ':' && !c.is_ascii_digit()))
        };
        if let Some(marker) =
            text.strip_prefix('%').or(Some(text).filter(|text| text.starts_with("sdt_") && is_marker(text)))
        {
            let (provider, name) =
                marker.split_once(':').map_or((None, marker), |(provider, name)| (Some(provider), name));
            let provider = provider.map(|provider| provider.strip_prefix("sdt_").unwrap_or(provider).to_owned());
            return Ok(Self::Marker { provider, name: name.to_owned() });
        }
        let (name, mut rest) = split_name(text, "@:+%;");
        let (mut file, mut position) = (None, Position::Entry);
        while let Some((mark, after)) = rest.split_at_checked(1) {
            let value;
            (value, rest) = if mark == ";" { (after, "") } else { split_name(after, "@:+%;") };
            position = match mark {
                "@" if file.is_none() => {
                    file = Some(unescape(value));
                    continue;
                }
                _ if position != Position::Entry => {
                    return Err(syntax(text, "give only one of :LINE, +OFFSET, %return and ;PATTERN"));
                }
                ":" => Position::Line(value.parse().map_err(|_| syntax(text, "a line number must follow the colon"))?),
                "+" => Position::Offset(
                    parse_number(value).ok_or_else(|| syntax(text, "a number of bytes must follow the +"))?,
                ),
                "%" if value == "return" => Position::Return,
                ";" => Position::Pattern(value.to_owned()),
                _ => return Err(syntax(text, "only @FILE, :LINE, +OFFSET, %return or ;PATTERN can follow a function")),
            };
        }
        let in_source = matches!(position, Position::Line(_) | Position::Pattern(_));
        let mut function = Some(unescape(name)).filter(|name| !name.is_empty());
        if file.is_none() && in_source && name.contains('.') && !name.contains("::") {
            file = function.take();
        }
        if function.is_none() && !(file.is_some() && in_source) {
            return Err(syntax(text, "name a function, or a file and a line"));
        }
        Ok(Self::Code { function, file, position })
    }

    /// Where in its function or file it is.
    pub fn position(&self) -> &Position {
        match self {
            Self::Code { position, .. } => position,
            Self::Marker { .. } => &Position::Entry,
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (function, file, position) = match self {
            Self::Marker { name, .. } => return write!(out, "%{name}"),
            Self::Code { function, file, position } => (function.as_deref(), file.as_deref(), position),
        };
        let position = match position {
            Position::Entry => String::new(),
            Position::Return => "%return".to_owned(),
            Position::Offset(offset) => format!("+{offset}"),
            Position::Line(line) => format!(":{line}"),
            Position::Pattern(pattern) => format!(";{pattern}"),
        };
        match (function, file) {
            (Some(function), Some(file)) => write!(out, "{function}{position}@{file}"),
            (Some(function), None) => write!(out, "{function}{position}"),
            (None, file) => write!(out, "@{}{position}", file.unwrap_or_default()),
        }
    }
}

impl Argument {
    fn parse(text: &str) -> Self {
        let (name, rest) = text.split_once('=').map_or((None, text), |(name, rest)| (Some(name.to_owned()), rest));
        let stripped = rest.strip_suffix("@user").filter(|rest| !rest.is_empty());
        let rest = stripped.unwrap_or(rest);
        let (expression, cast) =
            rest.split_once(':').map_or((rest, None), |(value, cast)| (value, Some(cast.to_owned())));
        Self { name, expression: expression.to_owned(), cast, in_user_memory: stripped.is_some() }
    }

    /// Whether the kernel takes it as it is.
    pub(crate) fn is_raw(&self) -> bool {
        self.expression.starts_with(['%', '@', '$', '+', '-', '\\'])
            && !matches!(&*self.expression, "$vars" | "$params")
    }
}

impl LineRange {
    /// Reads a range.
    pub fn parse(text: &str) -> Result<Self> {
        let (place, lines) = split_name(text, ":");
        let (name, file) = split_name(place, "@");
        let bounds = |lines: &str| match lines.split_at(lines.find(['+', '-']).unwrap_or(lines.len())) {
            (first, "") => Some(first.parse().ok()?..=u32::MAX),
            (first, last) => {
                let (first, value): (u32, u32) = (first.parse().ok()?, last[1..].parse().ok()?);
                Some(first..=if last.starts_with('+') { first.checked_add(value)?.checked_sub(1)? } else { value })
            }
        };
        let lines = lines.strip_prefix(':').map_or(Some(0..=u32::MAX), bounds).filter(|lines| !lines.is_empty());
        let lines = lines.ok_or_else(|| syntax(text, "lines are FIRST, FIRST-LAST or FIRST+COUNT"))?;
        let (function, file) = match file.strip_prefix('@') {
            Some(file) => (Some(name).filter(|name| !name.is_empty()), Some(file)),
            None if name.contains('.') && !name.contains("::") => (None, Some(name)),
            None => (Some(name), None),
        };
        Ok(Self { function: function.map(unescape), file: file.map(unescape), lines })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_own_punctuation() {
        for (text, function, position) in [
            ("ns::Type::method:3 this", "ns::Type::method", Position::Line(3)),
            ("e=sum(int, char const*)%return $retval", "sum(int, char const*)", Position::Return),
            ("<a::B as core::ops::Add>::add+0x10", "<a::B as core::ops::Add>::add", Position::Offset(16)),
            ("Vec::operator+=", "Vec::operator+=", Position::Entry),
            (r"malloc\@GLIBC_2.2.5", "malloc@GLIBC_2.2.5", Position::Entry),
            ("main;x=f(* x", "main", Position::Pattern("x=f(*".into())),
        ] {
            let expected = Point::Code { function: Some(function.into()), file: None, position };
            assert_eq!(Spec::parse(text).unwrap().point, expected, "{text}");
        }
    }

    #[test]
    fn a_whole_probe_falls_into_its_parts() {
        let spec = Spec::parse("g:e=src/a.c:12 n=p->name:string@user").unwrap();
        assert_eq!(
            (spec.group.unwrap(), spec.event.unwrap(), spec.point.to_string()),
            ("g".into(), "e".into(), "@src/a.c:12".into())
        );
        let (name, cast) = (Some("n".into()), Some("string".into()));
        assert_eq!(spec.arguments, [Argument { name, expression: "p->name".into(), cast, in_user_memory: true }]);
        assert_eq!(LineRange::parse("f@a.c:2+3").unwrap().lines, 2..=4);
        for wrong in ["", "f:x", "f+1%return", "f%exit", "a-b=f", "@a.c"] {
            assert!(Spec::parse(wrong).is_err(), "{wrong}");
        }
    }
}

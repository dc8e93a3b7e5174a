//! D's names, by the grammar in the language's ABI, spelled as `c++filt -s dlang` spells them.

use std::fmt::Write;

const DEEPEST: u32 = 200;
/// Back references can double the work with each few letters.
const MOST_STEPS: u32 = 200_000;

const BASIC_TYPES: [&str; 23] = [
    "char",
    "bool",
    "creal",
    "double",
    "real",
    "float",
    "byte",
    "ubyte",
    "int",
    "ireal",
    "uint",
    "long",
    "ulong",
    "typeof(null)",
    "ifloat",
    "idouble",
    "cfloat",
    "cdouble",
    "short",
    "ushort",
    "wchar",
    "void",
    "dchar",
];
const CONVENTIONS: [(char, &str); 6] = [
    ('F', ""),
    ('U', "extern(C) "),
    ('W', "extern(Windows) "),
    ('V', "extern(Pascal) "),
    ('R', "extern(C++) "),
    ('Y', "extern(Objective-C) "),
];
const ATTRIBUTES: [(&str, &str); 10] = [
    ("Na", "pure"),
    ("Nb", "nothrow"),
    ("Nc", "ref"),
    ("Nd", "@property"),
    ("Ne", "@trusted"),
    ("Nf", "@safe"),
    ("Ni", "@nogc"),
    ("Nj", "return"),
    ("Nl", "scope"),
    ("Nm", "@live"),
];
const MODIFIERS: [(&str, &str); 4] = [("O", "shared"), ("Ng", "inout"), ("x", "const"), ("y", "immutable")];
const STORAGE_CLASSES: [(&str, &str); 6] =
    [("M", "scope"), ("Nk", "return"), ("I", "in"), ("J", "out"), ("K", "ref"), ("L", "lazy")];
const GENERATED: [(&str, &str); 5] = [
    ("__init", "initializer"),
    ("__vtbl", "vtable"),
    ("__Class", "ClassInfo"),
    ("__Interface", "Interface"),
    ("__ModuleInfo", "ModuleInfo"),
];

pub(super) fn demangle(name: &str) -> Option<String> {
    if name == "_Dmain" {
        return Some("D main".to_owned());
    }
    // The compiler's own suffixes, such as `.part.0`.
    let (text, suffix) = name.split_at(name.starts_with("_D").then(|| name.find('.').unwrap_or(name.len()))?);
    let mut parser = Parser { text, at: 0, depth: 0, steps: 0 };
    let readable = parser.symbol().filter(|_| parser.rest().is_empty())?;
    Some(readable + suffix)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: u32,
    steps: u32,
}

/// The parts of a function's type that come before its result.
struct Signature {
    convention: &'static str,
    attributes: Vec<&'static str>,
    parameters: String,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn eat(&mut self, start: &str) -> bool {
        let is_there = self.rest().starts_with(start);
        self.at += if is_there { start.len() } else { 0 };
        is_there
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken = self.rest().get(..length)?;
        self.at += length;
        Some(taken)
    }

    fn take_while(&mut self, is_part: impl Fn(char) -> bool) -> Option<&'a str> {
        self.take(self.rest().find(|letter| !is_part(letter)).unwrap_or(self.rest().len()))
    }

    fn number(&mut self) -> Option<usize> {
        self.take_while(|letter| letter.is_ascii_digit())?.parse().ok()
    }

    /// The words for as many of `codes` as come next.
    fn words(&mut self, codes: &[(&str, &'static str)]) -> Vec<&'static str> {
        std::iter::from_fn(|| Some(codes.iter().find(|(code, _)| self.eat(code))?.1)).collect()
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps += 1;
        self.depth += 1;
        let parsed = (self.depth < DEEPEST && self.steps < MOST_STEPS).then(|| parse(self)).flatten();
        self.depth -= 1;
        parsed
    }

    /// What `parse` makes of the next letters. If nothing, they are still to come.
    fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        let parsed = parse(self);
        self.at = if parsed.is_some() { self.at } else { start };
        parsed
    }

    fn list(&mut self, count: usize, mut parse: impl FnMut(&mut Self) -> Option<String>) -> Option<String> {
        Some((0..count).map(|_| parse(self)).collect::<Option<Vec<_>>>()?.join(", "))
    }

    /// After a `Q`: how far back it refers, in base 26 with a last digit in lower case.
    fn referred<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let origin = self.at - 1;
        let digits = self.take(self.rest().find(|letter: char| !letter.is_ascii_uppercase())? + 1)?;
        let add =
            |sum: usize, digit: char| sum.checked_mul(26)?.checked_add(digit.to_digit(36)?.checked_sub(10)? as usize);
        let target = origin.checked_sub(digits.chars().try_fold(0, add).filter(|&distance| distance > 0)?)?;
        let resume = std::mem::replace(&mut self.at, target);
        let parsed = self.nested(parse);
        self.at = resume;
        parsed
    }

    fn symbol(&mut self) -> Option<String> {
        self.eat("_D").then_some(())?;
        let name = self.qualified_name(true)?;
        if !self.eat("Z") {
            return self.any_type().and(Some(name));
        }
        let generated = name.rsplit_once('.').and_then(|(owner, last)| {
            Some(format!("{} for {owner}", GENERATED.iter().find(|(code, _)| *code == last)?.1))
        });
        Some(generated.unwrap_or(name))
    }

    fn is_at_name(&mut self) -> bool {
        let is_name = |rest: &str| rest.starts_with(|it: char| it.is_ascii_digit()) || rest.starts_with("__");
        let start = self.at;
        let is_there =
            is_name(self.rest()) || (self.eat("Q") && self.referred(|it| Some(is_name(it.rest()))) == Some(true));
        self.at = start;
        is_there
    }

    fn qualified_name(&mut self, with_modifiers: bool) -> Option<String> {
        let mut parts = Vec::new();
        while parts.is_empty() || self.is_at_name() {
            // Anonymous scopes have no letters.
            if self.eat("0") {
                continue;
            }
            let mut part = self.nested(Self::name)?;
            let function = self.attempt(|parser| {
                let modifiers = if parser.eat("M") { parser.words(&MODIFIERS) } else { Vec::new() };
                Some((modifiers, parser.signature()?)).filter(|_| !parser.rest().is_empty())
            });
            if let Some((modifiers, signature)) = function {
                part = if part == "__postblit" && signature.attributes.is_empty() {
                    "this(this)".to_owned()
                } else {
                    part + &signature.parameters
                };
                modifiers.iter().filter(|_| with_modifiers).for_each(|word| _ = write!(part, " {word}"));
            }
            parts.push(part);
        }
        Some(parts.join("."))
    }

    fn name(&mut self) -> Option<String> {
        if self.eat("Q") {
            return self.referred(Self::name);
        }
        let length = self.attempt(Self::number);
        if self.eat("__T") || self.eat("__U") {
            let mut arguments = Vec::new();
            let name = self.nested(Self::name)?;
            while !self.eat("Z") {
                arguments.push(self.nested(Self::template_argument)?);
            }
            return Some(format!("{name}!({})", arguments.join(", ")));
        }
        match self.take(length?)? {
            "__ctor" => Some("this".to_owned()),
            "__dtor" => Some("~this".to_owned()),
            // It only tells apart local symbols of one name.
            name if name.strip_prefix("__S").is_some_and(|rest| rest.parse::<u32>().is_ok()) => self.nested(Self::name),
            name => Some(name.to_owned()),
        }
    }

    fn template_argument(&mut self) -> Option<String> {
        self.eat("H");
        match self.take(1)? {
            "T" => self.any_type(),
            "V" => {
                let start = self.at;
                let code = if self.eat("Q") { self.referred(|it| it.take(1)) } else { self.take(1) }?;
                self.at = start;
                let of_type = self.any_type()?;
                self.value(code, &of_type)
            }
            "S" => {
                // Before 2017 a symbol had its length in front.
                self.attempt(|it| it.number().filter(|_| it.rest().starts_with("_D")));
                if self.rest().starts_with("_D") { self.symbol() } else { self.qualified_name(false) }
            }
            "X" => self.number().and_then(|length| self.take(length)).map(str::to_owned),
            _ => None,
        }
    }

    fn signature(&mut self) -> Option<Signature> {
        let (_, convention) = CONVENTIONS.into_iter().find(|(code, _)| self.rest().starts_with(*code))?;
        self.at += 1;
        let attributes = self.words(&ATTRIBUTES);
        let mut list = Vec::new();
        let end = loop {
            if let Some(end) = ["X", "Y", "Z"].into_iter().find(|end| self.eat(end)) {
                break end;
            }
            let classes: String = self.words(&STORAGE_CLASSES).iter().flat_map(|word| [word, " "]).collect();
            list.push(classes + &self.any_type()?);
        };
        list.extend((end == "Y").then(|| "...".to_owned()));
        let parameters = format!("({}{})", list.join(", "), if end == "X" { "..." } else { "" });
        Some(Signature { convention, attributes, parameters })
    }

    /// Without the keyword that says whether it is a delegate.
    fn function_type(&mut self) -> Option<String> {
        if self.eat("Q") {
            return self.referred(Self::function_type);
        }
        let Signature { convention, attributes, parameters } = self.signature()?;
        let attributes: String = attributes.iter().flat_map(|word| [word, " "]).collect();
        Some(format!("{convention}{}{parameters} {attributes}", self.any_type()?))
    }

    fn any_type(&mut self) -> Option<String> {
        self.nested(|parser| {
            if let Some((_, modifier)) = MODIFIERS.into_iter().find(|(code, _)| parser.eat(code)) {
                return Some(format!("{modifier}({})", parser.any_type()?));
            }
            let is_function = |rest: &str| rest.starts_with(CONVENTIONS.map(|(code, _)| code));
            if is_function(parser.rest().strip_prefix('P').unwrap_or(parser.rest())) {
                parser.eat("P");
                return Some(parser.function_type()? + "function");
            }
            parser.plain_type()
        })
    }

    fn plain_type(&mut self) -> Option<String> {
        Some(match self.take(1)? {
            "Q" => self.referred(Self::any_type)?,
            "A" => self.any_type()? + "[]",
            "P" => self.any_type()? + "*",
            "G" => {
                let length = self.number()?;
                format!("{}[{length}]", self.any_type()?)
            }
            "H" => {
                let key = self.any_type()?;
                format!("{}[{key}]", self.any_type()?)
            }
            "C" | "S" | "E" | "T" => self.qualified_name(false)?,
            "D" => {
                let modifiers: String = self.words(&MODIFIERS).iter().flat_map(|word| [" ", word]).collect();
                format!("{}delegate{modifiers}", self.function_type()?)
            }
            "B" => {
                let count = self.number()?;
                format!("Tuple!({})", self.list(count, Self::any_type)?)
            }
            "N" if self.eat("h") => format!("__vector({})", self.any_type()?),
            "N" if self.eat("n") => "typeof(*null)".to_owned(),
            "z" if self.eat("i") => "cent".to_owned(),
            "z" if self.eat("k") => "ucent".to_owned(),
            letter => (*BASIC_TYPES.get(usize::from(letter.as_bytes()[0].checked_sub(b'a')?))?).to_owned(),
        })
    }

    /// A value of the type whose first letter is `code`.
    fn value(&mut self, code: &str, of_type: &str) -> Option<String> {
        let element = |parser: &mut Self| parser.nested(|parser| parser.value("", ""));
        if self.rest().starts_with(|it: char| it.is_ascii_digit()) {
            return self.integer(code);
        }
        Some(match self.take(1)? {
            "n" => "null".to_owned(),
            "i" => self.integer(code)?,
            "N" => format!("-{}", self.integer(code)?),
            "e" => self.real()?,
            "c" => format!("{}+{}i", self.real()?, self.eat("c").then(|| self.real())??),
            width @ ("a" | "w" | "d") => self.string()? + width.trim_start_matches('a'),
            "A" if code == "H" => {
                let count = self.number()?;
                format!("[{}]", self.list(count, |parser| Some(element(parser)? + ":" + &element(parser)?))?)
            }
            kind @ ("A" | "S") => {
                let count = self.number()?;
                let elements = self.list(count, element)?;
                if kind == "A" { format!("[{elements}]") } else { format!("{of_type}({elements})") }
            }
            "f" => self.symbol()?,
            _ => return None,
        })
    }

    fn integer(&mut self, code: &str) -> Option<String> {
        let number: u64 = self.take_while(|letter| letter.is_ascii_digit())?.parse().ok()?;
        Some(match code {
            "a" if (0x20..0x7f).contains(&number) => format!("'{}'", char::from(number as u8)),
            "a" => format!("'\\x{number:02x}'"),
            "u" => format!("'\\u{number:04x}'"),
            "w" => format!("'\\U{number:08x}'"),
            "b" => (number != 0).to_string(),
            "h" | "t" | "k" => format!("{number}u"),
            "l" => format!("{number}L"),
            "m" => format!("{number}uL"),
            _ => number.to_string(),
        })
    }

    fn real(&mut self) -> Option<String> {
        if let Some((_, word)) =
            [("NAN", "NaN"), ("INF", "Inf"), ("NINF", "-Inf")].into_iter().find(|(code, _)| self.eat(code))
        {
            return Some(word.to_owned());
        }
        let sign = |parser: &mut Self| if parser.eat("N") { "-" } else { "" };
        let whole = format!("{}0x{}", sign(self), self.take(1)?);
        let fraction = self.take_while(|letter| letter.is_ascii_hexdigit())?;
        self.eat("P").then_some(())?;
        Some(format!("{whole}.{fraction}p{}{}", sign(self), self.number()?))
    }

    fn string(&mut self) -> Option<String> {
        let length = self.number().filter(|_| self.eat("_"))?;
        let mut text = String::from('"');
        for _ in 0..length {
            match u8::from_str_radix(self.take(2)?, 16).ok()? {
                byte @ 9..=13 => text.extend(['\\', char::from(b"tnvfr"[usize::from(byte - 9)])]),
                byte @ 0x20..0x7f => text.push(byte.into()),
                byte => _ = write!(text, "\\x{byte:02x}"),
            }
        }
        Some(text + "\"")
    }
}

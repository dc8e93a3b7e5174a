//! The formulas of metrics, as the kernel's JSON tables write them.
//!
//! From loosest to tightest: `A if C else B`, `|`, `^`, `&`, `<` and `>`, `+` and `-`, `*` `/` and `%`.
//! In a name, `\` protects the next character, and `@` stands for the `/` of an event.

use std::iter::Peekable;
use std::str::Chars;

/// How deep a formula may nest, with those that it refers to. Published ones stay under 100.
pub(super) const DEEPEST: usize = 400;
const LEVELS: [&str; 6] = ["|", "^", "&", "<>", "+-", "*/%"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expression {
    Number(f64),
    /// An event, another metric, or a `#fact`.
    Name(String),
    /// An operator, `if` (condition, then, else) or a function, with its operands and the depth that it reaches.
    Apply(String, Vec<Expression>, usize),
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Number(f64),
    Word(String),
    Sign(char),
}

impl Expression {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut parser = Parser { tokens: tokens(text)?.into_iter().peekable() };
        let whole = parser.conditional(0)?;
        if parser.tokens.peek().is_some() { Err(parser.expected("an operator")) } else { Ok(whole) }
    }

    /// A long sum is parsed in a loop, but is as deep as it is long for all that walk it.
    fn apply(function: impl ToString, operands: Vec<Self>) -> Result<Self, String> {
        let depths = operands.iter().map(|operand| if let Self::Apply(.., depth) = operand { *depth } else { 0 });
        let depth = 1 + depths.max().unwrap_or(0);
        if depth > DEEPEST { Err(too_deep()) } else { Ok(Self::Apply(function.to_string(), operands, depth)) }
    }
}

pub(super) fn too_deep() -> String {
    format!("it nests more than {DEEPEST} deep")
}

fn tokens(text: &str) -> Result<Vec<Token>, String> {
    let (mut chars, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(&first) = chars.peek() {
        if "|^&<>+-*/%(),".contains(first) {
            tokens.extend(chars.next().map(Token::Sign));
        } else if chars.next_if(|c| c.is_whitespace()).is_none() {
            let word = word(&mut chars);
            let number = word.parse().ok().filter(|_| first.is_ascii_digit() || first == '.');
            if word.is_empty() {
                return Err(format!("{first:?} has no meaning in a formula"));
            }
            tokens.push(number.map_or(Token::Word(word), Token::Number));
        }
    }
    Ok(tokens)
}

fn word(chars: &mut Peekable<Chars<'_>>) -> String {
    let mut word = String::new();
    loop {
        let in_exponent = || word.strip_suffix(['e', 'E']).is_some_and(|digits| digits.parse::<f64>().is_ok());
        match chars
            .next_if(|&c| c.is_ascii_alphanumeric() || "_.:@?#\\".contains(c) || ("+-".contains(c) && in_exponent()))
        {
            Some('\\') => word.extend(chars.next()),
            Some('@') => word.push('/'),
            Some(c) => word.push(c),
            None => return word,
        }
    }
}

struct Parser {
    tokens: Peekable<std::vec::IntoIter<Token>>,
}

impl Parser {
    fn expected(&mut self, what: &str) -> String {
        match self.tokens.peek() {
            Some(Token::Number(number)) => format!("expected {what} before {number}"),
            Some(Token::Word(word)) => format!("expected {what} before '{word}'"),
            Some(Token::Sign(sign)) => format!("expected {what} before '{sign}'"),
            None => format!("expected {what} at the end"),
        }
    }

    fn sign(&mut self, sign: char) -> bool {
        self.tokens.next_if_eq(&Token::Sign(sign)).is_some()
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.tokens.next_if(|token| matches!(token, Token::Word(word) if word == keyword)).is_some()
    }

    fn conditional(&mut self, depth: usize) -> Result<Expression, String> {
        let then = self.binary(0, depth)?;
        if !self.keyword("if") {
            return Ok(then);
        }
        let condition = self.binary(0, depth)?;
        if !self.keyword("else") {
            return Err(self.expected("'else'"));
        }
        Expression::apply("if", vec![condition, then, self.conditional(depth + 1)?])
    }

    /// Operands joined by operators of `level` or tighter.
    fn binary(&mut self, level: usize, depth: usize) -> Result<Expression, String> {
        let mut left = self.operand(depth)?;
        while let Some(&Token::Sign(sign)) = self.tokens.peek()
            && let Some(own) = LEVELS.iter().position(|signs| signs.contains(sign)).filter(|&own| own >= level)
        {
            self.tokens.next();
            left = Expression::apply(sign, vec![left, self.binary(own + 1, depth + 1)?])?;
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Result<Expression, String> {
        if depth > DEEPEST {
            return Err(too_deep());
        }
        let operand = match self.tokens.next_if(|token| !matches!(token, Token::Sign(sign) if !"(-".contains(*sign))) {
            None => return Err(self.expected("a number or a name")),
            Some(Token::Number(number)) => return Ok(Expression::Number(number)),
            Some(Token::Sign('-')) => {
                return Expression::apply("-", vec![Expression::Number(0.0), self.operand(depth + 1)?]);
            }
            Some(Token::Sign(_)) => self.conditional(depth + 1)?,
            Some(Token::Word(name)) if !self.sign('(') => return Ok(Expression::Name(name)),
            Some(Token::Word(function)) => {
                let mut arguments = vec![self.conditional(depth + 1)?];
                while self.sign(',') {
                    arguments.push(self.conditional(depth + 1)?);
                }
                Expression::apply(function, arguments)?
            }
        };
        if self.sign(')') { Ok(operand) } else { Err(self.expected("')'")) }
    }
}

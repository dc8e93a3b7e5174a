//! Splits C source into tokens.

use super::{CompileError, Result};
use crate::Abi;
use crate::ctype::IntType;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Number(u64, IntType),
    /// One or more adjacent literals, joined and unescaped.
    String(Vec<u8>),
    Punct(&'static str),
}

/// Longer ones come first.
const PUNCTUATION: [&str; 33] = [
    "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "(", ")", "{", "}", "[", "]", ",", ";", "?", ":", "+", "-",
    "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "=", ".",
];

pub(super) fn tokenize(source: &str, abi: Abi) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let unexpected = || CompileError::Syntax(format!("{first:?}"));
        let word_length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (word, after_word) = rest.split_at(word_length);
        let (token, after) = if first.is_ascii_digit() {
            (number(word, abi).ok_or_else(unexpected)?, after_word)
        } else if !word.is_empty() {
            (Token::Name(word), after_word)
        } else if first == '"' {
            let (text, after) = quoted(rest).ok_or_else(unexpected)?;
            (Token::String(text), after)
        } else if first == '\'' {
            let (text, after) = quoted(rest).ok_or_else(unexpected)?;
            (Token::Number((*text.first().ok_or_else(unexpected)?).into(), IntType::INT), after)
        } else {
            let punct = PUNCTUATION.iter().find(|punct| rest.starts_with(**punct)).ok_or_else(unexpected)?;
            (Token::Punct(punct), &rest[punct.len()..])
        };
        match (tokens.last_mut(), token) {
            (Some(Token::String(text)), Token::String(more)) => text.extend(more),
            (_, token) => tokens.push(token),
        }
        rest = after.trim_start();
    }
    Ok(tokens)
}

/// An integer literal, with the first type that its suffix allows and its value fits.
fn number(word: &str, abi: Abi) -> Option<Token<'static>> {
    let (digits, suffix) = word.split_at(word.trim_end_matches(['u', 'U', 'l', 'L']).len());
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let unsigned = suffix.contains(['u', 'U']);
    let smallest = match suffix.matches(['l', 'L']).count() {
        0 => 4,
        1 => abi.long(true).size,
        _ => 8,
    };
    let candidates = [(4, true), (4, false), (8, true)].map(|(size, signed)| IntType { size, signed });
    let int = candidates.into_iter().find(|int| {
        let allowed = if int.signed { !unsigned } else { unsigned || radix != 10 };
        allowed && int.size >= smallest && int.wrap(value) == value && value.cast_signed() >= 0
    });
    Some(Token::Number(value, int.unwrap_or(IntType { size: 8, signed: false })))
}

/// The contents of the literal that `source` starts with, and what follows it.
fn quoted(source: &str) -> Option<(Vec<u8>, &str)> {
    let (&quote, mut rest) = source.as_bytes().split_first()?;
    let mut text = Vec::new();
    loop {
        let byte = *rest.split_off_first()?;
        if byte == quote {
            return Some((text, source.get(source.len() - rest.len()..)?));
        }
        text.push(if byte == b'\\' { escape(&mut rest)? } else { byte });
    }
}

fn escape(rest: &mut &[u8]) -> Option<u8> {
    let (radix, most) = match rest.first()? {
        b'0'..=b'7' => (8, 3),
        b'x' => rest.split_off_first().map(|_| (16, 2))?,
        _ => {
            return rest.split_off_first().map(|&byte| match byte {
                b'n' => b'\n',
                b't' => b'\t',
                b'r' => b'\r',
                other => other,
            });
        }
    };
    let digits = rest.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (count, value) = digits.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
    *rest = &rest[count..];
    Some(value as u8)
}

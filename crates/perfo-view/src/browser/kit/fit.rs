//! Text in a given number of terminal cells.

use perfo_stacks::short_name;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::printable;

/// How many cells `text` takes.
pub fn width_of(text: &str) -> usize {
    text.width()
}

/// `text` followed by spaces, or after them if `right_aligned`, up to `width` cells.
pub fn padded(text: &str, width: usize, right_aligned: bool) -> String {
    let spaces = " ".repeat(width.saturating_sub(text.width()));
    if right_aligned { spaces + text } else { format!("{text}{spaces}") }
}

/// `text` in at most `width` cells, without its end or its middle if need be.
pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let Some(room) = width.checked_sub(1) else { return String::new() };
    // The end of a qualified name or a path tells more than its start.
    let is_qualified = room >= 16 && (text.contains("::") || text.starts_with('/'));
    let head = bytes_within(text.chars(), if is_qualified { room * 2 / 5 } else { room });
    let tail = bytes_within(text.chars().rev(), room - text[..head].width().min(room));
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

fn bytes_within(letters: impl Iterator<Item = char>, mut cells: usize) -> usize {
    let fits = |letter: &char| cells.checked_sub(letter.width().unwrap_or(0)).map(|left| cells = left).is_some();
    letters.take_while(fits).map(char::len_utf8).sum()
}

/// A name from a recording in at most `width` cells. Its template and parameter lists go first.
pub fn fit_name(name: &str, width: usize) -> String {
    let name = printable(name);
    if name.width() <= width {
        return name.into_owned();
    }
    let (name, remark) = name.split_at(name.strip_suffix(" (inlined)").map_or(name.len(), str::len));
    let short = short_name(name);
    if short.width() + remark.len() <= width { short + remark } else { cut(&short, width) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_lists_and_then_their_middle() {
        let name = "std::vector<int, std::allocator<int> >::push_back(int const&)";
        assert_eq!(fit_name(name, 80), name);
        assert_eq!(fit_name(name, 40), "std::vector<…>::push_back(…)");
        assert_eq!(fit_name(name, 21), "std::vec…push_back(…)");
        assert_eq!(fit_name("f(int, int, int) (inlined)", 20), "f(…) (inlined)");
        assert_eq!(fit_name("[kernel.kallsyms]", 10), "[kernel.k…");
        assert_eq!(fit_name("a\x1b", 9), r"a\x1b");
    }

    #[test]
    fn wide_letters_count_twice() {
        (0..14).for_each(|width| assert!(width_of(&cut("計算する関数", width)) <= width));
        assert_eq!(padded("計算", 6, true), "  計算");
    }
}

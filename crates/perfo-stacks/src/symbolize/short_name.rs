//! Names without their template and parameter lists.

/// `name` with what stands inside `<>` and `()` folded away: `std::vector<…>::at(…)`.
///
/// What says which function it is stays: Rust's `<Type as Trait>::method`, operators, lambdas' numbers and
/// `(anonymous namespace)`. A name whose brackets do not match is left alone. A Java method loses its return type.
pub fn short_name(name: &str) -> String {
    const KEPT: [&str; 14] = [
        "(anonymous namespace)",
        "operator()",
        "operator<=>",
        "operator<<=",
        "operator>>=",
        "operator<<",
        "operator>>",
        "operator<=",
        "operator>=",
        "operator->",
        "operator<",
        "operator>",
        "->",
        "()",
    ];
    let (mut short, mut rest) = (String::new(), without_java_return_type(name));
    // How many brackets are open, and at which depth the folding began.
    let (mut depth, mut folded_at) = (0_usize, None);
    while let Some(letter) = rest.chars().next() {
        let token = KEPT.into_iter().find(|kept| rest.starts_with(kept)).unwrap_or(&rest[..letter.len_utf8()]);
        rest = &rest[token.len()..];
        if let ">" | ")" = token {
            let Some(outer) = depth.checked_sub(1) else { return name.to_owned() };
            depth = outer;
            folded_at = folded_at.filter(|&at| at != depth);
        }
        let follows_a_name = short.ends_with(|last: char| !matches!(last, '<' | '&' | '(' | '*' | ','));
        if folded_at.is_none() {
            short.push_str(token);
        }
        if let "<" | "(" = token {
            if folded_at.is_none() && follows_a_name {
                folded_at = Some(depth);
                short.push('…');
            }
            depth += 1;
        }
    }
    if depth == 0 { short } else { name.to_owned() }
}

/// A JVM's perf map spells methods as `int[] a.b.Class.method(long)`.
fn without_java_return_type(name: &str) -> &str {
    let is_java = |word: &str| word.chars().all(|letter| letter.is_alphanumeric() || "._$/[]<>".contains(letter));
    let is_typed = |(kind, rest): &(&str, &str)| {
        is_java(kind) && rest.split_once('(').is_some_and(|(method, _)| method.contains('.') && is_java(method))
    };
    name.split_once(' ').filter(is_typed).map_or(name, |(_, method)| method)
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn lists_fold_and_identities_stay() {
        for (name, short) in [
            ("std::map<int, std::less<int> >::at(int const&) const", "std::map<…>::at(…) const"),
            ("(anonymous namespace)::run()", "(anonymous namespace)::run()"),
            ("bool operator< <A>(A, A)", "bool operator< <…>(…)"),
            ("Hash<K>::operator()(K)", "Hash<…>::operator()(…)"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "<alloc::vec::Vec<…> as core::ops::Drop>::drop"),
            ("call<fn(u8) -> u8>", "call<…>"),
            ("java.lang.String[] a.Text.split(char, int)", "a.Text.split(…)"),
            ("void run(int) [clone .cold]", "void run(…) [clone .cold]"),
            ("JS:~compare a > b", "JS:~compare a > b"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }
}

//! Shell wildcards in the names of events, PMUs and metrics.

/// Whether `text` has a character that [`glob_matches`] treats specially.
pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Whether `name` fits `pattern`, in any case. A malformed pattern fits nothing.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    if !has_wildcard(pattern) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(name, options))
}

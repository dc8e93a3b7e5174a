//! The error for a name that is not in a list.

/// A name that the user gave and we do not know, with the nearest that we do.
#[derive(Debug, thiserror::Error)]
#[error("unknown {kind} '{name}'{}", nearest.as_ref().map(|name| format!("; did you mean '{name}'?")).unwrap_or_default())]
pub(crate) struct Unknown {
    kind: &'static str,
    name: String,
    nearest: Option<String>,
}

/// The error for `name`, which is not among the `known` names of a `kind` such as "sort key".
pub(crate) fn unknown(kind: &'static str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Unknown {
    let bare = |name: &str| name.trim_start_matches('-').to_lowercase();
    let wanted = bare(name);
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&wanted, &bare(known.as_ref())), known));
    let best = scored.filter(|(score, _)| *score > 0.78).min_by(|a, b| b.0.total_cmp(&a.0));
    Unknown { kind, name: name.to_owned(), nearest: best.map(|(_, known)| known.as_ref().to_owned()) }
}

//! Turns the names that compilers give to linkers back into the ones that people wrote.

mod itanium;

/// The readable form of a C++ or Rust name, or `None` if it is neither. A suffix such as `@plt` is kept.
pub fn demangle(name: &str) -> Option<String> {
    let (name, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let readable = if is_rust(name) {
        format!("{:#}", rustc_demangle::try_demangle(name).ok()?)
    } else if name.starts_with("_Z") {
        itanium::demangle(name)?
    } else {
        return None;
    };
    Some(readable + suffix)
}

/// Rust's older names are valid C++ names too, but end in a hash.
fn is_rust(name: &str) -> bool {
    let ends_in_hash = || name.match_indices("17h").any(|(at, _)| name.as_bytes().get(at + 19) == Some(&b'E'));
    name.starts_with("_R") || (name.starts_with("_ZN") && ends_in_hash() && rustc_demangle::try_demangle(name).is_ok())
}

//! The types of a method's parameters, as the JVM specification encodes them.

/// The types in `descriptors`, the part of a method's descriptor between the parentheses; none if it is malformed.
/// A class keeps its slashes, as in `java/lang/String[]`.
pub fn parameter_types(mut descriptors: &str) -> Option<Vec<String>> {
    let mut types = Vec::new();
    while !descriptors.is_empty() {
        let element = descriptors.trim_start_matches('[');
        let (letter, after) = element.split_at_checked(1)?;
        let (spelled, after) = if letter == "L" { after.split_once(';')? } else { (primitive(letter)?, after) };
        types.push(spelled.to_owned() + &"[]".repeat(descriptors.len() - element.len()));
        descriptors = after;
    }
    Some(types)
}

fn primitive(letter: &str) -> Option<&'static str> {
    Some(match letter {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => return None,
    })
}

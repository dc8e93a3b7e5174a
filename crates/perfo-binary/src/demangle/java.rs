//! Java methods as JVM agents name them: the class's descriptor, the method, and the method's descriptor.

/// `Ljava/util/Map;get(Ljava/lang/Object;)Ljava/lang/Object;` is `java.util.Map.get(java.lang.Object)`.
pub(super) fn demangle(name: &str) -> Option<String> {
    let (class, rest) = name.strip_prefix('L')?.split_once(';')?;
    let (method, rest) = rest.split_once('(')?;
    let (mut descriptors, _returns) = rest.split_once(')')?;
    let mut parameters = Vec::new();
    while !descriptors.is_empty() {
        let element = descriptors.trim_start_matches('[');
        let (letter, after) = element.split_at_checked(1)?;
        let (spelled, after) = if letter == "L" { after.split_once(';')? } else { (primitive(letter)?, after) };
        parameters.push(spelled.to_owned() + &"[]".repeat(descriptors.len() - element.len()));
        descriptors = after;
    }
    let dot = if method.starts_with('<') { "" } else { "." };
    Some(format!("{class}{dot}{method}({})", parameters.join(", ")).replace('/', "."))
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

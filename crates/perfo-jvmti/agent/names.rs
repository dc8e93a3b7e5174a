//! The JVM's signatures, as Java source spells them.

/// `com.example.Shop.find(int, String[])`, from `Lcom/example/Shop;`, `find` and `(I[Ljava/lang/String;)V`.
pub(crate) fn method(class: &str, name: &str, descriptor: &str) -> String {
    let mut rest = descriptor.trim_start_matches('(').split(')').next().unwrap_or_default();
    let mut parameters = Vec::new();
    while !rest.is_empty() {
        let element = rest.trim_start_matches('[');
        let brackets = "[]".repeat(rest.len() - element.len());
        let (kind, after) = element.split_at_checked(1).unwrap_or_default();
        let (kind, after) = match kind {
            "L" => after
                .split_once(';')
                .map_or((after, ""), |(path, after)| (path.rsplit('/').next().unwrap_or(path), after)),
            letter => (primitive(letter), after),
        };
        parameters.push(format!("{kind}{brackets}"));
        rest = after;
    }
    format!("{}.{name}({})", class_path(class).replace('/', "."), parameters.join(", "))
}

/// `com/example/Shop.java`: the file's place below the root of its sources.
pub(crate) fn source_path(class: &str, file: &str) -> String {
    match class_path(class).rsplit_once('/') {
        Some((package, _)) if !file.is_empty() => format!("{package}/{file}"),
        _ => file.to_owned(),
    }
}

fn class_path(signature: &str) -> &str {
    signature.strip_prefix('L').unwrap_or(signature).trim_end_matches(';')
}

fn primitive(letter: &str) -> &str {
    match letter {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_read_as_source() {
        assert_eq!(
            method("La/b/Shop$1;", "find", "(I[[Ljava/lang/String;J)[B"),
            "a.b.Shop$1.find(int, String[][], long)"
        );
        assert_eq!(method("LLoop;", "<init>", "()V"), "Loop.<init>()");
        assert_eq!(source_path("La/b/Shop$1;", "Shop.java"), "a/b/Shop.java");
        assert_eq!(source_path("LLoop;", "Loop.java"), "Loop.java");
    }
}

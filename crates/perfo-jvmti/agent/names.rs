//! The JVM's signatures, as Java source spells them.

use crate::descriptor::parameter_types;

/// `com.example.Shop.find(int, String[])`, from `Lcom/example/Shop;`, `find` and `(I[Ljava/lang/String;)V`.
pub fn method(class: &str, name: &str, descriptor: &str) -> String {
    let descriptors = descriptor.trim_start_matches('(').split(')').next().unwrap_or_default();
    let types = parameter_types(descriptors).unwrap_or_default();
    let parameters: Vec<_> = types.iter().filter_map(|path| path.rsplit('/').next()).collect();
    format!("{}.{name}({})", class_path(class).replace('/', "."), parameters.join(", "))
}

/// `com/example/Shop.java`: the file's place below the root of its sources.
pub fn source_path(class: &str, file: &str) -> String {
    match class_path(class).rsplit_once('/') {
        Some((package, _)) if !file.is_empty() => format!("{package}/{file}"),
        _ => file.to_owned(),
    }
}

fn class_path(signature: &str) -> &str {
    signature.strip_prefix('L').unwrap_or(signature).trim_end_matches(';')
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

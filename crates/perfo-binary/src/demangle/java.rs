//! Java methods as JVM agents name them: the class's descriptor, the method, and the method's descriptor.

/// `Ljava/util/Map;get(Ljava/lang/Object;)Ljava/lang/Object;` is `java.util.Map.get(java.lang.Object)`.
pub(super) fn demangle(name: &str) -> Option<String> {
    let (class, rest) = name.strip_prefix('L')?.split_once(';')?;
    let (method, rest) = rest.split_once('(')?;
    let (descriptors, _returns) = rest.split_once(')')?;
    let parameters = perfo_jvmti::descriptor::parameter_types(descriptors)?;
    let dot = if method.starts_with('<') { "" } else { "." };
    Some(format!("{class}{dot}{method}({})", parameters.join(", ")).replace('/', "."))
}

//! Turns the names that compilers give to linkers back into the ones that people wrote.

mod d;
mod itanium;
mod java;

/// The readable form of a C++, Rust, D, OCaml, Fortran, Haskell or Java name, or `None` for any other. A suffix such as
/// `@plt` is kept.
pub fn demangle(name: &str) -> Option<String> {
    let (name, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let languages = [rust, itanium::demangle, d::demangle, ocaml, fortran, haskell, java::demangle];
    Some(languages.iter().find_map(|demangle| demangle(name))? + suffix)
}

/// The name in the source of a function that the compiler copied, renamed or split.
pub fn original_name(name: &str) -> Option<&str> {
    const SUFFIXES: [&str; 9] =
        ["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part", "specialized", "__uniq"];
    let mut cuts = name.match_indices('.').map(|(at, _)| (&name[..at], &name[at + 1..]));
    cuts.find(|(_, rest)| rest.split('.').next().is_some_and(|word| SUFFIXES.contains(&word)))
        .map(|(original, _)| original)
}

/// Rust's older names are valid C++ names too, but end in a hash.
fn rust(name: &str) -> Option<String> {
    let ends_in_hash = || name.match_indices("17h").any(|(at, _)| name.as_bytes().get(at + 19) == Some(&b'E'));
    let may_be_rust = name.starts_with("_R") || (name.starts_with("_ZN") && ends_in_hash());
    Some(format!("{:#}", may_be_rust.then(|| rustc_demangle::try_demangle(name))?.ok()?))
}

/// `caml`, then a module path with `__` for dots and `$` before the hexadecimal code of any other sign.
fn ocaml(name: &str) -> Option<String> {
    let path = name.strip_prefix("caml").filter(|path| path.starts_with(|first: char| first.is_ascii_uppercase()))?;
    let path = path.replace("__", ".");
    let mut pieces = path.split('$');
    let mut readable = pieces.next()?.to_owned();
    for piece in pieces {
        let escaped =
            piece.split_at_checked(2).and_then(|(code, rest)| Some((u8::from_str_radix(code, 16).ok()?, rest)));
        let (sign, rest) = escaped.unwrap_or((b'$', piece));
        readable.push(sign.into());
        readable.push_str(rest);
    }
    Some(readable)
}

/// A procedure of a module, as gfortran spells it: `__MODULE_MOD_NAME`, with both in lower case.
fn fortran(name: &str) -> Option<String> {
    let (module, procedure) = name.strip_prefix("__")?.split_once("_MOD_")?;
    let is_name = |part: &str| !part.is_empty() && !part.contains(char::is_uppercase);
    (is_name(module) && is_name(procedure)).then(|| format!("{module}::{procedure}"))
}

/// GHC's `PACKAGE_MODULE_NAME_info`, in which `z` and `Z` escape all signs.
fn haskell(name: &str) -> Option<String> {
    const SIGNS: [(&str, &str); 2] = [("abcdeghilmnpqrstuvz", "&|^$=>#.<-!+'\\/*_%z"), ("LRMNCZ", "()[]:Z")];
    let parts: Vec<_> = name.strip_suffix("_info")?.split('_').collect();
    let ([_, module, function] | [module, function]) = parts[..] else { return None };
    // Plain words between underscores may as well be C.
    let is_nested = module.split("zi").skip(1).any(|rest| rest.starts_with(char::is_uppercase));
    if !module.starts_with(char::is_uppercase) || !(is_nested || module == "Main" || function.starts_with("zd")) {
        return None;
    }
    let mut readable = String::new();
    let mut letters = module.chars().chain(['.']).chain(function.chars());
    while let Some(letter) = letters.next() {
        readable.push(match letter {
            'z' | 'Z' => {
                let (codes, signs) = SIGNS[usize::from(letter == 'Z')];
                signs.chars().nth(codes.find(letters.next()?)?)?
            }
            _ => letter,
        });
    }
    Some(readable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language() {
        for (mangled, readable) in [
            ("_Z3fooRKi.isra.0", "foo(int const&) [clone .isra.0]"),
            ("_ZNSo3putEc@plt", "std::ostream::put(char)@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("camlStdlib__Fun__$3e$3e$3d_45", "Stdlib.Fun.>>=_45"),
            ("_D4prog5Mixer5churnMxFiPAyaZm", "prog.Mixer.churn(int, immutable(char)[]*) const"),
            ("__solver_MOD_relax", "solver::relax"),
            ("base_GHCziBase_zpzp_info", "GHC.Base.++"),
            ("Main_zdwgo_info", "Main.$wgo"),
            ("Ljava/util/Map;put([[Ljava/lang/String;J)V", "java.util.Map.put(java.lang.String[][], long)"),
        ] {
            assert_eq!(demangle(mangled).as_deref(), Some(readable));
        }
        for plain in [
            "main",
            "Lookup",
            "caml_alloc",
            "_Z",
            "_Zé",
            "_ZN3fooS9_E",
            "_Random",
            "_DYNAMIC",
            "_D3",
            "Py_sizing_info",
            "__A_MOD_B",
        ] {
            assert_eq!(demangle(plain), None);
        }
    }

    #[test]
    fn forged_names_exhaust_neither_stack_nor_time() {
        let doubling: String =
            "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|it| format!("S_IS{it}_S{it}_E")).collect();
        for repeated in ["P", "1aI", "Z", "A_", "F", "DTng", "1aIJ", "N1aIXsr", "1aITk"] {
            assert_eq!(demangle(&format!("_Z1f{}i", repeated.repeat(100_000))), None);
        }
        assert_eq!(demangle(&format!("_Z1fN{}E", "1a".repeat(100_000))), None);
        assert_eq!(demangle(&format!("_Z1f1aIiE{doubling}")), None);
        assert_eq!(demangle("_Z1fIT_EvT_"), None);
        for repeated in ["P", "F", "S__T1aT", "HQb"] {
            assert_eq!(demangle(&format!("_D1fFi{}iZv", repeated.repeat(100_000))), None);
        }
    }
}

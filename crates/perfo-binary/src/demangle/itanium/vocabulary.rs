//! The ABI's codes for types, operators and standard names.

pub(super) fn builtin_type(letter: u8) -> Option<&'static str> {
    Some(match letter {
        b'a' => "signed char",
        b'b' => "bool",
        b'c' => "char",
        b'd' => "double",
        b'e' => "long double",
        b'f' => "float",
        b'g' => "__float128",
        b'h' => "unsigned char",
        b'i' => "int",
        b'j' => "unsigned int",
        b'l' => "long",
        b'm' => "unsigned long",
        b'n' => "__int128",
        b'o' => "unsigned __int128",
        b's' => "short",
        b't' => "unsigned short",
        b'v' => "void",
        b'w' => "wchar_t",
        b'x' => "long long",
        b'y' => "unsigned long long",
        b'z' => "...",
        _ => return None,
    })
}

/// The types whose code is `D` and a letter.
pub(super) fn extended_type(letter: u8) -> Option<&'static str> {
    Some(match letter {
        b'a' => "auto",
        b'c' => "decltype(auto)",
        b'd' => "decimal64",
        b'e' => "decimal128",
        b'f' => "decimal32",
        b'h' => "half",
        b'i' => "char32_t",
        b'n' => "decltype(nullptr)",
        b's' => "char16_t",
        b'u' => "char8_t",
        _ => return None,
    })
}

/// For `S` and a letter: the usual spelling, the one before a constructor, and that constructor's name.
pub(super) fn standard_name(letter: u8) -> Option<[&'static str; 3]> {
    Some(match letter {
        b'a' => ["std::allocator", "std::allocator", "allocator"],
        b'b' => ["std::basic_string", "std::basic_string", "basic_string"],
        b's' => {
            ["std::string", "std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "basic_string"]
        }
        b'i' => ["std::istream", "std::basic_istream<char, std::char_traits<char> >", "basic_istream"],
        b'o' => ["std::ostream", "std::basic_ostream<char, std::char_traits<char> >", "basic_ostream"],
        b'd' => ["std::iostream", "std::basic_iostream<char, std::char_traits<char> >", "basic_iostream"],
        _ => return None,
    })
}

/// An operator's spelling and its number of operands.
pub(super) fn operator(code: &str) -> Option<(&'static str, u8)> {
    const UNARY: &str = "ad & aw co_await co ~ da delete[] de * dl delete mm -- ng - nt ! pp ++ ps +";
    const BINARY: &str = "aN &= aS = aa && an & cl () cm , dV /= ds .* dt . dv / eO ^= eo ^ eq == ge >= gt > ix [] \
        lS <<= le <= ls << lt < mI -= mL *= mi - ml * ne != oR |= oo || or | pL += pl + pm ->* pt -> rM %= rS >>= \
        rm % rs >> ss <=>";
    const TERNARY: &str = "na new[] nw new qu ?";
    [UNARY, BINARY, TERNARY].into_iter().zip(1..).find_map(|(table, operands)| {
        let mut words = table.split(' ');
        std::iter::from_fn(|| words.next().zip(words.next())).find(|pair| pair.0 == code).map(|pair| (pair.1, operands))
    })
}

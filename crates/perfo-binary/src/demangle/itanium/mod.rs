//! C++ names, mangled by the rules of the Itanium C++ ABI and printed in the style of the GNU tools.
//!
//! People and scripts compare these names with those from `nm -C` and gdb, so the spelling must be the same.

mod expression;
mod name;
mod parser;
mod print;
mod print_expression;
mod tree;
mod types;
mod vocabulary;

/// Real names nest a few dozen deep. A forged one must not overflow the stack.
const MOST_DEPTH: u32 = 300;

pub(super) fn demangle(mangled: &str) -> Option<String> {
    // GCC long mangled qualified names in expressions in a way that the present grammar reads differently.
    let (tree, root) = parser::parse(mangled, false).or_else(|| parser::parse(mangled, true))?;
    print::print(&tree, root)
}

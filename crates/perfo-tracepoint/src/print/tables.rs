//! The names that a `print fmt` gives to the values of fields.

use super::Printer;
use super::program::{Number, Text};

/// The table of one `__print_flags` or `__print_symbolic`.
#[derive(Clone, Copy, Debug)]
pub struct ValueNames<'a> {
    /// The field that it is applied to.
    pub field: &'a str,
    /// For flags, what stands between their names.
    pub separator: Option<&'a [u8]>,
    /// Each value and its name.
    pub entries: &'a [(u64, Box<[u8]>)],
}

impl Printer {
    /// Every table of names that applies to a field.
    pub fn value_names(&self) -> Vec<ValueNames<'_>> {
        let mut pending: Vec<&Text> = self.template.iter().flat_map(|template| template.texts()).collect();
        let mut found = Vec::new();
        while let Some(text) = pending.pop() {
            let (value, separator, entries) = match text {
                Text::Flags { value, separator, table } => (value, Some(&**separator), &**table),
                Text::Symbolic { value, table } => (value, None, &**table),
                Text::Choice(_, arms) => {
                    pending.extend(&**arms);
                    continue;
                }
                _ => continue,
            };
            let field = self.fields.iter().find(|field| Some(field.offset()) == first_offset(value));
            found.extend(field.map(|field| ValueNames { field: field.name(), separator, entries }));
        }
        found
    }
}

/// Where the first field lies that `number` is computed from.
fn first_offset(number: &Number) -> Option<usize> {
    match number {
        Number::Field(place) => Some(place.offset as usize),
        Number::Convert(_, inner) | Number::Swap(_, inner) => first_offset(inner),
        Number::Binary(_, _, operands) => operands.iter().find_map(first_offset),
        _ => None,
    }
}

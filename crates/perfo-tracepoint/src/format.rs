//! A tracepoint's `format` file.

use crate::{Abi, Error, Field};

/// What the kernel says about one tracepoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    /// The group, such as `sched`.
    pub system: String,
    /// The name within the group, such as `sched_switch`.
    pub name: String,
    /// The `config` of the events that record it.
    pub id: u64,
    fields: Vec<Field>,
    common_count: usize,
    text: String,
    pub(crate) abi: Abi,
}

const PRINT_FMT: &str = "\nprint fmt:";
/// The kernel lets a probe have 128.
const MOST_FIELDS: usize = 1024;

impl Format {
    /// Parses the contents of `events/SYSTEM/NAME/format`.
    pub fn parse(system: &str, text: &str, abi: Abi) -> Result<Self, Error> {
        let (mut name, mut id, mut fields) = (None, None, Vec::new());
        let description = text.split_once(PRINT_FMT).map_or(text, |(description, _)| description);
        for line in description.lines().map(str::trim) {
            if let Some(rest) = line.strip_prefix("name:") {
                name = Some(rest.trim());
            } else if let Some(rest) = line.strip_prefix("ID:") {
                id = rest.trim().parse().ok();
            } else if line.starts_with("field") {
                fields.push(Field::parse(line, abi).ok_or_else(|| Error::BadFormat(format!("{line:?}")))?);
            }
        }
        if fields.len() > MOST_FIELDS {
            return Err(Error::BadFormat(format!("it has more than {MOST_FIELDS} fields")));
        }
        let (name, id) = name.zip(id).ok_or_else(|| Error::BadFormat("it has no name or no ID".into()))?;
        let common_count = fields.iter().take_while(|field| field.name().starts_with("common_")).count();
        Ok(Self { system: system.into(), name: name.into(), id, fields, common_count, text: text.into(), abi })
    }

    /// `SYSTEM:NAME`.
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.system, self.name)
    }

    /// The tracepoint's own fields, in order.
    pub fn fields(&self) -> &[Field] {
        &self.fields[self.common_count..]
    }

    /// The fields that every tracepoint starts with: `common_type`, `common_flags`, `common_pid` and the like.
    pub fn common_fields(&self) -> &[Field] {
        &self.fields[..self.common_count]
    }

    /// The field called `name`, common or not.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name() == name)
    }

    /// The C arguments of `printf` with which the kernel would print a record.
    pub fn print_fmt(&self) -> &str {
        self.text.split_once(PRINT_FMT).map_or("", |(_, source)| source.trim())
    }

    /// The text that was parsed.
    pub fn text(&self) -> &str {
        &self.text
    }
}

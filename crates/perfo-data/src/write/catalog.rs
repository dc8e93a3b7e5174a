//! Encodes the records of a catalog.

use std::ops::Range;

use super::encode::pair;
use super::{Encoder, words};
use crate::record::catalog::{CODE, FUNCTION, MARK, PATH, SITE, TEXT};
use crate::{CATALOG_ADDRESSES, CpuMode, Definition, RecordKind};

/// Two of these and the fields of a mapping fit in a record. Longer code is split, and a longer text is cut.
const LONGEST: usize = 16 << 10;
const READ_AND_EXECUTE: i32 = 5;
const PRIVATE: i32 = 2;

impl Encoder<'_> {
    /// Lays the offsets of `catalog` from `offset` on over `addresses`, in the process that [`Self::id`] names.
    pub fn catalog_map(&mut self, catalog: u64, addresses: Range<u64>, offset: u64) {
        self.catalog_record(catalog, addresses, offset, &[]);
    }

    /// Adds to `catalog`, and gives that process all of it at [`CATALOG_ADDRESSES`].
    pub fn definitions<'d>(&mut self, catalog: u64, definitions: impl IntoIterator<Item = Definition<'d>>) {
        let mut payload = Vec::new();
        let mut add = |definition: &Definition<'_>| {
            if payload.len() >= LONGEST {
                self.catalog_record(catalog, CATALOG_ADDRESSES, 0, &std::mem::take(&mut payload));
            }
            encode(definition, &mut payload);
        };
        for definition in definitions {
            match definition {
                Definition::Code { start, bytes } => {
                    let parts = (start..).step_by(LONGEST).zip(bytes.chunks(LONGEST));
                    parts.for_each(|(start, bytes)| add(&Definition::Code { start, bytes }));
                }
                other => add(&other),
            }
        }
        self.catalog_record(catalog, CATALOG_ADDRESSES, 0, &payload);
    }

    fn catalog_record(&mut self, catalog: u64, addresses: Range<u64>, offset: u64, payload: &[u8]) {
        let task = pair(self.id.pid, self.id.tid);
        let fields = words([addresses.start, addresses.end - addresses.start, offset, 0, catalog, MARK]);
        // At least one zero ends the definitions.
        let padding = &[0; 8][payload.len() % 8..];
        let parts = [&task[..], &fields, &pair(READ_AND_EXECUTE, PRIVATE), PATH, payload, padding];
        self.kernel_record(RecordKind::MMAP2, CpuMode::User as u16, &parts);
    }
}

fn encode(definition: &Definition<'_>, out: &mut Vec<u8>) {
    let counted = |bytes: &[u8]| {
        let length = bytes.len().min(LONGEST);
        [&(length as u16).to_ne_bytes(), &bytes[..length]].concat()
    };
    out.extend(match definition {
        Definition::Text { id, text } => [&[TEXT], &id.to_ne_bytes()[..], &counted(text)].concat(),
        Definition::Function { start, size, name } => {
            [&[FUNCTION], &start.to_ne_bytes()[..], &size.to_ne_bytes(), &name.to_ne_bytes()].concat()
        }
        Definition::Code { start, bytes } => [&[CODE], &start.to_ne_bytes()[..], &counted(bytes)].concat(),
        Definition::Site { start, size, lines } => {
            let lines = &lines[lines.len().saturating_sub(u8::MAX.into())..];
            let numbers = lines.iter().flat_map(|it| [it.function, it.file, it.line]).flat_map(u32::to_ne_bytes);
            let head = [&[SITE], &start.to_ne_bytes()[..], &size.to_ne_bytes(), &[lines.len() as u8]].concat();
            head.into_iter().chain(numbers).collect()
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Attr, Endian, Record, Records, SourceLine};

    #[test]
    fn definitions_come_back_and_long_code_in_parts() {
        let (mut records, attr, code) = (Vec::new(), Attr::default(), vec![0x90; 5 * LONGEST]);
        let small = [
            Definition::Text { id: 7, text: b"main" },
            Definition::Function { start: 64, size: code.len() as u32, name: 7 },
            Definition::Site { start: 70, size: 3, lines: vec![SourceLine { function: 7, file: 7, line: 12 }] },
        ];
        let all = small.iter().cloned().chain([Definition::Code { start: 64, bytes: &code }]);
        Encoder::new(&mut records, &attr).definitions(9, all);
        let read = Records::new(&records, Endian::NATIVE).flat_map(|record| match Record::parse(&record) {
            Ok(Record::CatalogMap(it)) if it.catalog == 9 && it.map.is_anonymous() => it.definitions,
            other => panic!("{other:?}"),
        });
        let parts = (0..5).map(|part| Definition::Code { start: 64 + part * LONGEST as u64, bytes: &code[..LONGEST] });
        assert!(read.eq(small.into_iter().chain(parts)));
    }
}

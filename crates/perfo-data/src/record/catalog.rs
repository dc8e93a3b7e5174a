//! The functions that a recorder has read out of runtimes, as docs/runtimes.md describes them.
//!
//! Every function has its own range of *offsets* in a *catalog*. Records define the parts that samples need, and lay
//! ranges of it over the memory of a process. To other readers they are mappings of anonymous code.

use std::ops::Range;

use crate::{Cursor, FileIdentity, Mmap, TooShort};

/// Where a process has all of a catalog, so that interpreted functions have addresses. No real code can lie there.
pub const CATALOG_ADDRESSES: Range<u64> = 1 << 56..(1 << 56) + (1 << 48);

/// Stands in the place of the inode's generation, which has only 32 bits.
pub(crate) const MARK: u64 = u64::from_be_bytes(*b"CATALOG1");
pub(crate) const PATH: &[u8; 8] = b"//anon\0\0";
pub(crate) const TEXT: u8 = 1;
pub(crate) const FUNCTION: u8 = 2;
pub(crate) const CODE: u8 = 3;
pub(crate) const SITE: u8 = 4;

/// A part of a catalog is mapped.
#[derive(Clone, Copy, Debug)]
pub struct CatalogMap<'a> {
    /// Where. Its offset is the catalog's.
    pub map: Mmap<'a>,
    /// Tells it from the catalogs of other recordings.
    pub catalog: u64,
    /// What is new in it.
    pub definitions: Definitions<'a>,
}

/// A line of source in one function. The function and the file are the numbers of texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the type's comment covers its fields")]
pub struct SourceLine {
    pub function: u32,
    pub file: u32,
    pub line: u32,
}

/// One addition to a catalog. It may be repeated, and refers only to earlier ones.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Definition<'a> {
    /// A name or a path, in UTF-8.
    Text { id: u32, text: &'a [u8] },
    /// A function, with the number of its name.
    Function { start: u64, size: u32, name: u32 },
    /// The machine code from an offset on. That of one function comes in order.
    Code { start: u64, bytes: &'a [u8] },
    /// The source of some offsets: in each function that is inlined there, innermost first, and last in their own.
    Site { start: u64, size: u32, lines: Vec<SourceLine> },
}

/// The definitions in one record, up to the first that is cut or of an unknown kind.
#[derive(Clone, Copy, Debug)]
pub struct Definitions<'a>(Cursor<'a>);

impl<'a> CatalogMap<'a> {
    /// None for an ordinary mapping. `rest` is its record from the path on.
    pub(super) fn of(map: Mmap<'a>, mut rest: Cursor<'a>) -> Option<Self> {
        let FileIdentity::Inode { inode: catalog, generation: MARK, .. } = map.identity else { return None };
        (rest.array().ok()? == *PATH).then_some(Self { map, catalog, definitions: Definitions(rest) })
    }
}

impl<'a> Iterator for Definitions<'a> {
    type Item = Definition<'a>;

    fn next(&mut self) -> Option<Definition<'a>> {
        let fields = &mut self.0;
        let mut read = || -> Result<_, TooShort> {
            Ok(match fields.u8()? {
                TEXT => Definition::Text { id: fields.u32()?, text: counted(fields)? },
                FUNCTION => Definition::Function { start: fields.u64()?, size: fields.u32()?, name: fields.u32()? },
                CODE => Definition::Code { start: fields.u64()?, bytes: counted(fields)? },
                SITE => {
                    let (start, size, depth) = (fields.u64()?, fields.u32()?, fields.u8()?);
                    let line = |_| Ok(SourceLine { function: fields.u32()?, file: fields.u32()?, line: fields.u32()? });
                    Definition::Site { start, size, lines: (0..depth).map(line).collect::<Result<_, _>>()? }
                }
                _ => return Err(TooShort),
            })
        };
        read().ok()
    }
}

fn counted<'a>(fields: &mut Cursor<'a>) -> Result<&'a [u8], TooShort> {
    let length = fields.u16()?;
    fields.bytes(length.into())
}

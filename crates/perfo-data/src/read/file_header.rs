//! The header of a perf.data file, and the sections that it points to.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::description::Description;
use crate::file_format::{FEATURE_BITS_START, HEADER_SIZE, MAGIC, PREAMBLE_SIZE, SECTION_SIZE};
use crate::{Attr, Cursor, Damage, Endian, Error, Event, Header, RecordKind, Records, TooShort, Words};

const TRACEPOINT_NAME_SIZE: usize = 72;
/// Every recorder writes this feature, so it shows how the bit set is laid out.
const HOSTNAME_BIT: u32 = 3;

/// The byte order and the size of the header, from the first bytes of a recording.
pub(super) fn preamble(bytes: &[u8]) -> Result<(Endian, u64), Error> {
    let endian = match bytes.first_chunk::<8>() {
        None if bytes.is_empty() => return Err(Error::Empty),
        None if b"PERFILE2".starts_with(bytes) => return Err(Error::CutHeader),
        Some(magic) if u64::from_le_bytes(*magic) == MAGIC => Endian::Little,
        Some(magic) if u64::from_be_bytes(*magic) == MAGIC => Endian::Big,
        Some(b"PERFFILE") => return Err(Error::TooOld),
        _ => return Err(Error::Foreign),
    };
    Ok((endian, Words::new(bytes, endian).get(1).ok_or(Error::CutHeader)?))
}

/// A file of known length, from which no more is allocated than it holds.
pub(super) struct Sections<'a> {
    pub(super) file: &'a File,
    pub(super) length: u64,
    pub(super) endian: Endian,
}

impl Sections<'_> {
    /// Reads the header. Its `data` is empty if the recorder never came back to say where the records end.
    pub(super) fn header(&self, size: u64, damage: &mut Vec<Damage>) -> Result<Description, Error> {
        if size < FEATURE_BITS_START {
            return Err(Error::Damaged("its header has an impossible size"));
        }
        let fixed = self.read(PREAMBLE_SIZE..size.min(HEADER_SIZE))?;
        let fields = &mut Cursor::new(&fixed, self.endian);
        let (entry_size, attrs) = (fields.u64()?, section(fields)?);
        let (mut data, names) = (section(fields)?, section(fields)?);
        let spare = attrs.end.min(data.start)..data.start;
        if data.start > self.length {
            return Err(Error::CutHeader);
        }

        let events = self.events(attrs, entry_size)?;
        let mut found = Description::new(Header { endian: self.endian, events, ..Header::default() });
        for entry in self.read(names).unwrap_or_default().as_chunks::<TRACEPOINT_NAME_SIZE>().0 {
            let mut fields = Cursor::new(entry, self.endian);
            found.name_tracepoint(fields.u64()?, fields.rest());
        }
        let bits = fields.rest();
        let has_features = !data.is_empty() && bits.iter().any(|&byte| byte != 0);
        let are_whole = has_features && data.end <= self.length && self.read_features(bits, data.end, &mut found);
        let has_spare = !are_whole && self.read_spare_description(spare, &mut found);
        if data.is_empty() || (has_spare && !has_features) {
            // Whole records may lie beyond the size that was last written.
            damage.push(Damage::Unfinished);
            data.end = data.start;
        } else if has_features && !are_whole && data.end <= self.length {
            damage.push(Damage::BadFeatures);
        }
        found.header.data = Some(data);
        Ok(found)
    }

    fn events(&self, attrs: Range<u64>, entry_size: u64) -> Result<Vec<Event>, Error> {
        let attr_size = entry_size.checked_sub(SECTION_SIZE).ok_or(Error::Damaged("its events have no size"))?;
        let entries = self.read(attrs)?;
        let mut fields = Cursor::new(&entries, self.endian);
        let mut events = Vec::new();
        let mut room_for_ids = self.length;
        while !fields.rest().is_empty() {
            let attr = Attr::read(&mut Cursor::new(fields.bytes(attr_size)?, self.endian))?;
            let ids = self.read_share(section(&mut fields)?, &mut room_for_ids)?;
            events.push(Event { attr, ids: Words::new(&ids, self.endian).iter().collect(), name: String::new() });
        }
        Ok(events)
    }

    /// Takes in the records that our writer leaves between the attributes and the data, and says if there were any.
    fn read_spare_description(&self, place: Range<u64>, found: &mut Description) -> bool {
        let bytes = self.read(place).unwrap_or_default();
        let mut records = Records::new(&bytes, self.endian).peekable();
        let is_there = records.peek().is_some_and(|first| first.kind == RecordKind::FEATURE);
        is_there && records.all(|record| found.absorb(&record).is_ok())
    }

    /// Reads every feature that is whole, and says whether all were.
    fn read_features(&self, bits: &[u8], table: u64, found: &mut Description) -> bool {
        let (mut whole, mut room) = (true, self.length);
        for (index, id) in (0..).zip(feature_ids(bits, self.endian)) {
            let entry = table + index * SECTION_SIZE;
            let place = self.read(entry..entry + SECTION_SIZE);
            let bytes =
                place.and_then(|place| self.read_share(section(&mut Cursor::new(&place, self.endian))?, &mut room));
            whole &= bytes.and_then(|bytes| found.read_feature(id, &bytes)).is_ok();
        }
        whole
    }

    /// Reads one of many sections, which together have only `room`, however they overlap.
    fn read_share(&self, range: Range<u64>, room: &mut u64) -> Result<Vec<u8>, Error> {
        if range.end <= self.length {
            *room = room.checked_sub(range.end - range.start).ok_or(Error::Damaged("its sections overlap"))?;
        }
        self.read(range)
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, Error> {
        if range.end > self.length && !range.is_empty() {
            return Err(Error::CutHeader);
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }
}

fn section(fields: &mut Cursor<'_>) -> Result<Range<u64>, TooShort> {
    let (offset, size) = (fields.u64()?, fields.u64()?);
    Ok(offset..offset.saturating_add(size))
}

/// The features that are present. The set is an array of `long`, and the file does not say how long that is.
fn feature_ids(bits: &[u8], endian: Endian) -> Vec<u32> {
    let words = Words::new(bits, endian);
    let has_hostname = |shift: u32| words.get(0).is_some_and(|first| first >> shift >> HOSTNAME_BIT & 1 != 0);
    let rotation = if endian == Endian::Big && !has_hostname(0) && has_hostname(32) { 32 } else { 0 };
    let is_set =
        |id: &u32| words.get(*id as usize / 64).is_some_and(|word| word.rotate_left(rotation) >> (id % 64) & 1 != 0);
    (0..64 * words.len() as u32).filter(is_set).collect()
}

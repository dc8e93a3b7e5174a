//! How V8's jitdumps depart from the format.

use perfo_data::{Cursor, TooShort, until_nul};

const LONGEST_PATH: usize = 4096;
/// V8 fills the padding of the header with this.
pub(super) const PADDING: u32 = 0xdead_beef;
/// It adds the size of an ELF header to the address of each line.
pub(super) const LINE_BIAS: u64 = 0x40;
/// In node 20 it may free a script's name before writing it, and the allocator overwrites this many bytes.
const OVERWRITTEN: usize = 16;

/// A file or an inlined function. Any number of rows can refer to it, so it is cut to a length that a path can have.
pub(super) fn string<'a>(fields: &mut Cursor<'a>) -> Result<&'a [u8], TooShort> {
    let length = until_nul(fields.rest()).len();
    Ok(&fields.bytes(length as u64 + 1)?[..length.min(LONGEST_PATH)])
}

/// Reads the script of one line of the function called `function`. `is_row` knows the address of a line.
///
/// A name that was overwritten may hold NULs. It is restored from the function's, which is `NAME SCRIPT:LINE:COLUMN`;
/// if it is another script's, only its end is left.
pub(super) fn script<'a>(
    fields: &mut Cursor<'a>,
    function: &'a [u8],
    is_row: impl Fn([u8; 8]) -> bool,
) -> Result<&'a [u8], TooShort> {
    let rest = fields.rest();
    // The next row follows, or less than a word of padding.
    let ends_at =
        |end: usize| rest.get(end + 1..).is_some_and(|next| next.first_chunk().is_none_or(|&next| is_row(next)));
    let plain = until_nul(rest);
    let is_text = str::from_utf8(plain).is_ok_and(|text| !text.contains(char::is_control));
    let length = match is_text && ends_at(plain.len()) {
        true => return string(fields),
        false => memchr::memchr_iter(0, rest).take_while(|&end| end < LONGEST_PATH).find(|&end| ends_at(end)),
    };
    let length = length.ok_or(TooShort)?;
    let intact = fields.bytes(length as u64 + 1)?.get(OVERWRITTEN..length).unwrap_or_default();
    // DWARF cannot hold a name with a NUL in it.
    let intact = intact.rsplit(|&byte| byte == 0).next().unwrap_or_default();
    let stem = function.rsplitn(3, |&byte| byte == b':').nth(2).unwrap_or_default();
    let own = stem.len().checked_sub(length + 1).and_then(|space| stem[space..].strip_prefix(b" "));
    Ok(own.filter(|own| own.ends_with(intact)).unwrap_or(intact.strip_prefix(b"/").unwrap_or(intact)))
}

#[cfg(test)]
mod tests {
    use perfo_data::Endian;

    use super::*;

    #[test]
    fn no_name_holds_a_nul() {
        let bytes = [&[1; OVERWRITTEN][..], b"a\0b.js\0", &[7; 8]].concat();
        let name = script(&mut Cursor::new(&bytes, Endian::Little), b"", |address| address == [7; 8]);
        assert_eq!(name, Ok(&b"b.js"[..]));
    }

    #[test]
    fn an_overwritten_name_is_restored_and_the_next_row_found() {
        let bytes = [&b"\x82~\x01\0\0\0\0\0\xf1\x94\xb2\x97\xa2\xb1O\x17n/churn.js\0"[..], &[7; 8]].concat();
        let read = |function: &'static [u8]| {
            let mut fields = Cursor::new(&bytes, Endian::Little);
            let name = script(&mut fields, function, |address| address == [7; 8]).unwrap();
            assert_eq!(fields.rest(), [7; 8]);
            name
        };
        assert_eq!(read(b"JS:*get x /srv/my project/n/churn.js:2:22"), b"/srv/my project/n/churn.js");
        assert_eq!(read(b"JS:*caller /srv/other.js:1:1"), b"n/churn.js");
    }
}

//! The kernel's `%p` forms for network addresses and UUIDs.

use std::io::Write;
use std::net::Ipv6Addr;

use perfo_data::Endian;
use perfo_data::text::Append;

use crate::text::{push_hex_bytes, push_joined};

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// How to print some bytes: the letters that follow `%p`.
#[derive(Clone, Debug)]
pub(super) struct AddressForm {
    letters: Box<[u8]>,
    endian: Endian,
}

impl AddressForm {
    pub(super) fn new(letters: &[u8], endian: Endian) -> Option<Self> {
        matches!(letters, [b'M' | b'm' | b'U', ..] | [b'I' | b'i', b'4' | b'6' | b'S', ..])
            .then(|| Self { letters: letters.into(), endian })
    }

    pub(super) fn print(&self, bytes: &[u8], out: &mut Vec<u8>) {
        let printed = match *self.letters {
            [b'M' | b'm', ..] => bytes.first_chunk().map(|bytes| self.mac(*bytes, out)),
            [b'U', ..] => bytes.first_chunk().map(|bytes| self.uuid(*bytes, out)),
            [_, b'4', ..] => bytes.first_chunk().map(|bytes| self.ipv4(*bytes, out)),
            [_, b'6', ..] => bytes.first_chunk().map(|bytes| self.ipv6(*bytes, out)),
            _ => self.socket(bytes, out),
        };
        if printed.is_none() {
            out.extend_from_slice(b"(einval)");
        }
    }

    fn has(&self, letter: u8) -> bool {
        self.letters.contains(&letter)
    }

    fn mac(&self, mut bytes: [u8; 6], out: &mut Vec<u8>) {
        if self.has(b'R') {
            bytes.reverse();
        }
        let separator: &[u8] = match (self.has(b'm'), self.has(b'F')) {
            (true, _) => b"",
            (false, true) => b"-",
            (false, false) => b":",
        };
        push_hex_bytes(out, &bytes, separator);
    }

    fn uuid(&self, mut bytes: [u8; 16], out: &mut Vec<u8>) {
        let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
        if self.has(b'l') || self.has(b'L') {
            groups.iter().take(3).for_each(|group| bytes[group.clone()].reverse());
        }
        let start = out.len();
        push_joined(out, groups, b"-", |out, group| push_hex_bytes(out, &bytes[group], b""));
        if self.has(b'B') || self.has(b'L') {
            out[start..].make_ascii_uppercase();
        }
    }

    fn ipv4(&self, mut bytes: [u8; 4], out: &mut Vec<u8>) {
        if self.has(b'l') || (self.has(b'h') && self.endian == Endian::Little) {
            bytes.reverse();
        }
        push_joined(out, bytes, b".", |out, byte| {
            if self.has(b'i') {
                out.extend([byte / 100, byte / 10 % 10, byte % 10].map(|digit| b'0' + digit));
            } else {
                out.decimal(byte);
            }
        });
    }

    fn ipv6(&self, bytes: [u8; 16], out: &mut Vec<u8>) {
        if self.has(b'i') {
            push_hex_bytes(out, &bytes, b"");
        } else if self.has(b'c') {
            // Writing to a vector cannot fail.
            let _ = write!(out, "{}", Ipv6Addr::from(bytes));
        } else {
            push_joined(out, bytes.chunks(2), b":", |out, group| push_hex_bytes(out, group, b""));
        }
    }

    /// A `struct sockaddr`.
    fn socket(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
        let with_port = self.has(b'p');
        match self.endian.u16(*bytes.first_chunk()?) {
            AF_INET => self.ipv4(*bytes.get(4..)?.first_chunk()?, out),
            AF_INET6 => {
                let address = *bytes.get(8..)?.first_chunk()?;
                out.extend(with_port.then_some(b'['));
                self.ipv6(address, out);
                out.extend(with_port.then_some(b']'));
            }
            _ => return None,
        }
        if with_port {
            out.push(b':');
            out.decimal(port);
        }
        Some(())
    }
}

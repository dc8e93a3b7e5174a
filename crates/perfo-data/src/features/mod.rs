//! Header features: what a recording says about its machine, its events and itself.

use crate::{BuildIdEntry, Cursor, Endian, Error, Event, Records, until_nul};

/// The features of one recording.
#[derive(Clone, Debug, Default)]
pub struct Features {
    /// Tracepoint formats.
    pub tracing_data: Option<Vec<u8>>,
    /// The binaries that were sampled.
    pub build_ids: Vec<BuildIdEntry>,
    /// The kernel's release.
    pub os_release: Option<String>,
    /// The architecture, as `uname -m` names it.
    pub arch: Option<String>,
    /// The events again, with their names.
    pub event_descs: Vec<Event>,
}

impl Features {
    /// Takes in feature `id`, from a section of the file or a record of the stream.
    pub fn read(&mut self, id: u32, bytes: &[u8], endian: Endian) -> Result<(), Error> {
        let fields = &mut Cursor::new(bytes, endian);
        match id {
            1 => self.tracing_data = Some(bytes.to_vec()),
            2 => {
                for record in Records::new(bytes, endian) {
                    self.build_ids.push(BuildIdEntry::parse(&record)?);
                }
            }
            4 => self.os_release = Some(string(fields)?),
            6 => self.arch = Some(string(fields)?),
            12 => {
                let (count, size) = (fields.u32()?, fields.u32()?);
                for _ in 0..count {
                    let attr = crate::Attr::read(&mut Cursor::new(fields.bytes(size.into())?, endian))?;
                    let (ids, name) = (fields.u32()?, string(fields)?);
                    self.event_descs.push(Event { attr, ids: fields.words(ids.into())?.iter().collect(), name });
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn string(fields: &mut Cursor<'_>) -> Result<String, Error> {
    let length = fields.u32()?;
    Ok(String::from_utf8_lossy(until_nul(fields.bytes(length.into())?)).into_owned())
}

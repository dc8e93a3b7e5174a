//! Makes a large recording of a small one, as if its job had run many times at once, each on processors of its own.
//!
//!     cargo run --release -p perfo-data --example multiply INPUT COPIES OUTPUT

use std::error::Error;
use std::fs::File;

use perfo_data::write::{Writer, push_record};
use perfo_data::{Attr, Block, Layout, RawRecord, Reader, RecordKind, Records, SampleId, SampleType};

/// Above the largest id that Linux gives a task.
const ID_STEP: i32 = 1 << 22;

fn main() -> Result<(), Box<dyn Error>> {
    let [input, copies, output] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: multiply INPUT COPIES OUTPUT".into());
    };
    let copies = i32::from(copies.parse::<u8>()?);
    let mut reader = Reader::open(input.as_ref())?;
    let header = reader.header().clone();
    let layout = Layout::new(&header.events);
    let mut writer = Writer::file(File::create(output)?, &header.events, &header.features)?;
    let mut write_round = |round: &mut Vec<u8>| {
        for copy in 0..copies {
            for record in Records::new(round, header.endian) {
                let Some((_, attr)) = layout.event_of(&record) else { continue };
                writer.write(&with_other_tasks(&record, attr, copy * ID_STEP))?;
            }
        }
        round.clear();
        push_record(round, RecordKind::FINISHED_ROUND, 0, &[]);
        writer.write(&std::mem::take(round))
    };

    let mut block = Block::default();
    let mut round = Vec::new();
    while reader.read_block(&mut block)? {
        for record in block.records(header.endian) {
            match record.kind {
                RecordKind::FINISHED_ROUND => write_round(&mut round)?,
                kind if kind.is_kernel() => round.extend_from_slice(record.as_bytes()),
                _ => {}
            }
        }
    }
    write_round(&mut round)?;
    writer.finish(&header.features)?;
    Ok(())
}

fn with_other_tasks(record: &RawRecord<'_>, attr: &Attr, shift: i32) -> Vec<u8> {
    let mut bytes = record.as_bytes().to_vec();
    let trailer = bytes.len().saturating_sub(SampleId::trailer_size(attr));
    let before_ids = (attr.sample_type & (SampleType::IDENTIFIER | SampleType::IP)).bits().count_ones() as usize;
    // Each is where a pair of ids starts.
    let places = match record.kind {
        RecordKind::SAMPLE => vec![8 + 8 * before_ids],
        RecordKind::FORK | RecordKind::EXIT => vec![8, 16, trailer],
        RecordKind::MMAP | RecordKind::MMAP2 | RecordKind::COMM => vec![8, trailer],
        _ => Vec::new(),
    };
    for place in places {
        for id in bytes[place..].as_chunks_mut().0.iter_mut().take(2).filter(|id| i32::from_ne_bytes(**id) > 0) {
            *id = (i32::from_ne_bytes(*id) + shift).to_ne_bytes();
        }
    }
    bytes
}

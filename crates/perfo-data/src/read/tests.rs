use std::os::unix::fs::FileExt;

use super::*;
use crate::write::{Builder, Writer, push_record};
use crate::{Endian, SampleType};

/// How many bytes of records there are, and what was wrong.
fn read_all(path: &Path) -> (usize, Vec<Damage>) {
    let (mut reader, mut block, mut size) = (Reader::open(path).unwrap(), Block::default(), 0);
    while reader.read_block(&mut block).unwrap() {
        size += block.bytes().len();
    }
    (size, reader.damage().to_vec())
}

/// Reads a compressed file in which `records` stand `times` times.
fn read_compressed(records: &[u8], times: usize) -> (usize, Vec<Damage>) {
    let (recording, file) = (Builder::new(SampleType::empty()), tempfile::NamedTempFile::new().unwrap());
    let mut writer = Writer::file(file.reopen().unwrap(), &recording.events, &recording.features).unwrap();
    // Frames may follow one another, which spares compressing it all.
    let frame = zstd::encode_all(records, 1).unwrap();
    let mut packed = Vec::new();
    for part in frame.repeat(times).chunks(60_000) {
        push_record(&mut packed, RecordKind::COMPRESSED2, 0, &[&(part.len() as u64).to_ne_bytes(), part]);
    }
    writer.write(&packed).unwrap();
    writer.finish(&recording.features).unwrap();
    read_all(file.path())
}

fn trace_record(payload: u64) -> Vec<u8> {
    let mut record = Vec::new();
    push_record(&mut record, RecordKind::AUXTRACE, 0, &[&payload.to_ne_bytes(), &[0; 32]]);
    record
}

#[test]
fn records_expand_without_end_only_if_rounds_let_them_be_dropped() {
    let mut records = trace_record(8 << 20);
    records.resize(records.len() + (8 << 20), 0);
    let (size, damage) = read_compressed(&records, 100);
    assert!(size < 400 << 20 && matches!(damage[..], [Damage::Expands(_)]), "{size} {damage:?}");
    push_record(&mut records, RecordKind::FINISHED_ROUND, 0, &[]);
    assert_eq!(read_compressed(&records, 100), (100 * records.len(), vec![]));
}

#[test]
fn an_impossible_payload_is_not_waited_for() {
    assert_eq!(crate::RawRecord::frame(&trace_record(2 << 30), Endian::NATIVE).err(), Some(crate::Unframed::BadSize));
}

#[test]
fn too_many_events_are_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for save in [Builder::save, Builder::save_as_pipe] {
        save(&Builder::with_events(&vec!["many"; MOST_EVENTS], SampleType::empty()), file.path()).unwrap();
        assert!(Reader::open(file.path()).unwrap().header().events.iter().all(|event| event.name == "many"));
        save(&Builder::with_events(&vec!["many"; MOST_EVENTS + 1], SampleType::empty()), file.path()).unwrap();
        assert!(matches!(Reader::open(file.path()), Err(Error::TooManyEvents)));
    }
}

#[test]
fn features_cannot_take_more_than_the_file_holds() {
    let (mut recording, file) = (Builder::new(SampleType::empty()), tempfile::NamedTempFile::new().unwrap());
    recording.features.opaque = (100..200).map(|id| (id, Vec::new())).collect();
    recording.sample(&[1]).save(file.path()).unwrap();
    let table = Reader::open(file.path()).unwrap().header().data.clone().unwrap().end;
    let whole_file = [0, file.as_file().metadata().unwrap().len()].map(u64::to_ne_bytes).concat();
    file.as_file().write_all_at(&whole_file.repeat(100), table + 2 * 16).unwrap();
    let reader = Reader::open(file.path()).unwrap();
    assert!(reader.header().features.opaque.values().filter(|bytes| !bytes.is_empty()).count() <= 1);
    assert_eq!(reader.damage(), [Damage::BadFeatures]);
}

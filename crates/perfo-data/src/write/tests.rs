use std::path::Path;

use super::*;
use crate::{Attr, Block, Branch, Count, Endian, ReadFormat, Reader, Records, Sample, SampleType, context};

fn read_all(path: &Path) -> (Vec<String>, Vec<u8>) {
    let (mut reader, mut block, mut bytes) = (Reader::open(path).unwrap(), Block::default(), Vec::new());
    while reader.read_block(&mut block).unwrap() {
        let kernel = block.records(Endian::NATIVE).filter(|record| record.kind.is_kernel());
        bytes.extend(kernel.flat_map(|record| record.as_bytes()));
    }
    (reader.header().events.iter().map(|event| event.name.clone()).collect(), bytes)
}

fn many_samples() -> Builder {
    let mut recording = Builder::with_events(&["first", "second"], SampleType::CALLCHAIN);
    recording.exec("app").mmap(0x1000..0x2000, 0, "/bin/app");
    for n in 0..9000_u64 {
        recording.event(n as usize % 2).sample(&[n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 17, n]);
    }
    recording
}

#[test]
fn files_and_pipes_give_back_their_names_and_records() {
    let (recording, file) = (many_samples(), tempfile::NamedTempFile::new().unwrap());
    for save in [Builder::save, Builder::save_as_pipe] {
        save(&recording, file.path()).unwrap();
        assert_eq!(read_all(file.path()), (vec!["first".into(), "second".into()], recording.records.clone()));
    }
}

#[test]
fn a_compressed_file_that_is_never_finished_holds_all_that_was_flushed() {
    let (recording, file) = (many_samples(), tempfile::NamedTempFile::new().unwrap());
    let mut writer = Writer::file(file.reopen().unwrap(), &recording.events, &recording.features).unwrap();
    writer.compress(1).unwrap();
    writer.write(&recording.records).unwrap();
    writer.flush().unwrap();
    assert!(writer.size() < recording.records.len() as u64 / 2);
    assert_eq!(read_all(file.path()).1, recording.records);
}

fn sample_with_every_field() -> (Attr, Vec<u8>) {
    let mut recording = Builder::new(SampleType::all() - SampleType::WEIGHT);
    let attr = &mut recording.events[0].attr;
    (attr.read_format, attr.sample_regs_user, attr.sample_regs_intr) = (ReadFormat::all(), 0b1101, 0b1);
    recording.sample_with(&[u64::MAX << 31, 0x10], |sample| {
        sample.counts = vec![Count { value: 5, id: 1, lost: 2 }];
        sample.branches = vec![Branch { from: 1, to: 2, cycles: 300, predicted: true, ..Branch::default() }];
        (sample.raw, sample.user_stack) = (vec![9; 5], vec![7; 100]);
        (sample.user_registers, sample.interrupt_registers) = (vec![20, 22, 23], vec![30]);
        (sample.weight, sample.code_page_size) = (3 << 32 | 4, 4096);
    });
    (recording.events[0].attr.clone(), recording.records)
}

fn decode<'a>(bytes: &'a [u8], attr: &Attr) -> (crate::RawRecord<'a>, Sample<'a>) {
    let record = Records::new(bytes, Endian::NATIVE).next().unwrap();
    assert_eq!(record.as_bytes().len(), bytes.len());
    (record, Sample::parse(&record, attr).unwrap())
}

#[test]
fn trimming_a_stack_leaves_the_fields_around_it() {
    let ((attr, bytes), mut out) = (sample_with_every_field(), Vec::new());
    let (record, sample) = decode(&bytes, &attr);
    trim_stack(&mut out, &record, &sample, 20);
    let trimmed = decode(&out, &attr).1;
    assert_eq!((trimmed.user_stack, out.len()), (&[7; 20][..], bytes.len() - 80));
    assert_eq!((trimmed.weight, trimmed.weight2, trimmed.code_page_size), (4, 3, 4096));
    assert_eq!(trimmed.counts.iter().collect::<Vec<_>>(), [Count { value: 5, id: 1, lost: 2 }]);
}

#[test]
fn callers_replace_the_user_frames_the_dump_and_unwanted_registers() {
    let ((mut attr, bytes), mut out) = (sample_with_every_field(), Vec::new());
    let (record, sample) = decode(&bytes, &attr);
    replace_stack_with_callers(
        &mut out,
        &record,
        &sample,
        &[0x11, 0x22],
        &Attr { sample_regs_user: 0b100, ..Attr::default() },
    )
    .unwrap();
    (attr.sample_type, attr.sample_regs_user) = (attr.sample_type - SampleType::STACK_USER, 0b100);
    let unwound = decode(&out, &attr).1;
    let chain: Vec<u64> = unwound.callchain.iter().collect();
    assert_eq!(chain, [context::KERNEL, u64::MAX << 31, context::USER, 0x11, 0x22]);
    assert_eq!(unwound.user_registers.iter().collect::<Vec<_>>(), [(2, 22)]);
    assert_eq!(unwound.branches.iter().next().map(|branch| branch.cycles), Some(300));
    assert_eq!((&unwound.raw[..5], unwound.interrupt_registers.get(0)), (&[9; 5][..], Some(30)));
}

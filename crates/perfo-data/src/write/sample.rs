//! Encodes samples, and changes the stack dumps of those that exist.

use std::ops::Range;

use super::Encoder;
use super::encode::{LARGEST_BODY, begin_record, end_record};
use crate::{
    Attr, Branch, BranchSampleType, Count, CpuMode, RawRecord, ReadFormat, RecordKind, Sample, SampleType, Words,
    context,
};

/// The contents of a sample to encode. Its event's `sample_type` says which are written.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the fields are those of `Sample`, owned")]
pub struct NewSample {
    pub misc: u16,
    pub ip: u64,
    pub addr: u64,
    pub period: u64,
    pub counts: Vec<Count>,
    pub callchain: Vec<u64>,
    pub raw: Vec<u8>,
    pub branches: Vec<Branch>,
    /// One for each bit of the event's mask, or none.
    pub user_registers: Vec<u64>,
    pub user_stack: Vec<u8>,
    /// With `WEIGHT_STRUCT`, the second and third weights are bits 32 to 47 and 48 to 63.
    pub weight: u64,
    pub data_src: u64,
    pub transaction: u64,
    /// One for each bit of the event's mask, or none.
    pub interrupt_registers: Vec<u64>,
    pub phys_addr: u64,
    pub cgroup: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
}

impl Encoder<'_> {
    /// `SAMPLE`.
    pub fn sample(&mut self, sample: &NewSample) {
        use SampleType as S;
        let has = |field| self.attr.sample_type.intersects(field);
        let start = begin_record(self.out, RecordKind::SAMPLE, sample.misc);
        self.id_fields(&[S::IDENTIFIER]);
        self.optional(S::IP, [sample.ip]);
        self.id_fields(&[S::TID, S::TIME]);
        self.optional(S::ADDR, [sample.addr]);
        self.id_fields(&[S::ID, S::STREAM_ID, S::CPU]);
        self.optional(S::PERIOD, [sample.period]);
        if has(S::READ) {
            put(self.out, count_words(&sample.counts, self.attr.read_format));
        }
        self.optional(
            S::CALLCHAIN,
            [sample.callchain.len() as u64].into_iter().chain(sample.callchain.iter().copied()),
        );
        if has(S::RAW) {
            let size = (sample.raw.len() + 4).next_multiple_of(8) - 4;
            self.out.extend((size as u32).to_ne_bytes());
            self.out.extend(sample.raw.iter().copied().chain(std::iter::repeat(0)).take(size));
        }
        if has(S::BRANCH_STACK) {
            put(self.out, branch_words(&sample.branches, self.attr.branch_sample_type));
        }
        self.optional(S::REGS_USER, register_words(&sample.user_registers));
        if has(S::STACK_USER) {
            put_stack(self.out, &sample.user_stack);
        }
        self.optional(S::WEIGHT | S::WEIGHT_STRUCT, [sample.weight]);
        self.optional(S::DATA_SRC, [sample.data_src]);
        self.optional(S::TRANSACTION, [sample.transaction]);
        self.optional(S::REGS_INTR, register_words(&sample.interrupt_registers));
        self.optional(S::PHYS_ADDR, [sample.phys_addr]);
        self.optional(S::CGROUP, [sample.cgroup]);
        self.optional(S::DATA_PAGE_SIZE, [sample.data_page_size]);
        self.optional(S::CODE_PAGE_SIZE, [sample.code_page_size]);
        self.optional(S::AUX, [0]);
        end_record(self.out, start);
    }

    fn optional(&mut self, field: SampleType, values: impl IntoIterator<Item = u64>) {
        if self.attr.sample_type.intersects(field) {
            put(self.out, values);
        }
    }
}

fn put(out: &mut Vec<u8>, values: impl IntoIterator<Item = u64>) {
    values.into_iter().for_each(|value| out.extend(value.to_ne_bytes()));
}

fn put_stack(out: &mut Vec<u8>, stack: &[u8]) {
    let room = stack.len().next_multiple_of(8);
    put(out, [room as u64]);
    out.extend_from_slice(stack);
    out.extend(std::iter::repeat_n(0, room - stack.len()));
    put(out, (room > 0).then_some(stack.len() as u64));
}

fn register_words(values: &[u64]) -> impl Iterator<Item = u64> {
    [if values.is_empty() { 0 } else { 2 }].into_iter().chain(values.iter().copied())
}

/// The times, where the format has them, are zero.
fn count_words(counts: &[Count], format: ReadFormat) -> Vec<u64> {
    let times = (format & (ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING)).iter().map(|_| 0);
    let extras = |count: Count| {
        let all = [(ReadFormat::ID, count.id), (ReadFormat::LOST, count.lost)];
        all.into_iter().filter_map(move |(flag, value)| format.contains(flag).then_some(value))
    };
    if !format.contains(ReadFormat::GROUP) {
        let count = counts.first().copied().unwrap_or_default();
        return [count.value].into_iter().chain(times).chain(extras(count)).collect();
    }
    let members = counts.iter().flat_map(|&count| [count.value].into_iter().chain(extras(count)));
    [counts.len() as u64].into_iter().chain(times).chain(members).collect()
}

fn branch_words(branches: &[Branch], format: BranchSampleType) -> Vec<u64> {
    let mut words = vec![branches.len() as u64];
    words.extend(format.contains(BranchSampleType::HW_INDEX).then_some(0));
    for branch in branches {
        let fields: [(u64, u32); _] = [
            (branch.mispredicted.into(), 0),
            (branch.predicted.into(), 1),
            (branch.in_transaction.into(), 2),
            (branch.abort.into(), 3),
            (branch.cycles.into(), 4),
            (branch.kind.into(), 20),
            (branch.speculation.into(), 24),
            (branch.new_kind.into(), 26),
            (branch.privilege.into(), 30),
            (branch.not_taken.into(), 33),
        ];
        words.extend([branch.from, branch.to, fields.iter().fold(0, |flags, (value, bit)| flags | value << bit)]);
    }
    words.extend(branches.iter().filter(|_| format.contains(BranchSampleType::COUNTERS)).map(|branch| branch.counters));
    words
}

/// Where `part`, which was decoded from `record`, lies in it.
fn span(record: &RawRecord<'_>, part: &[u8]) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(record.as_bytes().as_ptr().addr())?;
    (start >= 16 && start + part.len() <= record.as_bytes().len()).then(|| start..start + part.len())
}

/// The stack dump of a sample, with the sizes before and after it.
fn stack_span(record: &RawRecord<'_>, sample: &Sample<'_>) -> Option<Range<usize>> {
    let start = span(record, sample.user_stack)?.start - 8;
    let room = record.endian.u64(*record.as_bytes()[start..].first_chunk()?) as usize;
    let end = if room == 0 { start + 8 } else { (start + 16).checked_add(room)? };
    (end <= record.as_bytes().len()).then_some(start..end)
}

/// Appends `record`, a sample with a stack dump that decodes to `sample`, with no more of the stack than `in_use`
/// bytes and none of the room that the kernel left unused.
pub fn trim_stack(out: &mut Vec<u8>, record: &RawRecord<'_>, sample: &Sample<'_>, in_use: usize) {
    let bytes = record.as_bytes();
    let Some(stack) = stack_span(record, sample) else { return out.extend_from_slice(bytes) };
    let start = out.len();
    out.extend_from_slice(&bytes[..stack.start]);
    put_stack(out, &sample.user_stack[..in_use.min(sample.user_stack.len())]);
    out.extend_from_slice(&bytes[stack.end..]);
    end_record(out, start);
}

/// Appends `record`, a sample with a callchain, user registers and a stack dump that decodes to `sample`. The
/// user frames of its callchain become `callers`, and the dump goes. Of the registers and the dump, it keeps the
/// fields that samples of `stored` have. None if the record is not such a sample.
pub fn replace_stack_with_callers(
    out: &mut Vec<u8>,
    record: &RawRecord<'_>,
    sample: &Sample<'_>,
    callers: &[u64],
    stored: &Attr,
) -> Option<()> {
    let kept = stored.sample_regs_user;
    let (bytes, registers) = (record.as_bytes(), &sample.user_registers);
    let (chain, stack) = (span(record, sample.callchain.as_bytes())?, stack_span(record, sample)?);
    let between = bytes.get(chain.end..span(record, registers.values.as_bytes())?.start - 8)?;
    let kernel = sample.callchain.iter().take_while(|&entry| entry != context::USER);
    let room = (LARGEST_BODY - 8).saturating_sub(bytes.len() - stack.len()) / 8;
    let callers = &callers[..callers.len().min(room)];
    let user = (!callers.is_empty()).then_some(context::USER).into_iter().chain(callers.iter().copied());

    let start = out.len();
    out.extend_from_slice(&bytes[..chain.start - 8]);
    put(out, [(kernel.clone().count() + user.clone().count()) as u64].into_iter().chain(kernel).chain(user));
    out.extend_from_slice(between);
    if kept != 0 {
        let values = registers.iter().filter(|(number, _)| kept >> number & 1 != 0).map(|(_, value)| value);
        put(out, [registers.abi].into_iter().chain(values));
    }
    if stored.sample_type.contains(SampleType::STACK_USER) {
        put_stack(out, &[]);
    }
    out.extend_from_slice(&bytes[stack.end..]);
    end_record(out, start);
    Some(())
}

/// Appends `record`, a sample that decodes to `sample`, without the user frames of its callchain. `register`, if it is
/// among its user registers, gets `value`. None if the record has no callchain.
pub fn drop_user_frames(
    out: &mut Vec<u8>,
    record: &RawRecord<'_>,
    sample: &Sample<'_>,
    (register, value): (u32, u64),
) -> Option<()> {
    let bytes = record.as_bytes();
    let chain = span(record, sample.callchain.as_bytes())?;
    let kernel = sample.callchain.iter().take_while(|&entry| entry != context::USER);
    let start = out.len();
    out.extend_from_slice(&bytes[..chain.start - 8]);
    put(out, [kernel.clone().count() as u64].into_iter().chain(kernel));
    let rest = out.len();
    out.extend_from_slice(&bytes[chain.end..]);
    let place = sample.user_registers.iter().position(|(number, _)| number == register);
    if let Some((place, registers)) = place.zip(span(record, sample.user_registers.values.as_bytes())) {
        out[rest + registers.start - chain.end + 8 * place..][..8].copy_from_slice(&value.to_ne_bytes());
    }
    end_record(out, start);
    Some(())
}

/// A field of a sample that holds an address of a program's code.
#[derive(Clone, Copy, Debug)]
pub struct CodeField {
    /// Where it lies in the record.
    pub position: usize,
    /// Its value.
    pub address: u64,
    /// Whether that is a return address.
    pub is_return: bool,
}

impl CodeField {
    /// Changes it in the record at the start of `bytes`.
    pub fn set(self, bytes: &mut [u8], address: u64) {
        bytes[self.position..][..8].copy_from_slice(&address.to_ne_bytes());
    }
}

/// Those of `record`, which decodes to `sample`: its callchain's user frames, its own address and its branches.
pub fn code_fields<'a>(
    record: &RawRecord<'a>,
    sample: &Sample<'a>,
    attr: &Attr,
) -> impl Iterator<Item = CodeField> + use<'a> {
    let placed = |words: Words<'a>| {
        let start = span(record, words.as_bytes()).map(|span| span.start);
        start.into_iter().flat_map(move |start| (start..).step_by(8).zip(words.iter()))
    };
    let exact = |(position, address)| CodeField { position, address, is_return: false };
    let user = placed(sample.callchain).skip_while(|&(_, entry)| entry != context::USER).skip(1);
    let callers = user.enumerate().map(move |(depth, field)| CodeField { is_return: depth > 0, ..exact(field) });
    let own = RawRecord::HEADER_SIZE + 8 * usize::from(attr.sample_type.contains(SampleType::IDENTIFIER));
    let has_own = attr.sample_type.contains(SampleType::IP) && sample.cpu_mode() == CpuMode::User;
    let branches = placed(sample.branches.words()).enumerate().filter(|(index, _)| index % 3 < 2);
    callers.chain(has_own.then_some((own, sample.ip)).into_iter().chain(branches.map(|(_, it)| it)).map(exact))
}

/// Replaces the period of the sample of `attr` at the start of `bytes`, if it has one.
pub fn set_period(bytes: &mut [u8], attr: &Attr, period: u64) {
    use SampleType as S;
    let before = S::IDENTIFIER | S::IP | S::TID | S::TIME | S::ADDR | S::ID | S::STREAM_ID | S::CPU;
    let start = RawRecord::HEADER_SIZE + 8 * (attr.sample_type & before).bits().count_ones() as usize;
    if let Some(field) = bytes.get_mut(start..start + 8).filter(|_| attr.sample_type.contains(S::PERIOD)) {
        field.copy_from_slice(&period.to_ne_bytes());
    }
}

//! The events of a recording, and how a record is traced to its event.

use foldhash::HashMap;

use crate::{Attr, AttrFlags, RawRecord, RecordKind, SampleId, SampleType, Words};

/// One thing that was counted or sampled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// Its settings.
    pub attr: Attr,
    /// The kernel's id for each of its counters: one per processor or thread.
    pub ids: Vec<u64>,
    /// What users call it.
    pub name: String,
}

impl Event {
    /// Its name with the modifiers that its settings amount to, which is all that perf has for an event in a pipe
    /// until it reads on. A name that the settings alone would not give stays as it is.
    pub fn name_by_settings(&self) -> String {
        let derived = self.attr.name();
        if derived.split(':').next() == self.name.split(':').next() && self.attr.config_constant().is_some() {
            derived
        } else {
            self.name.clone()
        }
    }
}

/// Finds the event and the time of a record without decoding the rest.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    attrs: Vec<Attr>,
    by_id: HashMap<u64, usize>,
    /// The same by the id's last bits, where those differ. The kernel counts ids up, so they nearly always do.
    by_last_bits: Vec<(u64, usize)>,
    /// For each event, which word of its samples holds the time.
    time_in_sample: Vec<Option<usize>>,
    /// Which word of a sample holds the id. All events of a recording agree on it.
    id_in_sample: Option<usize>,
    /// Which word of any other record does, counted from its end.
    id_from_end: Option<usize>,
}

impl Layout {
    /// The layout of records from `events`.
    pub fn new(events: &[Event]) -> Self {
        use SampleType as S;
        let attrs: Vec<Attr> = events.iter().map(|event| event.attr.clone()).collect();
        let by_id = events.iter().enumerate().flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, index)));
        let time_in_sample = attrs
            .iter()
            .map(|attr| attr.sample_type.contains(S::TIME).then(|| words_in(attr, S::IDENTIFIER | S::IP | S::TID)));
        let mut layout = Self { by_id: by_id.collect(), time_in_sample: time_in_sample.collect(), ..Self::default() };
        let slots = (2 * layout.by_id.len()).next_power_of_two();
        layout.by_last_bits = vec![(0, 0); slots];
        for (&id, &index) in layout.by_id.iter().filter(|(id, _)| **id != 0) {
            layout.by_last_bits[id as usize & (slots - 1)] = (id, index);
        }
        if let [first, _, ..] = &attrs[..] {
            let places = if first.sample_type.contains(S::IDENTIFIER) {
                Some((0, 1))
            } else {
                let before = words_in(first, S::IP | S::TID | S::TIME | S::ADDR);
                first.sample_type.contains(S::ID).then(|| (before, 1 + words_in(first, S::STREAM_ID | S::CPU)))
            };
            (layout.id_in_sample, layout.id_from_end) = places.unzip();
            layout.id_from_end = layout.id_from_end.filter(|_| first.flags.contains(AttrFlags::SAMPLE_ID_ALL));
        }
        Self { attrs, ..layout }
    }

    /// The settings of each event.
    #[inline]
    pub fn attrs(&self) -> &[Attr] {
        &self.attrs
    }

    /// The index of the event that counter `id` belongs to.
    pub fn event_of_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The index and settings of the event that wrote a kernel record.
    #[inline(always)]
    pub fn event_of(&self, record: &RawRecord<'_>) -> Option<(usize, &Attr)> {
        let words = Words::new(record.body(), record.endian);
        let id = match (record.kind, self.id_in_sample, self.id_from_end) {
            (RecordKind::SAMPLE, Some(place), _) => words.get(place)?,
            (RecordKind::SAMPLE, None, _) | (_, _, None) => 0,
            (_, _, Some(place)) => words.get(words.len().checked_sub(place)?)?,
        };
        // Records that a recorder makes up have id 0, and the first event's layout.
        let index = match self.by_last_bits.get(id as usize & self.by_last_bits.len().wrapping_sub(1)) {
            _ if id == 0 => 0,
            Some(&(known, index)) if known == id => index,
            _ => self.event_of_id(id)?,
        };
        Some((index, self.attrs.get(index)?))
    }

    /// The identifying fields at the end of a record that is not a sample; defaults if it has none.
    pub fn trailer(&self, record: &RawRecord<'_>) -> SampleId {
        let event = record.kind.is_kernel().then(|| self.event_of(record)).flatten();
        event.and_then(|(_, attr)| SampleId::from_trailer(record, attr).ok()).unwrap_or_default()
    }

    /// The timestamp of any record; 0 if it has none.
    #[inline(always)]
    pub fn time_of(&self, record: &RawRecord<'_>) -> u64 {
        if record.kind != RecordKind::SAMPLE {
            return self.trailer(record).time;
        }
        let place = self.event_of(record).and_then(|(event, _)| *self.time_in_sample.get(event)?);
        place.and_then(|place| Words::new(record.body(), record.endian).get(place)).unwrap_or(0)
    }

    /// Whether samples and side-band records alike have timestamps. If not, only their order in the file counts.
    pub fn is_timed(&self) -> bool {
        let timed =
            |attr: &Attr| attr.sample_type.contains(SampleType::TIME) && attr.flags.contains(AttrFlags::SAMPLE_ID_ALL);
        self.attrs.iter().any(timed)
    }
}

#[inline]
fn words_in(attr: &Attr, fields: SampleType) -> usize {
    (attr.sample_type & fields).bits().count_ones() as usize
}

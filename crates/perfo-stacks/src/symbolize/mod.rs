//! The symbolizer: a frame in, its functions out, once for all the frames that share them.

mod code;
mod listings;
mod recent;
mod short_name;

pub use code::{Call, Code, Detail, Source, Unnamed};
use foldhash::HashMap;
pub use listings::{Instructions, SourceLine, SourceLines};
use perfo_data::CpuMode;
use perfo_timeline::{Frame, ModuleId, Timeline};
use recent::{GOLDEN_RATIO, PlaceKey, Recent};
pub use short_name::short_name;

const ASKED_BITS: u32 = 20;
/// [`Descriptions`] start afresh at this number, so that a long recording needs no more memory than a short one.
const MOST_DESCRIPTIONS: usize = 128 << 10;

/// What one thread's consumer has made of frames: something small, such as a number.
pub struct Symbolizer<V> {
    detail: Detail,
    /// The timeline's, when the answers were last checked.
    generation: u64,
    recent: Recent<V>,
    /// By the index of the symbol.
    functions: HashMap<(ModuleId, CpuMode, Option<u32>), V>,
    places: HashMap<PlaceKey, V>,
    addresses: HashMap<(PlaceKey, u64), V>,
    /// A bit for the hash of each of those that has been asked for.
    asked: Vec<u64>,
}

impl<V: Copy> Symbolizer<V> {
    /// One that knows nothing yet, and takes no memory until it does.
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            generation: 0,
            recent: Recent::new(),
            functions: HashMap::default(),
            places: HashMap::default(),
            addresses: HashMap::default(),
            asked: Vec::new(),
        }
    }

    /// How many answers it keeps.
    pub fn count(&self) -> usize {
        self.functions.len() + self.places.len() + self.addresses.len()
    }

    /// What `describe` made of `frame`, or of one that is the same in every [`Detail`].
    #[inline]
    pub fn of(&mut self, frame: &Frame, timeline: &Timeline, describe: impl FnOnce(&Code<'_>) -> V) -> V {
        // Broken stacks are full of such addresses.
        let is_stray = frame.place.module == ModuleId::UNKNOWN && self.detail.unnamed == Unnamed::ByModule;
        let frame = if is_stray { &Frame { mode: frame.mode, ..Frame::default() } } else { frame };
        let recent = self.recent.get(frame).filter(|_| self.generation == timeline.generation());
        recent.unwrap_or_else(|| self.find(*frame, timeline, describe))
    }

    #[inline(never)]
    fn find(&mut self, frame: Frame, timeline: &Timeline, describe: impl FnOnce(&Code<'_>) -> V) -> V {
        if self.generation != timeline.generation() {
            self.forget_renamed(timeline);
        }
        let key = PlaceKey::of(&frame);
        if let Some(&value) = self.places.get(&key) {
            self.recent.set(&frame, None, 0..0, value);
            return value;
        }
        let detail = self.detail;
        let module = timeline.module(frame.place.module);
        let has_source = detail.source != Source::None;
        let (symbol, around) = detail.symbol_around(module, frame.place);
        let code = || Code::new(frame, module, symbol, detail);

        if symbol.is_none() && detail.unnamed == Unnamed::ByAddress {
            // Most of these never come again, so an answer is kept only when it has had to be found twice.
            let value = match self.was_asked_for(frame.address) {
                true => *self.addresses.entry((key, frame.address)).or_insert_with(|| describe(&code())),
                false => describe(&code()),
            };
            self.recent.set(&frame, Some(frame.address), 0..0, value);
            return value;
        }
        let is_alone = has_source || if symbol.is_some() { detail.offset } else { detail.unnamed == Unnamed::ByOffset };
        let may_inline = || detail.inlined && symbol.and(module.binary()).is_some_and(|it| it.has_source_lines());
        let function = (frame.place.module, frame.mode, symbol.map(|symbol| symbol.index));
        let (value, around) = if is_alone || may_inline() {
            let value = self.places.entry(key).or_insert_with(|| match code() {
                code if is_alone || !code.inlined.is_empty() => describe(&code),
                code => {
                    let whole = Code { is_whole_function: true, ..code };
                    *self.functions.entry(function).or_insert_with(|| describe(&whole))
                }
            });
            (*value, 0..0)
        } else {
            let whole = || describe(&Code { is_whole_function: true, ..code() });
            (*self.functions.entry(function).or_insert_with(whole), around)
        };
        self.recent.set(&frame, None, around, value);
        value
    }

    #[cold]
    fn forget_renamed(&mut self, timeline: &Timeline) {
        let checked = std::mem::replace(&mut self.generation, timeline.generation());
        let is_current = |module| timeline.module(module).generation <= checked;
        self.recent = Recent::new();
        self.functions.retain(|(module, ..), _| is_current(*module));
        self.places.retain(|key, _| is_current(key.module()));
        self.addresses.retain(|(key, _), _| is_current(key.module()));
    }

    /// Whether this may have been called for `address` before.
    fn was_asked_for(&mut self, address: u64) -> bool {
        self.asked.resize((1 << ASKED_BITS) / 64, 0);
        let bit = address.wrapping_mul(GOLDEN_RATIO) >> (64 - ASKED_BITS);
        let word = &mut self.asked[bit as usize / 64];
        let mask = 1 << (bit % 64);
        std::mem::replace(word, *word | mask) & mask != 0
    }
}

/// A [`Symbolizer`] for a consumer that makes something larger of frames, such as text.
pub struct Descriptions<T> {
    symbolizer: Symbolizer<u32>,
    values: Vec<T>,
}

impl<T> Descriptions<T> {
    /// None yet.
    pub fn new(detail: Detail) -> Self {
        Self { symbolizer: Symbolizer::new(detail), values: Vec::new() }
    }

    /// As [`Symbolizer::of`].
    #[inline]
    pub fn of(&mut self, frame: &Frame, timeline: &Timeline, describe: impl FnOnce(&Code<'_>) -> T) -> &T {
        if self.values.len() >= MOST_DESCRIPTIONS {
            *self = Self::new(self.symbolizer.detail);
        }
        let index = self.symbolizer.of(frame, timeline, |code| {
            self.values.push(describe(code));
            self.values.len() as u32 - 1
        });
        &self.values[index as usize]
    }
}

impl<T> Default for Descriptions<T> {
    fn default() -> Self {
        Self::new(Detail::SYMBOL)
    }
}

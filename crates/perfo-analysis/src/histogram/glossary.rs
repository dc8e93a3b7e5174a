//! The spots and calls that one thread has numbered. They are too many to share through a lock.

use foldhash::HashMap;

use super::Value;
use super::dictionary::{CallIdentity, Values};

/// Equal spots or calls may have several numbers: a histogram finds the equal ones when it sorts them.
#[derive(Default)]
pub(super) struct Glossary {
    /// The values of each spot in turn: one for each key that is about code.
    pub(super) values: Vec<Value>,
    pub(super) spots: u32,
    pub(super) calls: Vec<CallIdentity>,
    known_spots: HashMap<Values, u32>,
    known_calls: HashMap<CallIdentity, u32>,
}

impl Glossary {
    /// How many spots and calls it has numbered.
    pub(super) fn len(&self) -> usize {
        self.spots as usize + self.calls.len()
    }

    /// The number of a spot that may have come up before.
    pub(super) fn spot(&mut self, values: Values) -> u32 {
        self.known_spots.get(&values).copied().unwrap_or_else(|| {
            let number = self.new_spot(&values);
            *self.known_spots.entry(values).or_insert(number)
        })
    }

    /// A number for a spot that is not worth looking for.
    pub(super) fn new_spot(&mut self, values: &[Value]) -> u32 {
        self.values.extend_from_slice(values);
        self.spots += 1;
        self.spots - 1
    }

    /// The number of a call that may have come up before.
    pub(super) fn call(&mut self, call: CallIdentity) -> u32 {
        self.known_calls.get(&call).copied().unwrap_or_else(|| {
            let number = self.new_call(call);
            *self.known_calls.entry(call).or_insert(number)
        })
    }

    /// A number for a call that is not worth looking for.
    pub(super) fn new_call(&mut self, call: CallIdentity) -> u32 {
        self.calls.push(call);
        self.calls.len() as u32 - 1
    }
}

//! The tracepoints of locks: those of lockdep, and the two that every kernel since 5.19 has.

use compact_str::CompactString;
use perfo_timeline::Item;
use perfo_tracepoint::Field;

use crate::system::tracepoints::is_loss;
use crate::system::{Error, Tracepoints};

pub(super) enum Event {
    Acquire { address: u64, name: CompactString },
    Wait { address: u64, kind: Option<u64>, cgroup: u64 },
    Got { address: u64, counts_as_acquired: bool },
    Loss,
}

enum Role {
    Acquire { name: Field },
    Wait { flags: Option<Field> },
    Got { counts_as_acquired: bool },
}

pub(super) struct Decoder(Vec<Option<(Field, Role)>>);

impl Decoder {
    pub(super) fn new(tracepoints: &Tracepoints) -> Result<Self, Error> {
        // The two families give one lock different addresses, so only one is followed.
        let has_lockdep = tracepoints.has("lock:lock_contended");
        let table = tracepoints.table(|name, point| {
            let role = match (name, has_lockdep) {
                ("lock:lock_acquire", true) => Role::Acquire { name: point.field("name")? },
                ("lock:lock_contended", true) => Role::Wait { flags: None },
                ("lock:contention_begin", false) => Role::Wait { flags: Some(point.field("flags")?) },
                ("lock:lock_acquired", true) | ("lock:contention_end", false) => {
                    Role::Got { counts_as_acquired: !has_lockdep }
                }
                _ => return Ok(None),
            };
            Ok(Some((point.field(if has_lockdep { "lockdep_addr" } else { "lock_addr" })?, role)))
        })?;
        if table.iter().all(Option::is_none) {
            return Err(Error::NoEvents { events: "lock events", command: "lock record" });
        }
        Ok(Self(table))
    }

    #[inline(always)]
    pub(super) fn decode(&self, item: Item<'_>) -> Option<Event> {
        let Item::Sample(view) = item else { return is_loss(item).then_some(Event::Loss) };
        let (raw, (address, role)) = (view.sample.raw, self.0.get(view.event)?.as_ref()?);
        let address = address.u64(raw)?;
        Some(match role {
            Role::Acquire { name } => Event::Acquire { address, name: CompactString::from_utf8_lossy(name.text(raw)?) },
            Role::Wait { flags } => Event::Wait {
                address,
                kind: flags.as_ref().and_then(|flags| flags.u64(raw)),
                cgroup: view.sample.cgroup,
            },
            &Role::Got { counts_as_acquired } => Event::Got { address, counts_as_acquired },
        })
    }
}

//! Why virtual processors left their guests, and how long the host took to send them back.

use std::cmp::Ordering;

use compact_str::CompactString;
use perfo_timeline::{Item, SampleView, Session};
use perfo_tracepoint::{Field, Printer};

use super::tracepoints::{is_loss, printed_between};
use super::{Durations, Error, Traced, Tracepoint, Tracepoints, follow};
use crate::HashMap;

/// Every tracepoint that is of use, on any architecture.
pub const TRACEPOINTS: &[&str] = &[
    "kvm_hv:kvm_guest_enter|kvm:kvm_entry|kvm:kvm_enter",
    "kvm_hv:kvm_guest_exit|kvm:kvm_exit",
    "kvm:kvm_mmio",
    "kvm:kvm_pio",
    "kvm:kvm_msr",
];

/// What has a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A reason to leave the guest.
    #[default]
    Exit,
    /// An address of a device, read or written.
    Mmio,
    /// An I/O port, read or written.
    Port,
    /// A model-specific register, read or written.
    Msr,
}

/// Which events count.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// What has a row.
    pub subject: Subject,
    /// Only this virtual processor.
    pub vcpu: Option<u64>,
    /// If not empty, only these processes.
    pub pids: Vec<i32>,
}

/// A subject's name, and how long the host took over it each time.
pub type Row = (CompactString, Durations);

/// Compares two rows; the greater is shown first.
pub type Order = fn(&Row, &Row) -> Ordering;

/// The sort keys.
pub const KEYS: &[(&str, Order)] = &[
    ("sample", |a, b| a.1.count.cmp(&b.1.count)),
    ("percent_sample", |a, b| a.1.count.cmp(&b.1.count)),
    ("time", |a, b| a.1.total.cmp(&b.1.total)),
    ("percent_time", |a, b| a.1.total.cmp(&b.1.total)),
    ("max_t", |a, b| a.1.max.cmp(&b.1.max)),
    ("min_t", |a, b| a.1.min.cmp(&b.1.min)),
    ("mean_t", |a, b| a.1.mean().cmp(&b.1.mean())),
];

/// One event that the host has finished with.
pub struct Handled<'a> {
    /// The name of its row.
    pub name: &'a str,
    /// When the host began.
    pub start: u64,
    /// When it had finished.
    pub end: u64,
    /// The process that runs the guest.
    pub pid: i32,
    /// The virtual processor, if the events number them.
    pub vcpu: Option<u64>,
}

/// The events so far, by name.
#[derive(Clone, Debug, Default)]
pub struct Tally(HashMap<CompactString, Durations>);

impl Tally {
    /// Counts one.
    pub fn add(&mut self, event: &Handled<'_>) {
        match self.0.get_mut(event.name) {
            Some(times) => times,
            None => self.0.entry(event.name.into()).or_default(),
        }
        .add(event.start..event.end);
    }

    /// A row for each name, in their order.
    pub fn into_rows(self) -> Vec<Row> {
        let mut rows: Vec<Row> = self.0.into_iter().collect();
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        rows
    }
}

enum Fields {
    Entry {
        vcpu: Option<Field>,
    },
    /// The fields that decide the reason, whose name only the kernel's own description has.
    Exit {
        reasons: Vec<Field>,
        printer: Box<Printer>,
    },
    Access {
        is_write: Field,
        target: Field,
    },
}

enum Event {
    Entry {
        vcpu: Option<u64>,
    },
    Exit,
    /// The host takes something on, and will have finished at the next entry.
    Begin(CompactString),
    /// The host has the value for which the guest left.
    Answer(CompactString),
    Loss,
}

type Names = HashMap<[u64; 2], CompactString>;

impl Fields {
    fn new(name: &str, point: Tracepoint<'_>, subject: Subject) -> Result<Option<Self>, Error> {
        let access = |is_write, target| {
            Ok::<_, Error>(Self::Access { is_write: point.field(is_write)?, target: point.field(target)? })
        };
        Ok(Some(match (name, subject) {
            ("kvm:kvm_entry" | "kvm:kvm_enter" | "kvm_hv:kvm_guest_enter", _) => {
                Self::Entry { vcpu: point.optional("vcpu_id") }
            }
            ("kvm:kvm_exit" | "kvm_hv:kvm_guest_exit", _) => {
                let reasons = ["exit_reason", "isa", "ret", "esr_ec", "trap", "scause", "reason"];
                Self::Exit {
                    reasons: reasons.into_iter().filter_map(|name| point.optional(name)).collect(),
                    printer: point.printer().into(),
                }
            }
            ("kvm:kvm_mmio", Subject::Mmio) => access("type", "gpa")?,
            ("kvm:kvm_pio", Subject::Port) => access("rw", "port")?,
            ("kvm:kvm_msr", Subject::Msr) => access("write", "ecx")?,
            _ => return Ok(None),
        }))
    }

    #[inline(always)]
    fn decode(&self, view: &SampleView<'_>, subject: Subject, names: &mut Names) -> Option<Event> {
        const MMIO_READ: u64 = 1;
        const MMIO_WRITE: u64 = 2;
        let raw = view.sample.raw;
        Some(match self {
            Self::Entry { vcpu } => Event::Entry { vcpu: vcpu.as_ref().and_then(|vcpu| vcpu.u64(raw)) },
            Self::Exit { .. } if subject != Subject::Exit => Event::Exit,
            Self::Exit { reasons, printer } => {
                let key = [0, 1].map(|index| reasons.get(index).and_then(|field| field.u64(raw)).unwrap_or(0));
                Event::Begin(names.entry(key).or_insert_with(|| reason(printer, raw, key[0]).into()).clone())
            }
            Self::Access { is_write, target } => {
                let (kind, target) = (is_write.u64(raw)?, target.u64(raw)?);
                let direction = match (subject, kind) {
                    (Subject::Port, 0) => "PIN",
                    (Subject::Port, _) => "POUT",
                    (Subject::Mmio, MMIO_READ) | (Subject::Msr, 0) => "R",
                    (Subject::Mmio, MMIO_WRITE) | (Subject::Msr, _) => "W",
                    _ => return None,
                };
                let name =
                    names.entry([kind, target]).or_insert_with(|| format!("{target:#x}:{direction}").into()).clone();
                if (subject, kind) == (Subject::Mmio, MMIO_READ) { Event::Answer(name) } else { Event::Begin(name) }
            }
        })
    }
}

/// The name of an exit in the kernel's description of it.
fn reason(printer: &Printer, raw: &[u8], number: u64) -> String {
    let between = |before, after| printed_between(printer, raw, before, after);
    // Arm has the kind of exception first and, for a trap, its class in brackets.
    let arm = || {
        let (whole, class) = (between("", "")?, between(" (", ")")?);
        let kind = whole.split_once(": HSR_EC")?.0;
        Some(if kind == "TRAP" { class } else { kind.to_owned() })
    };
    between("reason ", " ").or_else(|| between("trap=", " ")).or_else(arm).unwrap_or_else(|| format!("{number:#x}"))
}

#[derive(Default)]
struct Vcpu {
    number: Option<u64>,
    left: Option<u64>,
    pending: Option<(CompactString, u64)>,
}

impl Vcpu {
    /// Takes in an event, and gives the name and start of what the host has thereby finished with.
    #[inline]
    fn finishes(&mut self, at: &Traced<'_, Event>, subject: Subject) -> Option<(CompactString, u64)> {
        match at.what {
            Event::Entry { vcpu } => {
                (self.number, self.left) = (*vcpu, None);
                self.pending.take()
            }
            Event::Answer(name) => self.left.map(|left| (name.clone(), left)),
            Event::Loss => None,
            Event::Exit => {
                (self.left, self.pending) = (Some(at.time), None);
                None
            }
            Event::Begin(name) => self.pending.replace((name.clone(), at.time)).filter(|_| subject != Subject::Exit),
        }
    }
}

/// Shows each event to `visit` when the host has finished with it.
pub fn follow_guests<E: From<Error> + From<perfo_timeline::Error> + Send>(
    session: &mut Session,
    query: &Query,
    mut visit: impl FnMut(&Handled<'_>) -> Result<(), E> + Send,
) -> Result<(), E> {
    let table = Tracepoints::new(session.header())?.table(|name, point| Fields::new(name, point, query.subject))?;
    let has = |is_it: fn(&Fields) -> bool| table.iter().flatten().any(is_it);
    let has_subject = has(if query.subject == Subject::Exit {
        |it| matches!(it, Fields::Exit { .. })
    } else {
        |it| matches!(it, Fields::Access { .. })
    });
    if !has_subject || !has(|it| matches!(it, Fields::Entry { .. })) {
        return Err(Error::NoEvents { events: "such events of KVM", command: "kvm stat record" }.into());
    }
    if query.vcpu.is_some() && !has(|it| matches!(it, Fields::Entry { vcpu: Some(_) })) {
        return Err(Error::NoField("kvm:kvm_entry".to_owned(), "vcpu_id").into());
    }
    let decode = |item: Item<'_>, names: &mut Names| match item {
        Item::Sample(view) if !query.pids.is_empty() && !query.pids.contains(&view.sample.id.pid) => None,
        Item::Sample(view) => table.get(view.event)?.as_ref()?.decode(view, query.subject, names),
        Item::Other(_) => is_loss(item).then_some(Event::Loss),
    };
    let mut threads = HashMap::<i32, Vcpu>::default();
    let consume = |at: &Traced<'_, Event>| {
        if let Event::Loss = at.what {
            threads.values_mut().for_each(|vcpu| (vcpu.left, vcpu.pending) = (None, None));
            return Ok(());
        }
        let vcpu = threads.entry(at.tid).or_default();
        match vcpu.finishes(at, query.subject).filter(|_| query.vcpu.is_none() || query.vcpu == vcpu.number) {
            Some((name, start)) => visit(&Handled { name: &name, start, end: at.time, pid: at.pid, vcpu: vcpu.number }),
            None => Ok(()),
        }
    };
    follow(session, |_| false, decode, consume)
}

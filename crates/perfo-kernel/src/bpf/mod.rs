//! BPF objects whose programs run at tracepoints and probes.

mod object;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use aya::maps::{Map, MapData};
use aya::programs::{Program, ProgramError};
use aya::{Ebpf, EbpfError};

use crate::event::EventFd;

/// How many lines to show of the instructions that led to a refusal.
const TRACE_LINES: usize = 8;

/// Why a BPF object cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BpfError {
    /// It is something else.
    #[error("not a BPF object for this machine")]
    Foreign,
    /// Its maps, types or relocations are at fault.
    #[error(transparent)]
    Object(Box<EbpfError>),
    /// A relocation has nothing to refer to. The loader leaves it, and the verifier stumbles over what is left.
    #[error("cannot relocate '{0}', which the object uses but does not define")]
    Undefined(String, #[source] Box<BpfError>),
    /// The kernel did not take a program.
    #[error("the kernel refused the program {program}: {cause}{log}")]
    Refused {
        /// Its function.
        program: String,
        /// The error number's meaning.
        cause: io::Error,
        /// The end of the verifier's log, each line after a line break.
        log: String,
    },
    /// A program is for something other than events.
    #[error("the program {0} is not for a tracepoint, a kprobe or a uprobe")]
    OtherKind(String),
    /// A map cannot take a value or an event.
    #[error("the map '{map}' {why}")]
    Map {
        /// Its name.
        map: String,
        /// What is wrong.
        why: String,
    },
    /// A program cannot be attached.
    #[error("cannot attach the program {0}: {1}")]
    Attach(String, io::Error),
}

impl From<EbpfError> for BpfError {
    fn from(error: EbpfError) -> Self {
        Self::Object(error.into())
    }
}

type Result<T> = std::result::Result<T, BpfError>;

/// Programs and maps in the kernel. They go when this and the events that they are attached to are closed.
#[derive(Debug)]
pub struct BpfObject {
    loaded: Ebpf,
    /// Each program's function, and the name of its section, which says where it is to run.
    pub programs: Vec<(String, String)>,
}

impl BpfObject {
    /// Loads every map and program of the ELF file `bytes`.
    pub fn load(bytes: &[u8]) -> Result<Self> {
        let object::Prepared { bytes, programs, undefined } = object::prepare(bytes).ok_or(BpfError::Foreign)?;
        let mut loaded = Ebpf::load(&bytes)?;
        for (name, program) in loaded.programs_mut() {
            let result = match program {
                Program::TracePoint(program) => program.load(),
                Program::KProbe(program) => program.load(),
                Program::UProbe(program) => program.load(),
                _ => return Err(BpfError::OtherKind(name.to_owned())),
            };
            result.map_err(|error| match error {
                ProgramError::LoadError { io_error, verifier_log } => {
                    let log = refusal_in(&verifier_log.to_string());
                    let refused = BpfError::Refused { program: name.to_owned(), cause: io_error, log };
                    match &undefined {
                        Some(symbol) => BpfError::Undefined(symbol.clone(), refused.into()),
                        None => refused,
                    }
                }
                other => EbpfError::from(other).into(),
            })?;
        }
        Ok(Self { loaded, programs })
    }

    /// Whether it has a map called `name`.
    pub fn has_map(&self, name: &str) -> bool {
        self.loaded.map(name).is_some()
    }

    /// Runs `program` at each hit of the tracepoint of `event`, in any task. Hits for which it returns 0 are dropped.
    pub fn attach(&self, program: &str, event: &EventFd) -> Result<()> {
        let fd = self.loaded.program(program).and_then(|program| program.fd().ok());
        let attached = fd.ok_or(io::ErrorKind::NotFound.into()).and_then(|fd| event.attach_program(fd.as_fd()));
        attached.map_err(|cause| BpfError::Attach(program.to_owned(), cause))
    }

    /// The array `name`, whose slots hold events if `of_events` and numbers otherwise.
    pub fn array<'a>(&'a self, name: &'a str, of_events: bool) -> Result<BpfArray<'a>> {
        let fault = |why: &str| BpfError::Map { map: name.to_owned(), why: why.to_owned() };
        let data: &MapData = match (self.loaded.map(name), of_events) {
            (None, _) => return Err(fault("is not in the object")),
            (Some(Map::Array(data)), false) | (Some(Map::PerfEventArray(data)), true) => data,
            (_, false) => return Err(fault("is not a BPF_MAP_TYPE_ARRAY")),
            (_, true) => return Err(fault("is not a BPF_MAP_TYPE_PERF_EVENT_ARRAY")),
        };
        let info = data.info().map_err(EbpfError::from)?;
        if ![1, 2, 4, 8].contains(&info.value_size()) {
            return Err(fault("does not hold numbers of 1, 2, 4 or 8 bytes"));
        }
        Ok(BpfArray { name, fd: data.fd().as_fd(), slots: info.max_entries(), value_size: info.value_size() as usize })
    }
}

/// The end of the verifier's `log`, each line after a line break. The reason follows the last instruction that it
/// traced, and newer kernels explain it at any length.
fn refusal_in(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    let is_instruction = |line: &&str| line.split_once(": (").is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    let first = lines.iter().rposition(is_instruction).unwrap_or(0).saturating_sub(TRACE_LINES);
    lines[first..].iter().flat_map(|line| ["\n", line]).collect()
}

/// A map of numbered slots.
#[derive(Clone, Copy, Debug)]
pub struct BpfArray<'a> {
    name: &'a str,
    fd: BorrowedFd<'a>,
    /// How many it has.
    pub slots: u32,
    value_size: usize,
}

impl BpfArray<'_> {
    /// Puts `event` in `slot`.
    pub fn connect(&self, slot: u32, event: &EventFd) -> Result<()> {
        self.set(slot, event.as_fd().as_raw_fd().cast_unsigned().into())
    }

    /// Puts `value` in `slot`.
    #[expect(unsafe_code, reason = "aya cannot put a descriptor of ours in a map")]
    pub fn set(&self, slot: u32, value: u64) -> Result<()> {
        const MAP_UPDATE_ELEM: libc::c_int = 2;
        #[repr(C)]
        struct Update {
            fd: [i32; 2],
            key: u64,
            value: u64,
            flags: u64,
        }
        let fault = |why| Err(BpfError::Map { map: self.name.to_owned(), why });
        if slot >= self.slots {
            return fault(format!("has {} slots, and so no slot {slot}", self.slots));
        }
        let unused_bits = 64 - 8 * self.value_size as u32;
        if value.leading_zeros() < unused_bits {
            return fault(format!("holds numbers of {} bytes, and {value} is too large", self.value_size));
        }
        let value = if cfg!(target_endian = "big") { value << unused_bits } else { value };
        let (key, value) = (&raw const slot as u64, &raw const value as u64);
        let update = Update { fd: [self.fd.as_raw_fd(), 0], key, value, flags: 0 };
        // SAFETY: the kernel only reads: the request, an array's key of four bytes, and a value of at most eight.
        if unsafe { libc::syscall(libc::SYS_bpf, MAP_UPDATE_ELEM, &raw const update, size_of::<Update>()) } < 0 {
            return fault(format!("cannot be set: {}", io::Error::last_os_error()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reason_for_a_refusal_is_kept_however_much_follows_it() {
        let trace: String = (0..100).map(|number| format!("{number}: (bf) r2 = r7\n")).collect();
        let shown = super::refusal_in(&format!("{trace}R0 invalid mem access\n{}", "  advice\n".repeat(30)));
        assert!(shown.contains("99: (bf) r2 = r7\nR0 invalid mem access") && !shown.contains("50: "), "{shown}");
    }
}

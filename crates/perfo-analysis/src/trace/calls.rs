//! The system calls that a trace meets, each with what the tracer would otherwise work out at every entry and exit.

use std::sync::Arc;

use foldhash::HashMap;
use perfo_tracepoint::syscalls::{Syscall, Table};

use super::{Files, SyscallFilter};

const RECENT: usize = 64;

/// The place of a [`Call`] in [`Calls`].
pub(super) type CallId = usize;

#[derive(Clone)]
pub(super) struct Call {
    key: (i64, bool),
    pub(super) syscall: Arc<Syscall>,
    pub(super) is_wanted: bool,
    pub(super) ends_thread: bool,
    pub(super) is_exec: bool,
    pub(super) changes_files: bool,
}

#[derive(Clone)]
pub(super) struct Calls {
    selection: SyscallFilter,
    table: Table,
    narrow_table: Option<Table>,
    /// By number, and whether a 32-bit program made the call on a 64-bit kernel.
    ids: HashMap<(i64, bool), CallId>,
    /// The same by the number's last bits, for those that came last.
    recent: [CallId; RECENT],
    all: Vec<Call>,
}

impl Calls {
    pub(super) fn new(table: Table, selection: SyscallFilter) -> Self {
        Self {
            selection,
            narrow_table: table.narrow(),
            table,
            ids: HashMap::default(),
            recent: [0; RECENT],
            all: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn find(&mut self, number: i64, is_narrow: bool) -> CallId {
        let key = (number, is_narrow && self.narrow_table.is_some());
        let slot = number as usize % RECENT;
        if self.all.get(self.recent[slot]).is_none_or(|call| call.key != key) {
            self.recent[slot] = self.ids.get(&key).copied().unwrap_or_else(|| self.add(key));
        }
        self.recent[slot]
    }

    /// The place here of a call from elsewhere.
    pub(super) fn counterpart(&mut self, call: &Call) -> CallId {
        self.find(call.key.0, call.key.1)
    }

    #[cold]
    fn add(&mut self, (number, is_narrow): (i64, bool)) -> CallId {
        let table = self.narrow_table.as_ref().filter(|_| is_narrow).unwrap_or(&self.table);
        let syscall = table.get(number).cloned().unwrap_or_else(|| Arc::new(Syscall::unknown(number)));
        self.ids.insert((number, is_narrow), self.all.len());
        self.all.push(Call {
            key: (number, is_narrow),
            is_wanted: self.selection.includes(&syscall),
            ends_thread: matches!(&*syscall.name, "exit" | "exit_group"),
            is_exec: syscall.name.starts_with("execve"),
            changes_files: Files::depend_on(&syscall),
            syscall,
        });
        self.all.len() - 1
    }
}

impl std::ops::Index<CallId> for Calls {
    type Output = Call;

    #[inline]
    fn index(&self, call: CallId) -> &Call {
        &self.all[call]
    }
}

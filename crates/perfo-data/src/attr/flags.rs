//! The bit sets inside an attribute.

bitflags::bitflags! {
    /// Which fields a sample has.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SampleType: u64 {
        /// The instruction pointer.
        const IP = 1 << 0;
        /// The process and thread.
        const TID = 1 << 1;
        /// The timestamp.
        const TIME = 1 << 2;
        /// The data address.
        const ADDR = 1 << 3;
        /// Counter values, as `read_format` lays them out.
        const READ = 1 << 4;
        /// The addresses of the callers.
        const CALLCHAIN = 1 << 5;
        /// The id of the event.
        const ID = 1 << 6;
        /// The processor.
        const CPU = 1 << 7;
        /// How many events the sample stands for.
        const PERIOD = 1 << 8;
        /// The id of the event before inheritance.
        const STREAM_ID = 1 << 9;
        /// A tracepoint's fields, or a PMU's own data.
        const RAW = 1 << 10;
        /// The latest branches taken.
        const BRANCH_STACK = 1 << 11;
        /// The registers of user space.
        const REGS_USER = 1 << 12;
        /// A copy of the top of the user stack.
        const STACK_USER = 1 << 13;
        /// A cost, usually a latency.
        const WEIGHT = 1 << 14;
        /// Where in the memory hierarchy an access was served.
        const DATA_SRC = 1 << 15;
        /// The id of the event, at a fixed place.
        const IDENTIFIER = 1 << 16;
        /// Why a memory transaction aborted.
        const TRANSACTION = 1 << 17;
        /// The registers at the interrupt.
        const REGS_INTR = 1 << 18;
        /// The physical data address.
        const PHYS_ADDR = 1 << 19;
        /// A piece of hardware trace.
        const AUX = 1 << 20;
        /// The id of the control group.
        const CGROUP = 1 << 21;
        /// The size of the page that holds the data.
        const DATA_PAGE_SIZE = 1 << 22;
        /// The size of the page that holds the code.
        const CODE_PAGE_SIZE = 1 << 23;
        /// Three costs in place of one.
        const WEIGHT_STRUCT = 1 << 24;
    }

    /// What comes with a counter's value.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ReadFormat: u64 {
        /// How long the event was enabled.
        const TOTAL_TIME_ENABLED = 1 << 0;
        /// How long it was on the hardware.
        const TOTAL_TIME_RUNNING = 1 << 1;
        /// The id of each value.
        const ID = 1 << 2;
        /// The values of the whole group.
        const GROUP = 1 << 3;
        /// How many samples of each event were lost.
        const LOST = 1 << 4;
    }

    /// Which branches a branch stack holds, and what it says of them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct BranchSampleType: u64 {
        /// Branches into user space.
        const USER = 1 << 0;
        /// Branches into the kernel.
        const KERNEL = 1 << 1;
        /// Branches into the hypervisor.
        const HV = 1 << 2;
        /// Every kind of branch.
        const ANY = 1 << 3;
        /// Calls of every kind.
        const ANY_CALL = 1 << 4;
        /// Returns of every kind.
        const ANY_RETURN = 1 << 5;
        /// Indirect calls.
        const IND_CALL = 1 << 6;
        /// Aborts of memory transactions.
        const ABORT_TX = 1 << 7;
        /// Branches inside a transaction.
        const IN_TX = 1 << 8;
        /// Branches outside transactions.
        const NO_TX = 1 << 9;
        /// Conditional branches.
        const COND = 1 << 10;
        /// Calls that have not returned yet.
        const CALL_STACK = 1 << 11;
        /// Indirect jumps.
        const IND_JUMP = 1 << 12;
        /// Direct calls.
        const CALL = 1 << 13;
        /// Leave out prediction flags.
        const NO_FLAGS = 1 << 14;
        /// Leave out cycle counts.
        const NO_CYCLES = 1 << 15;
        /// Keep the kind of each branch.
        const TYPE_SAVE = 1 << 16;
        /// Keep the hardware's index of the latest entry.
        const HW_INDEX = 1 << 17;
        /// Keep the privilege level of each branch.
        const PRIV_SAVE = 1 << 18;
        /// Keep event counts for each branch.
        const COUNTERS = 1 << 19;
    }

    /// The one-bit settings of an event. Bits 15 and 16 are [`Attr::precise_ip`](super::Attr::precise_ip).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AttrFlags: u64 {
        /// Starts switched off.
        const DISABLED = 1 << 0;
        /// Follows children.
        const INHERIT = 1 << 1;
        /// Always on the hardware.
        const PINNED = 1 << 2;
        /// Alone on the hardware.
        const EXCLUSIVE = 1 << 3;
        /// Does not count user space.
        const EXCLUDE_USER = 1 << 4;
        /// Does not count the kernel.
        const EXCLUDE_KERNEL = 1 << 5;
        /// Does not count the hypervisor.
        const EXCLUDE_HV = 1 << 6;
        /// Does not count the idle task.
        const EXCLUDE_IDLE = 1 << 7;
        /// Reports executable mappings.
        const MMAP = 1 << 8;
        /// Reports names of tasks.
        const COMM = 1 << 9;
        /// `sample_period` is a frequency.
        const FREQ = 1 << 10;
        /// Keeps counts per task.
        const INHERIT_STAT = 1 << 11;
        /// The next exec switches it on.
        const ENABLE_ON_EXEC = 1 << 12;
        /// Reports forks and exits.
        const TASK = 1 << 13;
        /// `wakeup` counts bytes, not samples.
        const WATERMARK = 1 << 14;
        /// Reports other mappings too.
        const MMAP_DATA = 1 << 17;
        /// Every record ends with the identifying fields of a sample.
        const SAMPLE_ID_ALL = 1 << 18;
        /// Does not count the host.
        const EXCLUDE_HOST = 1 << 19;
        /// Does not count guests.
        const EXCLUDE_GUEST = 1 << 20;
        /// Leaves kernel frames out of callchains.
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        /// Leaves user frames out of callchains.
        const EXCLUDE_CALLCHAIN_USER = 1 << 22;
        /// Mappings come with the identity of their file.
        const MMAP2 = 1 << 23;
        /// Marks names that come from an exec.
        const COMM_EXEC = 1 << 24;
        /// Timestamps come from `clockid`.
        const USE_CLOCKID = 1 << 25;
        /// Reports context switches.
        const CONTEXT_SWITCH = 1 << 26;
        /// Fills the ring from its end.
        const WRITE_BACKWARD = 1 << 27;
        /// Reports namespaces.
        const NAMESPACES = 1 << 28;
        /// Reports kernel code made at run time.
        const KSYMBOL = 1 << 29;
        /// Reports BPF programs.
        const BPF_EVENT = 1 << 30;
        /// Sends samples to the hardware trace.
        const AUX_OUTPUT = 1 << 31;
        /// Reports new control groups.
        const CGROUP = 1 << 32;
        /// Reports changes to kernel code.
        const TEXT_POKE = 1 << 33;
        /// Mappings come with a build-id.
        const BUILD_ID = 1 << 34;
        /// Follows threads but not processes.
        const INHERIT_THREAD = 1 << 35;
        /// Ends at an exec.
        const REMOVE_ON_EXEC = 1 << 36;
        /// Raises SIGTRAP on overflow.
        const SIGTRAP = 1 << 37;
        /// Collects user frames on the way back to user space.
        const DEFER_CALLCHAIN = 1 << 38;
        /// Reports callchains that were deferred.
        const DEFER_OUTPUT = 1 << 39;
    }
}

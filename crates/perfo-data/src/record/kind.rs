//! The type numbers of records.

/// What a record is. Any number may turn up, so this is not an enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKind(pub u32);

macro_rules! kinds {
    ($($name:ident = $number:literal,)*) => {
        impl RecordKind {
            $(
                #[doc = concat!("A `", stringify!($name), "` record.")]
                pub const $name: Self = Self($number);
            )*

            /// The name that follows `PERF_RECORD_`, if the kind is known.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    MMAP = 1,
    LOST = 2,
    COMM = 3,
    EXIT = 4,
    THROTTLE = 5,
    UNTHROTTLE = 6,
    FORK = 7,
    READ = 8,
    SAMPLE = 9,
    MMAP2 = 10,
    AUX = 11,
    ITRACE_START = 12,
    LOST_SAMPLES = 13,
    SWITCH = 14,
    SWITCH_CPU_WIDE = 15,
    NAMESPACES = 16,
    KSYMBOL = 17,
    BPF_EVENT = 18,
    CGROUP = 19,
    TEXT_POKE = 20,
    AUX_OUTPUT_HW_ID = 21,
    CALLCHAIN_DEFERRED = 22,
    ATTR = 64,
    EVENT_TYPE = 65,
    TRACING_DATA = 66,
    BUILD_ID = 67,
    FINISHED_ROUND = 68,
    ID_INDEX = 69,
    AUXTRACE_INFO = 70,
    AUXTRACE = 71,
    AUXTRACE_ERROR = 72,
    THREAD_MAP = 73,
    CPU_MAP = 74,
    STAT_CONFIG = 75,
    STAT = 76,
    STAT_ROUND = 77,
    EVENT_UPDATE = 78,
    TIME_CONV = 79,
    FEATURE = 80,
    COMPRESSED = 81,
    FINISHED_INIT = 82,
    COMPRESSED2 = 83,
    BPF_METADATA = 84,
    SCHEDSTAT_CPU = 85,
    SCHEDSTAT_DOMAIN = 86,
}

impl RecordKind {
    /// Whether the kernel defines this kind. The others are the recorder's own, and carry no time or task.
    #[inline]
    pub fn is_kernel(self) -> bool {
        self < Self::ATTR
    }
}

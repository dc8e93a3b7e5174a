//! The options that add lines for records that are not samples.

use perfo_data::RecordKind as K;

/// Which other records to show.
#[derive(clap::Args)]
pub(super) struct RecordArgs {
    /// Show forks, exits and new names
    #[arg(long)]
    show_task_events: bool,

    /// Show new mappings
    #[arg(long)]
    show_mmap_events: bool,

    /// Show context switches
    #[arg(long)]
    show_switch_events: bool,

    /// Show the namespaces of new tasks
    #[arg(long)]
    show_namespace_events: bool,

    /// Show new control groups
    #[arg(long)]
    show_cgroup_events: bool,

    /// Show where records were lost
    #[arg(long)]
    show_lost_events: bool,

    /// Show where the recorder had emptied every ring
    #[arg(long)]
    show_round_events: bool,

    /// Show BPF programs as they are loaded
    #[arg(long)]
    show_bpf_events: bool,

    /// Show changes to the kernel's code
    #[arg(long)]
    show_text_poke_events: bool,
}

impl RecordArgs {
    pub(super) fn kinds(&self) -> Vec<K> {
        let options: [(bool, &[K]); _] = [
            (self.show_task_events, &[K::COMM, K::FORK, K::EXIT]),
            (self.show_mmap_events, &[K::MMAP, K::MMAP2]),
            (self.show_switch_events, &[K::SWITCH, K::SWITCH_CPU_WIDE]),
            (self.show_namespace_events, &[K::NAMESPACES]),
            (self.show_cgroup_events, &[K::CGROUP]),
            (self.show_lost_events, &[K::LOST]),
            (self.show_round_events, &[K::FINISHED_ROUND]),
            (self.show_bpf_events, &[K::KSYMBOL, K::BPF_EVENT]),
            (self.show_text_poke_events, &[K::KSYMBOL, K::TEXT_POKE]),
        ];
        options.into_iter().filter(|(given, _)| *given).flat_map(|(_, kinds)| kinds).copied().collect()
    }
}

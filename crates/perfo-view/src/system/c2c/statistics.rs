//! The sums with which `c2c report` begins.

use perfo_analysis::system::c2c::{Count as C, Counts};

use crate::system::figures::percent;
use crate::text::Append;

fn push_rows(out: &mut Vec<u8>, counts: &Counts, rows: &[(&str, &[C])]) {
    rows.iter().for_each(|(label, parts)| push_row(out, label, counts.sum(parts)));
}

fn push_row(out: &mut Vec<u8>, label: &str, count: u64) {
    out.text("  ").left(label, 34).text(":").decimal_right(count, 11).text("\n");
}

pub(super) fn push_all(out: &mut Vec<u8>, counts: &Counts) {
    push_rows(
        out,
        counts,
        &[
            ("Total records", &[C::Records]),
            ("Locked Load/Store Operations", &[C::Locked]),
            ("Load Operations", &[C::Loads]),
            ("Loads - uncacheable", &[C::UncachedLoads]),
            ("Loads - IO", &[C::IoLoads]),
            ("Loads - Miss", &[C::MissedLoads]),
            ("Loads - no mapping", &[C::UnaddressedLoads]),
            ("Load Fill Buffer Hit", &[C::FillBuffer]),
            ("Load L1D hit", &[C::L1]),
            ("Load L2D hit", &[C::L2]),
            ("Load LLC hit", &[C::LastLevel, C::LocalModified]),
            ("Load Local HITM", &[C::LocalModified]),
            ("Load Remote HITM", &[C::RemoteModified]),
            ("Load Remote HIT", &[C::RemoteCache]),
            ("Load Local DRAM", &[C::LocalMemory]),
            ("Load Remote DRAM", &[C::RemoteMemory]),
            ("Load MESI State Exclusive", &[C::Exclusive]),
            ("Load MESI State Shared", &[C::Shared]),
            ("Load LLC Misses", &[C::LocalMemory, C::RemoteMemory, C::RemoteCache, C::RemoteModified]),
            ("Load access blocked by data", &[C::BlockedByData]),
            ("Load access blocked by address", &[C::BlockedByAddress]),
            ("Load HIT Local Peer", &[C::LocalPeer]),
            ("Load HIT Remote Peer", &[C::RemotePeer]),
        ],
    );
    for (place, count) in [
        ("Local DRAM", C::LocalMemory),
        ("Remote DRAM", C::RemoteMemory),
        ("Remote cache (HIT)", C::RemoteCache),
        ("Remote cache (HITM)", C::RemoteModified),
    ] {
        out.text(format!(
            "  LLC Misses to {place:<20}: {:10.1}%\n",
            percent(counts[count], counts.last_level_misses())
        ));
    }
    push_rows(
        out,
        counts,
        &[
            ("Store Operations", &[C::Stores]),
            ("Store - uncacheable", &[C::UncachedStores]),
            ("Store - no mapping", &[C::UnaddressedStores]),
            ("Store L1D Hit", &[C::StoreHits]),
            ("Store L1D Miss", &[C::StoreMisses]),
            ("Store No available memory level", &[C::StoresWithoutLevel]),
            ("No Page Map Rejects", &[C::Unmapped]),
            ("Unable to parse data source", &[C::Unknown]),
        ],
    );
}

pub(super) fn push_shared(out: &mut Vec<u8>, counts: &Counts, lines: usize) {
    push_row(out, "Total Shared Cache Lines", lines as u64);
    push_rows(
        out,
        counts,
        &[
            ("Load HITs on shared lines", &[C::Loads]),
            ("Fill Buffer Hits on shared lines", &[C::FillBuffer]),
            ("L1D hits on shared lines", &[C::L1]),
            ("L2D hits on shared lines", &[C::L2]),
            ("LLC hits on shared lines", &[C::LastLevel, C::LocalModified]),
            ("Load hits on peer cache or nodes", &[C::LocalPeer, C::RemotePeer]),
            ("Locked Access on shared lines", &[C::Locked]),
            ("Blocked Access on shared lines", &[C::BlockedByData, C::BlockedByAddress]),
            ("Store HITs on shared lines", &[C::Stores]),
            ("Store L1D hits on shared lines", &[C::StoreHits]),
            ("Store No available memory level", &[C::StoresWithoutLevel]),
            ("Total Merged records", &[C::Stores, C::LocalModified, C::RemoteModified]),
        ],
    );
}

//! The text of records that are not samples.

use std::io::Write;

use perfo_data::{CatalogMap, Counts, Cursor, FileIdentity, Layout, Mmap, RawRecord, Record, RecordKind, Words};

use crate::text::Append;

/// Appends the record's name and contents, and a line end.
pub(crate) fn side_band(raw: &RawRecord<'_>, layout: &Layout, out: &mut Vec<u8>) {
    out.text("PERF_RECORD_").text(raw.kind.name().unwrap_or("UNKNOWN"));
    match Record::parse(raw) {
        Ok(record) => contents(raw, record, layout, out),
        Err(_) => _ = out.text(": damaged"),
    }
    out.push(b'\n');
}

fn contents(raw: &RawRecord<'_>, record: Record<'_>, layout: &Layout, out: &mut Vec<u8>) {
    match record {
        Record::Mmap(mmap) | Record::CatalogMap(CatalogMap { map: mmap, .. }) => mapping(&mmap, out),
        Record::Comm(comm) => {
            out.text(if comm.exec { " exec: " } else { ": " }).name(comm.name);
            out.text(":").decimal(comm.pid).text("/").decimal(comm.tid);
        }
        Record::Fork { task, .. } | Record::Exit(task) => {
            out.text("(").decimal(task.pid).text(":").decimal(task.tid);
            out.text("):(").decimal(task.parent_pid).text(":").decimal(task.parent_tid).text(")");
        }
        Record::Switch(switch) => {
            out.left(if switch.out { " OUT" } else { " IN" }, 5);
            out.left(if switch.out && switch.preempted { "preempt" } else { "" }, 7);
            if let Some((pid, tid)) = switch.other {
                out.text(if switch.out { "  next" } else { "  prev" }).text(" pid/tid: ");
                out.decimal_right(pid, 5).text("/").decimal_left(tid, 5);
            }
        }
        Record::Lost { count, .. } => _ = write!(out, " lost {count}"),
        Record::LostSamples { count } => _ = write!(out, ": id:{}: lost samples :{count}", layout.trailer(raw).id),
        Record::Throttle { time, id, stream_id, .. } => _ = write!(out, ": time {time} id {id} stream {stream_id}"),
        Record::Namespaces { pid, tid, links } => {
            _ = write!(out, " {pid}/{tid} - nr_namespaces: {}", links.len() / 2);
            namespaces(links, out);
        }
        Record::Ksymbol(it) => {
            _ = write!(out, " addr {:x} len {} type {} flags {:#x} name ", it.start, it.length, it.kind, it.flags);
            out.name(it.name);
        }
        Record::BpfEvent { kind, flags, id, .. } => _ = write!(out, " type {kind}, flags {flags}, id {id}"),
        Record::Cgroup { id, path } => _ = out.text(" cgroup: ").decimal(id).text(" ").name(path),
        Record::TextPoke { address, old, new } => {
            _ = write!(out, " {address:x} old len {} new len {}", old.len(), new.len());
            for (age, bytes) in [("Old", old), ("New", new)] {
                for line in bytes.chunks(16) {
                    out.text("\n").right(age, 15).text(" bytes:");
                    line.iter().for_each(|&byte| _ = out.text(" ").hex_zeros(byte.into(), 2));
                }
            }
        }
        Record::Aux { offset, size, flags } => {
            out.text(" offset: ").hex_prefixed(offset).text(" size: ").hex_prefixed(size);
            out.text(" flags: ").hex_prefixed(flags).text(" [");
            out.extend((0..).zip(b"TOPC").filter(|(bit, _)| flags >> bit & 1 != 0).map(|(_, letter)| letter));
            out.text("]");
        }
        Record::ItraceStart { pid, tid } => _ = write!(out, " pid: {pid} tid: {tid}"),
        Record::AuxOutputHardwareId(id) => _ = out.text(" hw_id: ").hex_prefixed(id),
        Record::Read { pid, tid, mut values } => {
            _ = write!(out, ": {pid} {tid}");
            let counts = layout.event_of(raw).and_then(|(_, attr)| Counts::read(&mut values, attr.read_format).ok());
            counts.iter().flat_map(Counts::iter).for_each(|count| _ = out.text(" ").decimal(count.value));
        }
        Record::DeferredCallchain { cookie, callchain } => {
            _ = write!(out, ": cookie {cookie:#x}");
            callchain.iter().for_each(|address| _ = out.text("\n..... ").hex_zeros(address, 16));
        }
        Record::IdIndex { counters, .. } => {
            _ = write!(out, " nr: {}", counters.len() / 4);
            for &[id, index, cpu, tid] in counters.iter().map(u64::cast_signed).collect::<Vec<_>>().as_chunks().0 {
                _ = write!(out, "\n ... id: {id}  idx: {index}  cpu: {cpu}  tid: {tid}");
            }
        }
        Record::EventUpdate { kind, id, data } => event_update(kind, id, data, out),
        Record::BuildId(entry) => {
            entry.build_id.inspect(|id| _ = write!(out, " {id}"));
            out.text(" ").name(entry.path);
        }
        Record::Other if raw.kind == RecordKind::TIME_CONV => {
            let labels = ["Shift     ", "Multiplier", "Zero      ", "Cycles    ", "Mask      "];
            for (label, value) in labels.into_iter().zip(Words::new(raw.body(), raw.endian).iter()) {
                _ = write!(out, "\n... Time {label} {value}");
            }
        }
        _ => {}
    }
}

fn mapping(mmap: &Mmap<'_>, out: &mut Vec<u8>) {
    out.text(" ").decimal(mmap.pid).text("/").decimal(mmap.tid).text(": [").hex_prefixed(mmap.start);
    out.text("(").hex_prefixed(mmap.length).text(") @ ").hex_prefixed(mmap.offset);
    match mmap.identity {
        FileIdentity::Unknown => {
            out.text(if mmap.is_executable() { "]: x " } else { "]: r " }).name(mmap.path);
            return;
        }
        FileIdentity::Inode { major, minor, inode, generation } => {
            _ = write!(out, " {major:02x}:{minor:02x} {inode} {generation}");
        }
        FileIdentity::BuildId(id) => _ = write!(out, " <{}>", id.map(|id| id.to_string()).unwrap_or_default()),
    }
    out.text("]: ").text(permissions(mmap.protection, mmap.flags)).text(" ").name(mmap.path);
}

/// `PROT_*` and `MAP_*` as `/proc/PID/maps` shows them.
pub(super) fn permissions(protection: u32, flags: u32) -> [u8; 4] {
    let letter = |bit: u32, letter| if protection & bit != 0 { letter } else { b'-' };
    [letter(1, b'r'), letter(2, b'w'), letter(4, b'x'), if flags & 1 != 0 { b's' } else { b'p' }]
}

fn namespaces(links: Words<'_>, out: &mut Vec<u8>) {
    const NAMES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];
    out.text("\n\t\t[");
    for (index, &[device, inode]) in links.iter().collect::<Vec<_>>().as_chunks().0.iter().enumerate() {
        out.text(if index == 0 { "" } else { ", " }).text(if index > 0 && index % 4 == 0 { "\n\t\t " } else { "" });
        out.decimal(index).text("/").text(NAMES.get(index).unwrap_or(&"UNKNOWN"));
        out.text(": ").decimal(device).text("/").hex_prefixed(inode);
    }
    out.text("]");
}

fn event_update(kind: u64, id: u64, mut data: Cursor<'_>, out: &mut Vec<u8>) {
    _ = write!(out, "\n... id:    {id}");
    match (kind, perfo_data::until_nul(data.rest())) {
        (0, unit) => _ = out.text("\n... unit:  ").name(unit),
        (1, _) => _ = data.u64().map(|scale| write!(out, "\n... scale: {:.6}", f64::from_bits(scale))),
        (2, name) => _ = out.text("\n... name:  ").name(name),
        _ => {}
    }
}

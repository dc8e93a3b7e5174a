//! The fields of a `perf_event_attr`.

use std::fmt::Write;

use bitflags::Flags;
use perfo_data::{Attr, AttrFlags, Header};

const KINDS: [&str; 6] = ["HARDWARE", "SOFTWARE", "TRACEPOINT", "HW_CACHE", "RAW", "BREAKPOINT"];

/// The table that `-vv` prints before it opens the event `name`, with no line end after it.
pub fn attr_table(name: &str, attr: &Attr) -> String {
    let rule = "-".repeat(60);
    let mut text = format!("{rule}\nperf_event_attr:\n");
    for (field, value) in attr_fields(name, attr, None) {
        _ = writeln!(text, "  {field:<32} {value}");
    }
    text + &rule
}

/// The fields on one line, each as `FIELD{equals}VALUE`.
pub(super) fn attr_line(name: &str, attr: &Attr, header: &Header, equals: &str) -> String {
    let fields = attr_fields(name, attr, Some(header)).into_iter();
    fields.map(|(field, value)| format!("{field}{equals}{value}")).collect::<Vec<_>>().join(", ")
}

/// The names and values of the fields that are set.
fn attr_fields(name: &str, attr: &Attr, header: Option<&Header>) -> Vec<(String, String)> {
    let pmu = |kind| header?.features.pmu_mappings.iter().find(|pmu| pmu.kind == kind).map(|pmu| pmu.name.clone());
    let kind = KINDS.get(attr.kind as usize).map(|kind| format!("PERF_TYPE_{kind}"));
    let kind = if attr.kind == Attr::RAW { pmu(attr.kind).or(kind) } else { kind.or_else(|| pmu(attr.kind)) };
    let config = match (attr.config_constant(), (attr.config >> 32) as u32) {
        _ if attr.kind == Attr::TRACEPOINT => Some(name.to_owned()),
        (Some(constant), hybrid @ 1..) => Some(pmu(hybrid).map(|pmu| format!("{pmu}/{constant}/")).unwrap_or(constant)),
        (constant, _) => constant,
    };
    let explained =
        |value: String, meaning: Option<String>| meaning.map(|it| format!("{value} ({it})")).unwrap_or(value);
    let size = if attr.size == 0 { attr.smallest_size() } else { attr.size };

    let mut fields = vec![
        ("type".to_owned(), explained(attr.kind.to_string(), kind)),
        ("size".to_owned(), size.to_string()),
        ("config".to_owned(), explained(hex(attr.config), config)),
    ];
    let mut add = |field: &str, value: String| fields.extend((value != "0").then(|| (field.to_lowercase(), value)));
    add("{ sample_period, sample_freq }", attr.sample_period.to_string());
    add("sample_type", names(attr.sample_type));
    add("read_format", names(attr.read_format));
    for flag in AttrFlags::FLAGS {
        if *flag.value() == AttrFlags::MMAP_DATA {
            add("precise_ip", attr.precise_ip.to_string());
        }
        add(flag.name(), u8::from(attr.flags.contains(*flag.value())).to_string());
    }
    add("{ wakeup_events, wakeup_watermark }", attr.wakeup.to_string());
    add("bp_type", attr.bp_type.to_string());
    add("{ bp_addr, config1 }", hex(attr.config1));
    add("{ bp_len, config2 }", hex(attr.config2));
    add("branch_sample_type", names(attr.branch_sample_type));
    add("sample_regs_user", hex(attr.sample_regs_user));
    add("sample_stack_user", attr.sample_stack_user.to_string());
    add("clockid", attr.clockid.to_string());
    add("sample_regs_intr", hex(attr.sample_regs_intr));
    add("aux_watermark", attr.aux_watermark.to_string());
    add("sample_max_stack", attr.sample_max_stack.to_string());
    add("aux_sample_size", attr.aux_sample_size.to_string());
    add("sig_data", attr.sig_data.to_string());
    for (bit, action) in ["aux_start_paused", "aux_pause", "aux_resume"].into_iter().enumerate() {
        add(action, (attr.aux_action >> bit & 1).to_string());
    }
    add("config3", hex(attr.config3));
    add("config4", hex(attr.config4));
    fields
}

fn hex(value: u64) -> String {
    if value == 0 { "0".to_owned() } else { format!("{value:#x}") }
}

fn names<F: Flags<Bits = u64>>(flags: F) -> String {
    let unknown = flags.bits() & !F::all().bits();
    let names = flags.iter_names().map(|(name, _)| name.to_owned());
    names.chain((unknown != 0 || flags.is_empty()).then(|| hex(unknown))).collect::<Vec<_>>().join("|")
}

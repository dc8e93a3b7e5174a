//! Tracepoint formats and their `print fmt`.

use perfo_tracepoint::{Abi, Format, NoSymbols, TracingData};

use crate::Target;

const FIELDS: &str = "name: sample\nID: 9\nformat:
\tfield:int i;\toffset:0;\tsize:4;\tsigned:1;
\tfield:__data_loc char[] s;\toffset:4;\tsize:4;\tsigned:0;
\tfield:u16 a[8];\toffset:8;\tsize:16;\tsigned:0;
print fmt: ";
const SOURCES: [&str; 4] = [
    r#""%s %-*.3d %#llx %c", __get_str(s), REC->i, REC->a[REC->i] << 2, (u64)-REC->i / 3, 'x'"#,
    r#""%s %s", __print_flags(REC->i, "|", {1, "A"}, {2, "B"}), REC->i ? __print_symbolic(REC->i, {3, "c"}) : "no""#,
    r#""%s %s %s %*pbl", __print_hex(REC->a, 3), __print_array(REC->a, REC->i, 2), __get_cpumask(s), 9, REC->a"#,
    r#""%pISpc %pUL %pS %d", REC->a, REC->a, REC->i, ({ int x = *(u8 *)&REC->a[1]; x ?: sizeof(long); })"#,
];
/// A record with those fields.
pub(super) const RAW: &[u8] = b"\x03\0\0\0\x18\0\x04\0\x02\0\0\x50\x7f\0\0\x01abcdefghd\x1bn\0";

pub(super) fn sound_format(number: usize) -> String {
    [FIELDS, SOURCES[number]].concat()
}

/// A format file, a NUL, and the raw bytes of a record.
pub const PRINT_FMT: Target = Target {
    seeds: || (0..SOURCES.len()).map(|number| [sound_format(number).as_bytes(), b"\0", RAW].concat()).collect(),
    words: "REC-> __rel_loc __get_dynamic_array_len( __print_dynamic_array( __print_hex_str( __fswab32( sizeof ({ ;}) \
            %s %*ph %pM %pI6c %pa %.*s %o ? << >> && ~ ! * & 99999999999 0x8000000000000000",
    exercise: |input| {
        let mut parts = input.splitn(2, |&byte| byte == 0);
        let (text, raw) = (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next().unwrap_or_default());
        let Ok(format) = Format::parse("test", &text, Abi::NATIVE) else { return false };
        let mut data = TracingData::new(Abi::NATIVE, 4096, "0x3 : \"constant\"\n".into());
        data.add(format.clone());
        assert_eq!(TracingData::parse(&data.to_bytes()).as_ref(), Ok(&data));
        print(&data, &format, raw)
    },
};

/// Prints a record, which must stay text, and says whether that was as the format says.
pub(super) fn print(data: &TracingData, format: &Format, raw: &[u8]) -> bool {
    let (printer, mut out) = (data.printer(format), Vec::new());
    printer.print(raw, &mut NoSymbols, &mut out);
    printer.print_fields(raw, &mut out);
    printer.value_names();
    for field in format.fields().iter().take(20) {
        field.elements(raw).for_each(drop);
        field.print_bitmap(raw, true, &mut out);
    }
    assert!(!String::from_utf8(out).unwrap().contains(|letter: char| letter.is_control() && !"\n\t".contains(letter)));
    printer.fallback_reason().is_none()
}

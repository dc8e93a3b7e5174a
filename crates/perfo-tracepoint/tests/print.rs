//! `print fmt` against the C compiler, and against what the kernel documents for its own helpers.
#![cfg(test)]

use std::fmt::Write;
use std::process::Command;

use perfo_data::Endian;
use perfo_tracepoint::{Abi, CompileError, FieldValue, Format, Printer, TracingData};
use proptest::prelude::*;
use proptest::strategy::ValueTree;

const LITTLE: Abi = Abi { endian: Endian::Little, long_size: 8 };
const FIELDS: &str = "name: sample\nID: 9\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:short h;\toffset:2;\tsize:2;\tsigned:1;
\tfield:int i;\toffset:4;\tsize:4;\tsigned:1;
\tfield:unsigned int u;\toffset:8;\tsize:4;\tsigned:0;
\tfield:u8 b;\toffset:12;\tsize:1;\tsigned:0;
\tfield:char name[3];\toffset:13;\tsize:3;\tsigned:0;
\tfield:long l;\toffset:16;\tsize:8;\tsigned:1;
\tfield:const char * p;\toffset:24;\tsize:8;\tsigned:0;
\tfield:u8 a[16];\toffset:32;\tsize:16;\tsigned:0;
\tfield:__data_loc char[] s;\toffset:48;\tsize:4;\tsigned:0;
\tfield:__rel_loc u32[] r;\toffset:52;\tsize:4;\tsigned:0;
";

fn record() -> Vec<u8> {
    let address = [2, 0, 0, 80, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0xab, 1];
    let parts: [&[u8]; 11] = [
        &[9, 0],
        &(-2i16).to_le_bytes(),
        &(-5i32).to_le_bytes(),
        &0x87u32.to_le_bytes(),
        b"Aabc",
        &(-7i64).to_le_bytes(),
        &0x1010u64.to_le_bytes(),
        &address,
        &[56, 0, 4, 0, 4, 0, 8, 0],
        b"d\x1bn\0",
        &[0x71, 3, 0, 0, 255, 0, 0, 0],
    ];
    parts.concat()
}

fn format(source: &str, abi: Abi) -> Format {
    Format::parse("test", &format!("{FIELDS}\nprint fmt: {source}\n"), abi).unwrap()
}

fn printer(source: &str) -> Printer {
    TracingData::new(LITTLE, 4096, "0x1010 : \"constant\\n\"\n".into()).printer(&format(source, LITTLE))
}

fn print_record(source: &str, raw: &[u8]) -> String {
    let mut symbols = |address: u64, out: &mut Vec<u8>| {
        (0x1000..0x1100).contains(&address).then(|| out.extend(b"function")).map(|()| address - 0x1000)
    };
    let mut out = Vec::new();
    printer(source).print(raw, &mut symbols, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

#[test]
fn helpers_and_pointer_forms_print_as_documented() {
    for (source, expected) in [
        (r#""""#, ""),
        (r#""a\t\"b\"" "%%\101""#, "a\t\"b\"%A"),
        (r#""%s|%5s|%-5s|%.2s", REC->name, REC->name, REC->name, (REC)->name"#, "abc|  abc|abc  |ab"),
        (r#""%s %u", __get_str(s), __get_dynamic_array_len(s)"#, "d\\x1bn 4"),
        (r#""%s %s", REC->p, REC->u"#, "constant 87"),
        (r#""%p %p %ps %pS %pS", REC->p, 0, REC->p, REC->p, REC->u"#, "0x1010 (nil) function function+0x10 0x87"),
        (r#""%s", __print_flags(REC->u, "|", {3, "AB"}, {1, "A"}, {HIDDEN, "H"}, {8, "D"}, { })"#, "AB|0x84"),
        (r#""%s", __print_symbolic(REC->i, {5, "five"}, {-5, "minus"}, {-1, ((void *)0)})"#, "minus"),
        (r#""%s", REC->u ? __print_symbolic(REC->u, {HIDDEN, "h"}) : "none""#, "0x87"),
        (r#""%s %s", __print_hex(REC->a, 3), __print_hex_str(&REC->a[14], 99)"#, "02 00 00 ab01"),
        (r#""%s", __print_array(__get_rel_dynamic_array(r), 2, sizeof(u32))"#, "{0x371,0xff}"),
        (r#""%s %d", __print_dynamic_array(s, 2), ((u16 *)REC->a)[1]"#, "{0x1b64,0x6e} 20480"),
        (r#""%s %s", __get_cpumask(r), __get_bitmask(r)"#, "0,4-6,8-9,32-39 000000ff,00000371"),
        (r#""%*pbl %*phD", 6, REC->r, 2, REC->a"#, "0,4-5 02-00"),
        (
            r#""%pM %pmR %pI4 %pi4", REC->a, REC->a, REC->a, &REC->u"#,
            "02:00:00:50:7f:00 007f50000002 2.0.0.80 135.000.000.000",
        ),
        (r#""%pI6c %pISpc", REC->a, REC->a"#, "200:50:7f00:1::ab01 127.0.0.1:80"),
        (r#""%pUL", REC->a"#, "50000002-007F-0100-0000-00000000AB01"),
        (r#""%d", ({ int x = (REC->i); int y = (1); x < y ? x : y; })"#, "-5"),
        (r#""%x %d", (fmode_t)(3) | (gfp_t)4, REC->i / (REC->u & 8)"#, "7 0"),
    ] {
        assert_eq!(print_record(source, &record()), expected, "{source}");
    }
}

#[test]
fn what_cannot_be_evaluated_prints_its_fields() {
    for source in [r#""%d", helper(REC->i)"#, r#""%d", jiffies - REC->i"#, r#""%d %d", 1"#, r#""%d", (1"#] {
        let text = print_record(source, &record());
        assert!(
            text.starts_with("[FAILED TO PARSE] h=-2 i=-5 u=135 b=65 name=abc l=-7 p=0x1010 a=ARRAY[02, "),
            "{text}"
        );
    }
    assert!(print_record(r#""%ld", REC->l"#, &record()[..16]).contains("name=abc l=? "));
}

#[test]
fn runaway_expressions_are_refused() {
    let doubling: String = (0..60).map(|n| format!("int v{} = v{n} + v{n};", n + 1)).collect();
    for expression in [
        "(".repeat(100_000),
        "-".repeat(100_000),
        "1 ? 1 : ".repeat(100_000),
        "REC->i + ".repeat(100_000),
        format!("({{ int v0 = REC->i; {doubling} v60; }})"),
    ] {
        assert_eq!(printer(&format!("\"%d\", {expression}")).fallback_reason(), Some(&CompileError::TooComplex));
    }
}

#[test]
fn runaway_lines_and_lists_of_fields_are_cut_short() {
    let text = print_record(&format!("\"{}\"{}", "%4000d".repeat(10_000), ",1".repeat(10_000)), &record());
    assert!(text.len() < 20_000 && text.ends_with("..."));
    let fields = format!("{FIELDS}{}", "field:int x; offset:0; size:4;\n".repeat(2000));
    assert!(Format::parse("test", &fields, LITTLE).unwrap_err().to_string().ends_with("more than 1024 fields"));
}

#[test]
fn a_big_endian_section_survives_writing_and_reading() {
    let abi = Abi { endian: Endian::Big, long_size: 4 };
    let mut data = TracingData::new(abi, 65536, "0x1 : \"one\"\n".into());
    data.add(format(r#""%lx", REC->h"#, abi));
    let bytes = data.to_bytes();
    assert_eq!(TracingData::parse(&bytes).unwrap(), data);
    assert!((0..bytes.len() - 8).all(|length| TracingData::parse(&bytes[..length]).is_err()));

    let format = data.format(9).unwrap();
    assert_eq!(format.field("h").unwrap().value(&record()), Some(FieldValue::Signed(-257)));
    let mut out = Vec::new();
    data.printer(format).print(&record(), &mut perfo_tracepoint::NoSymbols, &mut out);
    assert_eq!(out, b"fffffeff");
}

fn one_of(words: &'static str) -> impl Strategy<Value = &'static str> {
    prop::sample::select(words.split(',').collect::<Vec<_>>())
}

/// Expressions whose value C defines, given wrapping arithmetic.
fn expression() -> impl Strategy<Value = String> {
    let leaf = one_of("REC->h,REC->i,REC->u,REC->b,REC->l,0,3,017,0x80000000,2147483648,5U,9UL,'x',sizeof(short)");
    leaf.prop_map(String::from).prop_recursive(5, 32, 3, |inner| {
        let binary = one_of("+,-,*,&,|,^,<,<=,>,>=,==,!=,&&,||");
        let prefix = one_of("-,~,!,(short),(unsigned char),(signed char),(unsigned),(long long),(unsigned long)");
        prop_oneof![
            (inner.clone(), binary, inner.clone()).prop_map(|(a, operator, b)| format!("{a} {operator} {b}")),
            (inner.clone(), one_of("/ 7,% 7,/ 3U,% -4,<< 3,>> 1,>> 31")).prop_map(|(a, rest)| format!("({a} {rest})")),
            (prefix, inner.clone()).prop_map(|(prefix, a)| format!("{prefix} ({a})")),
            (inner.clone(), inner.clone(), inner).prop_map(|(a, b, c)| format!("({a} ? {b} : {c})")),
        ]
    })
}

#[test]
fn random_expressions_and_conversions_agree_with_the_c_compiler() {
    let conversion = (one_of(",-,0,#,+, ,#0,-+"), one_of(",1,7,24"), one_of(",,.0,.5"), one_of("d,u,x,X,o"));
    let case =
        (conversion, one_of("hh,h,,l,ll"), expression()).prop_map(|((flags, width, precision, letter), size, e)| {
            let cast = if size.starts_with('l') { "long long" } else { "int" };
            format!("\"%{flags}{width}{precision}{size}{letter}|\", ({cast})({e})")
        });
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let cases: Vec<_> = (0..1500).map(|_| case.new_tree(&mut runner).unwrap().current()).collect();

    let mut program = "#include <stdio.h>
        struct { short h; int i; unsigned u; unsigned char b; long l; } r = { -2, -5, 0x87, 65, -7 }, *REC = &r;
        int main(void) {"
        .to_owned();
    cases.iter().for_each(|case| writeln!(program, "printf({case}); puts(\"\");").unwrap());
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("cases.c"), program + "}").unwrap();
    let built = Command::new("cc").args(["-w", "-fwrapv", "cases.c"]).current_dir(&directory).status().unwrap();
    assert!(built.success());
    let expected = String::from_utf8(Command::new(directory.path().join("a.out")).output().unwrap().stdout).unwrap();

    assert_eq!(expected.lines().count(), cases.len());
    for (case, expected) in cases.iter().zip(expected.lines()) {
        assert_eq!(print_record(case, &record()), expected, "{case}");
    }
}

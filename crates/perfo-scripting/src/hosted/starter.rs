//! Writes a script to start from, with a handler for each tracepoint of a recording.

use std::collections::BTreeMap;

use perfo_data::Header;
use perfo_tracepoint::{Format, TracingData};

use super::{Language, identifier};

const COMMON: [&str; 8] = [
    "event_name",
    "context",
    "common_cpu",
    "common_secs",
    "common_nsecs",
    "common_pid",
    "common_comm",
    "common_callchain",
];

const PYTHON_KEYWORDS: &str = "and as assert async await break class continue def del elif else except finally for from \
                               global if import in is lambda nonlocal not or pass raise return try while with yield";

const PYTHON: &str = r#"# A handler for each event of a recording. Run it with `perfo script -s THIS_FILE`.
import os
import sys

sys.path.append(os.environ["PERF_EXEC_PATH"] + "/scripts/python/Perf-Trace-Util/lib/Perf/Trace")

from Core import *
from perf_trace_context import *


def trace_begin():
    print("in trace_begin")


def trace_end():
    print("in trace_end")


def show(event_name, cpu, secs, nsecs, pid, comm, callchain, fields):
    values = ", ".join(f"{name}={value}" for name, value in fields.items())
    print(f"{event_name:<20} {cpu:5} {secs:05}.{nsecs:09} {pid:8} {comm:<20} {values}")
    for frame in callchain:
        print(f"\t[{frame['ip']:x}] {frame.get('sym', {}).get('name', '')}")


def trace_unhandled(event_name, context, event_fields_dict):
    print(event_name, event_fields_dict)


def process_event(param_dict):
    """Gets each sample that is not of a tracepoint."""
    print(f"{param_dict=}")
"#;

const PERL: &str = r#"# A handler for each tracepoint of a recording. Run it with `perfo script -s THIS_FILE`.
use strict;
use warnings;

use lib "$ENV{'PERF_EXEC_PATH'}/scripts/perl/Perf-Trace-Util/lib";
use Perf::Trace::Context;
use Perf::Trace::Core;
use Perf::Trace::Util;

sub trace_begin { print "in trace_begin\n" }

sub trace_end { print "in trace_end\n" }

sub show {
    my ($event_name, $cpu, $secs, $nsecs, $pid, $comm, $callchain, @fields) = @_;
    printf "%-20s %5d %05u.%09u %8d %-20s %s\n", $event_name, $cpu, $secs, $nsecs, $pid, $comm, join(", ", @fields);
    printf "\t[%x] %s\n", $_->{ip}, $_->{sym} ? $_->{sym}{name} : "" for @$callchain;
}

sub trace_unhandled { show($_[0], @_[2 .. 7]) }
"#;

/// The text of a script that prints every event of the recording.
pub fn starter(language: Language, header: &Header) -> String {
    let mut text = (if language == Language::Python { PYTHON } else { PERL }).to_owned();
    let Ok(Some(formats)) = TracingData::of(header) else { return text };
    let used = header.events.iter().filter_map(|event| formats.format_of(&event.attr));
    for (name, format) in used.map(|format| (language.handler(format), format)).collect::<BTreeMap<_, _>>() {
        // `9p` is a system, and neither language lets a name start with a digit.
        if !name.starts_with(|letter: char| letter.is_ascii_digit()) {
            text += &handler(language, &name, format, &formats);
        }
    }
    text
}

fn handler(language: Language, name: &str, format: &Format, formats: &TracingData) -> String {
    let (printer, sigil) = (formats.printer(format), if language == Language::Perl { "$" } else { "" });
    let tables = printer.value_names();
    let mut parameters: Vec<String> = COMMON.map(|common| format!("{sigil}{common}")).into();
    let mut shown = Vec::new();
    for field in format.fields() {
        let key = identifier(field.name());
        let mut variable = format!("{sigil}{key}");
        while parameters.contains(&variable) || PYTHON_KEYWORDS.split(' ').any(|keyword| keyword == variable) {
            variable.push('_');
        }
        let value = match tables.iter().find(|table| table.field == key).map(|table| table.separator) {
            Some(Some(_)) => format!("flag_str({sigil}event_name, \"{key}\", {variable})"),
            Some(None) => format!("symbol_str({sigil}event_name, \"{key}\", {variable})"),
            None if language == Language::Perl && !field.is_number() && !field.is_text() => {
                format!("unpack(\"H*\", {variable})")
            }
            None => variable.clone(),
        };
        shown.push(match language {
            Language::Python => format!("        \"{key}\": {value},\n"),
            Language::Perl => format!("        \"{key}=\" . {value},\n"),
        });
        parameters.push(variable);
    }
    let passed = [&parameters[..1], &parameters[2..COMMON.len()]].concat().join(", ");
    let (common, own) = parameters.split_at(COMMON.len());
    let (common, own, shown) =
        (common.join(", "), own.iter().map(|it| format!("{it}, ")).collect::<String>(), shown.concat());
    match language {
        Language::Python => format!(
            "\n\ndef {name}(\n    {common},\n    {own}perf_sample_dict,\n):\n    show({passed}, {{\n{shown}    }})\n"
        ),
        Language::Perl => format!(
            "\nsub {name} {{\n    my ({common},\n        {}) = @_;\n    show({passed},\n{shown}    );\n}}\n",
            own.trim_end_matches(", ")
        ),
    }
}

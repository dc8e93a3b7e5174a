"""Names for the values of tracepoint fields, and a dictionary that nests by itself."""

from __future__ import annotations

from collections import defaultdict
from typing import Any as _Any

_separators: dict[tuple[str, str], str] = {}
_flags: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
_symbols: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)

trace_flags = {0: "NONE", 1: "IRQS_OFF", 2: "IRQS_NOSUPPORT", 4: "NEED_RESCHED", 8: "HARDIRQ", 16: "SOFTIRQ"}


def autodict() -> defaultdict[_Any, _Any]:
    return defaultdict(autodict)


def define_flag_field(event_name: str, field_name: str, delim: str) -> None:
    _separators[event_name, field_name] = delim


def define_flag_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    _flags[event_name, field_name][value] = field_str


def define_symbolic_field(event_name: str, field_name: str) -> None:
    _symbols.setdefault((event_name, field_name), {})


def define_symbolic_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    _symbols[event_name, field_name][value] = field_str


def _set_bits(names: dict[int, str], value: int) -> list[str]:
    if value == 0:
        return [names[0]] if 0 in names else []
    found = []
    for mask in sorted(filter(None, names)):
        if value & mask == mask:
            found.append(names[mask])
            value -= mask
    return found


def flag_str(event_name: str, field_name: str, value: int) -> str:
    key = event_name, field_name
    return f" {_separators.get(key, '|')} ".join(_set_bits(_flags[key], value))


def symbol_str(event_name: str, field_name: str, value: int) -> str:
    return _symbols[event_name, field_name].get(value, "")


def trace_flag_str(value: int) -> str:
    return " | ".join(_set_bits(trace_flags, value))


def taskState(state: int) -> str:
    return {0: "R", 1: "S", 2: "D", 64: "DEAD"}.get(state, "Unknown")


class EventHeaders:
    """The arguments that every tracepoint's handler gets."""

    def __init__(self, cpu: int, secs: int, nsecs: int, pid: int, comm: str, callchain: list[_Any]) -> None:
        self.cpu, self.secs, self.nsecs = cpu, secs, nsecs
        self.pid, self.comm, self.callchain = pid, comm, callchain

    def ts(self) -> int:
        return self.secs * 10**9 + self.nsecs

    def ts_format(self) -> str:
        return f"{self.secs}.{self.nsecs // 1000}"

"""Small helpers for times, statistics, system calls and errors."""

from __future__ import annotations

import errno
import os  # noqa: F401 (scripts get it through `from Util import *`)
from typing import Any as _Any

from perf_trace_context import syscall_names as _syscall_names

NSECS_PER_SEC = 10**9

FUTEX_WAIT = 0
FUTEX_WAKE = 1
FUTEX_PRIVATE_FLAG = 128
FUTEX_CLOCK_REALTIME = 256
FUTEX_CMD_MASK = ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)


def avg(total: float, n: float) -> float:
    return total / n


def nsecs(secs: int, nsecs: int) -> int:
    return secs * NSECS_PER_SEC + nsecs


def nsecs_secs(nsecs: int) -> int:
    return nsecs // NSECS_PER_SEC


def nsecs_nsecs(nsecs: int) -> int:
    return nsecs % NSECS_PER_SEC


def nsecs_str(nsecs: int) -> str:
    return f"{nsecs_secs(nsecs):5}.{nsecs_nsecs(nsecs):09}"


def add_stats(table: dict[_Any, tuple[float, float, float, int]], key: object, value: float) -> None:
    """Keeps the least, the greatest, the mean and the count of the values of each key."""
    least, greatest, mean, count = table.get(key, (value, value, 0, 0))
    table[key] = min(least, value), max(greatest, value), mean + (value - mean) / (count + 1), count + 1


def clear_term() -> None:
    print("\x1b[H\x1b[2J")


def syscall_name(number: int) -> str:
    return _syscall_names.get(number, str(number))


def strerror(number: int) -> str:
    return errno.errorcode.get(abs(number), f"Unknown {number} errno")

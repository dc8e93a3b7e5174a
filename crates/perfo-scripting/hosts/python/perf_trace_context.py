"""What a handler can ask about the current event."""

from __future__ import annotations

__all__ = [
    "common_flags",
    "common_lock_depth",
    "common_pc",
    "perf_config_get",
    "perf_sample_insn",
    "perf_sample_srccode",
    "perf_sample_srcline",
    "perf_script_context",
    "perf_set_itrace_options",
]

# A context is a tracepoint's flags, preemption count and lock depth, a byte each. Other events have none.
perf_script_context = 0

syscall_names: dict[int, str] = {}
_settings: dict[str, str] = {}
_code: tuple[bytes | None, str | None, int, str | None] | None = None


def _folded(key: str) -> str:
    return key.lower().replace("_", "-")


def configure(settings: dict[str, str], syscalls: dict[int, str]) -> None:
    _settings.update((_folded(key), value) for key, value in settings.items())
    syscall_names.update(syscalls)


def describe_code(instruction: bytes | None, file: str | None, line: int, text: str | None) -> None:
    global _code
    _code = instruction, file, line, text


def _current_code() -> tuple[bytes | None, str | None, int, str | None]:
    if _code is None:
        raise RuntimeError("call this for a sample, from the script or from a module in its folder")
    return _code


def common_flags(context: int) -> int:
    return context & 255


def common_pc(context: int) -> int:
    return context >> 8 & 255


def common_lock_depth(context: int) -> int:
    return context >> 16 & 255


def perf_sample_insn(context: int) -> bytes | None:
    return _current_code()[0]


def perf_sample_srcline(context: int) -> tuple[str | None, int]:
    return _current_code()[1:3]


def perf_sample_srccode(context: int) -> tuple[str | None, int, str | None]:
    return _current_code()[1:]


def perf_config_get(name: str) -> str | None:
    return _settings.get(_folded(name))


def perf_set_itrace_options(context: int, options: str) -> int:
    """Always fails: hardware traces are not decoded."""
    return -1

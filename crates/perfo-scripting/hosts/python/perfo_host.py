"""Runs a script for `perfo script -s`.

Arguments: the descriptor to read batches from, the one to answer on, the script, and its arguments.
Each batch is a pickle that calls functions by name.
"""

from __future__ import annotations

import io
import os
import pickle
import signal
import sys
import types
from typing import Any, BinaryIO, Callable

import Core
import perf_trace_context
import Util  # noqa: F401 (loaded before a script can put perf's own modules first)

DEFINERS = ("define_flag_field", "define_flag_value", "define_symbolic_field", "define_symbolic_value")
SWITCHES = ("perf_db_export_mode", "perf_db_export_callchains")


class Batch(pickle.Unpickler):
    """Can call the given functions and nothing else."""

    def __init__(self, stream: BinaryIO, functions: dict[str, Callable[..., Any]]) -> None:
        super().__init__(stream)
        self.functions = functions

    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        return self.functions[name]


def load_script(path: str) -> types.ModuleType:
    script = types.ModuleType("__main__")
    script.__file__ = path
    vars(script)["perf_script_context"] = perf_trace_context.perf_script_context
    sys.modules["__main__"] = script
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec", dont_inherit=True), vars(script))
    return script


def asks_about_code(script: types.ModuleType) -> bool:
    """Whether the script, or a module beside it, names a function whose answers are costly to prepare."""
    folder = os.path.dirname(os.path.abspath(str(script.__file__)))
    paths = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    for path in paths:
        is_own = path == script.__file__ or os.path.dirname(path) == folder
        if is_own and path != perf_trace_context.__file__ and os.path.isfile(path):
            with open(path, "rb") as source:
                text = source.read()
            if b"perf_sample_src" in text or b"perf_sample_insn" in text:
                return True
    return False


def parameter_count(function: object) -> int:
    code = getattr(function, "__code__", None)
    return code.co_argcount - isinstance(function, types.MethodType) if code else 0


def main() -> None:
    feed, answer = int(sys.argv[1]), int(sys.argv[2])
    del sys.argv[:3]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for descriptor in feed, answer:
        os.set_inheritable(descriptor, False)
    stream = io.BufferedReader(io.FileIO(feed))
    Batch(stream, {"configure": perf_trace_context.configure}).load()

    script = load_script(sys.argv[0])
    getattr(script, "trace_begin", lambda: None)()
    functions = {name: getattr(Core, name) for name in DEFINERS}
    functions.update((name, value) for name, value in vars(script).items() if callable(value))
    functions.pop("describe_code", None)
    if asks_about_code(script):
        functions["describe_code"] = perf_trace_context.describe_code
    offer = [f"{name}={parameter_count(function)}" for name, function in functions.items()]
    offer += [f"{name}=1" for name in SWITCHES if getattr(script, name, False)]
    with open(answer, "w", encoding="utf-8") as reply:
        print(*offer, file=reply)

    try:
        while stream.peek(1):
            Batch(stream, functions).load()
    except KeyboardInterrupt:
        pass  # As in perf, Ctrl-C ends the events, and the script still gives its results.
    stream.close()
    getattr(script, "trace_end", lambda: None)()


def report(kind: type[BaseException], error: BaseException, trace: types.TracebackType | None) -> None:
    """Prints a traceback that starts in the script."""
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


if __name__ == "__main__":
    # The script takes this module's name, so keep it alive under another.
    sys.modules["perfo_host"] = sys.modules["__main__"]
    sys.excepthook = report
    main()

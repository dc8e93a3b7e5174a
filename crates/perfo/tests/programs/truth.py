"""Spends three quarters of its time under `left` and one under `right`, which do the same work.

Usage: truth.py MODE SECONDS. It prints a line once it is busy.
"""

import gc
import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator

MODE = sys.argv[1]
STEPS = 2 if MODE in ("fast", "native") else 200


def spin(count: int) -> int:
    total = 0
    for step in range(count):
        total = (total * 31 + step) & 65535  # hot
    if MODE == "garbage":
        cycle: list[object] = [[] for _ in range(50)]
        cycle.append(cycle)
    return total


def left_inner(count: int) -> int:
    return spin(count)


def right_inner(count: int) -> int:
    return spin(count)


def left_items() -> Iterator[int]:
    for _ in range(3):
        yield left_inner(STEPS)


def right_items() -> Iterator[int]:
    for _ in range(3):
        yield right_inner(STEPS)


def left() -> object:
    if MODE == "native":
        return sorted((STEPS, STEPS), key=left_inner)
    return [*left_items()] if MODE == "generators" else left_inner(STEPS)


def right() -> object:
    if MODE == "native":
        return max((STEPS, STEPS), key=right_inner)
    return [*right_items()] if MODE == "generators" else right_inner(STEPS)


def fresh(name: str) -> Callable[[], object]:
    """Each is freed before the next is made, and so gets the same addresses."""
    scope = {"inner": globals()[name.strip() + "_inner"]}
    exec(f"def {name}(): return inner(1000)", scope)
    made: Callable[[], object] = scope.pop(name.strip())
    return made


def doze(seconds: float) -> None:
    time.sleep(seconds)


def run() -> None:
    # In a fixed pattern, a collection would always fall to the same one.
    turns = ["left ", "left ", "left ", "right"] * 97
    random.shuffle(turns)
    calls = [(name, globals()[name.strip()]) for name in turns]
    end = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        for name, call in calls:
            (fresh(name) if MODE == "recompile" else call)()


gc.set_threshold(100)
secret = "-".join(["not", "for", "the", "recording"])
print(flush=True)
if MODE == "threads":
    threads = [threading.Thread(target=run) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
elif MODE == "sleep":
    doze(float(sys.argv[2]))
elif MODE == "fork" and os.fork():
    os.wait()
else:
    run()

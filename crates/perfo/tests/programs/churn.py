"""Spends its time in a function that is called from Python through a built-in one."""

import time


def churn_numbers(count: int) -> int:
    x = 1
    for i in range(count):
        x = (x * 31 + i) & 0xFFFF
    return x


def outer() -> None:
    while time.process_time() < 0.4:
        sorted([20_000], key=churn_numbers)


outer()

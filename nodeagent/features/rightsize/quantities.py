"""Rounds advice up to tidy amounts, and writes them as Kubernetes quantities."""

import math

MIB, GIB = 2**20, 2**30


def tidy_millicores(cores: float) -> int:
    return _two_digits(cores * 1000)


def tidy_bytes(size_bytes: float) -> int:
    return _two_digits(size_bytes / MIB) * MIB


def _two_digits(amount: float) -> int:
    """Rounds up to a whole number with two significant digits, which adds less than a tenth."""
    whole = max(1, math.ceil(round(amount, 6)))
    unit: int = 10 ** max(0, len(str(whole)) - 2)
    return -(-whole // unit) * unit


def cpu_quantity(cores: float) -> str:
    millicores = round(cores * 1000)
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def memory_quantity(size_bytes: int) -> str:
    """Writes a size exactly, in the largest unit that divides it."""
    units = {"Gi": GIB, "G": 10**9, "Mi": MIB, "M": 10**6, "Ki": 1024, "": 1}
    return next(f"{size_bytes // unit}{suffix}" for suffix, unit in units.items() if size_bytes % unit == 0)

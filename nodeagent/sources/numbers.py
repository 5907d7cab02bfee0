"""Parses the numbers in the kernel's files."""

from collections.abc import Iterable

import msgspec

UINT64_DIGITS = 20
JSON_NUMBER = rb"(0|[1-9]\d{0,19}+)"
_decode_numbers = msgspec.json.Decoder(list[int]).decode


def number(raw: bytes) -> int | None:
    """Parses `4096\\n`. Without its newline the number may have lost digits."""
    digits = raw[:-1]
    return int(digits) if raw[-1:] == b"\n" and digits.isdigit() and len(digits) <= UINT64_DIGITS else None


def numbers(texts: Iterable[bytes]) -> list[int]:
    """Parses what JSON_NUMBER has matched, in one call for all the numbers."""
    return _decode_numbers(b"[%b]" % b",".join(texts))

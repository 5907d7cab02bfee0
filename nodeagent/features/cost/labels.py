"""Labels as the ledger keeps them, and kubectl's selectors of them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

# https://kubernetes.io/docs/concepts/overview/working-with-objects/labels/#syntax-and-character-set
_WORD = r"[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
LABEL_NAME = re.compile(rf"(?:[a-z0-9](?:[-.a-z0-9]{{0,251}}[a-z0-9])?/)?{_WORD}")
LABEL_VALUE = re.compile(rf"(?:{_WORD})?")

# The API server takes a megabyte of labels, and each pod of a Job has its own.
_MOST_BYTES = 16 * 1024
_LONGEST_SELECTOR = 4096
_MOST_REQUIREMENTS = 50
_OUTER_COMMA = re.compile(r",(?![^(]*\))")
_REQUIREMENT = re.compile(
    r"!\s*(?P<absent>\S+)"
    r"|(?P<name>[^\s=!(]+)(?:\s*(?P<sign>==?|!=)\s*(?P<value>\S*)|\s+(?P<word>in|notin)\s*\((?P<values>.*)\))?"
)


def encode_labels(labels: Mapping[str, str]) -> str | None:
    """Returns the labels as JSON, or None if they are too many to keep."""
    encoded = msgspec.json.encode(labels, order="sorted")
    return encoded.decode() if len(encoded) <= _MOST_BYTES else None


class Requirement(NamedTuple):
    name: str
    values: tuple[str, ...] | None  # None for any value
    is_negated: bool = False


def parse_selector(text: str) -> tuple[Requirement, ...]:
    """Reads a selector such as `app=web,tier in (a,b),!canary`. Raises ValueError."""
    if len(text) > _LONGEST_SELECTOR:
        raise ValueError(f"it has more than {_LONGEST_SELECTOR} characters")
    if len(parts := _OUTER_COMMA.split(text)) > _MOST_REQUIREMENTS:
        raise ValueError(f"it has more than {_MOST_REQUIREMENTS} requirements")
    return tuple(_requirement(part.strip()) for part in parts)


def _requirement(text: str) -> Requirement:
    if found := _REQUIREMENT.fullmatch(text):
        name = found["absent"] or found["name"]
        values: tuple[str, ...] | None = None
        if found["sign"]:
            values = (found["value"],)
        elif found["word"]:
            values = tuple(value.strip() for value in found["values"].split(","))
        if LABEL_NAME.fullmatch(name) and all(map(LABEL_VALUE.fullmatch, values or ())):
            is_negated = bool(found["absent"]) or found["sign"] == "!=" or found["word"] == "notin"
            return Requirement(name, values, is_negated)
    raise ValueError(f"{text[:80]!r} is not a label selector such as app=web, app!=web, app in (a,b) or !app")

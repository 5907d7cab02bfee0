"""What `--by` means, and which costs a report is about."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from nodeagent.errors import InputError
from nodeagent.features.cost.days import Days
from nodeagent.features.cost.items import Subject
from nodeagent.features.cost.labels import LABEL_NAME, Requirement

BUILT_IN = ("namespace", "workload", "pod", "node")
UNKNOWN = "(unknown)"
_OF_REPORTS = ("day", "label:KEY", "namespace-label:KEY")
_MOST_KEYS = 8


class Key(NamedTuple):
    """One of the things that a report's rows differ by."""

    source: Literal["built-in", "dimension", "day", "label", "namespace-label"]
    name: str

    def __str__(self) -> str:
        return f"{self.source}:{self.name}" if self.source.endswith("label") else self.name


DAY = Key("day", "day")


class Choice(NamedTuple):
    """Narrows a report, and says where its days begin."""

    from_s: float | None = None  # in the place of `since`
    to_s: float | None = None
    namespace: str | None = None
    selector: tuple[Requirement, ...] = ()
    days: Days = Days()


def split_keys(by: str, dimensions: Collection[str] = ()) -> list[str]:
    """Splits `by` at its commas, unless it is the name of a dimension. Raises InputError."""
    if by.lower() in map(str.lower, dimensions):
        return [by]
    if len(texts := [text.strip() for text in by.split(",")]) > _MOST_KEYS:
        raise InputError(f"by: give at most {_MOST_KEYS} keys")
    return texts


def is_known_grouping(by: str, dimensions: Collection[str]) -> bool:
    """Returns whether `by` can be understood without the names of the ledger's earlier dimensions."""
    return all(text in (*BUILT_IN, *dimensions) or _report_key(text) for text in split_keys(by, dimensions))


def choose_keys(by: str, dimensions: Collection[str]) -> tuple[Key, ...]:
    """Returns the keys that `by` names. Raises InputError."""
    keys = []
    for text in split_keys(by, dimensions):
        # A dimension named `day` is older than the key of that name, and keeps its meaning.
        if text in dimensions or (key := _report_key(text)) is None:
            name = choose_grouping(text, dimensions, _OF_REPORTS)
            key = Key("built-in" if name in BUILT_IN else "dimension", name)
        if key in keys:
            raise InputError(f"by: {key} is given twice")
        keys.append(key)
    return tuple(keys)


def choose_grouping(by: str, dimensions: Iterable[str], also_listed: Iterable[str] = ()) -> str:
    """Returns a built-in grouping or a dimension as it is properly spelt. Raises InputError."""
    known = list(dict.fromkeys([*BUILT_IN, *sorted(dimensions)]))
    spellings = [name for name in known if name.lower() == by.lower()]
    if not spellings:
        raise InputError(f"by: {by[:320]!r} is not one of: {', '.join([*known, *also_listed])}")
    return by if by in spellings else spellings[0]


def group_name(by: str, node_name: str, subject: Subject, kind: str) -> str:
    """Returns the group of a cost. Brackets mark what is no pod's, since no Kubernetes name has them."""
    if by == "node":
        return node_name
    if kind == "idle":
        return "(idle)"
    if by not in BUILT_IN:
        return dict(subject.dimensions).get(by) or "(none)"
    if kind == "node":
        return "(node)"
    if by == "namespace":
        return subject.namespace
    return f"{subject.namespace}/{subject.workload if by == 'workload' else subject.pod}"


def _report_key(text: str) -> Key | None:
    if text.lower() == "day":
        return DAY
    source, colon, name = text.partition(":")
    if not colon or source.lower() not in ("label", "namespace-label"):
        return None
    if not LABEL_NAME.fullmatch(name := name.strip()):
        raise InputError(f"by: {name[:320]!r} is not a label's name; write, for example, {source}:team")
    return Key("label" if source.lower() == "label" else "namespace-label", name)

"""Prometheus text, written directly for the families that have a series for each pod or container.

prometheus-client is some 40 times slower at this; a test has its parser read our text back.
"""

from collections.abc import Callable, Iterable, Sequence, Sized
from functools import cached_property
from itertools import compress, starmap
from typing import Literal

import msgspec

from nodeagent.formats.last_result import LastResult
from nodeagent.model.memo import memo
from nodeagent.model.value import Value

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Family(Value, frozen=True):
    name: str
    kind: Literal["counter", "gauge"]
    help: str

    @property
    def header(self) -> str:
        return f"# HELP {self.name} {self.help}\n# TYPE {self.name} {self.kind}\n"


@memo
def labels(**values: str) -> str:
    """Returns `a="x",b="y"`. It is remembered, because it is the same from one Snapshot to the next."""
    return labels_of(values.items())


def labels_of(pairs: Iterable[tuple[str, str]]) -> str:
    """Returns what `labels` does for names and values, for a caller that keeps the text itself."""
    return ",".join([f'{name}="{_escaped(value)}"' for name, value in pairs])


def labeller(*names: str) -> Callable[..., str]:
    """Returns a function like `labels` that takes the values in order. It is quicker, and remembers less."""
    template = ",".join(f'{name}="{{}}"' for name in names)
    return memo(lambda *values: template.format(*map(_escaped, values)))


def timestamp(unix_s: float) -> str:
    """Returns the suffix that gives a sample its timestamp."""
    return f" {int(unix_s * 1000)}"


class Rows:
    """The labels and timestamps that several families share, laid out once."""

    def __init__(self, label_texts: Iterable[str], timestamps: Iterable[str] | None = None) -> None:
        self._heads = [f"{{{text}}} " if text else " " for text in label_texts]
        self._tails = ["\n"] * len(self._heads) if timestamps is None else [f"{at}\n" for at in timestamps]
        self._further_heads: dict[tuple[str, ...], list[str]] = {}  # by the further labels

    def at(self, times_s: Iterable[float]) -> "Rows":
        """Returns the same rows, each with its Unix time as the timestamp."""
        times_ms = _comma_separated([int(time_s * 1000) for time_s in times_s])
        tails = f" {times_ms}\n".replace(",", "\n ").splitlines(keepends=True)
        return _laid_out(self._heads, tails if times_ms else [], self._further_heads)

    def only(self, wanted: Sequence[object]) -> "Rows":
        """Returns the rows whose item in `wanted` is true."""
        return _laid_out(list(compress(self._heads, wanted)), list(compress(self._tails, wanted)), {})

    def each_with(self, *label_texts: str) -> "Rows":
        """Returns each row once for each of these further labels. The rows must have labels already."""
        heads = self._further_heads.get(label_texts)
        if heads is None:
            ends = [f",{text}}} " for text in label_texts]
            starts = [head.removesuffix("} ") for head in self._heads]
            heads = self._further_heads[label_texts] = [start + end for start in starts for end in ends]
        tails = [""] * len(heads)
        for index in range(len(label_texts)):
            tails[index :: len(label_texts)] = self._tails
        return _laid_out(heads, tails, {})

    def render(self, family: Family, values: Iterable[float | None]) -> str:
        """Renders a family with one value for each row.

        Unknown values and an empty family are omitted, and True is written as 1.
        """
        return str(self.lines(family, values))

    def lines(self, family: Family, values: Iterable[float | None]) -> "Lines":
        """Returns what `render` does, as lines that have yet to be joined."""
        numbers = _comma_separated(list(values))
        if "e" in numbers:
            numbers = numbers.replace("true", "1").replace("false", "0")
        if not numbers.lstrip("nul,"):  # all are null, as NaN and the infinities are too
            return Lines(family, self, "")
        if "n" not in numbers:
            return Lines(family, self, numbers)
        texts = numbers.split(",")
        known = list(map("null".__ne__, texts))
        return Lines(family, self.only(known), ",".join(compress(texts, known)))

    @cached_property
    def size_bytes(self) -> int:
        """The size of all the rows' labels and timestamps."""
        heads: Iterable[Sized] = (
            self._heads if all(map(str.isascii, self._heads)) else map(str.encode, self._heads)
        )
        return sum(map(len, heads)) + sum(map(len, self._tails))


class Lines:
    """A family's text, which `str` or `bytes` makes. `len` gives its size in bytes without making it.

    The labels are nearly all of the text, and families share them, so this takes little memory.
    """

    __slots__ = ("_family", "_numbers", "_rows", "_size_bytes")

    def __init__(self, family: Family, rows: Rows, numbers: str) -> None:
        """Takes a number for each row, with commas between them, or none for an empty text."""
        self._family, self._rows, self._numbers = family, rows, numbers
        self._size_bytes = None if numbers else 0

    def __len__(self) -> int:
        if self._size_bytes is None:
            family, commas = self._family, self._numbers.count(",")
            names_bytes = len(family.header.encode()) + len(family.name) * (commas + 1)
            self._size_bytes = names_bytes + self._rows.size_bytes + len(self._numbers) - commas
        return self._size_bytes

    def __str__(self) -> str:
        if not self._numbers:
            return ""
        family, texts = self._family, self._numbers.split(",")
        # Interleaved by slices and joined once, so that no Python code runs for each line.
        pieces = [family.name] * (4 * len(texts))
        pieces[0] = family.header + family.name
        pieces[1::4], pieces[2::4], pieces[3::4] = self._rows._heads, texts, self._rows._tails
        return "".join(pieces)

    def __bytes__(self) -> bytes:
        return str(self).encode()


def rows_labelled(*names: str) -> Callable[[list[tuple[str, ...]]], Rows]:
    """Returns a function from each row's label values to the rows, which keeps its last result."""
    label_text = labeller(*names)
    return LastResult(lambda values: Rows(starmap(label_text, values)))


def _comma_separated(numbers: Sequence[float | None]) -> str:
    """Writes numbers as JSON does, which is valid here too, and several times faster than `repr`."""
    return msgspec.json.encode(numbers).decode()[1:-1]


def _laid_out(heads: list[str], tails: list[str], further_heads: dict[tuple[str, ...], list[str]]) -> Rows:
    rows = Rows.__new__(Rows)
    rows._heads, rows._tails, rows._further_heads = heads, tails, further_heads
    return rows


def render(family: Family, samples: Iterable[tuple[str, float | None, str]]) -> str:
    """Renders a family from its samples, which are (labels, value, timestamp or "")."""
    label_texts, values, timestamps = list(zip(*samples, strict=True)) or ((), (), ())
    return Rows(label_texts, timestamps).render(family, values)


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")

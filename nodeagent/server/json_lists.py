"""Streams a JSON object whose last value is a long list."""

from collections.abc import Iterable, Iterator

_END = b"]}"
_ITEMS_IN_A_PIECE = 20


def with_items(head: bytes, items: Iterable[bytes | None]) -> Iterator[bytes]:
    """Yields `head`, an object that ends with an empty list, with the items in that. A None is a pause."""
    pieces, separator = [head.removesuffix(_END)], b""
    for item in items:
        if item is not None:
            pieces.append(separator + item)
            separator = b","
        if item is None or len(pieces) >= _ITEMS_IN_A_PIECE:
            yield b"".join(pieces)
            pieces.clear()
    yield b"".join([*pieces, _END])

"""The base of every value in the model."""

from msgspec import Struct


class Value(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """Immutable, and never part of a reference cycle, so the garbage collector can skip it.

    A field that is None is unknown; it is left out of what we serve and never becomes 0.
    Only the history encodes one as it is, and without the names of its fields that takes half the time.
    Subclasses repeat `frozen=True`, because type checkers do not inherit it.
    """

"""The pieces of a body, some of which are made only as they are sent."""

from typing import Protocol

# In a request's WSGI environment, this key says that the server can send a Deferred.
TAKES_DEFERRED = "nodeagent.takes_deferred"


class Deferred(Protocol):
    """Bytes that are quick to make, and whose number is known beforehand.

    If each is made just before it is sent, all use the same memory, which the processor has in its cache.
    """

    def __len__(self) -> int: ...

    def __bytes__(self) -> bytes: ...


Piece = bytes | Deferred

"""Replies with optional gzip: whole, made once for each Snapshot, or streamed."""

import struct
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from wsgiref.types import WSGIEnvironment

from flask import Response, request
from werkzeug.http import parse_accept_header

from nodeagent.model.snapshot import Snapshot
from nodeagent.server.pieces import Deferred, Piece

LatestSnapshot = Callable[[], Snapshot]
Content = bytes | Iterable[str | Deferred]

_GZIP_LEVEL = 1  # a third of the default's time, for a body about a third larger
_GZIP_FROM_BYTES = 512
_DEFERRED_FROM_BYTES = 16 * 1024  # a smaller piece isn't worth a write of its own
_GZIP_FORMAT, _RAW_FORMAT = 16 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_EMPTY_LAST_BLOCK = zlib.compress(b"", wbits=_RAW_FORMAT)
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\x04\xff"  # RFC 1952: deflated quickly, with no name or time
_VARY = {"Vary": "Accept-Encoding"}
_GZIPPED = _VARY | {"Content-Encoding": "gzip"}


class Answer(NamedTuple):
    """The headers and the body of a 200."""

    headers: list[tuple[str, str]]
    pieces: list[Piece]


class Body:
    """A body in the pieces in which it was rendered. Joining megabytes would cost as much as making them."""

    def __init__(self, content: Content) -> None:
        self._pieces: list[Piece] = [content] if isinstance(content, bytes) else list(map(_as_piece, content))
        self.has_deferred = not all(isinstance(piece, bytes) for piece in self._pieces)
        self._was_sent = False
        self._size_bytes = sum(map(len, self._pieces))
        self._deflated: tuple[bytes, int] | None = None
        self._making = threading.Lock()

    @property
    def plain(self) -> bytes:
        return b"".join(map(bytes, self._pieces))

    @property
    def gzipped(self) -> bytes:
        return b"".join(self._gzipped_with(b""))

    @property
    def is_compressed(self) -> bool:
        return self._deflated is not None

    def reply(self, content_type: str, suffix: bytes = b"") -> Response:
        """Returns the body and then `suffix` as a response, compressed if the request accepts that."""
        headers, pieces = self.answer(content_type, accepts_gzip(request.environ), suffix)
        return Response(list(map(bytes, pieces)), headers=headers)

    def answer(
        self, content_type: str, with_gzip: bool, suffix: bytes = b"", *, may_defer: bool = False
    ) -> Answer:
        """Returns the body and then `suffix`. The body is compressed once, and only `suffix` each time.

        Every piece is bytes, unless `may_defer` is set.
        """
        pieces: list[Piece]
        if with_gzip and self._size_bytes + len(suffix) >= _GZIP_FROM_BYTES:
            headers, pieces = _GZIPPED, [*self._gzipped_with(suffix)]
        else:
            headers, pieces = _VARY, [*self._plain_pieces(may_defer), suffix]
        length = str(sum(map(len, pieces)))
        return Answer([*headers.items(), ("Content-Type", content_type), ("Content-Length", length)], pieces)

    def _plain_pieces(self, may_defer: bool) -> Sequence[Piece]:
        """Only the first reader gets deferred pieces. The others share one copy, however slow they are."""
        if self.has_deferred:
            with self._making:
                if self._was_sent or not may_defer:
                    self._pieces, self.has_deferred = list(map(bytes, self._pieces)), False
                self._was_sent = True
                return self._pieces
        return self._pieces

    def _gzipped_with(self, suffix: bytes) -> list[bytes]:
        """Returns one gzip member in pieces. Two members would be simpler, but some clients read only one."""
        deflated, checksum = self._deflated or self._deflate()
        trailer = struct.pack("<II", zlib.crc32(suffix, checksum), self._size_bytes + len(suffix))
        last_block = zlib.compress(suffix, _GZIP_LEVEL, _RAW_FORMAT) if suffix else _EMPTY_LAST_BLOCK
        return [_GZIP_HEADER, deflated, last_block, trailer]

    def _deflate(self) -> tuple[bytes, int]:
        """Returns the body as deflate blocks that more blocks can follow, and its CRC-32."""
        with self._making:
            if self._deflated is None:
                compressor, blocks, checksum = zlib.compressobj(_GZIP_LEVEL, wbits=_RAW_FORMAT), [], 0
                for piece in map(bytes, self._pieces):
                    blocks.append(compressor.compress(piece))
                    checksum = zlib.crc32(piece, checksum)
                self._deflated = b"".join([*blocks, compressor.flush(zlib.Z_SYNC_FLUSH)]), checksum
            return self._deflated


def _as_piece(content: str | Deferred) -> Piece:
    if isinstance(content, str):
        return content.encode()
    return content if len(content) >= _DEFERRED_FROM_BYTES else bytes(content)


class SnapshotBody:
    """A body that the first request after each sample renders, so an unread route costs nothing."""

    def __init__(
        self, latest: LatestSnapshot, render: Callable[[Snapshot], Content], content_type: str
    ) -> None:
        self._latest = latest
        self._render = render
        self.content_type = content_type
        self._lock = threading.Lock()
        self._rendered: tuple[weakref.ref[Snapshot], Body] | None = None

    def current(self) -> Body:
        with self._lock:
            snapshot, rendered = self._latest(), self._rendered
            if rendered is None or rendered[0]() is not snapshot:
                rendered = self._rendered = None  # freed first, so that two bodies are never held at once
                rendered = self._rendered = weakref.ref(snapshot, self._forget), Body(self._render(snapshot))
            return rendered[1]

    def ready(self) -> Body | None:
        """Returns the current body if it has been rendered. It never waits."""
        rendered = self._rendered
        return rendered[1] if rendered and rendered[0]() is self._latest() else None

    def _forget(self, _: object) -> None:
        """Frees the body together with its Snapshot, without waiting for the next scrape."""
        self._rendered = None

    def reply(self) -> Response:
        return self.current().reply(self.content_type)


def streamed(pieces: Iterable[bytes], content_type: str) -> Response:
    """Returns a response that takes `pieces` only as fast as the client reads, with gzip if it is accepted.

    `pieces` runs after the view has returned, so check the request first. If it raises before the first
    64 KiB are sent, the client gets an error status; after that, its connection is cut. The slow lane gives
    way to scrapes between pieces, so keep them small, and yield b"" during long work.
    """
    if accepts_gzip(request.environ):
        response = Response(_compressed(pieces), headers=_GZIPPED, content_type=content_type)
        if hasattr(pieces, "close"):
            response.call_on_close(pieces.close)
        return response
    return Response(pieces, headers=_VARY, content_type=content_type)


def accepts_gzip(environ: WSGIEnvironment) -> bool:
    return _lists_gzip(environ.get("HTTP_ACCEPT_ENCODING"))


@lru_cache(maxsize=8)  # each scraper sends the same header every time
def _lists_gzip(accept_encoding: str | None) -> bool:
    return bool(parse_accept_header(accept_encoding)["gzip"])


def _compressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_FORMAT)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()

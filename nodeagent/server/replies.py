"""Bodies that are rendered and compressed at most once for each Snapshot."""

import gzip
import io
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property

from flask import Response, request

from nodeagent.model.snapshot import Snapshot

LatestSnapshot = Callable[[], Snapshot]
Content = bytes | Iterable[str]

_GZIP_LEVEL = 1  # a third of the default's time, for a body about a third larger
_GZIP_FROM_BYTES = 512


class Body:
    def __init__(self, content: Content) -> None:
        self.plain = content if isinstance(content, bytes) else _encoded(content)

    @cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.plain, _GZIP_LEVEL, mtime=0)

    def reply(self, content_type: str) -> Response:
        """Compressed if the current request accepts that."""
        headers = {"Vary": "Accept-Encoding"}
        if len(self.plain) < _GZIP_FROM_BYTES or not request.accept_encodings["gzip"]:
            return Response(self.plain, headers=headers, content_type=content_type)
        return Response(
            self.gzipped, headers=headers | {"Content-Encoding": "gzip"}, content_type=content_type
        )


class SnapshotBody:
    """Rendered by the first request after each sample, so a route that nobody reads costs nothing."""

    def __init__(
        self, latest: LatestSnapshot, render: Callable[[Snapshot], Content], content_type: str
    ) -> None:
        self._latest = latest
        self._render = render
        self._content_type = content_type
        self._lock = threading.Lock()
        self._rendered: tuple[weakref.ref[Snapshot], Body] | None = None

    def current(self) -> Body:
        with self._lock:
            snapshot, rendered = self._latest(), self._rendered
            if rendered is None or rendered[0]() is not snapshot:
                rendered = self._rendered = None  # freed first, so that two bodies are never held at once
                rendered = self._rendered = weakref.ref(snapshot, self._forget), Body(self._render(snapshot))
            return rendered[1]

    def _forget(self, _: object) -> None:
        """A body goes with its Snapshot, rather than wait for the next scrape to replace it."""
        self._rendered = None

    def reply(self) -> Response:
        return self.current().reply(self._content_type)


def _encoded(parts: Iterable[str]) -> bytes:
    """Each part reuses the memory of the last. Joined first, a body would touch thrice as many new pages."""
    buffer = io.BytesIO()
    buffer.writelines(map(str.encode, parts))
    return buffer.getvalue()

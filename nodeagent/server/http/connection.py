"""One client's connection: its requests in turn, with a deadline on every wait for the client."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, cast
from wsgiref.types import WSGIApplication, WSGIEnvironment

import h11
from werkzeug.exceptions import BadRequest, HTTPException, InternalServerError
from werkzeug.http import http_date

from nodeagent.errors import describe
from nodeagent.server.access.gate import OPEN_PATHS, Caller, Gate, with_tokens
from nodeagent.server.access.tls import certificate_user
from nodeagent.server.app import error_reply, shortcut_of
from nodeagent.server.http import wsgi
from nodeagent.server.http.channel import Channel
from nodeagent.server.http.request_reader import RequestReader
from nodeagent.server.http.slow_lane import SlowLane
from nodeagent.server.pieces import TAKES_DEFERRED, Piece

log = logging.getLogger(__name__)

_TLS_HANDSHAKE_RECORD = b"\x16"
_JOIN_BELOW_BYTES = 64 * 1024  # copying a smaller piece costs less than a write of its own


@dataclass(frozen=True)
class Deadlines:
    request_s: float = 10  # for the handshake, for a request's head, and for its body
    reply_s: float = 30  # for a whole reply, or for each part of a streamed one
    idle_s: float = 75  # between an admitted caller's requests, so that a scraper keeps its connection
    lifetime_s: float = 900  # then the next reply is the last, and the certificates are checked anew
    linger_s: float = 2
    hold_up_s: float = 10  # how long in all a slow route's reader may keep the queue waiting


class Endpoint(NamedTuple):
    """A listening socket, and the terms on which it serves."""

    listener: socket.socket
    gate: Gate
    tls: Callable[[], ssl.SSLContext] | None = None
    check_host: Callable[[WSGIEnvironment], None] | None = None  # it raises the refusal


class Connection:
    def __init__(
        self,
        client: socket.socket,
        address: str,
        endpoint: Endpoint,
        app: WSGIApplication,
        workers: Executor,
        deadlines: Deadlines,
        slow_lane: SlowLane | None = None,
    ) -> None:
        self._channel = Channel(client)
        self._caller = Caller(address)
        self._endpoint = endpoint
        self._app = app
        self._shortcut = shortcut_of(app)
        self._workers = workers
        self._deadlines = deadlines
        self._slow_lane = slow_lane or SlowLane(workers, lambda environ: False)
        self._reader = RequestReader(self._channel)
        self._ends_at_s = time.monotonic() + deadlines.lifetime_s
        self._is_encrypted = False
        self._held_up_s: float | None = None  # None unless the reply has a place in the slow lane
        self.is_admitted = False  # it has passed the gate, which the open routes don't need
        self.is_answering = False
        self.active_at_s = time.monotonic()  # when it last sent a head or took a part of a reply

    async def serve(self) -> None:
        """Answers requests until either side ends the connection.

        Raises TimeoutError if the client stalls, or another OSError.
        """
        with contextlib.closing(self._channel):
            async with asyncio.timeout(self._deadlines.request_s):
                await self._open()
            while await self._answer_request() and await self._wait_for_more():
                pass
            async with asyncio.timeout(self._deadlines.reply_s):
                await self._channel.end_output()
            # Closing with unread input sends a reset, which can overtake the reply.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._deadlines.linger_s):
                    await self._channel.discard_input()

    async def _open(self) -> None:
        # A TLS port takes plain HTTP too: for probes, and to tell other callers their mistake.
        if self._endpoint.tls and await self._channel.peek() == _TLS_HANDSHAKE_RECORD:
            certificate = await self._channel.start_tls(self._endpoint.tls())
            self._caller = self._caller._replace(certificate=certificate_user(certificate))
            self._is_encrypted = True

    async def _answer_request(self) -> bool:
        """Reads and answers one request. Returns whether the connection can carry another."""
        environ: WSGIEnvironment = {"REQUEST_METHOD": "GET"}
        try:
            async with asyncio.timeout(self._deadlines.request_s):
                request = await self._reader.read_head()
            if request is None:
                return False
            environ = wsgi.make_environ(request, "https" if self._is_encrypted else "http")
            self.is_answering, self.active_at_s = True, time.monotonic()
            await self._answer(environ)
        except HTTPException as refusal:
            await self._send(wsgi.call(error_reply(refusal), environ), is_last=True)
        finally:
            self.is_answering = False
        return self._reader.http.our_state is h11.DONE

    async def _wait_for_more(self) -> bool:
        """Prepares for the next request. Returns False if an admitted client sends none in time."""
        self._reader = RequestReader(self._channel, self._reader.http.trailing_data[0])
        await asyncio.sleep(0)  # pipelined requests take turns with other connections
        if not self.is_admitted:
            return True
        try:
            async with asyncio.timeout(self._deadlines.idle_s):
                return await self._reader.wait_for_start()
        except TimeoutError:  # an idle client has not stalled, so this is a plain end
            return False

    async def _answer(self, environ: WSGIEnvironment) -> None:
        path = environ["PATH_INFO"]
        if path in OPEN_PATHS:
            await self._read_body(keep=False)  # a stranger's, and of no use
            with self._slow_lane.paused():
                await self._send(wsgi.call(self._app, environ))  # on the loop, so no worker can fail a probe
            return
        if self._endpoint.tls and not self._is_encrypted:
            raise BadRequest("this port serves HTTPS; use https://")
        if self._endpoint.check_host:
            self._endpoint.check_host(environ)
        caller = with_tokens(self._caller, environ)
        await self._endpoint.gate.admit(caller, environ["REQUEST_METHOD"], path)
        self.is_admitted = True
        wsgi.set_body(environ, await self._read_body(keep=True))
        if ready := self._shortcut.ready_answer(environ):  # a worker would have nothing to do
            with self._slow_lane.paused():
                await self._send(wsgi.Reply("200 OK", ready.headers, b"", ready.pieces))
        elif self._slow_lane.takes(environ):
            await self._answer_in_slow_lane(environ)
        else:
            environ[TAKES_DEFERRED] = True
            with self._slow_lane.paused():
                await self._run(wsgi.Call(self._app, environ), self._workers)

    async def _read_body(self, keep: bool) -> bytes:
        async with asyncio.timeout(self._deadlines.request_s):
            return await self._reader.read_body(keep)

    async def _answer_in_slow_lane(self, environ: WSGIEnvironment) -> None:
        lane = self._slow_lane
        async with lane.place() as was_queued:
            if was_queued and self._channel.has_hung_up():
                raise ConnectionAbortedError("the client left while it waited for its turn")
            self._held_up_s = 0.0
            try:
                await self._run(wsgi.Call(self._app, environ, lane.give_way), lane.worker)
            finally:
                self._held_up_s = None

    async def _run(self, call: wsgi.Call, workers: Executor) -> None:
        """Makes the reply on `workers`, and sends it. No thread waits for the client."""
        try:
            try:
                reply = await asyncio.get_running_loop().run_in_executor(workers, call.start)
            except HTTPException:
                raise
            except Exception as error:
                log.exception("a reply failed")
                raise InternalServerError(describe(error)) from None
            if call.is_finished:
                await self._send(reply)
            else:
                await self._stream(reply, call, workers)
        finally:
            if not call.is_finished:
                workers.submit(call.close)

    async def _send(self, reply: wsgi.Reply, is_last: bool = False) -> None:
        async with asyncio.timeout(self._deadlines.reply_s):
            head = self._head(reply, is_last)
            await self._write([head, *self._framed([reply.body, *reply.rest], is_end=True)])

    async def _stream(self, reply: wsgi.Reply, call: wsgi.Call, workers: Executor) -> None:
        """Sends a body in parts, and makes each only when the client has taken the one before."""
        # An HTTP/1.0 body has no last chunk to miss, so a clean close would pass for its end.
        self._channel.reset_on_close(True)
        pieces: list[Piece] = [self._head(reply), *self._framed([reply.body], is_end=False)]
        while True:
            async with asyncio.timeout(self._deadlines.reply_s):
                await self._write(pieces)
            if call.is_finished:
                break
            try:
                part = await asyncio.get_running_loop().run_in_executor(workers, call.read)
            except Exception as error:
                log.exception("a reply failed after its start, so its connection is cut")
                raise ConnectionAbortedError(describe(error)) from None
            pieces = self._framed([part], call.is_finished)
        self._channel.reset_on_close(False)

    def _head(self, reply: wsgi.Reply, is_last: bool = False) -> bytes:
        code, _, reason = reply.status.partition(" ")
        headers = [*reply.headers, ("Date", http_date())]
        if is_last or time.monotonic() >= self._ends_at_s:
            headers.append(("Connection", "close"))
        return self._reader.http.send(h11.Response(status_code=int(code), reason=reason, headers=headers))

    def _framed(self, parts: list[Piece], is_end: bool) -> list[Piece]:
        """Returns `parts`, not copied, between the bytes that HTTP puts around them."""
        http, pieces = self._reader.http, list[Piece]()
        for part in _small_ones_joined(parts):
            pieces += (
                http.send_with_data_passthrough(h11.Data(cast(bytes, part))) or []
            )  # it needs only the length
        return [*pieces, http.send(h11.EndOfMessage())] if is_end else pieces

    async def _write(self, pieces: list[Piece]) -> None:
        """Sends `pieces`. Raises TimeoutError once the client has held up the slow lane for too long."""
        for piece in _small_ones_joined(pieces):
            await self._channel.write(bytes(piece), None if self._held_up_s is None else self._count_hold_up)
        self.active_at_s = time.monotonic()

    def _count_hold_up(self, waited_s: float) -> None:
        if self._held_up_s is not None and self._slow_lane.has_queue:
            self._held_up_s += waited_s
            if self._held_up_s > self._deadlines.hold_up_s:
                raise TimeoutError


def _small_ones_joined(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Yields the same bytes in fewer pieces, none of them empty."""
    for is_small, run in groupby(filter(None, pieces), _is_small):
        if is_small:
            yield b"".join(map(bytes, run))
        else:
            yield from run


def _is_small(piece: Piece) -> bool:
    return isinstance(piece, bytes) and len(piece) < _JOIN_BELOW_BYTES

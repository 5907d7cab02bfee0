"""One client's connection: TLS, HTTP/1.1 by h11, and a deadline on every wait for the client."""

import asyncio
import asyncio.sslproto
import contextlib
import socket
import ssl
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple
from wsgiref.types import WSGIApplication, WSGIEnvironment

import h11
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge, default_exceptions
from werkzeug.http import http_date

from nodeagent.server import wsgi
from nodeagent.server.app import MAX_BODY_BYTES, error_reply
from nodeagent.server.gate import OPEN_PATHS, Caller, Gate, bearer_token
from nodeagent.server.tls import certificate_user

_MAX_HEAD_BYTES = 32 * 1024
_READ_BYTES = 16 * 1024
_WRITE_BYTES = 512 * 1024
_TLS_HANDSHAKE_RECORD = b"\x16"

# asyncio gives each TLS connection a buffer of 256 KiB, which would let 512 stalled ones hold 128 MiB.
asyncio.sslproto.SSLProtocol.max_size = _READ_BYTES


@dataclass(frozen=True)
class Deadlines:
    request_s: float = 10  # for the handshake, for a request's head, and for its body
    reply_s: float = 30
    idle_s: float = 75  # between an admitted caller's requests, so that a scraper keeps its connection
    lifetime_s: float = 900  # then the next reply is the last, and the certificates are checked anew
    linger_s: float = 2


class Endpoint(NamedTuple):
    """A listening socket, and the terms on which it serves."""

    listener: socket.socket
    gate: Gate
    tls: Callable[[], ssl.SSLContext] | None = None


class Connection:
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(
        self,
        client: socket.socket,
        address: str,
        endpoint: Endpoint,
        app: WSGIApplication,
        workers: Executor,
        deadlines: Deadlines,
    ) -> None:
        self._socket = client
        self._caller = Caller(address)
        self._endpoint = endpoint
        self._app = app
        self._workers = workers
        self._deadlines = deadlines
        self._http = h11.Connection(h11.SERVER, _MAX_HEAD_BYTES)
        self._ends_at_s = time.monotonic() + deadlines.lifetime_s
        self._is_encrypted = False
        self.is_admitted = False  # it has passed the gate, which the open routes don't need
        self.is_answering = False

    async def serve(self) -> None:
        """Until either side ends it. Raises TimeoutError if the client stalls, or another OSError."""
        async with asyncio.timeout(self._deadlines.request_s):
            await self._open()
        try:
            await self._answer_requests()
            async with asyncio.timeout(self._deadlines.reply_s):
                self._writer.close()
                await self._writer.wait_closed()
        finally:
            if self._socket.fileno() != -1:  # asyncio raises if a transport that has closed is aborted
                self._writer.transport.abort()

    async def _open(self) -> None:
        loop = asyncio.get_running_loop()
        context = None
        # A TLS port takes plain HTTP too: for probes, and to tell other callers their mistake.
        if self._endpoint.tls and await self._first_byte() == _TLS_HANDSHAKE_RECORD:
            context, self._is_encrypted = self._endpoint.tls(), True
        self._reader = asyncio.StreamReader(_READ_BYTES)
        protocol = asyncio.StreamReaderProtocol(self._reader)
        transport, _ = await loop.connect_accepted_socket(lambda: protocol, self._socket, ssl=context)
        self._writer = asyncio.StreamWriter(transport, protocol, self._reader, loop)
        self._caller = self._caller._replace(
            certificate=certificate_user(transport.get_extra_info("peercert"))
        )

    async def _first_byte(self) -> bytes:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._socket.fileno())
        return self._socket.recv(1, socket.MSG_PEEK)

    async def _answer_requests(self) -> None:
        while True:
            environ: WSGIEnvironment = {"REQUEST_METHOD": "GET"}
            try:
                async with asyncio.timeout(self._deadlines.request_s):
                    request = await self._next_event()
                if not isinstance(request, h11.Request):
                    return
                environ = wsgi.make_environ(request, "https" if self._is_encrypted else "http")
                self.is_answering = True
                await self._send(await self._answer(environ), time.monotonic() >= self._ends_at_s)
            except HTTPException as refusal:
                await self._send(wsgi.call(error_reply(refusal), environ), is_last=True)
                await self._linger()
            finally:
                self.is_answering = False
            if self._http.our_state is not h11.DONE:
                return
            self._http.start_next_cycle()
            await self._wait_for_more()

    async def _answer(self, environ: WSGIEnvironment) -> wsgi.Reply:
        path = environ["PATH_INFO"]
        if path in OPEN_PATHS:
            await self._read_body(keep=False)  # a stranger's, and of no use
            return wsgi.call(self._app, environ)  # on the loop, so that busy workers can't fail a probe
        if self._endpoint.tls and not self._is_encrypted:
            raise BadRequest("this port serves HTTPS; use https://")
        caller = self._caller._replace(token=bearer_token(environ.pop("HTTP_AUTHORIZATION", "")))
        await self._endpoint.gate.admit(caller, environ["REQUEST_METHOD"], path)
        self.is_admitted = True
        wsgi.set_body(environ, await self._read_body(keep=True))
        return await asyncio.get_running_loop().run_in_executor(self._workers, wsgi.call, self._app, environ)

    async def _read_body(self, keep: bool) -> bytes:
        if self._http.they_are_waiting_for_100_continue:
            self._writer.write(self._http.send(h11.InformationalResponse(status_code=100, headers=[])))
        body, size_bytes = bytearray(), 0
        async with asyncio.timeout(self._deadlines.request_s):
            while isinstance(event := await self._next_event(), h11.Data):
                size_bytes += len(event.data)
                if size_bytes > MAX_BODY_BYTES:
                    raise RequestEntityTooLarge
                if keep:
                    body += event.data
        return bytes(body)

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._reader.read(_READ_BYTES))
        except h11.RemoteProtocolError as error:
            # h11's own message may quote a header, and so a token.
            refusal = default_exceptions[431] if error.error_status_hint == 431 else BadRequest
            raise refusal("not an HTTP/1.1 request that the agent can read") from None
        return event

    async def _send(self, reply: wsgi.Reply, is_last: bool) -> None:
        code, _, reason = reply.status.partition(" ")
        headers = [*reply.headers, ("Date", http_date()), *([("Connection", "close")] if is_last else [])]
        self._writer.write(
            self._http.send(h11.Response(status_code=int(code), reason=reason, headers=headers))
        )
        async with asyncio.timeout(self._deadlines.reply_s):
            if reply.body:
                for part in self._http.send_with_data_passthrough(h11.Data(reply.body)) or ():
                    await self._write_in_slices(memoryview(part))
            self._writer.write(self._http.send(h11.EndOfMessage()))
            await self._writer.drain()

    async def _write_in_slices(self, data: memoryview) -> None:
        """asyncio copies all that the socket doesn't take at once, so each reader would hold its own body."""
        for start in range(0, len(data), _WRITE_BYTES):
            self._writer.write(data[start : start + _WRITE_BYTES])
            await self._writer.drain()

    async def _wait_for_more(self) -> None:
        if self.is_admitted and self._http.trailing_data == (b"", False):
            try:
                async with asyncio.timeout(self._deadlines.idle_s):
                    self._http.receive_data(await self._reader.read(_READ_BYTES))
            except TimeoutError:
                self._http.receive_data(b"")  # an idle client has not stalled, so this is a plain end
        else:
            await asyncio.sleep(0)  # pipelined requests take turns with other connections

    async def _linger(self) -> None:
        """Closing with unread input sends a reset, which can overtake the reply."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._deadlines.linger_s):
                if self._writer.can_write_eof():
                    self._writer.write_eof()
                while await self._reader.read(_READ_BYTES):
                    pass

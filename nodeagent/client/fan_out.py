"""Sends many GET requests at once, each bounded in time and size."""

import asyncio
import enum
import os
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nodeagent.client.credentials import bearer_headers, client_context, pinned_context
from nodeagent.errors import InputError, describe

_AT_ONCE = 64
_MAX_BODY_BYTES = 32 * 2**20
_QUOTED_BYTES = 300


@dataclass(frozen=True)
class Access:
    """How to trust a server, and how to be trusted by it."""

    tls: ssl.SSLContext
    token_file: Path | None
    server_name: str | None = None  # what the certificate must name, if not the URL's host
    unix_socket: str | None = None  # dialled in the place of the URL's host
    refresh_trust: Callable[[], object] | None = None  # called before each round of requests


def load_access(
    ca_file: Path | None, token_file: Path | None, verify: bool = True, server_name: str | None = None
) -> Access:
    """Loads the CA and checks the token file. Raises InputError."""
    tls = client_context(ca_file, verify=verify)
    bearer_headers(token_file)  # so that a bad file stops the start
    return Access(tls, token_file, server_name)


def load_pinned_access(certificate_file: Path, token_file: Path | None) -> Access:
    """Trusts only servers with the file's certificate, and follows its renewals. Raises InputError."""
    tls, refresh = pinned_context(certificate_file)
    bearer_headers(token_file)
    return Access(tls, token_file, refresh_trust=refresh)


class Request(NamedTuple):
    url: str
    access: Access


class Cause(enum.Enum):
    BAD_URL = enum.auto()
    BAD_TOKEN_FILE = enum.auto()
    NOBODY_LISTENS = enum.auto()
    NO_ANSWER = enum.auto()  # a timeout, an unknown name or a broken connection
    UNTRUSTED = enum.auto()
    TLS = enum.auto()
    BAD_ANSWER = enum.auto()


class Failure(NamedTuple):
    problem: str
    cause: Cause = Cause.BAD_ANSWER
    status: int | None = None  # of an answer that was no success


Replies = dict[Request, bytes | Failure]


def fetch_all(
    requests: Iterable[Request],
    timeout_s: float,
    *,
    silence_s: float | None = None,
    max_body_bytes: int = _MAX_BODY_BYTES,
) -> Replies:
    """Returns each request's body, or why there is none. A request that is given twice is sent once.

    From its turn, a request has `timeout_s` in all, and ends sooner if the server is silent for `silence_s`.
    """
    unique = list(dict.fromkeys(requests))
    for refresh in filter(None, {request.access.refresh_trust for request in unique}):
        refresh()

    async def fetch(request: Request, slots: asyncio.Semaphore) -> bytes | Failure:
        try:
            async with slots, asyncio.timeout(timeout_s):
                return await fetch_one(request, silence_s, max_body_bytes)
        except TimeoutError:
            return Failure(f"no answer in {timeout_s:g} s", Cause.NO_ANSWER)

    async def gather() -> Replies:
        slots = asyncio.Semaphore(_AT_ONCE)
        replies = await asyncio.gather(*(fetch(request, slots) for request in unique))
        return dict(zip(unique, replies, strict=True))

    if not _is_in_event_loop():
        return asyncio.run(gather())
    with ThreadPoolExecutor(1) as thread:  # a thread can run only one loop
        return thread.submit(asyncio.run, gather()).result()


def _is_in_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


async def fetch_one(request: Request, silence_s: float | None, max_body_bytes: int) -> bytes | Failure:
    """Returns one request's body, or why there is none. The caller limits the time that it takes in all."""
    import httpx2  # here, so that a command's --help doesn't wait for it

    url, access = request
    transport = httpx2.AsyncHTTPTransport(verify=access.tls, uds=access.unix_socket)
    extensions = {"sni_hostname": access.server_name}
    try:
        headers = bearer_headers(access.token_file)
        async with (
            httpx2.AsyncClient(transport=transport, trust_env=False, timeout=silence_s) as client,
            client.stream("GET", url, headers=headers, extensions=extensions) as reply,
        ):
            body = bytearray()
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > max_body_bytes:
                    return Failure(f"the answer is over {max_body_bytes // 2**20} MiB")
    except InputError as error:
        return Failure(describe(error), Cause.BAD_TOKEN_FILE)
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError) as error:
        return Failure(describe(error), Cause.BAD_URL)
    except (httpx2.HTTPError, OSError) as error:
        if silence_s and isinstance(error, httpx2.TimeoutException):
            return Failure(f"no answer in {silence_s:g} s", Cause.NO_ANSWER)
        return connection_failure(error)
    if not reply.is_success:
        quoted = body[:_QUOTED_BYTES].decode(errors="replace").strip()
        return Failure(f"it answered {reply.status_code}: {quoted}", status=reply.status_code)
    return bytes(body)


def missing_thing(answer: str) -> str | None:
    """Returns what a 404 of an agent says that it lacks, or None if it is the route that is unknown."""
    _, is_an_agents, description = answer.partition("Not Found: ")
    return description if is_an_agents and not description.startswith("The requested URL") else None


def connection_failure(error: BaseException) -> Failure:
    """Names the system's own error, which the HTTP library wraps in "All connection attempts failed"."""
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"its certificate is not trusted (certificate verify failed: {cause.verify_message})"
            return Failure(problem, Cause.UNTRUSTED)
        if isinstance(cause, ssl.SSLWantReadError | ssl.SSLWantWriteError):
            continue  # every wait on a TLS connection begins with one
        if isinstance(cause, ssl.SSLError):
            return Failure(f"TLS failed: {describe(cause)}", Cause.TLS)
        if isinstance(cause, ConnectionRefusedError):  # on Windows its errno says "Invalid argument"
            return Failure("Connection refused", Cause.NOBODY_LISTENS)
        if isinstance(cause, OSError) and cause.errno:
            problem = describe(cause) if isinstance(cause, socket.gaierror) else os.strerror(cause.errno)
            is_closed = isinstance(cause, FileNotFoundError)
            return Failure(problem, Cause.NOBODY_LISTENS if is_closed else Cause.NO_ANSWER)
    return Failure(describe(error), Cause.NO_ANSWER)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error, and then the errors behind it."""
    while error:
        yield error
        if isinstance(error, BaseExceptionGroup):  # a name with several addresses fails once for each
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__

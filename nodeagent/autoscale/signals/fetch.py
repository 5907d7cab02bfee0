"""One tick's HTTP requests, all at once, each bounded in time and size."""

import asyncio
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import httpx2

from nodeagent.errors import InputError, describe
from nodeagent.server.client_side import bearer_headers, client_context

_AT_ONCE = 64
_MAX_BODY_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Access:
    """How to trust a server, and how to be trusted by it."""

    tls: ssl.SSLContext
    token_file: Path | None
    server_name: str | None = None  # what the certificate must name, if not the URL's host


def load_access(
    ca_file: Path | None, token_file: Path | None, verify: bool = True, server_name: str | None = None
) -> Access:
    """Raises InputError."""
    tls = client_context(ca_file, verify=verify)
    bearer_headers(token_file)  # so that a bad file stops the start
    return Access(tls, token_file, server_name)


class Request(NamedTuple):
    url: str
    access: Access


class Failure(NamedTuple):
    problem: str


Replies = dict[Request, bytes | Failure]


def fetch_all(requests: Iterable[Request], timeout_s: float) -> Replies:
    """A request that is asked for twice is sent once."""
    unique = list(dict.fromkeys(requests))

    async def gather() -> list[bytes | Failure]:
        slots = asyncio.Semaphore(_AT_ONCE)
        return await asyncio.gather(*(_fetch(request, slots, timeout_s) for request in unique))

    return dict(zip(unique, asyncio.run(gather()), strict=True))


async def _fetch(request: Request, slots: asyncio.Semaphore, timeout_s: float) -> bytes | Failure:
    url, access = request
    extensions = {"sni_hostname": access.server_name}
    try:
        async with (
            slots,
            asyncio.timeout(timeout_s),
            httpx2.AsyncClient(verify=access.tls, trust_env=False, timeout=None) as client,
            client.stream(
                "GET", url, headers=bearer_headers(access.token_file), extensions=extensions
            ) as reply,
        ):
            body = bytearray()
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > _MAX_BODY_BYTES:
                    return Failure(f"the answer is over {_MAX_BODY_BYTES // 2**20} MiB")
    except TimeoutError:
        return Failure(f"no answer in {timeout_s:g} s")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError, InputError) as error:
        return Failure(describe(error))
    if not reply.is_success:
        return Failure(f"it answered {reply.status_code}: {body[:300].decode(errors='replace').strip()}")
    return bytes(body)

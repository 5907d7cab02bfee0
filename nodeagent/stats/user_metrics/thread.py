"""The thread that scrapes run on, with all that must end when it does."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from nodeagent.stats.user_metrics.target import Target

if TYPE_CHECKING:
    import httpx2


class ScrapeThread:
    """It starts at once, and can't be used after `end`."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._ending = asyncio.Event()
        self._transport: httpx2.AsyncHTTPTransport | None = None
        threading.Thread(target=self._run, name="user-metrics", daemon=True).start()

    def submit(self, scrape: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(scrape, self._loop)

    def end(self) -> None:
        """Doesn't wait. The thread cancels the scrapes under way, and closes its loop."""
        self._loop.call_soon_threadsafe(self._ending.set)

    async def fetch(self, target: Target, timeout_s: float) -> str:
        """For a scrape that was submitted here. Raises ScrapeError."""
        # Imported here because most nodes have no pod that asks.
        from nodeagent.stats.user_metrics.fetch import fetch_text, open_transport

        self._transport = self._transport or open_transport()
        return await fetch_text(self._transport, target, timeout_s)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._ending.wait())

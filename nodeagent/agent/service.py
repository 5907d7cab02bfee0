"""Runs the agent as a server until it is told to stop."""

import asyncio
import contextlib
import logging
import os
import resource
import signal
from collections.abc import Sequence

from nodeagent import __version__
from nodeagent.agent.access import open_endpoints, served_operations
from nodeagent.agent.core import Agent, Feature
from nodeagent.agent.features import serving_features
from nodeagent.agent.memory import Tidier, collect_garbage_seldom, share_one_heap
from nodeagent.agent.settings import Settings
from nodeagent.agent.systemd import Systemd
from nodeagent.config.access import Address
from nodeagent.server.access.permissions import require_permissions
from nodeagent.server.http.connection import Endpoint
from nodeagent.server.http.listener import Listener

log = logging.getLogger(__name__)


def run_service(settings: Settings, features: Sequence[Feature] | None = None) -> None:
    """Serves `features`, or else all that are listed, until SIGTERM or SIGINT."""
    share_one_heap()
    _raise_descriptor_limit()
    agent = Agent(settings, serving_features() if features is None else features, watches_log=True)
    tidier = Tidier(agent.frame.health.source("tidying"))
    agent.frame.sampler.subscribe(tidier, tidier.source)
    require_permissions(served_operations(agent.frame))
    endpoints = open_endpoints(agent.frame)
    try:
        # Not asyncio.run, which would wait for worker threads that are still answering.
        asyncio.new_event_loop().run_until_complete(_serve(agent, endpoints, Systemd(os.environ)))
    finally:
        if settings.access.local_socket:
            with contextlib.suppress(OSError):
                settings.access.local_socket.unlink()
        agent.stop()


def _raise_descriptor_limit() -> None:
    """Raises the soft limit to the hard one. It is low only for the sake of select(), which we don't use."""
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):  # if a sandbox forbids it, fewer files are kept open
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))


async def _serve(agent: Agent, endpoints: Sequence[Endpoint], systemd: Systemd) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    collect_garbage_seldom()
    agent.start()
    listener = Listener(agent.create_app(), agent.frame.registry)
    # Callers wait in the socket's backlog meanwhile, so none gets an empty answer.
    while not agent.warmed_up.is_set():
        if stopping.is_set():
            return
        await asyncio.sleep(0.02)
    network = endpoints[0]
    url = f"{'https' if network.tls else 'http'}://{Address(*network.listener.getsockname()[:2])}"
    log.info("nodeagent %s serves %s", __version__, url)
    systemd.notify("READY=1", f"STATUS=Serving {url}")
    watchdog = asyncio.create_task(systemd.feed_watchdog(agent.frame.sampler.is_on_time))
    await listener.serve(endpoints, stopping)
    watchdog.cancel()
    systemd.notify("STOPPING=1")

"""Keeps a RuntimeView current on a thread of its own, through any outage of the runtime."""

import asyncio
import os
import threading
import time
from contextlib import closing

from grpclib import GRPCError
from msgspec.structs import replace

from nodeagent.clock import Clock
from nodeagent.errors import describe
from nodeagent.model.runtime import RuntimeView
from nodeagent.sources.backoff import Backoff
from nodeagent.sources.cri.client import CALL_TIMEOUT_S, CriClient
from nodeagent.sources.cri.listing import list_runtime, with_filesystems
from nodeagent.sources.cri.pace import ListingPace, has_lost_files
from nodeagent.sources.host import HostRoot
from nodeagent.sources.read_errors import is_gone, shortage_remedy
from nodeagent.telemetry.health import Source

# Distributions that bundle a runtime come first: beside them, a plain containerd belongs to Docker.
KNOWN_SOCKETS = (
    "/run/k3s/containerd/containerd.sock",
    "/run/k0s/containerd.sock",
    "/var/snap/microk8s/common/run/containerd.sock",
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/containerd/containerd.sock",
)
_ASK_EVERY_S = 10  # as often as containerd measures its image filesystem
_SHORTEST_GAP_S = 1
_WITHOUT_IT = "exact creation times are unknown, and imageFs is summed from the layers on disk"


class RuntimeSource:
    def __init__(
        self,
        host: HostRoot,
        endpoint: str | None,
        source: Source,
        clock: Clock,
        timeout_s: float = CALL_TIMEOUT_S,
    ) -> None:
        """Follows the runtime at `endpoint`: a host path, `none`, or None to try the known sockets."""
        self._host = host
        self._endpoint = endpoint
        self._source = source
        self._clock = clock
        self._timeout_s = timeout_s
        self._view = RuntimeView()
        self._backoff = Backoff(cap_s=_ASK_EVERY_S)
        self._wanted = threading.Event()
        self._stopping = threading.Event()

    def view(self) -> RuntimeView:
        return self._view

    def refresh_soon(self) -> None:
        """Asks for a new listing. Any thread may call this, and it doesn't wait."""
        self._wanted.set()

    def start(self) -> None:
        if self._endpoint == "none":
            self._source.absent(f"switched off, so {_WITHOUT_IT}")
        else:
            threading.Thread(target=self._run, name="cri", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._wanted.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            problems = [self._follow(socket) for socket in self._sockets()]
            if self._stopping.is_set():
                return
            if problems:
                self._source.failing(*problems[0])
            else:
                self._source.absent(
                    f"no runtime socket was found, so {_WITHOUT_IT}",
                    "on a Kubernetes node, give --cri-endpoint",
                )
            self._stopping.wait(self._backoff.next_delay_s())

    def _sockets(self) -> list[str]:
        if self._endpoint:
            return [self._endpoint]
        return [socket for socket in KNOWN_SOCKETS if self._may_exist(socket)]

    def _may_exist(self, socket: str) -> bool:
        """Returns False only if the socket is known to be absent. Connecting reports any other error."""
        try:
            os.stat(self._host.resolve(socket))
        except OSError as error:
            return not is_gone(error)
        return True

    def _follow(self, socket: str) -> tuple[str, str]:
        """Lists until that fails, and gives the problem and its remedy."""
        try:
            with asyncio.Runner() as runner, closing(runner.run(self._connect(socket))) as client:
                self._list_repeatedly(runner, client, socket)
        except PermissionError:
            return f"{socket}: permission denied", "run as root for imageFs and exact creation times"
        except GRPCError as error:
            return (
                f"{socket}: {error.status.name}: {error.message}",
                "give the kubelet's socket as --cri-endpoint",
            )
        except Exception as error:  # noqa: BLE001 - the loop's boundary
            remedy = shortage_remedy(error) or "the cgroups are read meanwhile, and it is tried again"
            return f"{socket}: {describe(error)}", remedy
        return "stopped", ""

    async def _connect(self, socket: str) -> CriClient:
        return CriClient(self._host.resolve(socket), self._timeout_s)

    def _list_repeatedly(self, runner: asyncio.Runner, client: CriClient, socket: str) -> None:
        version = runner.run(client.call("Version"))
        pace = ListingPace()
        while not self._stopping.is_set():
            is_wanted = self._wanted.is_set()
            self._wanted.clear()
            with self._source.timed():
                view = runner.run(self._ask(client, version.runtime_name, pace, is_wanted))
            self._view = replace(view, socket=socket)
            self._source.ok(f"{version.runtime_name} {version.runtime_version} at {socket}")
            self._backoff.reset()
            asked_s = time.monotonic()
            if self._wanted.wait(_ASK_EVERY_S):
                self._stopping.wait(asked_s + _SHORTEST_GAP_S - time.monotonic())

    async def _ask(self, client: CriClient, name: str, pace: ListingPace, is_wanted: bool) -> RuntimeView:
        """Returns a view with the filesystems' latest figures, and with new lists if they may differ."""
        view, now_s = self._view, self._clock.monotonic_s()
        if not (is_wanted or pace.is_due(now_s)):
            view = await with_filesystems(client, view)
            if not has_lost_files(self._view, view):
                return view
        listed = await list_runtime(client, name, view, self._clock)
        pace.note(view, listed, now_s, was_wanted=is_wanted)
        return listed

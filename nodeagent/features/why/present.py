"""Makes a Case from the latest Snapshot, from the recording if there is one, and from the node itself."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace as replace_fields

from nodeagent.clock import Clock
from nodeagent.errors import describe
from nodeagent.features.history.reader import Recording
from nodeagent.features.why import past
from nodeagent.features.why.case import Case, SocketSpan, pod_named, samples_of
from nodeagent.features.why.causes.network import sockets_moved
from nodeagent.features.why.look import Look, Watcher
from nodeagent.features.why.model import PodState, UnknownPodError
from nodeagent.features.why.rereader import Rereader
from nodeagent.model.runtime import RuntimeContainer
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.sources.socket_counters import SocketCounters

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 3  # for a look, which normally takes a sixth of that
_ROUNDING_S = 0.01  # the recording's copy of the latest Snapshot may seem this much older
_SOCKETS_KEPT_S = 600
_MOST_SOCKETS_KEPT = 256
_NOT_RECORDING = "a trend needs the recording, which is off"


class Present:
    """One thread at a time may use it."""

    def __init__(
        self, latest: Callable[[], Snapshot], watcher: Watcher, rereader: Rereader, clock: Clock
    ) -> None:
        self._latest, self._watcher, self._rereader, self._clock = latest, watcher, rereader, clock
        self._looking: Future[Look] | None = None
        self._sockets: dict[str, tuple[float, SocketCounters]] = {}  # by UID, from an earlier question

    def case(self, namespace: str, name: str, recording: Recording | None) -> Case:
        """Raises UnknownPodError, or OSError if the agent is out of descriptors or memory."""
        latest = self._latest()
        pod = pod_named(latest, namespace, name)
        return self._running(latest, pod, recording) if pod else _absent(latest, namespace, name, recording)

    def _running(self, latest: Snapshot, pod: Pod, recording: Recording | None) -> Case:
        looking = self._begin_look(pod)  # first, so that it goes on while the recording is read
        recorded = past.recorded_samples(recording, pod.uid, latest.time_s) if recording else []
        earlier = [each for each in recorded if each.time_s < latest.time_s - _ROUNDING_S]
        look, why_no_look = _outcome(looking) if isinstance(looking, Future) else (None, looking)
        fresh = self._rereader.pod(latest, pod)

        def whole_node_since(since_s: float) -> Sequence[Snapshot]:
            start = past.whole_snapshot(recording, since_s) if recording and earlier else None
            if start and start.time_s < latest.time_s - _ROUNDING_S:
                return [start, latest]
            return [latest, self._rereader.node(latest)]

        return Case(
            pod.namespace,
            pod.name,
            pod.uid,
            "running" if pod.containers else "waiting",
            latest,
            [*earlier, *samples_of([latest, fresh], pod.uid)],
            pod.api,
            whole_node_since,
            past.TOO_SHORT if recording else _NOT_RECORDING,
            _runtime_runs(latest, pod.uid),
            look,
            why_no_look,
            self._socket_span(pod.uid, look) if look else None,
        )

    def _begin_look(self, pod: Pod) -> Future[Look] | str:
        """Starts a look on a thread of its own, because /proc can hang, or returns why there is none."""
        if not pod.containers:
            return "no container is running"
        if self._looking and not self._looking.done():
            return "an earlier read of /proc has not returned"
        looking = self._looking = Future[Look]()

        def look() -> None:
            try:
                looking.set_result(self._watcher.look_at(pod))
            except Exception as error:  # the thread's boundary; whoever waits gets it
                log.debug("a look at a pod failed", exc_info=True)
                looking.set_exception(error)

        # Unlike an executor's thread, one that hangs doesn't keep the agent from stopping.
        threading.Thread(target=look, name="why", daemon=True).start()
        return looking

    def _socket_span(self, uid: str, look: Look) -> SocketSpan | None:
        """Returns how the counters moved since a recent question about the pod, or else during the look."""
        if look.sockets_before is None or look.sockets_after is None:
            return None
        now_s = self._clock.monotonic_s()
        kept = [item for item in self._sockets.items() if now_s - item[1][0] <= _SOCKETS_KEPT_S]
        self._sockets = dict(kept[-_MOST_SOCKETS_KEPT:])
        then_s, then = self._sockets.setdefault(uid, (now_s - look.elapsed_s, look.sockets_before))
        if moved := sockets_moved(then, look.sockets_after):
            return SocketSpan(moved, now_s - then_s)
        del self._sockets[uid]
        return None


def _outcome(looking: Future[Look]) -> tuple[Look | None, str]:
    try:
        return looking.result(LONGEST_WAIT_S), ""
    except TimeoutError:
        return None, f"/proc gave no answer in {LONGEST_WAIT_S} s"
    except OSError as error:
        return None, f"/proc can't be read: {describe(error)}"


def _absent(latest: Snapshot, namespace: str, name: str, recording: Recording | None) -> Case:
    """Returns a pod that has no cgroup: one that has yet to start, has finished, or is gone."""
    api = next(
        (each for each in latest.cluster.pods.values() if (each.namespace, each.name) == (namespace, name)),
        None,
    )
    recorded = past.last_case(recording, namespace, name, latest.time_s) if recording else None
    if api is None:
        if recorded:
            return replace_fields(recorded, state="gone")
        hint = (
            "and had none in the last day; --at reaches further back"
            if recording
            else "and its recording is off"
        )
        raise UnknownPodError(f"{latest.node.name} has no pod {namespace}/{name}, {hint}")
    state: PodState = "finished" if api.is_terminal else "waiting"
    if recorded and recorded.uid == api.local_uid:
        return replace_fields(recorded, state=state, api=api)
    reason = "no container is running"
    return Case(
        namespace, name, api.local_uid, state, latest, (), api, lambda _: (), reason, why_no_look=reason
    )


def _runtime_runs(snapshot: Snapshot, uid: str) -> list[RuntimeContainer]:
    sandbox_ids = {each.id for each in snapshot.runtime.sandboxes.values() if each.pod_uid == uid}
    return [each for each in snapshot.runtime.containers.values() if each.sandbox_id in sandbox_ids]

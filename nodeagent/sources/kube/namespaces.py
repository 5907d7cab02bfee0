"""The labels of the namespaces that have pods on this node. Each is fetched by name."""

import threading
import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from nodeagent.model.cluster import ApiPod
from nodeagent.sources.kube.client import KubeClient, KubeError
from nodeagent.telemetry.health import HealthBoard

_REFRESH_S = 600
_RETRY_S = 30


class NamespaceSource:
    """It listens to the pods, so that a new pod's namespace is known before the pod's first sample."""

    def __init__(self, client: KubeClient, health: HealthBoard) -> None:
        self.labels: Mapping[str, Mapping[str, str]] = {}  # by namespace; each change makes a new dict
        self._client = client
        self._health = health
        self._by_pod: dict[str, str] = {}
        self._due_s: dict[str, float] = {}
        self._wake = threading.Event()
        self._is_stopping = False

    def pods_listed(self, pods: Sequence[ApiPod]) -> None:
        self._by_pod = {pod.uid: pod.namespace for pod in pods}
        self._wake.set()

    def pod_changed(self, pod: ApiPod) -> None:
        self._by_pod[pod.uid] = pod.namespace
        if pod.namespace not in self._due_s:
            self._wake.set()

    def pod_deleted(self, pod: ApiPod) -> None:
        self._by_pod.pop(pod.uid, None)

    def start(self) -> None:
        threading.Thread(target=self._run, name="namespaces", daemon=True).start()

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def refresh(self, now_s: float) -> None:
        """Fetches what is due. A namespace outlasts its last pod until then, for that pod's last costs."""
        wanted = set(self._by_pod.copy().values())
        for name in wanted | self._due_s.keys():
            if self._due_s.get(name, now_s) > now_s or self._is_stopping:
                continue
            if name in wanted:
                self._due_s[name] = now_s + _RETRY_S
                with self._health.source("namespaces").guarded("it is tried again"):
                    self._fetch(name)
                    self._due_s[name] = now_s + _REFRESH_S
            else:
                del self._due_s[name]
                self.labels = {other: labels for other, labels in self.labels.items() if other != name}

    def _run(self) -> None:
        while not self._is_stopping:
            self._wake.clear()
            self.refresh(time.monotonic())
            self._wake.wait(_RETRY_S)

    def _fetch(self, name: str) -> None:
        source = self._health.source("namespaces")
        try:
            labels = self._client.request("GET", f"/api/v1/namespaces/{name}")["metadata"].get("labels") or {}
        except KubeError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                source.absent(f"a namespace's labels are unknown: {error}", "allow `get` on namespaces")
            elif error.status == HTTPStatus.NOT_FOUND:  # it is being deleted, and its last labels stand
                source.ok()
            else:
                raise
            return
        source.ok()
        if labels != self.labels.get(name):
            self.labels = {**self.labels, name: labels}

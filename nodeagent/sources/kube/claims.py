"""The claims of this node's pods. No selector narrows a watch to a node, so each is fetched by name."""

import threading
import time
from collections.abc import Mapping

from nodeagent.model.resources import parse_quantity
from nodeagent.model.storage import Claim
from nodeagent.sources.kube.client import KubeClient, KubeError
from nodeagent.telemetry.health import HealthBoard

ClaimKey = tuple[str, str, str]  # namespace, name, and the UID of the pod: a new pod may mean a new claim

_REFRESH_S = 600  # only a resize changes what we read
_RETRY_S = 30
_FORBIDDEN, _NOT_FOUND = 403, 404
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"  # deprecated, but it still overrides the field


class ClaimSource:
    def __init__(self, client: KubeClient, health: HealthBoard) -> None:
        self.claims: Mapping[ClaimKey, Claim] = {}
        self._client = client
        self._health = health
        self._wanted: frozenset[ClaimKey] = frozenset()
        self._due_s: dict[ClaimKey, float] = {}
        self._wake = threading.Event()
        self._is_stopping = False

    def want(self, keys: frozenset[ClaimKey]) -> None:
        """It never waits: `claims` has them a moment later."""
        if keys != self._wanted:
            self._wanted = keys
            self._wake.set()

    def start(self) -> None:
        threading.Thread(target=self._run, name="claims", daemon=True).start()

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def _run(self) -> None:
        while not self._is_stopping:
            self._wake.clear()
            wanted = self._wanted
            self.claims = {key: claim for key, claim in self.claims.items() if key in wanted}
            self._due_s = {key: self._due_s.get(key, 0) for key in wanted}
            for key, due_s in self._due_s.items():
                if due_s <= time.monotonic() and not self._is_stopping:
                    self._due_s[key] = time.monotonic() + _RETRY_S
                    with self._health.source("claims").guarded("it is tried again"):
                        self._refresh(key)
            self._wake.wait(_RETRY_S)

    def _refresh(self, key: ClaimKey) -> None:
        source = self._health.source("claims")
        namespace, name, _ = key
        try:
            found = self._client.request(
                "GET", f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
            )
        except KubeError as error:
            if error.status not in (_FORBIDDEN, _NOT_FOUND):
                raise
            source.absent(
                f"a claim's requested size is unknown: {error}", "allow `get` on persistentvolumeclaims"
            )
        else:
            source.ok()
            spec = found["spec"]
            if not (volume := spec.get("volumeName")):
                return
            annotations = (found.get("metadata") or {}).get("annotations") or {}
            claim = Claim(
                volume,
                _storage_bytes((spec.get("resources") or {}).get("requests")),
                self._host_path(volume),
                annotations.get(_CLASS_ANNOTATION) or spec.get("storageClassName") or "",
                _storage_bytes((found.get("status") or {}).get("capacity")),
            )
            self.claims = {**self.claims, key: claim}
            if claim.capacity_bytes is None:  # it names its volume, but isn't bound yet
                return
        self._due_s[key] = time.monotonic() + _REFRESH_S

    def _host_path(self, volume_name: str) -> str | None:
        try:
            spec = self._client.request("GET", f"/api/v1/persistentvolumes/{volume_name}")["spec"]
        except KubeError as error:
            if error.status not in (_FORBIDDEN, _NOT_FOUND):
                raise
            return None  # a running container's mounts tell it too
        path: str | None = (spec.get("hostPath") or {}).get("path")
        return path


def _storage_bytes(quantities: Mapping[str, str] | None) -> int | None:
    size = (quantities or {}).get("storage")
    return int(parse_quantity(size)) if size else None

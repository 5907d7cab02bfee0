"""This node's pods and its Node, kept current by watches."""

import threading
from collections.abc import Sequence
from typing import Protocol

from nodeagent.model.cluster import ApiPod, ClusterView, Manifest
from nodeagent.sources.kube.client import KubeClient
from nodeagent.sources.kube.watch import ListWatch
from nodeagent.telemetry.health import HealthBoard


class PodListener(Protocol):
    """Called on the watch's thread as each answer arrives, so it must be quick and must not raise."""

    def pods_listed(self, pods: Sequence[ApiPod]) -> None:
        """All of the node's pods: at the start, and again whenever events may have been missed."""

    def pod_changed(self, pod: ApiPod) -> None: ...
    def pod_deleted(self, pod: ApiPod) -> None: ...


class ClusterSource:
    def __init__(self, client: KubeClient | None, node_name: str, health: HealthBoard) -> None:
        self._pods = _PodStore()
        self._node = _NodeStore(node_name)
        self._watches: list[ListWatch] = []
        source = health.source("api")
        if client is None:
            source.absent(
                "no API server is configured, so labels, owners, requests and claim names are unknown",
                "on a Kubernetes node, give --kubeconfig",
            )
            return
        node_source = health.source("api_node")
        self._watches = [
            ListWatch(client, "pods", f"spec.nodeName={node_name}", self._pods, source),
            ListWatch(client, "nodes", f"metadata.name={node_name}", self._node, node_source),
        ]

    def subscribe(self, listener: PodListener) -> None:
        """Call it before `start`."""
        self._pods.listeners.append(listener)

    def view(self) -> ClusterView:
        return ClusterView(self._pods.listed.is_set(), self._pods.by_local_uid, self._node.manifest)

    def start(self) -> None:
        for watch in self._watches:
            watch.start()

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()


class _PodStore:
    """Each change makes a new dict, so a reader on another thread always holds a whole one."""

    def __init__(self) -> None:
        self.by_local_uid: dict[str, ApiPod] = {}
        self.listed = threading.Event()
        self.listeners: list[PodListener] = []

    def replace(self, manifests: list[Manifest]) -> None:
        pods = [ApiPod.from_manifest(manifest) for manifest in manifests]
        # An unchanged pod stays the same object, so that what others have derived from it stays valid.
        pods = [
            kept if (kept := self.by_local_uid.get(pod.local_uid)) and kept == pod else pod for pod in pods
        ]
        self.by_local_uid = {pod.local_uid: pod for pod in pods}
        self.listed.set()
        for listener in self.listeners:
            listener.pods_listed(pods)

    def update(self, manifest: Manifest) -> None:
        pod = ApiPod.from_manifest(manifest)
        self.by_local_uid = self.by_local_uid | {pod.local_uid: pod}
        for listener in self.listeners:
            listener.pod_changed(pod)

    def delete(self, manifest: Manifest) -> None:
        pod = ApiPod.from_manifest(manifest)
        self.by_local_uid = {key: kept for key, kept in self.by_local_uid.items() if kept.uid != pod.uid}
        for listener in self.listeners:
            listener.pod_deleted(pod)

    def problem(self) -> None:
        """A node may well have no pods."""


class _NodeStore:
    def __init__(self, name: str) -> None:
        self._name = name
        self.manifest: Manifest | None = None

    def replace(self, manifests: list[Manifest]) -> None:
        if manifests != [self.manifest]:
            self.manifest = manifests[0] if manifests else None

    def update(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def delete(self, manifest: Manifest) -> None:
        self.manifest = None

    def problem(self) -> tuple[str, str] | None:
        if self.manifest is None:
            return f"the cluster has no Node named {self._name}", "give this Node's name as --node-name"
        return None

"""Pods as the API server shows them while they start, and the kubelet's events about them."""

from nodeagent.model.cluster import ApiPod
from nodeagent.model.runtime import (
    ContainerState,
    RuntimeContainer,
    RuntimeImage,
    RuntimeSandbox,
    RuntimeView,
)
from nodeagent.model.times import format_time

T0 = 1_750_000_000.0  # where FakeClock starts; other times here are seconds after it


def stamp(at_s):
    return format_time(T0 + at_s)


def running(at_s, name="app", **more):
    state = {"running": {"startedAt": stamp(at_s)}}
    return {"name": name, "containerID": f"containerd://{name}-id", "state": state} | more


def waiting(reason, name="app", message=None, **more):
    return {"name": name, "state": {"waiting": {"reason": reason, "message": message}}} | more


def ended(from_s, to_s, name="app", exit_code=0, **more):
    state = {"terminated": {"startedAt": stamp(from_s), "finishedAt": stamp(to_s), "exitCode": exit_code}}
    return {"name": name, "containerID": f"containerd://{name}-id", "state": state} | more


def container(name="app", image="web:1", policy="IfNotPresent", **more):
    return {"name": name, "image": image, "imagePullPolicy": policy} | more


class PodStory:
    """One pod's manifest at each stage. Its uid is its name."""

    def __init__(self, name="web", created_s=0, metadata=None, **spec):
        self.created_s = created_s
        self.metadata = {
            "name": name,
            "namespace": "shop",
            "uid": name,
            "creationTimestamp": stamp(created_s),
        }
        self.metadata |= metadata or {}
        self.spec = {"containers": [container()]} | spec

    def bound(self, **status):
        manifest = {"metadata": self.metadata, "spec": self.spec, "status": {"phase": "Pending"} | status}
        return ApiPod.from_manifest(manifest)

    def accepted(self, *statuses, init=(), ready_s=None, **status):
        ready = {
            "type": "Ready",
            "status": str(ready_s is not None),
            "reason": "ContainersNotReady",
            "lastTransitionTime": stamp(self.created_s if ready_s is None else ready_s),
        }
        known = {"startTime": stamp(self.created_s), "conditions": [ready]}
        known |= {"containerStatuses": list(statuses), "initContainerStatuses": list(init)}
        return self.bound(**known | status)

    def ready(self, at_s, **options):
        statuses = [running(at_s, item["name"]) for item in self.spec["containers"]]
        return self.accepted(*statuses, ready_s=at_s, phase="Running", **options)


def event(reason, at_s, message, path="spec.containers{app}", **more):
    return {
        "metadata": {"name": f"web.{int(T0) * 10**9 + round(at_s * 1e9):x}"},
        "involvedObject": {"fieldPath": path},
        "reason": reason,
        "message": message,
        "firstTimestamp": stamp(at_s),
        "count": 1,
    } | more


def pulling(at_s, **more):
    return event("Pulling", at_s, 'Pulling image "web:1"', **more)


def pulled(at_s, waited="1s", **more):
    message = f'Successfully pulled image "web:1" in 850ms ({waited} including waiting). Image size: 9 bytes.'
    return event("Pulled", at_s, message, **more)


def present(at_s, **more):
    return event("Pulled", at_s, 'Container image "web:1" already present on machine', **more)


def runtime_view(listed_s=0, images=(), uid="web", **runs):
    """Each run is `name=(created, started)` or `(created, started, finished)`."""
    containers = {
        f"{name}-id": RuntimeContainer(
            f"{name}-id",
            "box",
            name,
            "web:1",
            ContainerState.RUNNING,
            *(int((T0 + t) * 1e9) for t in times),
        )
        for name, times in runs.items()
    }
    return RuntimeView(
        "containerd",
        T0 + listed_s,
        {"box": RuntimeSandbox("box", uid, uid, "shop", True, int(T0 * 1e9))},
        containers,
        tuple(RuntimeImage(name, (name,), T0 - 100) for name in images),
    )

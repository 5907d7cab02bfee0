"""Cuts a manifest down to what is recorded. Variables, arguments and exit messages can hold secrets."""

from typing import Any

from nodeagent.model.cluster import Manifest

_STATE = dict.fromkeys(
    ("waiting", "running", "terminated"),
    dict.fromkeys(("reason", "exitCode", "signal", "startedAt", "finishedAt", "containerID")),
)
_CONTAINER = dict.fromkeys(("name", "resources", "restartPolicy"))
_STATUS = dict.fromkeys(("name", "restartCount", "containerID", "resources", "allocatedResources")) | {
    "state": _STATE,
    "lastState": _STATE,
}
# A key with None is kept whole.
_KEPT: dict[str, Any] = {
    "metadata": {
        **dict.fromkeys(("uid", "namespace", "name", "labels", "creationTimestamp", "deletionTimestamp")),
        "annotations": dict.fromkeys(("kubernetes.io/config.mirror", "openshift.io/deployment-config.name")),
        "ownerReferences": dict.fromkeys(("kind", "name", "controller")),
    },
    "spec": {
        **dict.fromkeys(("resources", "overhead", "hostNetwork", "restartPolicy")),
        "containers": _CONTAINER,
        "initContainers": _CONTAINER,
        "volumes": dict.fromkeys(("name", "emptyDir")),
    },
    "status": {
        **dict.fromkeys(
            (
                "phase",
                "reason",
                "message",
                "qosClass",
                "startTime",
                "resize",
                "resources",
                "allocatedResources",
            )
        ),
        "conditions": dict.fromkeys(("type", "status", "reason")),
        **dict.fromkeys(
            ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"), _STATUS
        ),
    },
}


def recorded_manifest(manifest: Manifest) -> dict[str, Any]:
    kept: dict[str, Any] = _only(manifest, _KEPT)
    return kept


def _only(value: Any, kept: dict[str, Any] | None) -> Any:
    if kept is None:
        return value
    if isinstance(value, list | tuple):
        return [_only(item, kept) for item in value]
    return {key: _only(value[key], inner) for key, inner in kept.items() if value.get(key) is not None}

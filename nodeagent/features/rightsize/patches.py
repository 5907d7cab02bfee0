"""Writes advice as the strategic merge patch that `kubectl patch` takes."""

import json
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from nodeagent.features.rightsize.advice import Workload
from nodeagent.features.rightsize.model import Recommendation
from nodeagent.features.rightsize.quantities import cpu_quantity, memory_quantity

_TEMPLATE = ("spec", "template", "spec")
_POD_SPEC_PATHS = {
    **dict.fromkeys(
        ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"), _TEMPLATE
    ),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
}


def why_no_patch(kind: str) -> str | None:
    if kind in _POD_SPEC_PATHS:
        return None
    reason = "can't be changed by a patch" if kind in ("Pod", "Job") else "have no place that is known here"
    return f"the requests of a {kind} {reason}; put the advice in its manifest"


def by_workload(advice: Iterable[Recommendation]) -> dict[Workload, list[Recommendation]]:
    workloads: dict[Workload, list[Recommendation]] = {}
    for each in advice:
        workloads.setdefault((each.namespace, each.kind, each.name), []).append(each)
    return workloads


def patch_command(advice: Sequence[Recommendation]) -> str:
    """Returns the kubectl command that applies the advice on one workload."""
    first, patch = advice[0], json.dumps(patch_for(advice), separators=(",", ":"))
    workload = f"{first.kind.lower()}/{first.name}"
    return shlex.join(["kubectl", "-n", first.namespace, "patch", workload, "-p", patch])


def patch_for(advice: Sequence[Recommendation]) -> dict[str, Any]:
    """Returns the patch for the advice on one workload."""
    has_pod_level = any(not each.container for each in advice)
    patch: dict[str, Any] = {}
    for each in advice:
        # Under a pod's own resources, containers share what they don't request themselves.
        resources = _resources(each, only_declared=has_pod_level and bool(each.container))
        if not each.container:
            patch["resources"] = resources
        elif resources:
            members = patch.setdefault("initContainers" if each.is_sidecar else "containers", [])
            members.append({"name": each.container, "resources": resources})
    for key in reversed(_POD_SPEC_PATHS[advice[0].kind]):
        patch = {key: patch}
    return patch


def _resources(advice: Recommendation, only_declared: bool) -> dict[str, dict[str, str]]:
    cpu, memory, requests, limits = advice.cpu, advice.memory, {}, {}
    if cpu.request_cores or not only_declared:
        requests["cpu"] = cpu_quantity(cpu.recommended_cores)
    if memory.request_bytes or not only_declared:
        requests["memory"] = memory_quantity(memory.recommended_bytes)
    if cpu.recommended_limit_cores:
        limits["cpu"] = cpu_quantity(cpu.recommended_limit_cores)
    if memory.recommended_limit_bytes:
        limits["memory"] = memory_quantity(memory.recommended_limit_bytes)
    return {side: amounts for side, amounts in (("requests", requests), ("limits", limits)) if amounts}

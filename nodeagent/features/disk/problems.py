"""Tells the health board what could not be measured."""

from collections.abc import Iterable, Sequence

from nodeagent.features.disk.plan import Places, PodPlan
from nodeagent.features.disk.readings import Reading
from nodeagent.sources.disk.protocol import SEARCH_KINDS
from nodeagent.telemetry.health import HealthBoard

_WALK_REMEDY = "run as root; in a pod, add the capability DAC_READ_SEARCH, and SYS_PTRACE for a path in /proc"
_PROCESS_REMEDY = "run as root; in a pod, add SYS_PTRACE, which AppArmor or SELinux must allow too"
_KUBELET_REMEDY = (
    "it may have its own mount namespace, as on OpenShift: run as root, and in a pod with hostPID"
)


def report_problems(
    health: HealthBoard,
    stuck: Iterable[Reading],
    failing: Iterable[Reading],
    places: Places,
    running: Sequence[PodPlan],
    local_disks_problem: str | None = None,
    has_seen_kubelet: bool = True,
) -> None:
    """Sets the sources `disk` and `deleted_files`. The latter needs a right that many will withhold."""
    disk = health.source("disk")
    # A search tells its own problems to whoever asked for it.
    failures = sorted(
        (reading.probe[0] == "deleted", reading.failure)
        for reading in failing
        if reading.failure and reading.probe[0] not in SEARCH_KINDS
    )
    of_disks = [failure for is_of_process, failure in failures if not is_of_process]
    of_processes = [failure for is_of_process, failure in failures if is_of_process]
    if targets := sorted({reading.probe[1] or "the host's processes" for reading in stuck}):
        disk.failing(f"no answer from {_first_of(targets)}", "its last figure stands until the mount answers")
    elif of_disks:
        remedy = _WALK_REMEDY if of_disks[0].cause == "denied" else "it is tried again"
        disk.failing(f"can't measure {_first_of([failure.detail for failure in of_disks])}", remedy)
    elif wrong_place := _wrong_place(places, running):
        disk.failing(*wrong_place)
    elif not has_seen_kubelet and (unmounted := [name for plan in running for name in plan.unmounted]):
        problem = "volumes are left out, as the host doesn't mount them and the kubelet can't be seen"
        disk.failing(f"{problem}: {_first_of(unmounted)}", _KUBELET_REMEDY)
    elif local_disks_problem:
        disk.failing(f"can't measure the disks that no pod uses: {local_disks_problem}", "it is tried again")
    else:
        disk.ok("measured in a child process")
    if of_processes and of_processes[0].cause == "denied":
        health.source("deleted_files").absent("the pods' open files can't be seen", _PROCESS_REMEDY)
    elif of_processes:
        health.source("deleted_files").failing(of_processes[0].detail, "it is tried again")
    elif running:
        health.source("deleted_files").ok("from the pods' open files")


def _wrong_place(places: Places, running: Sequence[PodPlan]) -> tuple[str, str] | None:
    """Returns the problem and its remedy if no pod has a directory. One pod's alone may have just gone."""
    if running and all(plan.in_kubelet_root.is_absent for plan in running):
        remedy = "give the kubelet's --root-dir as --kubelet-root"
        return f"no pod is in {places.kubelet_root}/pods, so volumes are not counted", remedy
    if running and all(plan.in_logs_dir.is_absent for plan in running):
        remedy = "give the kubelet's podLogsDir as --pod-logs-dir"
        return f"no pod is in {places.pod_logs_dir}, so logs are not counted", remedy
    return None


def _first_of(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{items[0]}, and {len(items) - 1} more"

"""The verdict on one pod: the body of /api/v1/why."""

from collections.abc import Sequence
from typing import Literal, get_args

from nodeagent.errors import NodeAgentError
from nodeagent.model.value import Value

Cause = Literal[
    "cpu_throttled",
    "cpu_contention",
    "memory_growth",
    "memory_thrash",
    "io_wait",
    "disk_growth",
    "network_loss",
    "restarting",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
PodState = Literal["running", "waiting", "finished", "gone"]


class UnknownPodError(NodeAgentError):
    """The node has no such pod, and remembers none."""


class Finding(Value, frozen=True):
    cause: Cause
    summary: str
    evidence: Sequence[str]
    remedy: str
    strength: float  # from 0 to 1; it only orders the findings
    container: str | None = None  # None if it is about the whole pod


class Unchecked(Value, frozen=True):
    """What could not be checked, in whole or in part."""

    subjects: Sequence[str]  # causes, or "processes"
    reason: str


class Process(Value, frozen=True):
    pid: int  # as the node sees it
    name: str
    container: str
    memory_bytes: int  # resident
    cpu_cores: float | None = None
    anon_bytes: int | None = None
    state: str | None = None
    threads: int | None = None
    read_bytes_per_s: float | None = None
    write_bytes_per_s: float | None = None
    blocked_ratio: float | None = None  # of the looks at it, those that found a thread blocked
    blocked_in: str | None = None  # the kernel's function in which they most often found it


class Verdict(Value, frozen=True):
    node: str
    namespace: str
    pod: str
    uid: str
    time_s: float  # of the last sample that was judged
    state: PodState
    window_s: float  # how far back from `time_s` the shares and rates reach
    findings: Sequence[Finding]  # strongest first
    unchecked: Sequence[Unchecked]
    notes: Sequence[str]
    processes: Sequence[Process] | None = None  # None if they could not be listed

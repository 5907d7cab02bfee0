"""What is known of each run of a container. Every source names a run by its id, so none is reported twice."""

from collections import deque
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from nodeagent.features.events.endings import Ending, PodName
from nodeagent.features.events.incident import Noted
from nodeagent.features.events.model import OOM_KILLED, RESTARTED
from nodeagent.features.events.processes import SeenProcess
from nodeagent.model.cluster import ApiPod
from nodeagent.sources.oom_log import Victim

_ID_CHARS = 16
_MOST_VICTIMS = 20
_KEPT_RUNS = 8  # of each container; a status has two, and the runtime seldom more


@dataclass(eq=False, slots=True)
class Run:
    id: str
    uid: str
    name: str = ""  # the kernel's log gives only the id
    created_s: float | None = None
    seen_s: float | None = None  # the last sample in which it ran
    ending: Ending | None = None
    is_restarted: bool = False
    is_restart_reported: bool = False

    limit_bytes: int | None = None  # of its own memory
    considered_bytes: int = 0  # its anonymous memory when its nearness to a limit was last judged
    largest: SeenProcess | None = None
    suspected_until_s: float = 0  # the largest process is no suspect for a kill after this

    is_killed_whole: bool = False  # memory.oom.group is set, so it has one OOM kill at most
    kills: int = 0  # the highest of the sources' lower bounds
    reported_kills: int = 0
    logged_kills: int = 0
    earlier_kills: int = 0  # those from before the agent started, of which the log may have lost some
    victims: tuple[Victim, ...] = ()  # the latest that are not reported yet
    counted_s: float | None = None  # the sample in which its cgroup's counter last rose
    killed_s: float | None = None  # the last kill that was reported
    is_caught_up: bool = False  # its counter rose while the agent was down

    def key(self, event_type: str) -> str:
        return f"{event_type}/{self.id[:_ID_CHARS]}"

    @property
    def ended_s(self) -> float | None:
        return (self.ending and self.ending.ended_s) or self.seen_s

    def recall(self, noted_by_key: Mapping[str, Noted]) -> None:
        if noted := noted_by_key.get(self.key(OOM_KILLED)):
            self.kills = self.reported_kills = self.earlier_kills = noted.number
            self.killed_s = noted.time_s
        self.is_restart_reported = self.key(RESTARTED) in noted_by_key

    def add_ending(self, ending: Ending) -> None:
        """Merges a source's word with another's. The runtime's times are finer than a status's."""
        known = self.ending or ending
        best, other = (ending, known) if ending.exit_code is None else (known, ending)
        merged = (own if own is not None else theirs for own, theirs in zip(best, other, strict=True))
        self.ending = Ending._make(merged)
        self.name = self.name or ending.name
        self.is_restarted |= ending.restart_count is not None

    def add_victim(self, victim: Victim | None) -> None:
        is_new = victim is not None and not victim.is_backlog
        self.logged_kills = max(self.logged_kills, self.earlier_kills * is_new) + 1
        if victim and self.logged_kills > self.reported_kills:
            self.victims = (*self.victims, victim)[-_MOST_VICTIMS:]


@dataclass(eq=False, slots=True)
class PodRuns:
    """A pod's runs, oldest first, and the kills that its own cgroup counted."""

    seen_s: float  # monotonic
    names: PodName | None = None
    api: ApiPod | None = None
    limit_bytes: int | None = None
    runs: list[Run] = field(default_factory=list)
    processes_killed: int = 0
    # The passes in which a kill was traced to a run, and the times of those that never were.
    traced_passes: list[int] = field(default_factory=list)
    untraced_s: deque[float] | None = None

    def drop_old_runs(self, keep: Container[Run]) -> list[Run]:
        """Removes and returns the runs that no source lists any more."""
        old: list[Run] = []
        for name in {run.name for run in self.runs} if len(self.runs) > _KEPT_RUNS else ():
            old += [run for run in self.runs if run.name == name and run not in keep][:-_KEPT_RUNS]
        self.runs = [run for run in self.runs if run not in old]
        return old

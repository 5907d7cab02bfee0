"""Notices OOM kills and restarts, from sources that each miss some, that overlap, and that come late."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nodeagent.features.events import run_events
from nodeagent.features.events.endings import Ending, PodName, endings_in_runtime, endings_in_status
from nodeagent.features.events.incident import Incident, Past
from nodeagent.features.events.model import OOM_KILLED
from nodeagent.features.events.near_limit import STEP_RATIO, NearLimit
from nodeagent.features.events.processes import ProcessReader, SeenProcess
from nodeagent.features.events.runs import PodRuns, Run
from nodeagent.features.pods.model import OomCount
from nodeagent.model.cluster import ApiPod
from nodeagent.model.snapshot import Container, Pod, Snapshot
from nodeagent.sources.oom_log import DetailedKill, LoggedKill

SETTLE_S = 3  # for the other sources to speak of the same incident
PATIENCE_S = 15  # for one that is late
SAME_INCIDENT_S = 15  # a container that ends this soon after a kill has ended because of it
_KEPT_FOR_S = 600
_TIDY_EVERY_S = 30
_KEPT_TRACES = 50
_SIGKILL_EXIT_CODE = 137


class _Untraced(NamedTuple):
    """Kills that a pod's cgroup counted on v2, whose container is not known yet."""

    kills: int
    in_pass: int
    time_s: float
    monotonic_s: float


class ContainerWatch:
    def __init__(self, past: Past, processes: ProcessReader) -> None:
        self._noted, self._horizon_s, self._has_earlier_sample = past.noted, past.horizon_s, bool(past.last)
        self._processes = processes
        self._near_limit = NearLimit(processes)
        self._pods: dict[str, PodRuns] = {}
        self._runs: dict[str, Run] = {}
        self._pending: dict[Run, float] = {}  # since when
        self._untraced: dict[str, _Untraced] = {}
        self._counts: Mapping[str, OomCount] = {}
        self._runtime_containers: object = None
        self._pass = 0
        self._wall_s = self._now_s = self._tidied_s = 0.0
        if past.last:
            self._recall(past.last)

    def update(
        self,
        snapshot: Snapshot,
        changed: Iterable[ApiPod],
        counts: Mapping[str, OomCount],
        logged: Iterable[LoggedKill],
    ) -> list[Incident]:
        """Takes a Snapshot and the news since the last, and returns the incidents that are now clear."""
        self._pass += 1
        self._wall_s, self._now_s = snapshot.time_s, snapshot.monotonic_s
        self._horizon_s = min(self._horizon_s, self._wall_s)  # the clock may have been set back
        self._read_cgroups(snapshot, counts)
        for kill in logged:
            run = self._run(kill.pod_uid, kill.container_id)
            run.add_victim(kill.victim if isinstance(kill, DetailedKill) else None)
            self._raise_kills(run, run.logged_kills)
        for api in changed:
            self._read_status(api)
        if snapshot.runtime.containers is not self._runtime_containers:
            self._runtime_containers = snapshot.runtime.containers
            for names, ending in endings_in_runtime(snapshot.runtime):
                self._pod(names.uid).names = names
                self._add_ending(names.uid, ending)
        self._counts = counts
        incidents = [*self._trace(), *self._settle(snapshot.cluster.pods_listed)]
        if self._now_s - self._tidied_s >= _TIDY_EVERY_S:
            self._tidy(snapshot)
        return incidents

    def finish(self) -> list[Incident]:
        """Returns what is still waiting for a source, because the agent stops."""
        self._now_s += PATIENCE_S + SETTLE_S
        traced = list(self._trace())
        self._now_s += PATIENCE_S + SETTLE_S
        return [*traced, *self._settle(has_api=False)]

    def _pod(self, uid: str) -> PodRuns:
        if uid not in self._pods:
            self._pods[uid] = PodRuns(self._now_s)
        return self._pods[uid]

    def _run(self, uid: str, container_id: str) -> Run:
        if container_id not in self._runs:
            run = self._runs[container_id] = Run(container_id, uid)
            run.recall(self._noted)
            self._pod(uid).runs.append(run)
        return self._runs[container_id]

    def _recall(self, last: Snapshot) -> None:
        """Learns what ran when the agent stopped, to tell what has happened since."""
        for pod in last.pods:
            for container in pod.containers:
                run = self._first_sight(pod, container)
                run.seen_s = last.time_s
                if container.cgroup:
                    run.limit_bytes = container.cgroup.limits.memory_bytes
                    kills = max(run.kills, container.cgroup.oom_events or 0)
                    run.kills = run.reported_kills = run.earlier_kills = kills

    def _first_sight(self, pod: Pod, container: Container) -> Run:
        """Enters a running container. Without the API and the runtime, only this shows a restart."""
        run, known = self._run(pod.uid, container.id), self._pod(pod.uid)
        run.name, run.created_s = container.name, container.created_s
        known.names = PodName(pod.uid, pod.namespace, pod.name)
        run.is_killed_whole = bool(container.cgroup and container.cgroup.limits.kills_as_group)
        known.limit_bytes = pod.cgroup.limits.memory_bytes
        for earlier in known.runs:
            if earlier.name == run.name and earlier.seen_s is not None and not earlier.is_restarted:
                earlier.is_restarted = True
                self._pending.setdefault(earlier, self._now_s)
        return run

    def _read_cgroups(self, snapshot: Snapshot, counts: Mapping[str, OomCount]) -> None:
        """Goes over every container in every pass, so it does little for a healthy one."""
        runs, time_s, near_limit = self._runs, snapshot.time_s, self._near_limit
        for pod in snapshot.pods:
            for container in pod.containers:
                run = runs.get(container.id)
                if run is None or run.seen_s is None:
                    run = self._first_sight(pod, container)
                run.seen_s = time_s
                if not (cgroup := container.cgroup):
                    continue
                if cgroup.activity.oom_kills:
                    self._read_counter(run, cgroup.oom_events or 0)
                run.limit_bytes = cgroup.limits.memory_bytes
                if (limit_bytes := run.limit_bytes or pod.cgroup.limits.memory_bytes) and cgroup.memory:
                    rss_bytes = cgroup.memory.rss_bytes or 0
                    if abs(rss_bytes - run.considered_bytes) > STEP_RATIO * limit_bytes:
                        near_limit.consider(run, cgroup, rss_bytes, limit_bytes)
            if processes_killed := pod.cgroup.activity.oom_kills:
                self._read_pod_counter(pod, processes_killed, counts)
        near_limit.look(but_not_at=self._pending)

    def _read_counter(self, run: Run, kills: int) -> None:
        if self._pass == 1:
            run.earlier_kills = max(run.earlier_kills, kills)
        if kills > run.kills:
            run.counted_s, run.is_caught_up = self._wall_s, self._pass == 1
            self._raise_kills(run, kills)

    def _read_pod_counter(self, pod: Pod, processes_killed: int, counts: Mapping[str, OomCount]) -> None:
        known = self._pod(pod.uid)
        has_risen, known.processes_killed = processes_killed > known.processes_killed, processes_killed
        if has_risen and self._pass > 1 and (count := counts.get(pod.uid)):
            known.names = PodName(pod.uid, pod.namespace, pod.name)
            before = self._counts.get(pod.uid)
            waiting = self._untraced.get(pod.uid, _Untraced(0, self._pass, self._wall_s, self._now_s))
            kills = waiting.kills + count.kills - (before.kills if before else 0)
            self._untraced[pod.uid] = waiting._replace(kills=kills)

    def _read_status(self, api: ApiPod) -> None:
        known = self._pod(api.local_uid)
        known.names, known.api = PodName(api.local_uid, api.namespace, api.name), api
        for ending in endings_in_status(api):
            self._add_ending(api.local_uid, ending)

    def _add_ending(self, uid: str, ending: Ending) -> None:
        run = self._run(uid, ending.container_id)
        run.add_ending(ending)
        if ending.reason == OOM_KILLED and not run.is_restart_reported:
            self._raise_kills(run, 1)
        if run.is_restarted and not run.is_restart_reported:
            self._pending.setdefault(run, self._now_s)

    def _raise_kills(self, run: Run, kills: int) -> None:
        if kills > run.kills:
            known = self._pod(run.uid)
            traced = [self._pass] * min(kills - run.kills, _KEPT_TRACES)
            known.traced_passes = [*known.traced_passes, *traced][-_KEPT_TRACES:]
            run.kills = kills
            self._pending.setdefault(run, self._now_s)

    def _trace(self) -> Iterator[Incident]:
        """Finds the containers of the kills that only a pod's cgroup counted. The runtime misses some."""
        for uid, untraced in list(self._untraced.items()):
            known = self._pods[uid]
            # The API's news may be a pass ahead of the counter.
            kills = untraced.kills - sum(each >= untraced.in_pass - 1 for each in known.traced_passes)
            if kills > 0 and self._now_s - untraced.monotonic_s < PATIENCE_S:
                continue
            del self._untraced[uid]
            known.traced_passes = []
            for run in self._just_ended(known, untraced.time_s)[: max(kills, 0)]:
                run.kills, kills = 1, kills - 1
                self._pending.setdefault(run, untraced.monotonic_s)
            is_explained = any(
                run.is_killed_whole and run.kills and _ended_near(run, untraced.time_s) for run in known.runs
            )
            if kills > 0 and known.names and not is_explained:
                known.untraced_s = deque([*(known.untraced_s or ()), untraced.time_s], _KEPT_TRACES)
                yield run_events.untraced_kill(known.names, untraced.time_s, kills)

    def _just_ended(self, known: PodRuns, counted_s: float) -> list[Run]:
        """Returns the runs that ended at about that time, and may have been killed."""
        return [
            run
            for run in known.runs
            if not run.kills and not run.is_restart_reported
            if (run.ending or run.seen_s != self._wall_s) and _ended_near(run, counted_s)
            if not run.ending or run.ending.exit_code in (None, _SIGKILL_EXIT_CODE)
        ]

    def _settle(self, has_api: bool) -> Iterator[Incident]:
        for run, since_s in list(self._pending.items()):
            known, waited_s = self._pods[run.uid], self._now_s - since_s
            lacks_status = run.is_restarted and has_api and (not run.ending or run.ending.exit_code is None)
            is_unclear = lacks_status or not run.name or not known.names
            if waited_s < (PATIENCE_S if is_unclear else SETTLE_S) or run.uid in self._untraced:
                continue
            del self._pending[run]
            incidents = [*self._kills(run, known), *self._restart(run, known)]
            yield from (each for each in incidents if each.event.time_s >= self._horizon_s)

    def _kills(self, run: Run, known: PodRuns) -> Iterator[Incident]:
        """Yields a kill for each victim in the log, and one for all the others."""
        count, victims = run.kills - run.reported_kills, run.victims
        if run.is_killed_whole:  # the kernel may strike again while the processes are dying
            count, victims = min(count, int(not run.reported_kills)), victims[:1]
        victims, run.victims, run.reported_kills = victims[-count:], (), run.kills
        if not count or not known.names:
            return
        if unlogged := count - len(victims):
            run.killed_s = run.counted_s or run.ended_s or self._wall_s
            if not self._is_old_news(run, known, run.killed_s):
                yield run_events.kill(known, run, run.killed_s, self._suspect(run, run.killed_s), unlogged)
        for victim in victims:
            run.killed_s = self._wall_s - max(0, self._now_s - victim.monotonic_s)
            process = victim if victim.name else self._suspect(run, run.killed_s)
            yield run_events.kill(known, run, run.killed_s, process)
        run.largest, run.considered_bytes, run.is_caught_up = None, 0, False

    def _suspect(self, run: Run, killed_s: float) -> SeenProcess | None:
        """Returns the largest process that was seen before a kill, unless it has survived."""
        if not run.largest or killed_s > run.suspected_until_s:
            return None
        is_running = run.seen_s == self._wall_s and run.ending is None
        return None if is_running and self._processes.is_alive(run.largest) else run.largest

    def _is_old_news(self, run: Run, known: PodRuns, killed_s: float) -> bool:
        if run.is_caught_up:  # with no earlier sample to compare with, it may have been months ago
            return not self._has_earlier_sample
        return any(abs(killed_s - time_s) <= SAME_INCIDENT_S for time_s in known.untraced_s or ())

    def _restart(self, run: Run, known: PodRuns) -> Iterator[Incident]:
        if run.is_restarted and not run.is_restart_reported and known.names:
            run.is_restart_reported, ended_s = True, run.ended_s or self._wall_s
            if run.killed_s is None or run.killed_s < ended_s - SAME_INCIDENT_S:
                yield run_events.restart(known, run, ended_s)

    def _tidy(self, snapshot: Snapshot) -> None:
        self._tidied_s = self._now_s
        present = {pod.uid for pod in snapshot.pods}.union(
            snapshot.cluster.pods, (box.pod_uid for box in snapshot.runtime.sandboxes.values())
        )
        busy = {run.uid for run in self._pending}.union(self._untraced)
        for uid, known in list(self._pods.items()):
            if uid in present or uid in busy:
                known.seen_s, old = self._now_s, known.drop_old_runs(self._pending)
            else:
                # One that had an incident stays for a while, in case a source only lost sight of it.
                had_incident = any(run.kills or run.is_restart_reported for run in known.runs)
                is_kept = had_incident and self._now_s - known.seen_s <= _KEPT_FOR_S
                known.api, old = None, [] if is_kept else self._pods.pop(uid).runs
            for run in old:
                del self._runs[run.id]


def _ended_near(run: Run, time_s: float) -> bool:
    return run.ended_s is not None and abs(run.ended_s - time_s) <= SAME_INCIDENT_S

"""Adds rates and culprits to a round's figures, and runs the searches that were asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from nodeagent.clock import Clock
from nodeagent.features.disk.culprits import Culprits
from nodeagent.features.disk.found import Found, Subject
from nodeagent.features.disk.layer_alarms import LayerAlarms
from nodeagent.features.disk.owner_growth import OwnerGrowth
from nodeagent.features.disk.plan import FinishedPlan, Places, PodPlan
from nodeagent.features.disk.pod_paths import PodSearch
from nodeagent.features.disk.readings import Needs, Readings
from nodeagent.features.disk.searches import UNEXPLAINED, Searches
from nodeagent.features.disk.stray_paths import explained_paths, search_strays
from nodeagent.model.cluster import ClusterView
from nodeagent.model.snapshot import Pod
from nodeagent.model.storage import PodStorage, Storage

_MOST_OWNERS_OF_A_POD = 32


class _Subjects(Mapping[str, Subject]):
    """Each pod that has figures. Few are ever looked up, so none is made beforehand."""

    def __init__(self, running: Sequence[Pod], cluster: ClusterView, pods: Mapping[str, PodStorage]) -> None:
        self._running = {pod.uid: pod for pod in running}
        self._known = cluster.pods
        self._pods = pods

    def __getitem__(self, uid: str) -> Subject:
        if pod := self._running.get(uid):
            return Subject(uid, pod.namespace, pod.name, pod.containers, pod.api, self._pods[uid])
        api = self._known[uid]
        return Subject(uid, api.namespace, api.name, (), None, self._pods[uid])

    def __iter__(self) -> Iterator[str]:
        return (uid for uid in self._pods if uid in self._running or uid in self._known)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Finder:
    """Belongs to the disk thread, except for `searches.ask`."""

    def __init__(self, readings: Readings, places: Places, clock: Clock, wake: Callable[[], None]) -> None:
        self.searches = Searches(readings, wake)
        self.explained_paths: tuple[str, ...] = ()  # only while unexplained space is searched
        self._places = places
        self._clock = clock
        self._growth: dict[str, OwnerGrowth] = {}
        self._culprits = Culprits(readings, places.kubelet_root)
        self._alarms = LayerAlarms(readings)
        self._storage = Storage()
        self._subjects: Mapping[str, Subject] = {}
        self._owned_dirs: Sequence[str] = ()

    def follow(self, plans: Mapping[str, PodPlan | FinishedPlan]) -> None:
        """Has the plans' next figures come with rates."""
        to_monotonic_s = self._clock.monotonic_s() - self._clock.wall_s()
        earlier, self._growth = self._growth, {}
        for uid, plan in plans.items():
            owners = plan._owners
            growth = self._growth[uid] = owners.growth or earlier.get(uid) or OwnerGrowth()
            growth.to_monotonic_s, growth.has_news = to_monotonic_s, False
            if owners.growth is None:
                owners.follow_with(growth)

    def note_round(
        self, storage: Storage, running: Sequence[Pod], cluster: ClusterView, owned_dirs: Sequence[str]
    ) -> None:
        self._storage, self._owned_dirs = storage, owned_dirs
        self._subjects = _Subjects(running, cluster, storage.pods)
        changed = [uid for uid, growth in self._growth.items() if growth.has_news]
        self._alarms.note_round(storage, self._subjects, changed)
        self._culprits.suspect(self._subjects, changed, self._clock.monotonic_s())

    def gather(self) -> None:
        """Asks for the readings that the searches need, and takes in what those hold."""
        self._culprits.search(self._subjects)
        if not self.searches.is_idle:
            self.explained_paths = ()
            self.searches.update(self._search)

    def pods(self) -> Mapping[str, PodStorage]:
        """Returns the last round's figures, with rates and culprits."""
        return self._culprits.named_in(self._storage.pods)

    def _search(self, need: Needs, uid: str) -> Found | None:
        if uid == UNEXPLAINED:
            self.explained_paths = explained_paths(self._places, self._owned_dirs, self._subjects.values())
            return search_strays(need, self._storage.filesystems)
        if not (subject := self._subjects.get(uid)):
            return None
        search = PodSearch(need, subject, self._places.kubelet_root)
        owners = sorted(
            subject.storage.owners, key=lambda owner: (not owner.growth_bytes_per_s, -owner.used_bytes)
        )
        for owner in owners[:_MOST_OWNERS_OF_A_POD]:
            search.add_owner(owner)
        search.add_open_files()
        if len(owners) > _MOST_OWNERS_OF_A_POD:
            search.found.problems.append(
                f"only {_MOST_OWNERS_OF_A_POD} of its {len(owners)} owners were searched"
            )
        if subject.storage.has_unmeasured:
            search.found.problems.append("a part of the pod can't be read; `nodeagent check` says why")
        return search.found

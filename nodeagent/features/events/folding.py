"""Keeps a crash loop from flooding the events: past a burst, repeats are folded into one that counts them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from nodeagent.features.events.incident import Incident
from nodeagent.features.events.model import Event

BURST_OF_SUBJECT, EVERY_S_OF_SUBJECT = 5, 1800
BURST_OF_TYPE, EVERY_S_OF_TYPE = 300, 60
_MOST_COVERED = 200


@dataclass
class _Allowance:
    """A token bucket, kept as the moment at which it is full again."""

    full_s: float
    held: Incident | None = None  # the latest, with the count of all that wait
    first_held_s: float = 0


class _Folder:
    def __init__(self, burst: int, every_s: float, key: Callable[[Incident], Hashable], where: str) -> None:
        self._burst, self._every_s, self._key, self._where = burst, every_s, key, where
        self._allowances: dict[Hashable, _Allowance] = {}

    def remember(self, incident: Incident, at_s: float) -> None:
        self._spend(self._allowances.setdefault(self._key(incident), _Allowance(at_s)), at_s)

    def pass_on(self, incidents: Iterable[Incident], now_s: float, is_last: bool) -> Iterator[Incident]:
        for incident in incidents:
            allowance = self._allowances.setdefault(self._key(incident), _Allowance(now_s))
            if allowance.held:
                allowance.held = _merged(allowance.held, incident)
            elif self._spend(allowance, now_s):
                yield incident
            else:
                allowance.held, allowance.first_held_s = incident, incident.event.time_s
        for key, allowance in list(self._allowances.items()):
            if (held := allowance.held) and (is_last or self._spend(allowance, now_s)):
                allowance.held = None
                yield held._replace(folded=(allowance.first_held_s, self._where))
            elif not held and allowance.full_s <= now_s:
                del self._allowances[key]

    def _spend(self, allowance: _Allowance, now_s: float) -> bool:
        full_s = max(allowance.full_s, now_s) + self._every_s
        if full_s > now_s + self._burst * self._every_s + 1:
            return False
        allowance.full_s = full_s
        return True


class Folding:
    """Folds the repeats of one container or filesystem, and then those of one type on the whole node.

    Its times are monotonic.
    """

    def __init__(self) -> None:
        self._by_subject = _Folder(BURST_OF_SUBJECT, EVERY_S_OF_SUBJECT, _subject, "")
        self._by_type = _Folder(BURST_OF_TYPE, EVERY_S_OF_TYPE, lambda one: one.event.type, " on this node")

    def remember(self, event: Event, at_s: float) -> None:
        """Counts an event of an earlier run, so that a restart of the agent brings no new burst."""
        self._by_subject.remember(Incident(event), at_s)
        self._by_type.remember(Incident(event), at_s)

    def pass_on(self, incidents: Iterable[Incident], now_s: float, is_last: bool = False) -> list[Incident]:
        """Returns the incidents that are to be events now. With `is_last`, nothing is held back."""
        return list(
            self._by_type.pass_on(self._by_subject.pass_on(incidents, now_s, is_last), now_s, is_last)
        )


def _subject(incident: Incident) -> Hashable:
    event = incident.event
    own = event.uid, event.container, event.evidence.volume, event.evidence.mount_point
    return event.type, incident.alike or own


def _merged(held: Incident, latest: Incident) -> Incident:
    covers = dict(list({**held.event.covers, **latest.event.covers}.items())[-_MOST_COVERED:])
    count = held.event.count + latest.event.count
    return latest._replace(event=replace(latest.event, count=count, covers=covers))

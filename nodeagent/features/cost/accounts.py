"""Turns cost items into whole microcents with dimensions, carrying each one's remainder forward."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from nodeagent.features.cost.items import STRATEGY_BY_KIND, CostData, CostItem, Subject
from nodeagent.features.cost.pricing.mapper import Mapper
from nodeagent.features.cost.pricing.table import GRAINS_PER_MICROCENT, US_PER_S
from nodeagent.features.cost.timeline import Period
from nodeagent.model.cluster import Manifest

Charge = tuple[Subject, CostData]
# By pod UID and kind: the grains of cost and of waste that are still to be charged.
Remainders = Mapping[tuple[str, str], tuple[int, int]]


@dataclass(slots=True)
class _Account:
    grains: int = 0
    waste_grains: int = 0
    subject: Subject | None = None
    # What the subject was made from.
    mapper: Mapper | None = None
    pod: Manifest | None = None
    node: Manifest | None = None


class Accounts:
    """Turns exact costs into whole microcents, and carries each remainder over.

    An account is closed, with less than a microcent in it, at the first interval that doesn't use it.
    """

    def __init__(self, remainders: Remainders | None = None) -> None:
        self._accounts: dict[str, dict[str, _Account]] = {}  # by kind and pod UID
        for (uid, kind), grains in (remainders or {}).items():
            self._accounts.setdefault(kind, {})[uid] = _Account(*grains)

    def charge(self, items: Iterable[CostItem], mapper: Mapper, period: Period) -> list[Charge]:
        """Adds the items to their accounts, and returns the charges in whole microcents.

        The items must be one node's, and its `idle` must come after its `node` and `usage`.
        """
        start_s, end_s = period.start_us / US_PER_S, period.end_us / US_PER_S
        charges, idle_microcents, reads_value = [], 0, mapper.reads_value
        used: dict[str, dict[str, _Account]] = {}
        made: dict[Subject, Subject] = {}  # so that a pod's kinds share one, which saves memory and comparing
        for kind, of_kind in groupby(items, attrgetter("kind")):
            strategy = STRATEGY_BY_KIND[kind]
            earlier, kept = self._accounts.get(kind, {}), used.setdefault(kind, {})
            for item in of_kind:
                pod, node = item.pod, item.node
                uid, manifest = (pod.uid, pod.manifest) if pod else ("", None)
                account = kept[uid] = earlier.get(uid) or _Account()
                microcents, account.grains = divmod(account.grains + item.grains, GRAINS_PER_MICROCENT)
                if kind == "usage":
                    idle_microcents -= microcents
                elif kind == "node":
                    idle_microcents += microcents
                elif kind == "idle":
                    # It takes up the others' rounding, so that pods plus idle are the node to the microcent.
                    microcents, account.grains = max(idle_microcents, 0) if item.grains else 0, 0
                waste = None
                if item.waste_grains is not None:
                    waste_grains = account.waste_grains + item.waste_grains
                    waste, account.waste_grains = divmod(waste_grains, GRAINS_PER_MICROCENT)
                subject = account.subject
                is_current = (
                    manifest is account.pod and node.manifest is account.node and mapper is account.mapper
                )
                if subject is None or not is_current or reads_value:
                    subject = Subject.of(pod, mapper.map_item(item))
                    subject = account.subject = made.setdefault(subject, subject)
                    account.mapper, account.pod, account.node = mapper, manifest, node.manifest
                data = CostData(
                    kind, strategy, microcents, subject.dimensions, start_s, end_s, node.name, waste
                )
                charges.append((subject, data))
        self._accounts = used
        return charges

    def remainders(self) -> Remainders:
        return {
            (uid, kind): (account.grains, account.waste_grains)
            for kind, of_kind in self._accounts.items()
            for uid, account in of_kind.items()
        }

"""Turns Prometheus's answers into a report like the ledgers'."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.cost.days import DAY_S, HOUR_S, ceil_hour_s, floor_hour_s
from nodeagent.features.cost.grouping import DAY, Choice, Key, choose_keys, group_name, split_keys
from nodeagent.features.cost.items import STRATEGY_BY_KIND, Subject
from nodeagent.features.cost.pricing.mapper import label_name
from nodeagent.features.cost.prometheus.api import Prometheus, Series
from nodeagent.features.cost.prometheus.queries import (
    AGENTS,
    COST,
    MINUTE_S,
    STARTED,
    TARGET_LABELS,
    WASTE,
    queries,
)
from nodeagent.features.cost.report import (
    MOST_GAPS_LISTED,
    CostReport,
    CostRow,
    Coverage,
    Gap,
    add_up,
    check_choice,
    monthly_dollars,
    row_name,
)
from nodeagent.model.times import format_time

_MOST_DAYS = 400
_HOURS_AT_ONCE = 6  # it bounds the samples that Prometheus holds for one query
_START_JITTER_S = 2
_FIRST_SCRAPE_S = 2 * MINUTE_S  # an agent that began this little before the period was not scraped before it
_CANNOT_SPLIT = (
    "Prometheus's counters can't be split by resource or by label, and have no quantities and no claims"
)
_LABELS_OF_BUILT_IN = {"node": (), "workload": ("namespace", "workload"), "pod": ("namespace", "pod")}

_Labels = Mapping[str, str]
_Target = tuple[str, ...]  # the values of TARGET_LABELS
# One target's series in one minute, by their labels.
_Reading = dict[frozenset[tuple[str, str]], float]
_Readings = Mapping[tuple[float, _Target], _Reading]  # by the minute's end


@dataclass
class _Node:
    start_s: float
    end_s: float | None = None  # if it has not come back
    is_estimated: bool = False
    billed_s: float = 0
    amounts: dict[str, Counter[tuple[str, ...]]] = field(
        default_factory=lambda: {COST: Counter(), WASTE: Counter()}
    )
    gaps: list[Gap] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # the latest of each sort


def report_from_prometheus(
    prometheus: Prometheus, by: str, strategy: str, choice: Choice, nodes: Sequence[str], now_s: float
) -> CostReport:
    """Returns the report of those nodes, or of all. Raises NodeAgentError."""
    check_choice(choice, strategy)
    # Any name may be a label of the counters; their answers will tell.
    keys = choose_keys(by, [text for text in split_keys(by) if _is_dimension(text)])
    if choice.selector or any(key.source.endswith("label") for key in keys):
        raise InputError(
            "--prometheus: the counters don't have pods' or namespaces' labels; "
            "map the label to a dimension in the pricing file, and give that to --by"
        )
    from_s = floor_hour_s(choice.from_s or 0)
    until_s = ceil_hour_s(min(choice.to_s or now_s, now_s))
    if until_s - from_s > _MOST_DAYS * DAY_S + HOUR_S:
        raise InputError(f"--prometheus: ask for at most {_MOST_DAYS} days at a time")
    sums = _Sums(keys, strategy, choice, nodes, from_s, min(until_s, now_s))
    for start_s in range(from_s, until_s, _HOURS_AT_ONCE * HOUR_S):
        sums.add_hours(prometheus, start_s, min(start_s + _HOURS_AT_ONCE * HOUR_S, until_s))
    if absent := [name for name in nodes if name not in sums.nodes] or ([] if sums.nodes else ["any node"]):
        period = f"from {format_time(from_s)} to {format_time(min(until_s, now_s))}"
        raise NodeAgentError(f"{prometheus.url} has no {COST} of {', '.join(absent)} {period}")
    sums.check_labels()
    return replace(add_up(list(sums.reports()), []), notes=[_CANNOT_SPLIT])


def _is_dimension(text: str) -> bool:
    return bool(text) and text.lower() not in ("day", "namespace", *_LABELS_OF_BUILT_IN) and ":" not in text


def _labels_for(key: Key) -> Sequence[str]:
    if key.source == "built-in":
        return _LABELS_OF_BUILT_IN.get(key.name, (key.name,))
    return () if key == DAY else (label_name(key.name),)


def _target(labels: _Labels) -> _Target:
    return tuple(labels.get(name, "") for name in TARGET_LABELS)


def _node_name(target: _Target) -> str:
    _, instance, node = target
    return node or instance


class _Sums:
    def __init__(
        self,
        keys: Sequence[Key],
        strategy: str,
        choice: Choice,
        only: Sequence[str],
        from_s: int,
        to_s: float,
    ) -> None:
        self.nodes: dict[str, _Node] = {}
        self._keys, self._strategy, self._choice, self._only = keys, strategy, choice, only
        self._from_s, self._to_s = from_s, to_s
        self._kinds = [kind for kind, name in STRATEGY_BY_KIND.items() if name == strategy]
        self._labels = {name for key in keys for name in _labels_for(key)}
        self._labels |= {"namespace"} if choice.namespace else set()
        # Without honor_labels, Prometheus renames a label that the target has too.
        grouped = sorted(f"{prefix}{name}" for name in self._labels for prefix in ("", "exported_"))
        self._queries = queries(self._kinds, grouped, to_s)
        self._seen_labels: set[str] | None = None  # None until a pod's series has come
        self._is_pod_the_agents = False
        self._departures: dict[_Target, tuple[float, _Reading]] = {}
        self._jobs: dict[tuple[str, int], str] = {}  # by node and hour, the one job that counts

    def add_hours(self, prometheus: Prometheus, start_s: int, end_s: int) -> None:
        [agents] = prometheus.query([(AGENTS, HOUR_S)], start_s, end_s)
        if not agents:
            return
        steps_s = [HOUR_S] * 3 + [MINUTE_S] * 4
        cost, waste, steady_minutes, departures, arrivals, *peaks = prometheus.query(
            list(zip(self._queries, steps_s, strict=True)), start_s, end_s
        )
        self._is_pod_the_agents |= any("pod" in each.metric and "kind" not in each.metric for each in agents)
        self._jobs = {}
        # The job that scraped a node for longest in an hour comes first, and so counts.
        points = [
            (minutes, _target(each.metric), time_s)
            for each in steady_minutes
            for time_s, minutes in each.values
        ]
        for minutes, target, time_s in sorted(points, reverse=True):
            if node := self._node(target, time_s):
                node.billed_s += minutes * MINUTE_S
        for name, answer in ((COST, cost), (WASTE, waste)):
            for series in answer:
                for time_s, amount in series.values:
                    self._add(name, series.metric, time_s, amount)
        befores, afters = _readings(departures), _readings(arrivals)
        for name, answer in zip((COST, WASTE), peaks, strict=True):
            self._add_last_scrapes(name, answer, befores, afters)
        breaks = [(*place, 0, reading) for place, reading in befores.items()]
        breaks += [(*place, 1, reading) for place, reading in afters.items()]
        for time_s, target, is_arrival, reading in sorted(breaks, key=lambda each: each[:3]):
            (self._arrive if is_arrival else self._depart)(target, time_s, reading)
        for series in agents:
            if node := self.nodes.get(_node_name(_target(series.metric))):
                node.is_estimated |= any(value for _, value in series.values)

    def check_labels(self) -> None:
        """Raises InputError if no series had a label that the report needs."""
        if self._seen_labels is not None and (missing := sorted(self._labels - self._seen_labels)):
            raise InputError(
                f"--prometheus: the cost counters have no label {missing[0]}; "
                "they have only the dimensions of the pricing file, by default namespace and workload"
            )

    def reports(self) -> Iterator[CostReport]:
        names = list(map(str, self._keys))
        # A node's own rate would count each of many short-lived nodes for a whole month.
        start_s = min(node.start_s for node in self.nodes.values())
        end_s = max(node.end_s or self._to_s for node in self.nodes.values())
        days_s = {day.name: day.end_s - day.start_s for day in self._choice.days.split(start_s, end_s)}

        def row(keys: tuple[str, ...], microcents: int, waste: int | None) -> CostRow:
            over_s = days_s.get(keys[self._keys.index(DAY)], 0) if DAY in self._keys else end_s - start_s
            monthly = monthly_dollars(microcents, over_s)
            return CostRow(row_name(keys), microcents, monthly, waste, keys if len(keys) > 1 else None)

        for name, node in sorted(self.nodes.items()):
            costs, wastes = node.amounts[COST], node.amounts[WASTE]
            monthly = monthly_dollars(costs.total(), end_s - start_s)
            gap_s = sum(gap.end_s - gap.start_s for gap in node.gaps)
            times_s = node.start_s, node.end_s or self._to_s, node.billed_s, gap_s
            yield CostReport(
                self._strategy,
                row_name(names),
                node.is_estimated,
                CostRow("total", costs.total(), monthly, wastes.total() if wastes else None),
                [row(keys, microcents, wastes.get(keys)) for keys, microcents in costs.items()],
                [Coverage(name, None, *times_s, node.gaps[-MOST_GAPS_LISTED:], list(node.problems.values()))],
                from_s=self._from_s,
                to_s=self._to_s,
                keys=names if len(names) > 1 else None,
            )

    def _day(self, end_s: float) -> str:
        return self._choice.days.name_of(floor_hour_s(end_s - 1))

    def _node(self, target: _Target, end_s: float) -> _Node | None:
        """Returns the target's node, or None if it is not wanted, or another job counts for that hour."""
        name, job = _node_name(target), target[0]
        if self._only and name not in self._only:
            return None
        if self._jobs.setdefault((name, floor_hour_s(end_s - 1)), job) != job:
            return None
        if name not in self.nodes:
            self.nodes[name] = _Node(self._from_s)
        return self.nodes[name]

    def _add(self, name: str, labels: _Labels, end_s: float, amount: float) -> None:
        kind, target = labels.get("kind", ""), _target(labels)
        if kind not in self._kinds or not math.isfinite(amount) or not (node := self._node(target, end_s)):
            return
        own = {key: value for key, value in labels.items() if not (key == "pod" and self._is_pod_the_agents)}
        values = {key: value for key in self._labels if (value := own.get(f"exported_{key}") or own.get(key))}
        is_of_pod = kind not in ("idle", "node")
        if is_of_pod:
            self._seen_labels = (self._seen_labels or set()) | values.keys()
        if self._choice.namespace and not (is_of_pod and values.get("namespace") == self._choice.namespace):
            return
        namespace, pod, workload = (values.get(key, "(none)") for key in ("namespace", "pod", "workload"))
        dimensions = tuple((key.name, values.get(label_name(key.name), "")) for key in self._keys)
        subject = Subject("", namespace, pod, workload, dimensions)
        keys = tuple(
            self._day(end_s) if key == DAY else group_name(key.name, _node_name(target), subject, kind)
            for key in self._keys
        )
        node.amounts[name][keys] += round(amount)

    def _add_last_scrapes(
        self, name: str, peaks: Sequence[Series], befores: _Readings, afters: _Readings
    ) -> None:
        """Counts what an agent billed in the minute of its restart, before the restart."""
        for series in peaks:
            labels, target = frozenset([*series.metric.items(), ("__name__", name)]), _target(series.metric)
            for time_s, peak in series.values:
                before, after = (each.get((time_s, target), {}).get(labels, 0) for each in (befores, afters))
                if peak > max(before, after):
                    self._add(name, series.metric, time_s, peak - before)

    def _depart(self, target: _Target, time_s: float, reading: _Reading) -> None:
        self._departures[target] = time_s - MINUTE_S, reading
        if time_s <= self._to_s and (node := self._node(target, time_s)):
            node.end_s = time_s - MINUTE_S

    def _arrive(self, target: _Target, time_s: float, reading: _Reading) -> None:
        """Counts what the agent billed while Prometheus didn't see it, as far as that is in the period."""
        left_s, before = self._departures.pop(target, (None, {}))
        if not (node := self._node(target, time_s)):
            return
        is_first = node.end_s is None and node.start_s == self._from_s and left_s is None
        started_s, shown_s, node.end_s = _started_s(reading), min(time_s, self._to_s), None
        if left_s is not None and not _has_restarted(before, reading):
            unseen_s = left_s
        elif left_s is not None or (started_s or 0) >= self._from_s - _FIRST_SCRAPE_S:
            before = {}
            unseen_s = min(max(started_s or time_s - MINUTE_S, self._from_s, left_s or 0), shown_s)
            if left_s is not None and unseen_s > left_s:
                node.gaps.append(Gap(left_s, unseen_s))
        else:
            before, unseen_s = reading, shown_s
            node.problems["late"] = f"its cost before it was scraped at {format_time(shown_s)} is left out"
        if is_first:
            node.start_s = unseen_s
        node.billed_s += shown_s - unseen_s
        if shown_s - unseen_s > 5 * MINUTE_S:
            node.problems["unseen"] = (
                f"it was not scraped from {format_time(unseen_s)} to {format_time(shown_s)}; that time's "
                "cost is dated at its end, and lacks the workloads that ended meanwhile"
            )
        for labels, value in reading.items():
            earlier = before.get(labels, 0)
            if (series := dict(labels))["__name__"] != STARTED:
                self._add(series["__name__"], series, time_s, value - earlier if value >= earlier else value)


def _readings(answer: Sequence[Series]) -> _Readings:
    readings: defaultdict[tuple[float, _Target], _Reading] = defaultdict(dict)
    for series in answer:
        labels, target = frozenset(series.metric.items()), _target(series.metric)
        for time_s, value in series.values:
            readings[time_s, target][labels] = value
    return readings


def _started_s(reading: _Reading) -> float | None:
    return max((value for labels, value in reading.items() if ("__name__", STARTED) in labels), default=None)


def _has_restarted(before: _Reading, after: _Reading) -> bool:
    first_s, second_s = _started_s(before), _started_s(after)
    if first_s is not None and second_s is not None:
        return abs(second_s - first_s) > _START_JITTER_S
    return any(value < before.get(labels, 0) for labels, value in after.items() if ("kind", "node") in labels)

"""Where a live `nodeagent top` gets its reports: from one node, or from a fleet."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from nodeagent.client.fleet import Answers, Question, Unanswered
from nodeagent.client.follower import PERIOD_S, Follower
from nodeagent.errors import NodeAgentError
from nodeagent.features.pods.model import PodReport

_REDRAW_S = 1  # answers trickle in, and each redraw sorts the whole cluster


class Reports(NamedTuple):
    reports: Sequence[PodReport]
    nodes_asked: int | None = None  # None in a view of one node
    unanswered: Sequence[Unanswered] = ()
    problem: str | None = None
    is_past: bool = False

    @classmethod
    def of(cls, answers: Answers[PodReport], nodes_asked: int | None) -> "Reports":
        reports = [replace(answer.report, node=answer.node) for answer in answers.answered]
        return cls(reports, nodes_asked, answers.unanswered)


ReadAt = Callable[[float | None], PodReport]  # None is the present


class Feed(Protocol):
    def poll(self, is_paused: bool, at_s: float | None = None) -> Reports:
        """Returns the reports of a moment or the latest, as the same object for as long as nothing is new."""


class NodeFeed:
    def __init__(self, read: ReadAt, at_s: float | None = None, *, is_a_copy: bool = False) -> None:
        self._read, self._at_s, self._is_a_copy = read, at_s, is_a_copy
        self._latest = Reports([read(at_s)], is_past=is_a_copy or at_s is not None)
        self._read_s = time.monotonic()

    def poll(self, is_paused: bool, at_s: float | None = None) -> Reports:
        is_past, has_moved = self._is_a_copy or at_s is not None, at_s != self._at_s
        if has_moved or not (is_paused or is_past or time.monotonic() - self._read_s < PERIOD_S):
            try:
                self._latest = Reports([self._read(at_s)], is_past=is_past)
            except NodeAgentError as error:  # the agent may be restarting, or there is a gap
                kept = [] if has_moved else self._latest.reports  # never another moment's
                self._latest = Reports(kept, problem=str(error), is_past=is_past)
            self._at_s, self._read_s = at_s, time.monotonic()
        return self._latest


class FleetFeed:
    def __init__(
        self,
        follower: Follower[PodReport],
        question_at: Callable[[float | None], Question[PodReport]],
        at_s: float | None,
    ) -> None:
        self._follower, self._question_at, self._at_s = follower, question_at, at_s
        self._latest = Reports([], self._nodes_asked())
        self._changes, self._taken_s = 0, 0.0

    def poll(self, is_paused: bool, at_s: float | None = None) -> Reports:
        follower = self._follower
        if at_s != self._at_s:
            self._at_s, self._latest, self._taken_s = at_s, Reports([], self._nodes_asked()), 0
            follower.ask_instead(self._question_at(at_s), only_once=at_s is not None)
            self._changes = follower.changes
        follower.is_paused = is_paused = is_paused and at_s is None
        is_due = follower.changes != self._changes and time.monotonic() - self._taken_s >= _REDRAW_S
        if is_due and not is_paused:
            self._changes, self._taken_s = follower.changes, time.monotonic()
            answers = follower.latest()
            problem = follower.problem or follower.remedy(answers)
            self._latest = Reports.of(answers, self._nodes_asked())._replace(
                problem=problem, is_past=at_s is not None
            )
        return self._latest

    def _nodes_asked(self) -> int | None:
        return None if self._follower.fleet.is_one_node else len(self._follower.targets)

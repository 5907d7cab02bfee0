"""A fleet that stays open for many requests, and whose nodes are known by name."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from nodeagent.client.fleet import (
    NODES_PER_EXTRA_S,
    Answer,
    Answers,
    Fleet,
    NoReportError,
    Question,
    Target,
    ask_all,
    list_targets,
)
from nodeagent.client.follower import RELIST_S
from nodeagent.formats.health import AgentHealthSchema

T = TypeVar("T")
Run = Callable[[Coroutine[Any, Any, Any]], Any]

_NAMING_S = 3
_OWN_NAME = Question("health", AgentHealthSchema, lambda health: None)


def run_on_one_loop() -> Run:
    """Returns a function by which any thread runs a coroutine on one loop, as kept connections need."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="fleet", daemon=True).start()
    return lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result()


class Nodes:
    """Any thread may use it. Its methods raise NodeAgentError if the agents can't be listed."""

    def __init__(self, fleet: Fleet, run: Run = asyncio.run) -> None:
        self.fleet, self._run = fleet, run
        self._listing = threading.Lock()
        self._targets: dict[str, Target] = {}  # by the node's name
        self._own_names: dict[Target, str] = {}  # of agents that the user named by their addresses
        self._listed_s: float | None = None

    def by_name(self) -> Mapping[str, Target]:
        with self._listing:
            if self._listed_s is None or time.monotonic() - self._listed_s >= RELIST_S:
                self._targets, self._listed_s = self._run(self._list()), time.monotonic()
            return self._targets

    def ask_all(self, question: Question[T], least_timeout_s: float = 0) -> Answers[T]:
        """Asks every node. `least_timeout_s` raises a deadline that the user has not set."""
        targets, timeout_s = self.by_name(), self.fleet.timeout_s
        if self.fleet.extends_timeout:
            timeout_s = max(timeout_s, least_timeout_s) + len(targets) // NODES_PER_EXTRA_S
        outcomes = self._run(ask_all(self.fleet, list(targets.values()), question, timeout_s))
        named: dict[Target, Any] = {}
        for name, target in targets.items():
            outcome, known = outcomes[target], Target(name, target.agent)
            named[known] = (
                Answer(name, outcome.report)
                if isinstance(outcome, Answer)
                else outcome._replace(target=known)
            )
        return Answers.of(named, named)

    def fetch(self, node: str, path: str, params: Mapping[str, str]) -> bytes:
        """Returns one node's body as it came. Raises NoReportError."""
        if (target := self.by_name().get(node)) is None:
            raise NoReportError("no_data", f"there is no node {node} here; the first page lists the nodes")
        return self._run(self._fetch(target, path, params))  # type: ignore[no-any-return]

    async def _fetch(self, target: Target, path: str, params: Mapping[str, str]) -> bytes:
        try:
            async with asyncio.timeout(self.fleet.timeout_s):
                return await self.fleet.fetch(target, path, params)
        except TimeoutError:
            raise NoReportError("slow", f"its agent gave no answer in {self.fleet.timeout_s:g} s") from None

    async def _list(self) -> dict[str, Target]:
        targets = await list_targets(self.fleet)
        if nameless := [each for each in targets if not each.node and each not in self._own_names]:
            for target, outcome in (await ask_all(self.fleet, nameless, _OWN_NAME, _NAMING_S)).items():
                if isinstance(outcome, Answer) and outcome.node not in self._own_names.values():
                    self._own_names[target] = outcome.node
        return {self._own_names.get(target, target.name): target for target in targets}

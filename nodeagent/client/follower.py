"""Keeps asking a fleet on a thread of its own, so that a live view waits for no node."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import aclosing
from typing import Generic, TypeVar

from nodeagent.client.fleet import (
    AT_ONCE,
    Answer,
    Answers,
    Fleet,
    Question,
    Target,
    Unanswered,
    ask,
    list_targets,
)
from nodeagent.errors import NodeAgentError

PERIOD_S = 2.0
REQUESTS_PER_S = 25  # so a larger cluster is asked less often
RELIST_S = 30.0
_NOTICE_S = 0.1  # until a new question is asked

T = TypeVar("T")


class Follower(Generic[T]):
    def __init__(self, fleet: Fleet, question: Question[T], *, only_once: bool = False) -> None:
        self.is_paused = False
        self.problem: str | None = None  # why the list of agents is old
        self.changes = 0  # it grows whenever `latest` has something new
        self.targets: Sequence[Target] = ()
        self.fleet = fleet
        self._question, self._asks_only_once = question, only_once
        self._outcomes: dict[Target, Answer[T] | Unanswered] = {}
        self._listed: Future[None] = Future()
        self._crash: BaseException | None = None
        self._is_stopping = False

    def start(self) -> None:
        """Returns once it knows whom to ask. Raises NodeAgentError if it can't find out."""
        self.fleet.log_in()
        threading.Thread(target=self._run, name="follower", daemon=True).start()
        self._listed.result()

    def stop(self) -> None:
        """Asks the thread to end before its next round, without waiting."""
        self._is_stopping = True

    def ask_instead(self, question: Question[T], *, only_once: bool) -> None:
        """Drops the answers so far, and asks this from now on."""
        self._question, self._asks_only_once, self._outcomes = question, only_once, {}
        self.changes += 1

    def latest(self) -> Answers[T]:
        """Returns each agent's last outcome. One that is still asked for the first time has none."""
        if self._crash:
            raise self._crash
        return Answers.of(self.targets, self._outcomes)

    def remedy(self, answers: Answers[T]) -> str | None:
        """Returns what to try if every agent has been asked in vain."""
        is_whole = len(answers.unanswered) == len(self.targets)
        return self.fleet.remedy_for_silence() if is_whole and answers.is_silence else None

    def _run(self) -> None:
        try:
            asyncio.run(self._follow())
        except BaseException as error:  # noqa: BLE001 - the view's thread raises it
            self._crash = error
            self.changes += 1
            if not self._listed.done():
                self._listed.set_exception(error)

    async def _follow(self) -> None:
        loop, places = asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)
        asking: set[Target] = set()

        async def ask_in_turn(target: Target) -> None:
            async with places:
                question = None
                while question is not self._question:  # it can change while the agent answers
                    question = self._question
                    outcome = await ask(self.fleet, target, question, loop.time() + self.fleet.timeout_s)
                self._outcomes[target] = outcome
            asking.discard(target)
            self.changes += 1

        async with aclosing(self.fleet), asyncio.TaskGroup() as tasks:
            listed_s = loop.time()
            try:
                self.targets = await list_targets(self.fleet)
            except NodeAgentError as error:
                self._listed.set_exception(error)
                return
            self._listed.set_result(None)
            while not self._is_stopping:
                asked = self._question
                if not self.is_paused:
                    if loop.time() - listed_s >= RELIST_S:
                        listed_s = loop.time()
                        await self._relist()
                    for target in self.targets:
                        if target not in asking and not (self._asks_only_once and target in self._outcomes):
                            asking.add(target)
                            tasks.create_task(ask_in_turn(target))
                due_s = loop.time() + max(PERIOD_S, len(self.targets) / REQUESTS_PER_S)
                while asked is self._question and (left_s := due_s - loop.time()) > 0:
                    await asyncio.sleep(min(left_s, _NOTICE_S))

    async def _relist(self) -> None:
        try:
            self.targets, self.problem = await list_targets(self.fleet), None
        except NodeAgentError as error:
            self.problem = str(error)
        self._outcomes = {each: self._outcomes[each] for each in self.targets if each in self._outcomes}
        self.changes += 1

"""Asks for a search again and again, until it is complete or the user has waited enough."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import aclosing, suppress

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
from nodeagent.client.follower import REQUESTS_PER_S
from nodeagent.features.disk.model import PathsReport
from nodeagent.features.disk.schema import PathsReportSchema

_ASK_EVERY_S = 1.0

Show = Callable[[list[Answer[PathsReport]]], None]


def poll_agents(
    fleet: Fleet, query: Mapping[str, str], wait_s: float, show: Show, nodes: Collection[str] | None = None
) -> Answers[PathsReport]:
    """Returns the last word of each agent, or of those on `nodes`. Ctrl-C ends the wait."""
    question: Question[PathsReport] = Question("disk/paths", PathsReportSchema, lambda report: report, query)
    outcomes: dict[Target, Answer[PathsReport] | Unanswered] = {}

    async def follow(target: Target, places: asyncio.Semaphore, until_s: float) -> None:
        loop = asyncio.get_running_loop()
        while True:
            async with places:
                outcome = outcomes[target] = await ask(fleet, target, question, loop.time() + fleet.timeout_s)
            if isinstance(outcome, Unanswered) or outcome.report.complete or loop.time() >= until_s:
                return
            show([each for each in outcomes.values() if isinstance(each, Answer)])
            await asyncio.sleep(min(max(_ASK_EVERY_S, len(outcomes) / REQUESTS_PER_S), until_s - loop.time()))

    async def follow_all() -> None:
        async with aclosing(fleet):
            for target in await list_targets(fleet):
                if nodes is None or target.node is None or target.node in nodes:
                    outcomes[target] = Unanswered(target, "slow", "it had not answered yet")
            places, until_s = asyncio.Semaphore(AT_ONCE), asyncio.get_running_loop().time() + wait_s
            await asyncio.gather(*(follow(target, places, until_s) for target in list(outcomes)))

    fleet.log_in()
    try:
        asyncio.run(follow_all())
    except KeyboardInterrupt:
        if not any(isinstance(each, Answer) for each in outcomes.values()):
            raise
    return Answers.of(outcomes, outcomes)


def poll_here(ask_once: Callable[[], PathsReport], wait_s: float, show: Show) -> Answers[PathsReport]:
    """Does the same with an agent in this process."""
    until_s, report = time.monotonic() + wait_s, ask_once()
    with suppress(KeyboardInterrupt):
        while not report.complete and time.monotonic() < until_s:
            show([Answer(report.node, report)])
            time.sleep(_ASK_EVERY_S / 2)
            report = ask_once()
    return Answers([Answer(report.node, report)])

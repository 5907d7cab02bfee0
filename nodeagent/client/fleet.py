"""Asks several agents one question, with bounded concurrency and one deadline."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

from nodeagent.errors import NodeAgentError

if TYPE_CHECKING:
    from nodeagent.formats.wire import WireSchema

AT_ONCE = 64
NODES_PER_EXTRA_S = 25

T = TypeVar("T")
Reason = Literal["down", "slow", "refused", "version", "no_agent", "no_data", "error"]


class NoReportError(NodeAgentError):
    """One agent gave no report. The others can still be shown."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Target(NamedTuple):
    node: str | None  # known beforehand only in a cluster
    agent: str | None  # a URL, or a pod's NAMESPACE/NAME; None on a node that has no agent

    @property
    def name(self) -> str:
        return self.node or self.agent or ""


class Fleet(ABC):
    """Some agents, and the way to them."""

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.extends_timeout = False  # it is a default, to which a large cluster adds
        self.notes: list[str] = []  # what the last `targets` could not find out
        self.is_one_node = False  # the user named it or its pod, so a view looks as it does on that node

    def log_in(self) -> None:  # noqa: B027 - most fleets have nothing to do
        """Gets credentials. It may wait for the user, so the deadline starts afterwards."""

    @abstractmethod
    async def targets(self) -> Sequence[Target]:
        """Returns whom to ask, with the likeliest to answer first. Raises NodeAgentError."""

    @abstractmethod
    async def fetch(self, target: Target, path: str, params: Mapping[str, str]) -> bytes:
        """Returns the body of a GET. Raises NoReportError."""

    async def list_objects(self, item: type[T], path: str) -> list[T]:
        """Returns a list from the API server, with the user's rights. Raises NodeAgentError."""
        raise NodeAgentError("that needs the API server, and so -A or --node")

    def remedy_for_silence(self) -> str | None:
        """Returns what to try when no agent could be reached."""
        return None

    async def aclose(self) -> None:  # noqa: B027 - likewise
        """Closes the connections."""


@dataclass(frozen=True)
class Question(Generic[T]):
    name: str  # of the route below /api/v1/
    schema: "type[WireSchema]"
    # Cuts each report down to what the view needs, as it arrives, so that all are never held whole.
    # It may refuse one with NoReportError.
    keep: Callable[[Any], T]
    params: Mapping[str, str] = field(default_factory=dict)
    unneeded: tuple[str, ...] = ()  # fields that aren't even loaded, as marshmallow's `exclude` names them
    # More to find out while the agents answer. It has the same deadline, and must catch its own errors.
    meanwhile: Callable[[Fleet], Awaitable[None]] | None = None


class Answer(NamedTuple, Generic[T]):
    node: str
    report: T


class Unanswered(NamedTuple):
    target: Target
    reason: Reason
    error: str

    def to_json(self) -> dict[str, str]:
        known = {key: value for key, value in self.target._asdict().items() if value}
        return known | {"reason": self.reason, "error": self.error}


class Answers(NamedTuple, Generic[T]):
    answered: Sequence[Answer[T]]
    unanswered: Sequence[Unanswered] = ()

    @property
    def is_silence(self) -> bool:
        """Tells whether no agent answered at all, and some were waited for, as behind a firewall."""
        return not self.answered and any(each.reason == "slow" for each in self.unanswered)

    def of_one_pod(self) -> "Answers[T]":
        """Leaves out the nodes that know nothing of a pod, unless all say so."""
        others = [each for each in self.unanswered if each.reason != "no_data"]
        return Answers(self.answered, others) if self.answered else self

    @staticmethod
    def of(targets: Iterable[Target], outcomes: Mapping[Target, Answer[T] | Unanswered]) -> "Answers[T]":
        """Parts the targets' outcomes. Nodes go by their names, and URLs stay in the user's order."""
        ordered = [outcomes.get(target) for target in sorted(targets, key=lambda target: target.node or "")]
        return Answers(
            [each for each in ordered if isinstance(each, Answer)],
            [each for each in ordered if isinstance(each, Unanswered)],
        )


def gather(
    fleet: Fleet, question: Question[T], on_progress: Callable[[int, int], None] = lambda done, total: None
) -> Answers[T]:
    """Asks every agent once. Raises NodeAgentError if it can't find out whom to ask."""
    fleet.log_in()
    outcomes: dict[Target, Answer[T] | Unanswered] = {}

    async def list_and_ask() -> Sequence[Target]:
        began_s = asyncio.get_running_loop().time()
        async with aclosing(fleet):
            targets = await list_targets(fleet)
            if fleet.extends_timeout:
                fleet.timeout_s += len(targets) // NODES_PER_EXTRA_S
            outcomes.update(await ask_all(fleet, targets, question, fleet.timeout_s, on_progress, began_s))
        return targets  # not the answers, because asyncio.run makes the repr of its result

    return Answers.of(asyncio.run(list_and_ask()), outcomes)


async def ask_all(
    fleet: Fleet,
    targets: Sequence[Target],
    question: Question[T],
    timeout_s: float,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    began_s: float | None = None,
) -> dict[Target, Answer[T] | Unanswered]:
    """Asks these agents, a bounded number at once. `began_s`, on the loop's clock, is when the time began."""
    deadline_s = (began_s or asyncio.get_running_loop().time()) + timeout_s
    outcomes: dict[Target, Answer[T] | Unanswered] = {}
    places = asyncio.Semaphore(AT_ONCE)

    async def ask_in_turn(target: Target) -> None:
        async with places:
            outcomes[target] = await ask(fleet, target, question, deadline_s, timeout_s)
        on_progress(len(outcomes), len(targets))

    async def find_out_more() -> None:
        if question.meanwhile:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline_s):
                    await question.meanwhile(fleet)

    on_progress(0, len(targets))
    await asyncio.gather(find_out_more(), *map(ask_in_turn, targets))
    return outcomes


async def list_targets(fleet: Fleet) -> Sequence[Target]:
    try:
        async with asyncio.timeout(fleet.timeout_s):
            return await fleet.targets()
    except TimeoutError:
        raise NodeAgentError(
            f"the API server gave no list of agents in {fleet.timeout_s:g} s; --timeout sets that"
        ) from None


async def ask(
    fleet: Fleet, target: Target, question: Question[T], deadline_s: float, timeout_s: float | None = None
) -> Answer[T] | Unanswered:
    """Asks one agent. `deadline_s` is on the event loop's clock, and `timeout_s` is how long that gave."""
    from nodeagent.client.loading import load_json

    timeout_s = timeout_s or fleet.timeout_s
    if target.agent and asyncio.get_running_loop().time() >= deadline_s:
        return Unanswered(target, "slow", f"its turn didn't come in {timeout_s:g} s; raise --timeout")
    try:
        async with asyncio.timeout_at(deadline_s):
            body = await fleet.fetch(target, f"/api/v1/{question.name}", question.params)
    except TimeoutError:
        return Unanswered(target, "slow", f"no answer in {timeout_s:g} s")
    except NoReportError as error:
        return Unanswered(target, error.reason, str(error))
    try:
        report = load_json(question.schema, body, question.unneeded)
    except ValueError:
        return Unanswered(target, "version", f"it gave no {question.name} report that this version can read")
    try:
        kept = question.keep(report)
    except NoReportError as error:
        return Unanswered(target, error.reason, str(error))
    # The API server's word comes first, so that one node can't pass for another.
    return Answer(target.node or getattr(report, "node", target.name), kept)

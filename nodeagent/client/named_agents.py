"""The agents that the user named with --agent, as a fleet."""

from collections.abc import Mapping, Sequence

from nodeagent.client.fan_out import Cause, Failure
from nodeagent.client.fleet import Fleet, NoReportError, Reason, Target
from nodeagent.client.remote_agent import RemoteAgent
from nodeagent.errors import InputError

_REASON_OF_STATUS: Mapping[int | None, Reason] = {401: "refused", 403: "refused", 404: "version"}
_REASON_OF_CAUSE: Mapping[Cause, Reason] = {Cause.NOBODY_LISTENS: "down", Cause.NO_ANSWER: "down"}


class NamedAgents(Fleet):
    def __init__(self, agents: Sequence[RemoteAgent]) -> None:
        super().__init__(max(agent.timeout_s for agent in agents))
        self._by_target = {Target(None, agent.url): agent for agent in agents}

    async def targets(self) -> Sequence[Target]:
        return list(self._by_target)

    async def fetch(self, target: Target, path: str, params: Mapping[str, str]) -> bytes:
        agent = self._by_target[target]
        reply = await agent.fetch(path, params)
        if not isinstance(reply, Failure):
            return reply
        error = agent.error_for(reply)
        if isinstance(error, InputError | NoReportError):
            raise error
        reason = _REASON_OF_STATUS.get(reply.status) or _REASON_OF_CAUSE.get(reply.cause, "error")
        raise NoReportError(reason, str(error))

"""Attaches /api/v1/why to the agent. It follows no Snapshot, so it costs nothing until somebody asks."""

import functools
from typing import TYPE_CHECKING

from nodeagent.agent.frame import Frame
from nodeagent.features.why.routes import routes

if TYPE_CHECKING:
    from nodeagent.features.why.explainer import Explainer


def attach(frame: Frame) -> None:
    @functools.cache
    def explainer() -> "Explainer":
        from nodeagent.features.why.explainer import Explainer

        return Explainer(frame)

    frame.routes.extend(routes(explainer, frame.clock))

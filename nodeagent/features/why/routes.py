"""Serves /api/v1/why."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from flask import Response
from marshmallow import EXCLUDE, Schema, fields
from werkzeug.exceptions import BadRequest, NotFound, ServiceUnavailable

from nodeagent.client.pod_choice import object_name
from nodeagent.clock import Clock, SystemClock
from nodeagent.errors import describe
from nodeagent.features.history.reader import Recording, answering
from nodeagent.features.why.model import UnknownPodError
from nodeagent.features.why.schema import VerdictSchema
from nodeagent.formats.moments import Moment
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import Body

if TYPE_CHECKING:
    from nodeagent.features.why.copy_explainer import CopyExplainer
    from nodeagent.features.why.explainer import Explainer


class WhyQuerySchema(Schema):
    class Meta:
        unknown = EXCLUDE

    pod = fields.String(required=True, metadata={"description": "NAMESPACE/NAME, or a name with namespace."})
    namespace = fields.String()
    at = Moment("Judges the pod as it was then, from the recording.")


WHY = Operation(
    "/api/v1/why",
    "Why a pod is slow or failing, with the evidence, and its processes",
    reply=VerdictSchema,
    query=WhyQuerySchema,
    is_slow=True,
    errors={
        400: "A parameter is wrong",
        404: "The node knows no such pod, or has no recording of that time",
        503: "The node or the recording can't be read",
    },
    permission=Permission.STATS,
)
OPERATIONS = (WHY,)


def replay(recording: Recording) -> list[Route]:
    from nodeagent.features.why.copy_explainer import CopyExplainer

    return routes(lambda: CopyExplainer(recording), SystemClock())


def routes(explainer: Callable[[], "Explainer | CopyExplainer"], clock: Clock) -> list[Route]:
    query, schema = WhyQuerySchema(), VerdictSchema()

    def why() -> Response:
        asked = load_request(query)
        pod, at = _pod(asked["pod"], asked.get("namespace")), asked.get("at")
        try:
            with answering():
                verdict = explainer().at(*pod, at.at(clock.wall_s())) if at else explainer().now(*pod)
        except UnknownPodError as error:
            raise NotFound(str(error)) from None
        except OSError as error:
            raise ServiceUnavailable(f"the node can't be read: {describe(error)}") from None
        return Body(schema.to_json(verdict)).reply(JSON)

    return [Route(WHY, why)]


def _pod(text: str, namespace: str | None) -> tuple[str, str]:
    before, _, name = text.rpartition("/")
    if not (before or namespace) or (before and namespace and before != namespace):
        raise BadRequest("pod: write NAMESPACE/NAME, or a name and give its namespace too")
    try:
        return object_name(before or namespace or ""), object_name(name)
    except ValueError as error:
        raise BadRequest(f"pod: {error}") from None

"""Says why a request through the API server's proxy gave no report, and what to do."""

from http import HTTPStatus

from nodeagent.client.cluster.agent_pods import AgentPod
from nodeagent.client.cluster.api import Reply
from nodeagent.client.cluster.viewer import READER_ACCOUNT
from nodeagent.client.fan_out import missing_thing
from nodeagent.client.fleet import NoReportError

# The first release doesn't know our header, so it finds no credentials.
_FIRST_RELEASES_ANSWER = "send a bearer token"


def explain(reply: Reply, pod: AgentPod, path: str) -> NoReportError:
    """Returns the error for an answer that is no success. Like failures get the same words on every node."""
    if reply.api_message is not None:
        return _from_api_server(reply, pod)
    answer = f"its agent answered {reply.status}: {reply.message}"
    match reply.status:
        case HTTPStatus.UNAUTHORIZED if reply.message.endswith(_FIRST_RELEASES_ANSWER):
            problem = f"its agent ({pod.image}) is too old to be asked through the API server; upgrade it"
            return NoReportError("version", problem)
        case HTTPStatus.NOT_FOUND if missing := missing_thing(reply.message):
            return NoReportError("no_data", missing)
        case HTTPStatus.NOT_FOUND:
            return NoReportError("version", f"its agent ({pod.image}) doesn't serve {path}; upgrade it")
        case HTTPStatus.FORBIDDEN:
            return NoReportError("refused", f"{answer}; restore the ClusterRoleBinding {READER_ACCOUNT}")
        case HTTPStatus.UNAUTHORIZED | HTTPStatus.TOO_MANY_REQUESTS:
            return NoReportError("refused", answer)
    return NoReportError("error", answer)


def _from_api_server(reply: Reply, pod: AgentPod) -> NoReportError:
    if reply.status == HTTPStatus.NOT_FOUND:
        return NoReportError("down", "its agent's pod has just been deleted")
    if reply.status < HTTPStatus.INTERNAL_SERVER_ERROR:
        return NoReportError("refused", f"the API server answered {reply.status}: {reply.message}")
    # Go puts the cause last, after the node's address.
    cause = reply.message.rpartition(": ")[2]
    if "i/o timeout" in cause:
        return NoReportError("slow", f"the API server's connection to port {pod.port} of its agent timed out")
    if "handshake timeout" in cause:
        return NoReportError("slow", "its agent takes connections, but doesn't answer")
    return NoReportError("down", f"the API server can't reach port {pod.port} of its agent: {cause}")

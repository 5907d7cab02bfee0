import re
from pathlib import Path

import pytest
from werkzeug.exceptions import Forbidden

from nodeagent.agent.catalog import OPERATIONS
from nodeagent.server.access.host_check import HostCheck

RELEASED = Path(__file__).parents[2] / "released/data"
CHECK = HostCheck(OPERATIONS)


def is_refused(target, host="rebound.example:10355", method="GET"):
    path, _, query = target.partition("?")
    try:
        CHECK({"PATH_INFO": path, "QUERY_STRING": query, "HTTP_HOST": host, "REQUEST_METHOD": method})
    except Forbidden:
        return True
    return False


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda each: each.path)
def test_exactly_the_routes_that_the_first_release_lacked_refuse_a_foreign_host(operation):
    released = re.findall(r"^GET (\S+)$", (RELEASED / "routes.txt").read_text(), re.MULTILINE)
    for method in operation.methods:
        path = re.sub(r"\{\w+\}", "x", operation.path)
        assert is_refused(path, method=method) == (operation.rule not in released)
        assert not is_refused(path, "localhost:10355", method)


@pytest.mark.parametrize(
    "target", ["/ui", "//ui/", "/api/v1/events/", "/api/v1/pods?at=1h", "/api/v1/disk?%61t=1h"]
)
def test_other_spellings_and_the_past_are_refused_too(target):
    assert is_refused(target)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:8080", "127.9.9.9", "[::1]:10355"])
def test_a_loopback_name_passes_at_any_port(host):
    assert not is_refused("/ui/", host)


@pytest.mark.parametrize(
    "host", ["localhost.example", "127.0.0.1.example", "example@localhost", "10.0.0.1", "[", ""]
)
def test_a_name_that_only_looks_like_one_does_not(host):
    assert is_refused("/ui/", host)

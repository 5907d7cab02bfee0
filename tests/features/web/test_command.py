"""`nodeagent ui`: whom it lets in, and what it says when it can't start."""

import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from nodeagent.cli.main import cli
from nodeagent.errors import NodeAgentError
from nodeagent.features.web.guard import Guard
from nodeagent.features.web.local_server import create_ui, open_copy
from tests.cli.test_cluster import WITHOUT_LINUX

OURS = "http://127.0.0.1:10360"


@pytest.fixture
def visitor(copy):
    """A client that has not been let in, and the link that would let it."""
    guard = Guard(10360)
    return create_ui(*open_copy(copy), guard).test_client(), guard.link


@pytest.mark.parametrize(
    "path", ["/ui/", "/ui/?secret=wrong", "/ui/?secret=%C3%A9", "/ui/static/app.js", "/ui/data/cluster"]
)
def test_without_the_secret_nothing_is_served(visitor, path):
    reply = visitor[0].get(OURS + path)
    assert reply.status_code == 403 and "open the link" in reply.text


def test_the_secret_becomes_a_cookie_and_leaves_the_address(visitor):
    client, link = visitor
    reply = client.get(link)
    assert (reply.status_code, reply.location) == (303, "/ui/")
    assert {"HttpOnly", "SameSite=Lax"} <= set(reply.headers["Set-Cookie"].split("; "))
    page = client.get(OURS + "/ui/")
    assert page.status_code == 200 and urlsplit(link).query.partition("=")[2] not in page.text
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:10360"},
        {"Origin": "http://127.0.0.1:8080"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_site_is_refused_even_with_the_cookie(visitor, headers):
    client, link = visitor
    cookie = {"Cookie": client.get(link).headers["Set-Cookie"].partition(";")[0]}
    plain = client.application.test_client(use_cookies=False)
    assert plain.get(OURS + "/ui/data/cluster", headers=cookie | {"Origin": OURS}).status_code == 200
    assert plain.get(OURS + "/ui/data/cluster", headers=cookie | headers).status_code == 403


def test_it_says_why_it_cannot_start(copy, tmp_path, cluster):
    def failure(*flags):
        with pytest.raises(NodeAgentError) as raised:
            CliRunner().invoke(cli, ["ui", "--no-browser", *map(str, flags)], catch_exceptions=False)
        return str(raised.value)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port 0 takes a free one" in failure("--state-dir", copy, "--port", port)
    assert "recording" in failure("--state-dir", tmp_path)
    assert "no agent answers" in failure("--agent", f"127.0.0.1:{port}")
    cluster.forbidden.add("list pods")
    assert "may not list pods" in failure("--kubeconfig", cluster.kubeconfig)


def test_a_copy_needs_nothing_that_only_linux_has(copy):
    script = (
        WITHOUT_LINUX.partition("from nodeagent")[0]
        + """
import pathlib
from nodeagent.features.web.local_server import create_ui, open_copy
client = create_ui(*open_copy(pathlib.Path(sys.argv[1])), lambda: None).test_client()
for name in "cluster history events pods disk why start advice".split():
    print(client.get(f"/ui/data/{name}?node=node&pod=shop/web-0000").status_code)
"""
    )
    done = subprocess.run([sys.executable, "-c", script, copy], capture_output=True, text=True)
    assert done.stdout.split() == ["200"] * 8, done.stderr

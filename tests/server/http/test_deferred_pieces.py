"""Pieces of a body that are made only as they are sent, through the real listener."""

import contextlib
import gzip
import http.client

import pytest

from nodeagent.config.access import Address
from nodeagent.model.snapshot import Node, Snapshot
from nodeagent.server.access.gate import OpenGate
from nodeagent.server.app import create_app
from nodeagent.server.http.connection import Endpoint
from nodeagent.server.http.sockets import bind
from nodeagent.server.operation import TEXT, Operation, Route
from nodeagent.server.replies import SnapshotBody
from nodeagent.server.shortcut import ScrapeView
from tests.support.listening import listening

LARGE = b"x" * 40_000
WHOLE = b"start" + LARGE + b"end"


class Counted:
    made = 0

    def __len__(self):
        return len(LARGE)

    def __bytes__(self):
        self.made += 1
        return LARGE


@pytest.fixture
def piece():
    return Counted()


@pytest.fixture
def app(piece):
    snapshot = Snapshot(1, 1, Node("node"))
    body = SnapshotBody(lambda: snapshot, lambda _: ["start", piece, "end"], TEXT)
    return create_app([Route(Operation("/body", ""), ScrapeView(body))])


@pytest.fixture
def get(app):
    def ask(path="/body", **headers):
        connection.request("GET", path, headers=headers)
        return connection.getresponse().read()

    listener = bind(Address("127.0.0.1", 0))
    connection = http.client.HTTPConnection(*listener.getsockname(), timeout=30)
    with listening(Endpoint(listener, OpenGate()), app=app), contextlib.closing(connection):
        yield ask


def test_the_first_reader_keeps_no_copy_and_the_others_share_one(get, piece):
    assert [(get(), piece.made) for _ in range(4)] == [(WHOLE, made) for made in (1, 2, 2, 2)]


def test_a_compressed_body_is_made_once(get, piece):
    bodies = [gzip.decompress(get(**{"Accept-Encoding": "gzip"})) for _ in range(2)]
    assert (bodies, piece.made) == ([WHOLE, WHOLE], 1)


def test_flask_gives_the_same_body(get):
    assert get("/body?a") == WHOLE


def test_another_server_gets_only_bytes(app):
    assert {type(part) for part in app.test_client().get("/body").response} == {bytes}

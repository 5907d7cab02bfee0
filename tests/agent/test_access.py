"""From the settings to the wire: each mode of --auth, and files that change."""

import contextlib
import json
import ssl

import pytest

from nodeagent.agent.access import open_endpoints
from nodeagent.agent.frame import Frame
from nodeagent.agent.settings import load_settings
from nodeagent.errors import InputError
from nodeagent.sources.kube.connect import connect
from tests.support.certificates import Certificate, client_context
from tests.support.listening import connect as connect_to
from tests.support.listening import fetch, listening, read_until_closed


@pytest.fixture
def serve(tmp_path, health, clock):
    with contextlib.ExitStack() as stack:

        def start(kube=None, **flags):
            flags = {name.replace("_", "-"): str(value) for name, value in flags.items()}
            settings = load_settings(
                {"listen": "127.0.0.1:0"} | flags, {"NODEAGENT_STATE_DIR": str(tmp_path)}
            )
            frame = Frame(settings, clock, None, health, kube, None, None, None)
            endpoints = open_endpoints(frame)
            stack.enter_context(listening(*endpoints))
            return endpoints[0].listener.getsockname()[1]

        yield start


@pytest.fixture
def ca(tmp_path):
    return Certificate(tmp_path, "ca")


def test_the_token_file_is_followed_and_a_lost_one_admits_nobody(serve, tmp_path, clock, health):
    tokens = tmp_path / "tokens"
    tokens.write_text("first\nsecond\n")
    port = serve(auth="token", token_file=tokens)

    def admitted():
        clock.advance(1)
        return [
            token for token in ("first", "second", "third") if fetch(port, "/json", token=token)[0] == 200
        ]

    assert admitted() == ["first", "second"]
    tokens.write_text("third\n")
    assert admitted() == ["third"]
    tokens.unlink()
    assert admitted() == []
    assert health.source("auth").report().state == "failing"
    tokens.write_text("first")
    assert admitted() == ["first"]
    assert health.source("auth").report().state == "ok"


def test_only_a_current_certificate_of_the_ca_is_admitted(serve, tmp_path, ca):
    port = serve(auth="certificate", client_ca=ca.cert)
    pinned = tmp_path / "tls/self-signed.crt"
    assert fetch(port, "/json", client_context(pinned, Certificate(tmp_path, "good", ca)))[0] == 200
    assert fetch(port, "/json", client_context(pinned), token="any")[0] == 401
    assert fetch(port, "/healthz", client_context(pinned))[0] == 200
    foreign = Certificate(tmp_path, "foreign", Certificate(tmp_path, "other-ca"))
    for identity in (foreign, Certificate(tmp_path, "expired", ca, days=-1)):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            fetch(port, "/json", client_context(pinned, identity))


def test_a_new_certificate_is_served_once_its_key_is_there_too(serve, tmp_path, ca, clock, health):
    new_ca = Certificate(tmp_path, "new-ca")
    old, new = Certificate(tmp_path, "old", ca), Certificate(tmp_path, "new", new_ca)
    port = serve(tls_cert=old.cert, tls_key=old.key)
    new.cert.replace(old.cert)
    clock.advance(1)
    assert fetch(port, "/json", client_context(ca.cert))[0] == 200
    assert "not the key of" in health.source("tls").report().detail
    new.key.replace(old.key)
    clock.advance(1)
    assert fetch(port, "/json", client_context(new_ca.cert))[0] == 200
    assert health.source("tls").report().state == "ok"


def test_kubernetes_mode_needs_an_api_server_that_is_safe_to_tell_tokens(serve, api_server):
    with pytest.raises(InputError, match="needs an API server"):
        serve(auth="kubernetes")
    config = json.loads(api_server.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = "http://api.invalid"
    api_server.kubeconfig.write_text(json.dumps(config))
    with pytest.raises(InputError, match="in clear text"):
        serve(connect(api_server.kubeconfig, {}), auth="kubernetes")


def test_a_foreign_host_is_refused_only_where_nothing_else_checks_the_caller(serve, tmp_path):
    def status_of(port):
        head = "GET /ui/ HTTP/1.0\r\nHost: rebound.example\r\nAuthorization: Bearer t\r\n\r\n"
        return int(read_until_closed(connect_to(("127.0.0.1", port), head.encode())).split()[1])

    (tmp_path / "tokens").write_text("t")
    assert status_of(serve()) == 403
    assert status_of(serve(auth="token", token_file=tmp_path / "tokens")) == 404  # the small app lacks it

import gc
import logging
import os
import tempfile
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings
from prometheus_client import CollectorRegistry

from nodeagent.telemetry.health import HealthBoard
from tests.support.api_server import FakeApiServer
from tests.support.certificates import Certificate
from tests.support.clock import FakeClock
from tests.support.cri_server import FakeRuntime
from tests.support.node_tree import NodeTree
from tests.support.stepped import SteppedAgent

# Seeded, so that a failure repeats; untimed, so that a busy machine causes none.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# No test may find the developer's own cluster or settings.
for _name in [name for name in os.environ if name.startswith(("NODEAGENT_", "KUBE"))]:
    del os.environ[_name]


def pytest_collection_finish():
    gc.freeze()  # Modules and collected tests never become garbage, so no collection need scan them.


@pytest.fixture(scope="session")
def _session_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("session")


@pytest.fixture(autouse=True)
def _keep_to_itself(monkeypatch, _session_directory):
    """No test writes the machine's own state directory, or leaves psutil looking at a fixture tree."""
    monkeypatch.setenv("STATE_DIRECTORY", tempfile.mkdtemp(dir=_session_directory))
    monkeypatch.setattr(psutil, "PROCFS_PATH", "/proc")


@pytest.fixture(autouse=True)
def _reset_log_level():
    """A command that runs in this process sets the level, which would hide later tests' messages."""
    yield
    logging.getLogger("nodeagent").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def _system_authority(_session_directory):
    return Certificate(_session_directory, "system")


@pytest.fixture(autouse=True)
def _short_ca_bundle(request, monkeypatch, _system_authority):
    """Replaces the system's CA bundle in unit tests, because each new client would parse all of it."""
    if not request.node.get_closest_marker("e2e"):  # Those install packages.
        monkeypatch.setenv("SSL_CERT_FILE", str(_system_authority.cert))


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def health(registry, clock):
    return HealthBoard(registry, clock)


@pytest.fixture
def api_server(tmp_path_factory):
    server = FakeApiServer(tmp_path_factory.mktemp("api"))
    yield server
    server.close()


@pytest.fixture
def host_root():
    """Short, because a Unix socket's path has at most 107 bytes."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


@pytest.fixture
def tree(host_root):
    """cgroup v2, systemd and containerd."""
    return NodeTree(host_root)


@pytest.fixture
def runtime(host_root):
    (host_root / "run/containerd").mkdir(parents=True)
    server = FakeRuntime(host_root / "run/containerd/containerd.sock")
    yield server
    server.stop()


@pytest.fixture
def stepped(host_root, tmp_path, clock):
    """Starts a SteppedAgent on `host_root`. Flags are given as keywords."""
    agents = []

    def start(**flags):
        agents.append(SteppedAgent(host_root, tmp_path / "state", clock, **flags))
        return agents[-1]

    yield start
    for agent in agents:
        agent.agent.stop()

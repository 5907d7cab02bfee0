import threading
import time

import pytest
from click.testing import CliRunner
from werkzeug.serving import make_server

from nodeagent.features.cost.command import cost
from nodeagent.features.cost.routes import routes
from nodeagent.server.app import create_app
from tests.support.cost import Rig, World, write_pricing


@pytest.fixture
def world(clock):
    return World(clock)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def pricing_file(tmp_path):
    return write_pricing(tmp_path / "pricing.json")


@pytest.fixture
def start(world, state, pricing_file):
    """Starts the cost feature at round rates. Each call is a new run on the same state directory."""
    rigs = []

    def start_rig(directory=state, **settings):
        rigs.append(Rig(world, directory, **{"pricing_file": pricing_file} | settings))
        return rigs[-1]

    yield start_rig
    for rig in rigs:
        rig.crash()


@pytest.fixture
def zone(monkeypatch):
    """Sets the user's zone."""

    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    set_zone("UTC")
    yield set_zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def cost_report(monkeypatch, clock, zone):
    """Runs `cost report` at the clock's time, against these rigs or WSGI apps."""
    servers = {}

    def run(flags, *agents):
        for agent in set(agents) - servers.keys():
            app = agent if callable(agent) else create_app(routes(agent.reporter))
            servers[agent] = server = make_server("127.0.0.1", 0, app)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        urls = [f"--agent=http://127.0.0.1:{servers[agent].port}" for agent in agents]
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", clock.wall_s)
            return CliRunner().invoke(cost, f"report {flags} {' '.join(urls)}", catch_exceptions=False)

    yield run
    for server in servers.values():
        server.shutdown()

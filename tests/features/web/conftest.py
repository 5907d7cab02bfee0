import os

import pytest

from nodeagent.features.events.model import Event
from nodeagent.features.events.reader import store_event
from tests.support.clock import FakeClock
from tests.support.fake_cluster import FakeCluster
from tests.support.recorded import MIDNIGHT_S, NoisyNode, Recorded


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """A state directory with two minutes, an OOM kill, a gap of four, and two more without web-0002."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fdatasync", lambda file: None)
        clock, state_dir = FakeClock(MIDNIGHT_S - 1), tmp_path_factory.mktemp("copy")
        run = Recorded(state_dir, clock, NoisyNode(3))
        run.run(120)
        message = "512Mi limit; killed <img src=x onerror=alert(1)>\u202e"
        store_event(run.recording, Event(clock.wall, "OOMKilled", message, "node", "shop", "web-0000", "app"))
        clock.advance(240)
        run.node.pods.pop()
        run.run(120)
        run.stop()
    return state_dir


@pytest.fixture
def cluster(tmp_path):
    fake = FakeCluster(tmp_path)
    yield fake
    fake.close()

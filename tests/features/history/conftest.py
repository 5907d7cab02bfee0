import os

import pytest

from tests.support.recorded import MIDNIGHT_S, NoisyNode, Recorded


@pytest.fixture
def recorded(tmp_path, clock, monkeypatch):
    """Starts a recorder of made-up pods just before midnight. A second call is a restart of the agent."""
    monkeypatch.setattr(os, "fdatasync", lambda file: None)  # these tests write thousands of times
    clock.wall, started = MIDNIGHT_S - 1, []

    def start(pods=1, **options):
        started.append(
            Recorded(tmp_path / "state", clock, started[0].node if started else NoisyNode(pods), **options)
        )
        return started[-1]

    yield start
    for each in started:
        each.store.close()

"""Whatever the kernel's files hold, every route answers, and the figures come back with the files."""

import random

import pytest

from nodeagent.agent.catalog import OPERATIONS
from nodeagent.stats.cgroups import FULL_READ_EVERY_S
from tests.support.node_tree import NodeTree

NOT_ASKED = {"/readyz", "/api/v1/why", "/api/v1/disk/paths", "/api/v1/search"}  # the last three need a query
ROUTES = [op.path for op in OPERATIONS if "{" not in op.path and op.path not in NOT_ASKED]
MAY_HAVE_NO_DATA = {"/api/v1/history"}
DAMAGE = {
    "empty": lambda raw, rng: b"",
    "truncated": lambda raw, rng: raw[: rng.randrange(len(raw) + 1)],
    "noise": lambda raw, rng: rng.randbytes(80),
    "flipped": lambda raw, rng: bytes(rng.randrange(256) if rng.random() < 0.05 else byte for byte in raw),
    "huge": lambda raw, rng: raw.replace(b"0", b"9" * rng.choice([15, 400])),
    "negative": lambda raw, rng: raw.replace(b" ", b" -"),
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_cost_only_their_figures(damage, version, host_root, stepped):
    NodeTree(host_root, version).add_pod("web", ("app", "sidecar"))
    agent = stepped()
    files = [
        path for top in ("sys", "proc") for path in sorted((host_root / top).rglob("*")) if path.is_file()
    ]
    originals, rng = {path: path.read_bytes() for path in files}, random.Random(1)
    for share in (0.2, 0.2, 0.5, 0.5, 1):
        for path, raw in originals.items():
            path.write_bytes(DAMAGE[damage](raw, rng) if rng.random() < share else raw)
        agent.step(FULL_READ_EVERY_S)
        for route in ROUTES:
            reply = agent.client.get(route)
            assert reply.status_code in ({200, 404} if route in MAY_HAVE_NO_DATA else {200}), reply.text
    for path, raw in originals.items():
        path.write_bytes(raw)
    assert agent.step(FULL_READ_EVERY_S).step().container()["memory"]["workingSetBytes"] == 3072
    assert agent.summary()["node"]["rlimit"]["maxpid"] == 32768
    agent.step_until(lambda: all(report.state != "failing" for report in agent.frame.health.reports()))

"""The upgrade of a ledger that the first release wrote."""

import csv
import gzip
import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from nodeagent.errors import NodeAgentError

DATA = Path(__file__).parents[2] / "released/data"
RECORDED = json.loads((DATA / "ledger.json").read_text())
RELEASED = gzip.decompress((DATA / "ledger.db.gz").read_bytes())
# It dies as the upgrade is about to commit, with so small a cache that the file is half rewritten.
DIES = """
import os, pathlib, signal, sqlite3, sys
from nodeagent.features.cost.ledger import file
file._CACHE_KIB, connect = 1, sqlite3.connect
def traced(path, **options):
    db = connect(path, **options)
    if path != ":memory:":
        db.set_trace_callback(lambda sql: "COMMIT" in sql and os.kill(os.getpid(), signal.SIGKILL))
    return db
sqlite3.connect = traced
file.LedgerFile(pathlib.Path(sys.argv[1]))
"""


def contents(path):
    """Returns every value of format 1."""
    widths = {"ledger": 3, "periods": 4, "subjects": 7, "costs": 5, "remainders": 4, "outbox": 3}
    with closing(sqlite3.connect(path)) as db:
        return {
            name: [row[:width] for row in db.execute(f"SELECT * FROM {name}")]
            for name, width in widths.items()
        }


@pytest.fixture
def before(state, clock):
    state.mkdir()
    (state / "ledger.db").write_bytes(RELEASED)
    clock.wall = RECORDED["wall_s"]
    return contents(state / "ledger.db")


def assert_upgraded(rig, before):
    assert (rig.query("PRAGMA user_version"), os.listdir(rig.directory)) == ([(2,)], ["ledger.db"])
    assert contents(rig.directory / "ledger.db") == before
    assert rig.report().total.microcents == RECORDED["--by pod"]["total"]["microcents"]


def test_it_changes_no_value_and_keeps_a_user_s_view(before, start, state):
    with closing(sqlite3.connect(state / "ledger.db")) as db:
        db.execute("CREATE VIEW mine AS SELECT pod FROM subjects")
    rig = start()
    assert_upgraded(rig, before)
    assert len(rig.query("SELECT * FROM mine")) == len(before["subjects"])


def test_it_survives_a_kill(before, start, state):
    assert subprocess.run([sys.executable, "-c", DIES, state], check=False).returncode == -signal.SIGKILL
    assert (state / "ledger.db").read_bytes() != RELEASED and (state / "ledger.db-journal").exists()
    assert_upgraded(start(), before)


@pytest.mark.parametrize("room_bytes", [0, 8192, len(RELEASED)])
def test_it_waits_out_a_full_disk(before, start, state, clock, room_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        rig = start()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(
        NodeAgentError, match=r"could not be upgraded from format 1 to 2: .*its costs are kept"
    ):
        rig.run(55).report()
    assert (contents(state / "ledger.db"), rig.query("PRAGMA user_version")) == (before, [(1,)])
    assert_upgraded(rig.run(5), before)


def test_old_hours_have_no_quantities_and_no_labels(before, start, world, clock, cost_report):
    clock.advance(7200)
    world.add("web", {"cpu": "1"}, labels={"team": "red"})
    rig = start().run(90)
    done = cost_report("--by label:team -o csv", rig)
    rows = {row["label:team"]: row for row in csv.DictReader(done.stdout.splitlines())}
    assert [rows[name]["requested_core_hours"] for name in ("red", "(unknown)")] == ["0.025000000", ""]
    assert rows["(idle)"]["cpu_dollars"] == "" and "before the upgrade" in done.stderr
    recent = cost_report("--since 10m -o json", rig).stdout
    assert (
        "format1Until" not in recent and json.loads(recent)["total"]["breakdown"]["cpuMicrocents"] == 360_000
    )

import random
import resource
import shutil
import sqlite3
import threading
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from nodeagent.errors import NodeAgentError
from nodeagent.features.cost.ledger import books
from tests.support.cost import NODE_MICROCENTS_PER_S

TOPIC = "projects/test/topics/costs"


@pytest.fixture(autouse=True)
def a_pod(world):
    world.add("web", {"cpu": "100m", "memory": "64Mi"}, millicores=20, mib=16)


@contextmanager
def no_free_space():
    """No file can grow, which SQLite meets as it does a full disk; tests/e2e fills a real one."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def run_script(state, script):
    state.mkdir(exist_ok=True)
    with closing(sqlite3.connect(state / "ledger.db")) as db:
        db.executescript(script)


def files(state):
    return {path.name: path.read_bytes() for path in state.iterdir()}


def assert_messages_sum_to_the_ledger(rig):
    published = Counter()
    for message in rig.queued():
        published[message["Kind"]] += message["Value"]
    assert dict(published) == dict(rig.query("SELECT kind, sum(microcents) FROM costs GROUP BY kind"))


def test_a_restart_carries_the_remainders_and_shows_a_gap(start, clock, tmp_path):
    unbroken = start(tmp_path / "other", pricing_file=None).run(70)
    for _ in range(7):
        start(pricing_file=None).run(10).stop()
        clock.advance(100)
    rig = start(pricing_file=None)
    assert rig.costs() == unbroken.costs()
    assert [gap.end_s - gap.start_s for gap in rig.coverage().gaps] == [100] * 7


def test_crashes_lose_at_most_a_flush_interval_and_count_nothing_twice(start, clock):
    chance, began_s = random.Random(1), clock.wall
    for _ in range(20):
        rig = start(pubsub_topic=TOPIC).run(chance.randrange(5, 300, 5))
        [[billed_until_us]] = rig.query("SELECT billed_until_us FROM ledger")
        assert 0 <= clock.wall - billed_until_us / 1e6 < 60
        rig.crash()
        clock.advance(3)
    rig = start(pubsub_topic=TOPIC).run(5)
    covered = rig.coverage()
    assert (covered.billed_s + covered.gap_s, len(covered.gaps)) == (clock.wall - began_s, 20)
    assert rig.costs("node") == {"(node)": covered.billed_s * NODE_MICROCENTS_PER_S}
    assert_messages_sum_to_the_ledger(rig)


def test_a_write_that_fails_at_its_last_step_leaves_no_trace_and_is_made_later(start, state):
    rig = start(pubsub_topic=TOPIC).run(5)
    run_script(state, "CREATE TRIGGER refuse BEFORE INSERT ON outbox BEGIN SELECT raise(FAIL, 'no'); END")
    before = files(state)
    rig.run(60)
    assert files(state) == before
    run_script(state, "DROP TRIGGER refuse")
    assert rig.run(60).query("SELECT sum(microcents) FROM costs WHERE kind = 'cpu'") == [(125 * 100,)]
    assert_messages_sum_to_the_ledger(rig)


def test_a_full_disk_is_reported_and_loses_nothing(start):
    rig = start(pubsub_topic=TOPIC).run(65)
    with no_free_space():
        problems, costs = rig.run(300).coverage().problems, rig.costs("cpu")
    assert "costs are held in memory" in problems[0]
    assert costs == {"shop/web": 365 * 100}
    assert (rig.run(60).status("ledger").state, rig.coverage().gaps) == ("ok", [])
    assert rig.query("SELECT sum(microcents) FROM costs WHERE kind = 'cpu'") == [(425 * 100,)]
    assert_messages_sum_to_the_ledger(rig)


def test_what_is_held_for_a_full_disk_is_bounded_and_becomes_a_counted_gap(start, monkeypatch):
    monkeypatch.setattr(books, "_MAX_UNWRITTEN_ROWS", 1)
    rig = start(pubsub_topic=TOPIC).run(5)
    with no_free_space():
        rig.run(60)
    covered = rig.run(60).coverage()
    assert (covered.billed_s, covered.gap_s, rig.books.dropped_messages) == (65, 60, 6)
    assert_messages_sum_to_the_ledger(rig)


def test_a_disk_that_is_full_from_the_start(start):
    with no_free_space():
        rig = start().run(10)
    assert rig.status("ledger").state == "failing"
    assert (rig.run(15).coverage().billed_s, rig.coverage().problems) == (10, [])


def test_an_unwritable_directory_stops_only_the_ledger(start, state):
    state.write_text("a file in the way")
    rig = start().run(10)
    with pytest.raises(NodeAgentError, match="give --state-dir a directory that the agent may write"):
        rig.report()
    assert [sample.value for sample in rig.series() if sample.labels["kind"] == "cpu"] == [1000]
    state.unlink()
    assert rig.run(15).costs("cpu") == {"shop/web": 1000}


def test_one_agent_at_a_time_holds_the_directory(start):
    first = start().run(10)
    second = start()
    assert "another agent holds it" in second.status("ledger").detail
    with pytest.raises(NodeAgentError, match="another agent holds it"):
        second.report()
    first.run(10).stop()
    covered = second.run(15).coverage()
    assert (covered.billed_s, covered.gap_s) == (30, 5)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
        lambda content: content[:60] + b"\x7f" * 12 + content[72:],
    ],
)
def test_a_damaged_file_is_kept_and_a_new_one_begins(start, state, damage):
    start().run(10).stop()
    damaged = damage((state / "ledger.db").read_bytes())
    (state / "ledger.db").write_bytes(damaged)
    rig = start().run(5)
    assert files(state)["ledger.db.damaged-1"] == damaged
    assert rig.costs("cpu") == {"shop/web": 500}
    assert "ledger.db.damaged-1, and is not counted" in rig.coverage().problems[0]
    assert rig.registry.get_sample_value("nodeagent_cost_damaged_ledgers") == 1
    (state / "ledger.db.damaged-1").unlink()
    assert rig.run(60).coverage().problems == []


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM ledger",
        "DROP TABLE remainders",
        "ALTER TABLE costs RENAME microcents TO micrxcents",
        "UPDATE subjects SET dimensions = '{'",
        "UPDATE label_sets SET labels = '{'",
        "PRAGMA user_version = 1",
        "UPDATE ledger SET billed_until_us = 'x'",
        "UPDATE periods SET end_us = 'x'",
        "UPDATE remainders SET grains = 'x'",
    ],
)
def test_damage_that_sqlite_does_not_see(start, state, script):
    start().run(10).stop()
    run_script(state, script)
    rig = start()
    rig.report()
    assert rig.run(5).costs("cpu") == {"shop/web": 500}
    assert "ledger.db.damaged-1" in files(state)


@pytest.mark.parametrize(
    "lose", [shutil.rmtree, lambda state: (state / "ledger.db").write_bytes(b"garbled" * 9999)]
)
def test_a_file_that_is_lost_under_a_running_agent_begins_again(start, state, lose):
    rig = start().run(5)
    lose(state)
    assert rig.run(120).query("SELECT sum(microcents) FROM costs WHERE kind = 'cpu'") == [(120 * 100,)]
    assert rig.status("ledger").state == "ok"


def rename_over(path, content):
    path.with_name("new").write_bytes(content)
    path.with_name("new").rename(path)


@pytest.mark.parametrize("is_report_first", [False, True])
@pytest.mark.parametrize(
    ("lose", "word", "kept_s"),
    [
        (lambda path, backup: path.write_bytes(b""), "emptied", 0),
        (lambda path, backup: path.unlink(), "deleted", 0),
        (lambda path, backup: rename_over(path, b""), "replaced", 0),
        (rename_over, "replaced", 5),
        (Path.write_bytes, "replaced", 5),
    ],
)
def test_a_lost_file_is_named_and_unwritten_costs_go_to_the_next(
    start, state, caplog, lose, word, kept_s, is_report_first
):
    rig = start().run(5)
    backup = files(state)["ledger.db"]
    rig.run(70)
    lose(state / "ledger.db", backup)
    if is_report_first:
        assert rig.costs("cpu") == {"shop/web": (kept_s + 10) * 100}
    rig.run(50)
    assert rig.query("SELECT sum(microcents) FROM costs WHERE kind = 'cpu'") == [((kept_s + 60) * 100,)]
    assert rig.status("ledger").state == "ok"
    [problem] = rig.coverage().problems
    assert f"ledger.db was found {word}" in problem and problem in caplog.text


def test_a_replacement_that_has_billed_the_same_time_is_not_billed_again(start, state, tmp_path):
    rig, other = start().run(5), start(tmp_path / "other")
    for _ in range(6):
        rig.run(5)
        other.cycle()
    other.stop()
    rename_over(state / "ledger.db", files(tmp_path / "other")["ledger.db"])
    covered = rig.run(120).coverage()
    assert covered.billed_s + covered.gap_s == 150
    assert rig.costs("cpu") == {"shop/web": covered.billed_s * 100}


def test_a_report_of_a_file_that_was_cut_short_sets_it_aside(start, state):
    rig = start().run(5)
    (state / "ledger.db").write_bytes(files(state)["ledger.db"][:8192])
    assert "ledger.db.damaged-1, and is not counted" in rig.coverage().problems[-1]


def test_a_report_does_not_wait_for_a_hung_disk(start, monkeypatch):
    monkeypatch.setattr(books, "_READ_WAIT_S", 0.01)
    rig, is_hung, is_freed = start().run(10), threading.Event(), threading.Event()

    class HungRemainders(dict):
        def items(self):
            is_hung.set()
            is_freed.wait()
            return []

    writer = threading.Thread(target=rig.books.flush, args=[HungRemainders()])
    writer.start()
    is_hung.wait()
    try:
        with pytest.raises(NodeAgentError, match="its disk doesn't answer"):
            rig.report()
    finally:
        is_freed.set()
        writer.join()


@pytest.mark.parametrize("journal_mode", ["DELETE", "WAL"])
def test_a_newer_format_is_refused_untouched(start, state, journal_mode):
    start().run(10).stop()
    run_script(state, f"PRAGMA journal_mode = {journal_mode}; PRAGMA user_version = 3")
    before = files(state), state.stat().st_mtime_ns
    rig = start().run(70)
    with pytest.raises(NodeAgentError, match="it has format 3, and this release reads up to 2"):
        rig.report()
    assert (files(state), state.stat().st_mtime_ns) == before


def test_a_ledger_of_format_1_opens_and_carries_on(start, state, clock):
    run_script(state, Path(__file__).with_name("ledger_v1.sql").read_text())
    clock.advance(100)
    rig = start(pricing_file=None, pubsub_topic=TOPIC)
    assert rig.costs("cpu", by="workload") == {"shop/web": 5268}
    assert (rig.report().total.microcents, rig.report().total.waste_microcents) == (267_233, 4545)
    assert [message["Kind"] for message in rig.queued()] == ["idle"]
    assert rig.run(60).costs("cpu") == {"shop/web": 10537}  # with the half microcent that it carried
    assert (rig.coverage().billed_s, rig.coverage().gap_s) == (120, 40)


@pytest.mark.parametrize("was_ahead_s", [0, 365 * 86400])
def test_retention_bounds_every_table(start, world, clock, was_ahead_s):
    clock.step_wall(was_ahead_s)
    rig = start(interval_s=600, retention_s=7200).run(600)
    clock.step_wall(-was_ahead_s)
    for hour in range(12):
        world.add(f"job-{hour}", labels={"job": f"job-{hour}"})
        rig.run(3600)
        world.remove(f"job-{hour}")
    [[hours]] = rig.query("SELECT count(DISTINCT hour_s) FROM costs")
    assert 3 <= hours == len(rig.query("SELECT * FROM periods")) <= 4
    assert not rig.query("SELECT * FROM subjects WHERE pod = 'job-0'")
    assert not rig.query("SELECT * FROM label_sets WHERE id NOT IN (SELECT label_set FROM subjects)")
    assert not rig.query("SELECT * FROM remainders WHERE pod_uid = 'uid-job-10'")


def test_the_outbox_s_cap_drops_the_oldest_and_counts_them(start):
    rig = start(pubsub_topic=TOPIC, pubsub_max_queued=12).run(65)
    newest = rig.queued()[6:]
    assert rig.run(60).queued()[:6] == newest
    assert (rig.books.queued_messages, rig.books.dropped_messages) == (12, 6)
    rig.stop()
    assert start().coverage().problems == ["6 Pub/Sub message(s) of this ledger were dropped unsent"]

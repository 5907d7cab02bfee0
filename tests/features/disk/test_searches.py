"""When a search is complete, and how long it is kept. The test stands in for the disk thread."""

import time

import pytest

from nodeagent.features.disk import searches as module
from nodeagent.features.disk.found import Found
from nodeagent.features.disk.model import PathUse
from nodeagent.features.disk.readings import Readings
from nodeagent.features.disk.searches import MOST_SEARCHES, Searches, SearchStalledError


class Node:
    """Its trees always have a file that is too new to have a rate."""

    def __init__(self, monkeypatch):
        self.now_s, self.readings = 1.0, Readings()
        self.searches = Searches(self.readings, lambda: None)
        monkeypatch.setattr(time, "monotonic", lambda: self.now_s)
        monkeypatch.setattr(module, "_FIRST_ANSWER_S", 0)

    def work_for(self, seconds):
        def run(need, uid):
            return Found({("", "/new"): PathUse("/new", "file", 1)}, probes={need("paths", uid).probe})

        for _ in range(seconds):
            self.now_s += 1
            self.searches.update(run)
            self.searches.announce()

    def searched(self):
        return sorted(reading.probe[1] for reading in self.readings.by_id.values())


@pytest.fixture
def node(monkeypatch):
    return Node(monkeypatch)


def test_a_client_that_asks_seldom_gets_its_answer_and_the_next_question_a_new_one(node):
    complete = []
    for _ in range(4):
        complete.append(node.searches.ask("pod").is_complete)
        node.work_for(20)
    assert complete == [False, True, False, True]


def test_a_search_is_hurried_only_while_somebody_waits_and_ends_two_minutes_later(node):
    node.searches.ask("pod")
    node.work_for(1)
    assert node.searches.awaited_probes() == {("paths", "pod")}
    node.work_for(110)
    assert (node.searches.awaited_probes(), node.searched()) == (frozenset(), ["pod"])
    node.work_for(10)
    assert (node.searches.is_idle, node.searched()) == (True, [])


def test_a_script_may_ask_about_one_pod_after_another(node):
    for number in range(10):
        while not node.searches.ask(f"pod-{number}").is_complete:
            node.work_for(1)
    assert node.searched() == [f"pod-{number}" for number in range(10 - MOST_SEARCHES, 10)]


def test_old_results_are_no_answer_once_the_disk_process_has_stopped_answering(node):
    node.searches.ask("pod")
    node.work_for(10)
    with pytest.raises(SearchStalledError):
        for _ in range(70):
            node.now_s += 1
            node.searches.ask("pod")

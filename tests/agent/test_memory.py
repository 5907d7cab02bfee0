import gc
import sys

from nodeagent.agent.memory import Tidier
from nodeagent.formats.prometheus import labels
from nodeagent.model.snapshot import Node, PodTotals, Snapshot


def test_what_was_remembered_of_a_pod_is_forgotten_within_a_minute(health):
    tidy = Tidier(health.source("tidying"))
    tidy(Snapshot(0, 1000, Node("node")))
    remembered = labels(pod="gone", namespace="a")
    tidy(Snapshot(0, 1059, Node("node")))
    assert labels(pod="gone", namespace="a") is remembered
    tidy(Snapshot(0, 1060, Node("node")))
    assert labels(pod="gone", namespace="a") is not remembered


def test_many_pods_that_have_ended_are_forgotten_at_once(health):
    tidy, ended = Tidier(health.source("tidying")), (PodTotals("uid", "a", "gone", has_ended=True),) * 25
    tidy(Snapshot(0, 0, Node("node")))
    text = labels(pod="gone", namespace="a")
    for is_kept in (True, False):
        tidy(Snapshot(0, 1, Node("node"), passing_pods=ended))
        assert (labels(pod="gone", namespace="a") is text) == is_kept


def test_tuples_that_have_been_freed_go_back_to_the_allocator(health):
    tidy = Tidier(health.source("tidying"))
    gc.collect()
    before = sys.getallocatedblocks()
    tuples = [(None,) * length for length in range(1, 11) for _ in range(1000)]
    del tuples
    tidy(Snapshot(0, 0, Node("node")))
    assert sys.getallocatedblocks() - before < 1000

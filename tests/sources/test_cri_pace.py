"""How often the runtime is asked for its lists."""

import pytest
from msgspec.structs import replace

from nodeagent.model.runtime import RuntimeFilesystem, RuntimeSandbox, RuntimeView
from nodeagent.sources.cri import source as cri_source
from nodeagent.sources.cri.pace import AT_REST_EVERY_S, SETTLED_AFTER_S, ListingPace, has_lost_files
from nodeagent.sources.host import HostRoot
from tests.support.waiting import wait_for

SANDBOX = RuntimeSandbox("id", "uid", "web", "default", ready=True, created_ns=1)


def listed_at_s(old, new, was_wanted=False):
    """Returns the times of the lists in the two minutes after one that went from `old` to `new`."""
    pace, times_s = ListingPace(), []
    pace.note(old, new, 0, was_wanted=was_wanted)
    for now_s in range(10, 121, 10):
        if pace.is_due(now_s):
            pace.note(new, new, now_s, was_wanted=False)
            times_s.append(now_s)
    return times_s


def test_the_lists_follow_a_change_closely_and_then_rest():
    view = RuntimeView(sandboxes={"id": SANDBOX})
    assert listed_at_s(view, view) == [50, 100]
    assert listed_at_s(RuntimeView(), view) == listed_at_s(view, view, was_wanted=True) == [10, 20, 70, 120]


def test_they_never_rest_while_a_pod_may_run_containers_without_cgroups():
    view = RuntimeView(sandboxes={"id": replace(SANDBOX, handler="runsc")})
    assert len(listed_at_s(view, view)) == 12


@pytest.mark.parametrize(("inodes", "is_lost"), [(99, True), (100, False), (101, False)])
def test_fewer_files_may_mean_that_an_image_was_collected(inodes, is_lost):
    old, new = (RuntimeView(image_fs=RuntimeFilesystem(1, "/images", 1, count)) for count in (100, inodes))
    assert has_lost_files(old, new) == is_lost


def test_only_the_filesystem_is_asked_for_between_lists(tree, runtime, health, clock, monkeypatch):
    def lists_after(seconds):
        clock.advance(seconds)
        asked = runtime.calls.count("ImageFsInfo")
        wait_for(lambda: runtime.calls.count("ImageFsInfo") > asked + 2)
        return runtime.calls.count("ListContainers")

    monkeypatch.setattr(cri_source, "_ASK_EVERY_S", 0.01)
    runtime.add(tree.add_pod("web"))
    source = cri_source.RuntimeSource(HostRoot(tree.root), None, health.source("cri"), clock)
    source.start()
    try:
        wait_for(lambda: source.view().containers)
        settled = lists_after(SETTLED_AFTER_S)
        assert [lists_after(1), lists_after(AT_REST_EVERY_S)] == [settled, settled + 1]
    finally:
        source.stop()


def test_a_container_that_came_and_went_between_passes_has_the_runtime_asked(tree, stepped, monkeypatch):
    pod, asks = tree.add_pod("web"), []
    agent = stepped().step()
    collector = agent.frame.collector
    monkeypatch.setattr(collector.runtime, "refresh_soon", lambda: asks.append(None))
    agent.step()
    assert not asks
    brief = tree.add_container(pod, "brief")
    collector.lifetimes.begin_pass()
    tree.remove_cgroup(brief.path)
    agent.step()
    assert len(asks) == 1

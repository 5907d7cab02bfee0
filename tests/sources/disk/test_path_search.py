"""The search of a tree, on real directories and with a clock that the test moves."""

import os
import time
import tracemalloc

import pytest

from nodeagent.sources.disk.context import Context, NotMeasuredError, SoFar
from nodeagent.sources.disk.findings import LONGEST_PATH_CHARS, SMALL_TREE_ENTRIES, TreeFindings
from nodeagent.sources.disk.path_search import search_tree
from nodeagent.sources.host import HostRoot
from tests.support.waiting import wait_for

KIB = 1 << 10
MOUNTS = """\
1 0 254:0 / / rw - ext4 /dev/vda rw
2 1 0:5 / /data/nfs rw - nfs4 server:/ rw
3 1 0:6 / /proc rw - proc proc rw
4 1 254:0 /big/kubelet /var/lib/kubelet rw - ext4 /dev/vda rw
"""


@pytest.fixture
def context(tmp_path):
    write(tmp_path / "proc/1/mountinfo", 0)
    (tmp_path / "proc/1/mountinfo").write_text(MOUNTS)
    return Context(HostRoot(tmp_path), "/var/lib/kubelet")


@pytest.fixture
def advance(monkeypatch):
    ahead_s = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + ahead_s[0])
    return lambda seconds: ahead_s.__setitem__(0, ahead_s[0] + seconds)


def write(path, kib):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(os.urandom(kib * KIB))


def populate(directory, files):
    directory.mkdir(parents=True)
    for name in range(files):
        os.mknod(directory / str(name))


def result(steps):
    return next(step for step in steps if isinstance(step, TreeFindings))


def by_path(findings):
    return {entry.path: entry for entry in findings.entries}


def test_the_largest_are_listed_without_the_directories_that_only_lead_to_them(context, tmp_path):
    write(tmp_path / "data/a/b/c/big", 1024)
    for name in range(100):
        write(tmp_path / f"data/cache/{name}", 8)
    (tmp_path / "data/var/run/secrets").mkdir(parents=True)
    found = by_path(result(search_tree(context, "/data", "paths")))
    assert found["/a/b/c/big"].used_bytes == 1024 * KIB
    assert (found["/cache"].used_bytes // (800 * KIB), found["/cache"].inodes) == (1, 101)
    assert found[""].inodes == 109
    assert not found.keys() & {"/a/b/c", "/a/b", "/a", "/var", "/var/run"}
    assert len(found) < 60


def test_a_small_file_that_grows_is_found_among_larger_ones_and_so_is_a_directory(context, tmp_path, advance):
    for name in range(60):
        write(tmp_path / f"data/static/{name}", 128)
    newest_ns = (tmp_path / "data/static/59").stat().st_ctime_ns
    wait_for(lambda: tmp_path.touch() or tmp_path.stat().st_ctime_ns > newest_ns)  # file times are coarse
    steps = search_tree(context, "/data", "paths")
    for turn in range(4):
        write(tmp_path / "data/x/y/z/grows", 20)
        for name in range(3):
            write(tmp_path / f"data/spool/{turn}-{name}", 20)
        found = by_path(result(steps))
        advance(5)
    assert found["/x/y/z/grows"].growth_bytes_per_s == pytest.approx(4 * KIB, rel=0.1)
    assert found["/spool"].growth_bytes_per_s == pytest.approx(12 * KIB, rel=0.1)
    assert found["/static"].growth_bytes_per_s == 0


def test_no_link_is_followed_and_no_mount_is_entered(context, tmp_path):
    write(tmp_path / "secret/key", 64)
    write(tmp_path / "data/nfs/remote", 64)
    write(tmp_path / "data/own", 16)
    (tmp_path / "data/to-directory").symlink_to(tmp_path / "secret")
    (tmp_path / "data/to-file").symlink_to(tmp_path / "secret/key")
    os.mkfifo(tmp_path / "data/pipe")
    found = result(search_tree(context, "/data", "paths"))
    assert by_path(found).keys() == {"", "/own"}
    assert found.used_bytes < 64 * KIB


def test_between_walks_a_directory_that_became_a_link_is_not_followed(context, tmp_path):
    populate(tmp_path / "data/many", SMALL_TREE_ENTRIES)
    write(tmp_path / "data/dir/key", 16)
    write(tmp_path / "secret/key", 64)
    steps = search_tree(context, "/data", "paths")
    assert "/dir/key" in by_path(result(steps))
    (tmp_path / "data/dir").rename(tmp_path / "moved")
    (tmp_path / "data/dir").symlink_to(tmp_path / "secret")
    assert "/dir/key" not in by_path(next(steps))


def test_a_large_tree_shows_progress_and_then_rests_unless_somebody_waits(context, tmp_path, advance):
    populate(tmp_path / "data/many", 2 * SMALL_TREE_ENTRIES)
    steps, counts = search_tree(context, "/data", "paths"), []
    while isinstance(step := next(steps), SoFar):
        assert not step.usage.is_walked and by_path(step.usage)[""].partial
        counts.append(step.usage.inodes)
        advance(1)
    assert len(set(counts)) > 5 and counts == sorted(counts)
    assert (step.is_walked, by_path(step)["/many"].inodes) == (True, 2 * SMALL_TREE_ENTRIES + 1)
    write(tmp_path / "data/new", 16)
    assert "/new" not in by_path(next(steps))
    context.hurried = frozenset([("paths", "/data")])
    assert "/new" in by_path(result(steps))


def test_memory_does_not_grow_with_the_tree(context, tmp_path):
    peaks_bytes = []
    for name, count in (("small", 100), ("large", 1000)):
        for number in range(count):
            write(tmp_path / f"{name}/{number % 50}/{number // 2}/{number}", 1)
        tracemalloc.start()
        result(search_tree(context, f"/{name}", "paths"))
        peaks_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks_bytes[1] < 2 * peaks_bytes[0]


def test_any_name_is_text_and_one_too_long_counts_towards_its_directory(context, tmp_path):
    write(tmp_path / "data" / os.fsdecode(b"caf\xe9\n"), 16)
    write(tmp_path.joinpath("data", *["d" * 200] * 6, "deep"), 64)
    found = by_path(result(search_tree(context, "/data", "paths")))
    assert found["/caf\\xe9\n"].used_bytes == 16 * KIB
    assert max(map(len, found)) <= LONGEST_PATH_CHARS
    assert found[""].used_bytes >= 80 * KIB


def test_a_hostpath_may_be_one_file_but_never_the_root_or_a_server(context, tmp_path):
    write(tmp_path / "data/file", 16)
    [entry] = result(search_tree(context, "/data/file", "host-paths")).entries
    assert (entry.path, entry.used_bytes, entry.inodes) == ("", 16 * KIB, None)
    for path in ("/", "/data/nfs", "/proc"):
        with pytest.raises(NotMeasuredError):
            result(search_tree(context, path, "host-paths"))


def test_strays_are_what_is_left_without_each_owner_by_any_of_its_names(context, tmp_path):
    for path in ("big/kubelet/pods/live/f", "big/kubelet/pods/gone/f", "srv/volume/f", "var/log/journal/m/f"):
        write(tmp_path / path, 64)
    (tmp_path / "linked").symlink_to("/srv/volume")
    context.explained_paths = ("/var/lib/kubelet/pods/live", "/linked")
    found = by_path(result(search_tree(context, "/", "stray-paths")))
    files = {path for path, entry in found.items() if entry.inodes is None}
    assert files == {"/big/kubelet/pods/gone/f", "/var/log/journal/m/f"}
    assert "/var/log/journal" in found


def test_a_walk_that_is_dropped_leaves_nothing_open(context, tmp_path):
    populate(tmp_path / "data/a/b", 600)
    before = len(os.listdir("/proc/self/fd"))
    steps = search_tree(context, "/data", "paths")
    next(steps)
    assert len(os.listdir("/proc/self/fd")) > before
    del steps
    assert len(os.listdir("/proc/self/fd")) == before

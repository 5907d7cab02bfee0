import os
import subprocess
import time

import pytest

from nodeagent.sources.disk import walk
from nodeagent.sources.disk.context import (
    LONG_REST_S,
    QUIET_AFTER_S,
    QUIET_REST_S,
    Context,
    NotMeasuredError,
    Pause,
    Rest,
    SoFar,
)
from nodeagent.sources.disk.deleted import find_deleted_files
from nodeagent.sources.disk.files import measure_file
from nodeagent.sources.disk.mounts import FILLING_BYTES, list_volumes, measure_filesystem
from nodeagent.sources.disk.protocol import Usage
from nodeagent.sources.disk.trees import measure_tree
from nodeagent.sources.disk.walk import ENTRIES_PER_STEP, MAX_DEPTH
from nodeagent.sources.host import HostRoot
from tests.support.waiting import wait_for

MIB = 1 << 20
MOUNTS = """\
1 0 254:0 / / rw - ext4 /dev/vda rw
2 1 0:5 / /data/nfs rw - nfs4 server:/ rw
3 1 0:6 / /proc rw - proc proc rw
4 1 0:7 / /dev/shm rw - tmpfs tmpfs rw
5 1 254:0 / /again rw - ext4 /dev/vda rw
6 1 254:0 /big/kubelet /var/lib/kubelet rw - ext4 /dev/vda rw
"""


@pytest.fixture
def context(tmp_path):
    for directory in ("proc/1", "data", "again", "dev/shm"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "proc/1/mountinfo").write_text(MOUNTS)
    found = Context(HostRoot(tmp_path), "/var/lib/kubelet")
    found.owned_dirs = ("/var/lib/kubelet/pods",)
    return found


@pytest.fixture
def data(context, tmp_path):
    return tmp_path / "data"


def result(steps):
    return next(step for step in steps if isinstance(step, Usage))


def du(path):
    totals = (subprocess.check_output(["du", "-s", flag, path]) for flag in ("-B1", "--inodes"))
    return tuple(int(total.split()[0]) for total in totals)


def fill(directory, files):
    directory.mkdir(exist_ok=True)
    for number in range(files):
        (directory / str(number)).touch()


def test_holes_second_names_and_links_count_as_du_counts_them(context, data):
    with (data / "hole").open("wb") as hole:
        hole.truncate(10 << 30)
    (data / "file").write_bytes(os.urandom(MIB))
    (data / "sub").mkdir()
    os.link(data / "file", data / "sub/twin")
    (data / "root").symlink_to("/")
    os.mkfifo(data / "pipe")
    usage = result(measure_tree(context, "/data", "tree"))
    assert (usage.used_bytes, usage.inodes) == du(data)
    assert MIB <= usage.used_bytes < 2 * MIB
    assert not usage.partial


def test_an_append_shows_though_no_directory_changed(context, data):
    (data / "file").write_bytes(b"x")
    time.sleep(1.2)  # until the directory's ctime can be trusted, so that it is not listed again
    steps = measure_tree(context, "/data", "tree")
    before = result(steps)
    assert result(steps) is before
    with (data / "file").open("ab") as file:
        file.write(os.urandom(MIB))
    assert result(steps).used_bytes == du(data)[0] > before.used_bytes
    (data / "new").touch()
    assert result(steps).inodes == 3


def test_a_long_walk_pauses_and_flags_what_it_has_so_far(context, data):
    fill(data, 3 * ENTRIES_PER_STEP)
    steps = measure_tree(context, "/data", "tree")
    first = next(steps)
    assert isinstance(first, SoFar)
    assert first.usage.partial
    whole = result(steps)
    assert (whole.inodes, whole.partial) == (3 * ENTRIES_PER_STEP + 1, False)
    assert next(steps) is Pause.WORKING  # the whole figure stands during the next walk


def test_nesting_past_the_limit_is_flagged_and_leaks_no_descriptor(context, data):
    data.joinpath(*"d" * (MAX_DEPTH + 20)).mkdir(parents=True)
    descriptors = len(os.listdir("/proc/self/fd"))
    usage = result(measure_tree(context, "/data", "tree"))
    assert (usage.partial, usage.inodes) == (True, MAX_DEPTH + 1)
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_directories_swapped_for_links_during_a_walk_lead_nowhere(context, data, tmp_path):
    fill(tmp_path / "outside", 0)
    (tmp_path / "outside/0").write_bytes(os.urandom(MIB))
    for name in "abc":
        fill(data / name, ENTRIES_PER_STEP + 10)
    steps = measure_tree(context, "/data", "tree")
    next(steps)
    for name in "abc":
        (data / name).rename(tmp_path / f"moved-{name}")
        (data / name).symlink_to(tmp_path / "outside")
    assert result(steps).used_bytes < MIB


def test_a_host_path_leaves_out_mounts_and_what_has_another_owner(context, tmp_path):
    for directory in ("data/nfs", "big/kubelet/pods"):
        (tmp_path / directory).mkdir(parents=True)
        fill(tmp_path / directory, 5)
    assert result(measure_tree(context, "/data", "host-tree")).inodes == 1
    assert result(measure_tree(context, "/big", "host-tree")).inodes == 2


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/data/..",
        "/data/to-root",
        "/again",
        "/proc",
        "/dev/shm",
        "/data/nfs/x",
        "/var/lib/kubelet/pods/u",
    ],
)
def test_some_host_paths_are_never_walked(context, data, path):
    (data / "to-root").symlink_to("/")
    with pytest.raises(NotMeasuredError):
        next(measure_tree(context, path, "host-tree"))


@pytest.fixture
def now_s(monkeypatch):
    """The monotonic time, in a list that the test sets."""
    now_s = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now_s[0])
    monkeypatch.setattr(time, "time_ns", lambda: 0)  # far from any directory's ctime, which is then trusted
    return now_s


@pytest.fixture
def listings(monkeypatch):
    """Has an item for each directory that is listed."""
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda top: listed.append(top) or scandir(top))
    return listed


def test_files_that_grow_or_shrink_are_measured_without_a_listing(context, data, now_s, listings):
    (data / "file").write_bytes(os.urandom(MIB))
    (data / "other").touch()
    os.link(data / "file", data / "twin")
    steps = measure_tree(context, "/data", "tree")
    next(steps)
    for name, mib in (("twin", 3), ("other", 1), ("other", 1), ("file", 0)):
        (data / name).write_bytes(os.urandom(mib * MIB))
        usage = next(steps)
        assert (usage.used_bytes, usage.inodes) == du(data)
    assert len(listings) == 1


def test_a_log_that_is_rotated_while_it_grows_counts_with_its_copy(context, data, now_s):
    (data / "0.log").write_bytes(os.urandom(MIB))
    steps = measure_tree(context, "/data", "files")
    next(steps)
    (data / "0.log").rename(data / "0.log.1")
    (data / "0.log").write_bytes(os.urandom(2 * MIB))
    assert next(steps)[:2] == (3 * MIB, 2)


def test_a_tmpfs_has_its_free_space_read_again_when_a_file_grows(context, tmp_path, now_s, listings):
    file = tmp_path / "dev/shm/file"
    file.touch()
    steps = measure_tree(context, "/dev/shm", "tree")
    before = next(steps)
    file.write_bytes(os.urandom(MIB))
    after = next(steps)
    assert (after.used_bytes - before.used_bytes, after.tmpfs is before.tmpfs) == (MIB, False)


def test_blobs_are_checked_once_a_minute_and_listed_only_after_a_change(context, data, now_s, listings):
    steps = measure_tree(context, "/data", "blobs")
    before = next(steps)
    assert next(steps) == Rest(LONG_REST_S)
    now_s[0] = LONG_REST_S
    assert (next(steps), len(listings)) == (Rest(2 * LONG_REST_S, result=before), 1)
    (data / "new").touch()
    now_s[0] *= 2
    assert next(steps).inodes == before.inodes + 1


def test_a_layer_whose_file_grows_does_not_rest(context, data, now_s):
    (data / "file").touch()
    steps = measure_tree(context, "/data", "layer")
    assert next(steps) == next(steps)
    now_s[0] = QUIET_AFTER_S
    (data / "file").write_bytes(os.urandom(MIB))
    grown = next(steps)
    assert (grown.used_bytes, next(steps)) == (du(data)[0], grown)


def test_a_pods_volumes_are_listed_once_a_minute_when_they_stand_still(context, data, now_s):
    (data / "kubernetes.io~empty-dir").mkdir()
    steps = list_volumes(context, "/data")
    assert [next(steps).volumes, next(steps).volumes] == [(), ()]
    now_s[0] = QUIET_AFTER_S
    assert next(steps).until_s == QUIET_AFTER_S + LONG_REST_S
    (data / "kubernetes.io~empty-dir/scratch").mkdir()
    now_s[0] += LONG_REST_S
    assert [found.name for found in next(steps).volumes] == ["scratch"]


@pytest.mark.parametrize("kind", ["layer", "published", "quiet-files"])
def test_what_is_seldom_written_rests_once_it_stands_still(context, data, now_s, kind):
    steps = measure_tree(context, "/data", kind)
    before = next(steps)
    assert [next(steps), next(steps)] == [before, before]
    now_s[0] = QUIET_AFTER_S
    assert next(steps) == Rest(QUIET_AFTER_S + LONG_REST_S, QUIET_AFTER_S + QUIET_REST_S, before)
    (data / "new").touch()
    now_s[0] += LONG_REST_S
    after = next(steps)
    assert (after.inodes, next(steps), next(steps)) == (before.inodes + 1, after, after)


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("tree", 1),
        ("tree", 2 * ENTRIES_PER_STEP),
        ("host-tree", 1),
        ("files", 1),
        ("files", 2 * ENTRIES_PER_STEP),
    ],
)
def test_empty_dirs_logs_and_small_host_paths_never_rest(context, data, now_s, kind, files):
    fill(data, files)
    steps = measure_tree(context, "/data", kind)
    result(steps)
    now_s[0] = 100 * QUIET_AFTER_S
    assert not any(isinstance(next(steps), Rest) for _ in range(10))


def test_a_host_path_that_must_be_listed_rests_once_it_stands_still(context, data, now_s):
    fill(data, ENTRIES_PER_STEP + 10)
    steps = measure_tree(context, "/data", "host-tree")
    before = result(steps)
    assert [next(steps), next(steps), next(steps)] == [Pause.WORKING, before, Pause.WORKING]
    now_s[0] = QUIET_AFTER_S
    assert [next(steps), next(steps)] == [before, Rest(QUIET_AFTER_S + QUIET_REST_S)]
    (data / "new").touch()
    now_s[0] += QUIET_REST_S
    assert (result(steps).inodes, next(steps)) == (before.inodes + 1, Pause.WORKING)


def test_a_single_file_is_checked_once_a_minute(context, data, now_s):
    (data / "file").touch()
    steps = measure_file(context, "/data/file")
    first = next(steps)
    assert (first.until_s, first.result.used_bytes, next(steps).result is first.result) == (
        LONG_REST_S,
        0,
        True,
    )
    (data / "file").write_bytes(os.urandom(MIB))
    assert next(steps).result.used_bytes == MIB


def test_a_container_without_deleted_files_is_searched_once_a_minute(context, now_s):
    steps = find_deleted_files(context, "container")
    none = next(steps)
    assert next(steps) == Rest(30)
    now_s[0] = QUIET_AFTER_S
    assert next(steps) == Rest(QUIET_AFTER_S + LONG_REST_S, QUIET_AFTER_S + 30, none)


def test_a_filesystem_is_filling_each_time_that_it_has_grown_by_much(context, monkeypatch):
    steps = measure_filesystem(context, "/data")

    def is_filling_at(share):
        free = int((10 - share) * FILLING_BYTES)
        space = os.statvfs_result((1, 1, 10 * FILLING_BYTES, free, free, 9, 9, 9, 0, 255))
        monkeypatch.setattr(os, "statvfs", lambda _: space)
        context.is_filling = False
        next(steps)
        return context.is_filling

    shares = (5, 5.5, 6, 6.5, 1, 2)
    assert [share for share in shares if is_filling_at(share)] == [6, 2]


def test_a_large_tmpfs_shows_a_write_to_any_of_its_files(context, tmp_path, now_s, monkeypatch):
    fill(tmp_path / "dev/shm", 2 * ENTRIES_PER_STEP)
    steps = measure_tree(context, "/dev/shm", "tree")
    next(steps)
    (tmp_path / "dev/shm" / os.listdir(tmp_path / "dev/shm")[-1]).write_bytes(b"x")
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result((1, 1, 900, 100, 100, 9, 9, 9, 0, 255)))
    assert next(steps).used_bytes == 800


def test_a_log_shows_its_growth_and_rotation_at_once_and_a_stray_file_within_four_rounds(
    context, data, monkeypatch
):
    monkeypatch.setattr(walk, "settled_ctime_ns", lambda status: status.st_ctime_ns)
    log = data / "0.log"
    log.touch()
    steps = measure_tree(context, "/data", "files")
    assert [result(steps).inodes, result(steps).inodes] == [1, 1]
    log.write_bytes(os.urandom(MIB))
    assert result(steps).used_bytes >= MIB
    log.rename(data / "0.log.20250102-030405")
    log.touch()
    assert [result(steps).inodes, result(steps).inodes] == [2, 2]
    wait_for(lambda: os.utime(log) or log.stat().st_ctime_ns > data.stat().st_ctime_ns)  # the clock is coarse
    (data / "stray").touch()
    assert [result(steps).inodes for _ in range(4)] == [2, 2, 2, 3]

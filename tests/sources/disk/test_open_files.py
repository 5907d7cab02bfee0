"""The search of open files, on this process's own."""

import ctypes
import mmap
import os
import time
from contextlib import ExitStack

import pytest

from nodeagent.sources.disk import open_files
from nodeagent.sources.disk.context import DISK_TYPES, Context
from nodeagent.sources.disk.findings import OpenedFiles
from nodeagent.sources.disk.open_files import find_hosts_open_files, find_open_files
from nodeagent.sources.host import HostRoot

KIB = 1 << 10


@pytest.fixture
def context(tmp_path):
    context = Context(HostRoot("/"), "/var/lib/kubelet")
    if context.mounts.containing(os.path.realpath(tmp_path)).type not in DISK_TYPES | {"tmpfs"}:
        pytest.skip("did not run: the temporary directory is not local")
    context.pids["c"] = (os.getpid(), 2**22 + 1)  # the last has exited
    return context


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:

        def open_file(name, mode="ab", kib=64):
            (tmp_path / name).write_bytes(os.urandom(kib * KIB))
            return stack.enter_context((tmp_path / name).open(mode, buffering=0))

        yield open_file


def ours(steps, tmp_path):
    found = next(step for step in steps if isinstance(step, OpenedFiles))
    return {os.path.basename(file.path): file for file in found.files if str(tmp_path) in file.path}


def test_files_that_are_written_deleted_or_only_mapped_are_told_apart(context, opened, tmp_path):
    for name, mode in (("written", "ab"), ("read", "rb"), ("held", "rb"), ("named (deleted)", "ab")):
        opened(name, mode)
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    with opened("only\nmapped", "rb") as file:  # Python's own mmap keeps a descriptor
        address = libc.mmap(
            None, ctypes.c_size_t(KIB), mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), ctypes.c_long(0)
        )
    with mmap.mmap(opened("both", "r+b").fileno(), KIB), mmap.mmap(-1, KIB):
        for name in ("held", "only\nmapped", "both"):
            (tmp_path / name).unlink()
        steps = find_open_files(context, "c")
        found = next(step for step in steps if isinstance(step, OpenedFiles))
    libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(KIB))
    mine = [file for file in found.files if str(tmp_path) in file.path]
    assert sorted((os.path.basename(file.path), file.used_bytes, file.is_deleted) for file in mine) == [
        ("both", 64 * KIB, True),
        ("held", 64 * KIB, True),
        ("named (deleted)", 64 * KIB, False),
        ("only\nmapped", None, True),
        ("written", 64 * KIB, False),
    ]
    assert {file.pid for file in mine} == {os.getpid()}
    assert not any(file.path.startswith("/dev/zero") for file in found.files)


def test_a_deleted_file_that_grows_has_a_rate(context, opened, tmp_path, monkeypatch):
    now_s = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now_s[0])
    file, steps = opened("log"), find_open_files(context, "c")
    (tmp_path / "log").unlink()
    for _ in range(3):
        file.write(os.urandom(100 * KIB))
        rate = ours(steps, tmp_path)["log"].growth_bytes_per_s
        now_s[0] += 5
    assert rate == pytest.approx(20 * KIB, rel=0.1)


def test_the_hosts_files_leave_out_containers_and_what_is_written_for_pods(
    context, opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "listdir", lambda path: ["self", str(os.getpid())])
    (tmp_path / "pod").mkdir()
    for name in ("stray", "pod/log", "pod/rotated"):
        opened(name)
    (tmp_path / "pod/rotated").unlink()
    context.explained_paths = (str(tmp_path / "pod"),)
    assert ours(find_hosts_open_files(context, ""), tmp_path) == {}
    context.pids.clear()
    assert ours(find_hosts_open_files(context, ""), tmp_path).keys() == {"stray", "rotated"}


def test_a_process_that_may_not_be_read_is_counted(context, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    context.pids["c"] = (os.getpid(),)
    monkeypatch.setattr(open_files.os, "readlink", refuse)
    found = next(step for step in find_open_files(context, "c") if isinstance(step, OpenedFiles))
    assert (found.files, found.denied) == ((), 1)

"""What a search finds: the paths that stand out in a tree, and the files that are open."""

from typing import NamedTuple

# Longer paths count towards their directories, but aren't named. A pod can make each of them 32 KiB.
LONGEST_PATH_CHARS = 1024
# A tree of this size is walked in every round, and holds no directory open in between.
SMALL_TREE_ENTRIES = 1000
JOURNAL_DIR = "/var/log/journal"


class Entry(NamedTuple):
    path: str  # from the top of the tree, whose own is empty
    used_bytes: int
    growth_bytes_per_s: int | None
    inodes: int | None = None  # for a directory only
    partial: bool = False  # a directory that the first walk is still in


class TreeFindings(NamedTuple):
    device: str
    path_in_filesystem: str  # of the top
    entries: tuple[Entry, ...]
    used_bytes: int
    inodes: int
    is_walked: bool  # to its end, at least once
    partial: bool  # some of it is too deep, or can't be read
    walked_s: float | None = None  # when, by the monotonic clock; None if it is walked in every round


class OpenedFile(NamedTuple):
    path: str  # as the process sees it
    device: str | None  # None in a writable layer
    path_in_filesystem: str
    inode: int
    used_bytes: int | None  # None if it is only mapped
    growth_bytes_per_s: int | None
    is_deleted: bool
    pid: int
    command: str


class OpenedFiles(NamedTuple):
    files: tuple[OpenedFile, ...]  # open for writing, or deleted
    deleted_bytes_by_device: tuple[tuple[str | None, int], ...]  # with the files that aren't listed
    denied: int  # the processes that may not be looked at

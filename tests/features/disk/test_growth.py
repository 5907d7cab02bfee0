"""Owners' rates, the limits ahead of them, and which path is blamed."""

import pytest
from msgspec.structs import replace

from nodeagent.features.disk.culprits import blame
from nodeagent.features.disk.found import Subject
from nodeagent.features.disk.layer_alarms import LayerAlarms
from nodeagent.features.disk.limits import limits_of, next_limit
from nodeagent.features.disk.model import NextLimit, PathUse
from nodeagent.features.disk.owner_growth import OwnerGrowth
from nodeagent.features.disk.readings import Readings
from nodeagent.model.cluster import ApiPod
from nodeagent.model.storage import DiskOwner, Filesystem, FsStats, PodStorage, Storage

MIB = 1 << 20


def follow(clock, figures):
    """Gives an owner's figures to OwnerGrowth 5 s apart, and returns its rates."""
    growth, rates = OwnerGrowth(), []
    for figure in figures:
        clock.advance(5)
        owner = replace(DiskOwner("rootfs", "app", 0, 1, clock.wall_s(), path="/layer"), **figure)
        growth.match(owners := [owner])
        growth.set_rates(owners)
        rates.append(owners[0].growth_bytes_per_s)
    return rates


def test_an_owner_has_a_rate_after_ten_seconds_and_a_new_layer_begins_afresh(clock):
    figures = [{"used_bytes": step * 5 * MIB} for step in range(4)] + [{"path": "/next"}] * 3
    assert follow(clock, figures) == [None, None, MIB, MIB, None, None, 0]


def test_the_progress_of_a_first_walk_is_no_growth(clock):
    began = {"time_s": clock.wall_s()}
    walking = [{"used_bytes": step * MIB, "partial": True} | began for step in range(6)]
    assert follow(clock, [*walking, {"used_bytes": 9 * MIB} | began, {"used_bytes": 9 * MIB}]) == [
        None
    ] * 7 + [0]


def test_a_tree_that_can_never_be_seen_whole_still_has_a_rate(clock):
    assert follow(clock, [{"used_bytes": step * 5 * MIB, "partial": True} for step in range(5)])[-1] == MIB


def pod_with(**limits):
    containers = [
        {"name": name, "resources": {"limits": {"ephemeral-storage": at}}} for name, at in limits.items()
    ]
    return ApiPod.from_manifest({"spec": {"containers": containers}})


def owner(kind, name, used_mib, mib_per_s, **more):
    return DiskOwner(kind, name, used_mib * MIB, 1, growth_bytes_per_s=mib_per_s * MIB, **more)


def test_each_growing_owner_gets_the_limit_that_comes_first():
    owners = (
        owner("emptydir", "small", 40, 1, limit_bytes=50 * MIB),
        owner("emptydir", "roomy", 0, 1, limit_bytes=5000 * MIB),
        owner("rootfs", "app", 50, 1),
        owner("logs", "app", 10, 1),
        owner("logs", "side", 0, 0),
        owner("emptydir", "ram", 500, 9, in_memory=True),
        owner("pvc", "db", 10, 1, limit_bytes=70 * MIB),
        owner("pvc", "past", 99, 1, limit_bytes=70 * MIB),
    )
    storage = PodStorage(ephemeral=FsStats(used_bytes=120 * MIB), owners=owners)
    limits = limits_of(storage, pod_with(app="100Mi", side="900Mi"))
    assert [next_limit(each, limits) for each in owners] == [
        NextLimit("sizeLimit", 50 * MIB, 40 * MIB, 10),
        NextLimit("pod", 1000 * MIB, 120 * MIB, 220),
        NextLimit("container", 100 * MIB, 60 * MIB, 20),
        NextLimit("container", 100 * MIB, 60 * MIB, 20),
        None,
        None,
        NextLimit("request", 70 * MIB, 10 * MIB, 60),
        None,
    ]


def test_a_limit_is_never_reached_while_another_owner_shrinks_as_fast():
    owners = (owner("emptydir", "in", 40, -1), owner("emptydir", "out", 40, 1))
    assert next_limit(owners[1], limits_of(PodStorage(owners=owners), pod_with(app="100Mi"))) is None


def test_a_resting_layer_is_woken_once_the_disk_has_grown_by_half_of_its_room():
    readings, subjects = Readings(), {}
    for name, api in (("tight", pod_with(app="21Mi")), ("roomy", pod_with(app="1Gi")), ("unlimited", None)):
        storage = PodStorage(owners=(owner("rootfs", "app", 1, 0, path=f"/{name}"),))
        subjects[name] = Subject(name, "shop", name, (), api, storage)
    alarms, pods = LayerAlarms(readings), {uid: subject.storage for uid, subject in subjects.items()}

    def woken_at(used_mib, changed=()):
        disk = Filesystem("8:0", "sda", "ext4", "/", FsStats(60, used_bytes=used_mib * MIB), ("kubelet",))
        alarms.note_round(Storage(pods=pods, filesystems=(disk,)), subjects, changed)
        return [path for _, path in readings.take_changes()[0].values()]

    assert woken_at(5000, subjects) == []
    assert [woken_at(mib) for mib in (5006, 4000, 4006, 4007)] == [[], [], ["/tight"], []]


def file(path, used_mib, bytes_per_s=0):
    return PathUse(path, "directory" if path.endswith("/") else "file", used_mib * MIB, bytes_per_s)


@pytest.mark.parametrize(
    ("bytes_per_s", "paths", "last", "blamed"),
    [
        (MIB, [file("/big", 90), file("/grows", 10, MIB)], "/big", "/grows"),
        (MIB, [file("/big", 90), file("/just written", 10, None)], None, "/just written"),
        (MIB, [file("/a", 50, 550_000), file("/b", 50, 500_000)], "/b", "/b"),
        (MIB, [file("/d/", 100, MIB), file("/d/spool/", 60, MIB), file("/d/big", 40)], None, "/d/spool/"),
        (0, [file("/d/", 100), file("/d/big", 90)], None, "/d/big"),
        (0, [file("/d/", 100), file("/d/many/", 95), file("/d/many/1", 1)], None, "/d/many/"),
        (50, [file("/big", 99), file("/trickles", 1, 50)], None, "/big"),
        (0, [], None, None),
    ],
)
def test_the_blame_goes_to_what_grows_or_else_to_what_is_large(bytes_per_s, paths, last, blamed):
    assert (
        blame(DiskOwner("emptydir", "v", 100 * MIB, 1, growth_bytes_per_s=bytes_per_s), paths, last) == blamed
    )

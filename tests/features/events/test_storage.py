import pytest
from msgspec.structs import replace

from nodeagent.model.storage import DiskOwner
from nodeagent.model.times import format_time
from tests.support.scene import MIB

SCRATCH = DiskOwner("emptydir", "scratch", 0, 1, device="8:1", limit_bytes=1024 * MIB)
OVER_SCRATCH = 'Usage of EmptyDir volume "scratch" exceeds the limit "1Gi". '


def write(scene, pod, seconds, mib_per_s=4, path="/scratch/out/rows.csv"):
    def grow():
        used_bytes = pod.owners[0].used_bytes + 5 * mib_per_s * MIB
        pod.owners[0] = replace(pod.owners[0], used_bytes=used_bytes, culprit_path=path)

    scene.run(seconds, grow)


@pytest.fixture
def export(scene):
    app = {"name": "app", "volumeMounts": [{"name": "scratch"}]}
    pod = scene.add_pod(
        "export", containers=[app], volumes=[{"name": "scratch", "emptyDir": {"sizeLimit": "1Gi"}}]
    )
    pod.owners = [SCRATCH]
    return pod


def test_an_eviction_names_the_volume_its_growth_and_the_file(scene, export):
    scene.start().run(60)
    write(scene, export, 280)
    export.owners = [replace(export.owners[0], culprit_path=None)]
    scene.run(60)  # it has stopped writing, and the kubelet has not looked yet
    export.evict(OVER_SCRATCH)
    expected = [
        "StorageNearLimit export app: emptyDir scratch 880 MiB of 1 GiB; "
        "grew 4.0 MiB/s for 4m, at its limit in 36s; file /scratch/out/rows.csv",
        "Evicted export app: emptyDir scratch 1.1 GiB of 1 GiB; "
        "grew 4.0 MiB/s for 5m; file /scratch/out/rows.csv",
    ]
    assert scene.run().lines() == expected
    assert scene.restart().run().lines() == expected


def test_a_pod_that_is_deleted_as_soon_as_it_is_evicted_has_its_event(scene, export):
    scene.start().run()
    export.evict(OVER_SCRATCH)
    scene.delete(export)
    assert scene.run().lines() == [
        "Evicted export app: emptyDir scratch over its limit of 1 GiB, last seen at 0 B"
    ]


def test_without_a_recording_the_logged_eviction_still_names_the_file(scene, export, caplog):
    caplog.set_level("INFO", "nodeagent")
    scene.start(record_max_size=0)
    write(scene, export, 280)
    export.evict(OVER_SCRATCH)
    scene.run()
    assert "Evicted shop/export: emptyDir scratch 1.1 GiB of 1 GiB; file /scratch/out/rows.csv" in caplog.text


@pytest.mark.parametrize(
    ("said", "line"),
    [
        (
            "Pod ephemeral local storage usage exceeds the total limit of containers 100Mi. ",
            " app: ephemeral storage 120 MiB of 100 MiB; grew 4.0 MiB/s for 30s; see the logs of app",
        ),
        (
            'Container app exceeded its local ephemeral storage limit "100Mi". ',
            " app: ephemeral storage 120 MiB of 100 MiB; grew 4.0 MiB/s for 30s; see the logs of app",
        ),
        (
            "The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi, available: 5Mi. ",
            " app: the node was low on ephemeral-storage; ephemeral storage 120 MiB; "
            "grew 4.0 MiB/s for 30s; see the logs of app",
        ),
        (
            "The node was low on resource: memory. Container side was using 1Mi, request is 0, has larger "
            "consumption of memory. Container app was using 204800Ki, request is 64Mi, has larger",
            " app: the node was low on memory; it used 200 MiB and requested 64Mi; was at 10 MiB 1s before",
        ),
        ("The node was low on resource: pids. ", ": the node was low on pids"),
        ("Something\nnew", ": Something new"),
    ],
)
def test_each_message_of_the_kubelet_gives_its_cause(scene, said, line):
    pod = scene.add_pod("web")
    pod.owners = [DiskOwner("logs", "app", 0, 1)]
    scene.start()
    write(scene, pod, 30, path=None)
    pod.evict(said)
    assert scene.run().lines() == [f"Evicted web{line}"]


def test_a_drain_is_an_eviction_once_the_pod_is_being_deleted(scene, clock):
    web = scene.add_pod("web")
    scene.start()
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    web.tell_api(conditions=[condition | {"lastTransitionTime": format_time(clock.wall_s())}])
    assert scene.run().lines() == []
    web.metadata["deletionTimestamp"] = format_time(clock.wall_s())
    web.tell_api()
    assert scene.run().lines() == ["Evicted web: through the Eviction API, as by a drain or an autoscaler"]


def test_a_workload_whose_pods_are_refused_again_and_again_is_folded(scene):
    scene.start()
    for number in range(50):
        pod = scene.add_pod(f"logger-{number}")
        pod.metadata["ownerReferences"] = [{"kind": "DaemonSet", "name": "logger", "controller": True}]
        pod.evict("Pod was rejected: The node had condition: [DiskPressure]. ")
    events = scene.run().restart().run().events()
    assert [event["count"] for event in events] == [1] * 5 + [45]
    assert events[0]["message"] == "the kubelet refused it, because the node had DiskPressure"


def test_a_flood_from_many_pods_is_folded_for_the_node(scene):
    scene.start()
    for number in range(400):
        scene.add_pod(f"job-{number}").evict("The node was low on resource: pids. ")
    events = scene.run(70).events()
    assert (len(events), scene.counted("Evicted")) == (301, 400)
    assert events[-1]["message"].endswith("the last of 100 on this node")


def test_a_containers_own_limit_is_watched(scene):
    limited = [
        {"name": name, "resources": {"limits": {"ephemeral-storage": "100Mi"}}} for name in ("app", "side")
    ]
    pod = scene.add_pod("web", containers=limited)
    pod.owners = [DiskOwner("rootfs", "app", 80 * MIB, 1), DiskOwner("logs", "app", 10 * MIB, 1)]
    assert scene.start().run().lines() == [
        "StorageNearLimit web app: ephemeral storage 90 MiB of 100 MiB; see the writable layer of app"
    ]


def test_storage_that_hovers_is_one_event_until_it_has_clearly_fallen(scene, export):
    scene.start()
    for mib in (900, 850, 900, 800, 1000):
        export.owners = [replace(SCRATCH, used_bytes=mib * MIB)]
        scene.run(10)
    assert len(scene.restart().run().events()) == 1
    export.owners = [SCRATCH]
    scene.run(10).stop()
    export.owners = [replace(SCRATCH, used_bytes=900 * MIB)]
    scene.clock.advance(5)
    assert len(scene.start().run().events()) == 2


def test_a_full_filesystem_names_the_pod_that_fills_it(scene, export):
    static = scene.add_pod("static")
    static.owners = [DiskOwner("pvc", "data", 4096 * MIB, 80_000, device="8:1")]
    export.owners = [replace(SCRATCH, used_bytes=MIB, growth_bytes_per_s=4 * MIB, culprit_path="/scratch/a")]
    scene.fill_disk(90, inodes_percent=95, growth_bytes_per_s=4.0 * MIB)
    assert scene.start().run().lines() == [
        "FilesystemNearFull: /var is 90% full, with 10 GiB of 100 GiB left; grew 4.0 MiB/s, full in 43m; "
        "fastest among pods: shop/export emptydir scratch, 4.0 MiB/s, file /scratch/a",
        "FilesystemNearFull: /var has used 95% of its inodes, with 5,000 left; "
        "most among pods: shop/static pvc data, 80,000 inodes",
    ]
    assert len(scene.restart().run().events()) == 2


def test_a_filesystem_that_flaps_is_folded(scene):
    scene.start()
    for percent in (90, 50) * 20:
        scene.fill_disk(percent)
        scene.run(5)
    assert (len(scene.events()), scene.counted("FilesystemNearFull")) == (5, 20)


def test_a_filesystem_that_fills_up_long_after_it_was_near_is_reported_again(scene, clock):
    scene.fill_disk(86)
    scene.start()
    clock.advance(7200)
    scene.fill_disk(99)
    assert [line[:34] for line in scene.run().restart().run().lines(type="filesystemnearfull")] == [
        "FilesystemNearFull: /var is 86% fu",
        "FilesystemNearFull: /var is 99% fu",
    ]

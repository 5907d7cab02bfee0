"""Checks that the DaemonSet and the systemd unit share."""

from tests.e2e import lab
from tests.support.exposition import samples_named
from tests.support.waiting import wait_for

HIDDEN_BYTES = 4 << 20
_HIDE = """
mkdir -m 700 /scratch/private && dd if=/dev/zero of=/scratch/private/file bs=1M count=4
dd if=/dev/zero of=/scratch/deleted bs=1M count=4 && exec 3</scratch/deleted && rm /scratch/deleted
exec sleep 2147483647
"""


def hiding_pod(namespace, node):
    """As a user other than root, it fills a private directory and holds a deleted file open."""
    return lab.pod_manifest(
        namespace,
        f"hiding-{node}",
        _HIDE,
        node,
        container={
            "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            "resources": {"requests": {"cpu": "10m"}, "limits": {"ephemeral-storage": "64Mi"}},
        },
        volumes=[{"name": "scratch", "emptyDir": {"sizeLimit": "32Mi"}}],
        securityContext={"runAsUser": 1000, "runAsGroup": 1000},
    )


def hidden_kinds(metrics_text, namespace):
    """The kinds of use under which the hiding pod's files were found."""
    return {
        sample.labels["kind"]
        for sample in samples_named(metrics_text, "nodeagent_pod_disk_used_bytes")
        if sample.labels["namespace"] == namespace and HIDDEN_BYTES <= sample.value < HIDDEN_BYTES * 1.01
    }


def wait_for_hidden_bytes(get_metrics, namespace, kinds):
    wait_for(lambda: hidden_kinds(get_metrics(), namespace) == kinds, 300, f"the bytes in {kinds}", 3)

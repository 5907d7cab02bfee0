"""Who takes the space of the node's filesystems."""

from nodeagent.agent.feature import FeatureDescription
from nodeagent.features.disk.settings import DiskSettings

FEATURE = FeatureDescription(
    __name__,
    settings={"disk": DiskSettings},
    operations="routes:OPERATIONS",
    commands={"disk": "command:disk"},
    attach="attach:attach",
    attach_always="attach:measure_disks",
    replay="routes:replay",
)

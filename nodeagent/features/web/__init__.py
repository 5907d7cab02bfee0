"""The views in a browser: the cluster, a node, a pod and costs."""

from nodeagent.agent.feature import FeatureDescription

FEATURE = FeatureDescription(
    __name__,
    operations="routes:OPERATIONS",
    commands={"ui": "command:ui"},
    attach="routes:attach",
    replay="routes:replay",
)

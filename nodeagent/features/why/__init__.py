"""Why a pod is slow or failing: a verdict with its evidence, and the pod's processes."""

from nodeagent.agent.feature import FeatureDescription

FEATURE = FeatureDescription(
    __name__,
    operations="routes:OPERATIONS",
    commands={"why": "command:why"},
    attach="attach:attach",
    replay="routes:replay",
)
